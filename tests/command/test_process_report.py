"""report --processes, on captures that are written from the format's page alone."""
import json
import re
from xml.etree import ElementTree

from captures import CLOCK, ODD_NAMES, SECOND, WHOLE_CPUS, Capture, fields, number
from harness import plain_only, psample, report

OLDER, ENDED, CUT, COMMAND = 1, 2, 4, 8


def process(pid, ppid, line, start, seconds=None, cpu_ms=0, flags=0):
    args = line.split() if isinstance(line, str) else line
    return fields({1: pid, 2: cpu_ms * 1000, 4: ppid, 5: round(start * SECOND),
                   6: round((seconds or 0) * SECOND), 7: flags | ENDED * (seconds is not None),
                   9: args[0][-15:], 10: "\0".join(args) + "\0", 99: "a later key"}) + b"\0"


def save(processes, seconds=10, readings=()):
    capture = Capture(flags=CLOCK | WHOLE_CPUS, header={12: 2000})
    for first in range(0, len(processes), 40):
        capture.chunk("P", number(SECOND) + b"".join(processes[first:first + 40]))
    for second in range(1, seconds + 1):
        capture.chunk("R", number(second * SECOND) + b"".join(
            fields({1: pid, 3: size(second)}) + b"\0" for pid, size in readings))
        capture.slice({"main": 1})
    capture.save()


def text(*flags):
    return psample("report", "--processes", *flags).stdout


def boot():
    save([process(1, 0, "init", 0, flags=OLDER), process(5, 1, "idler", 0, flags=OLDER),
          process(10, 1, "sh /etc/rcS", 0.1, 6, cpu_ms=4),
          process(11, 10, "sh /etc/S10greps", 0.2, 1, cpu_ms=10),
          *(process(100 + i, 11, f"grep x{i}", 0.2 + i / 250, 0.003, cpu_ms=2) for i in range(212)),
          process(12, 10, "sh /etc/S40network start", 1.3, 2.1),
          process(13, 12, "dhcp", 1.31, 1.5), process(14, 12, "leaky", 1.32),
          process(15, 12, "sleep 2", 1.35, 2),
          process(12, 10, "sh /etc/S50pipe", 3.5, 2.5),
          process(16, 12, "sleep 2.4", 3.51, 2.4), process(17, 12, "cat", 3.52, 2.395),
          process(18, 1, "getty", 6.2)],
         readings=[(1, lambda _: 500), (14, lambda second: 1000 + 100 * second),
                   (18, lambda _: 400)])


def test_the_chain_and_the_sums():
    boot()
    found = {" ".join(each["args"]): each for each in report("--processes")["processes"]}
    assert {line for line, each in found.items() if each["waited_for"] and "grep" not in line} == {
        "init", "sh /etc/rcS", "sh /etc/S40network start", "sleep 2", "sh /etc/S50pipe",
        "sleep 2.4"}
    assert [found["sh /etc/rcS"][key] for key in (
        "pid", "ppid", "start", "seconds", "own_seconds", "cpu_ms", "cpu_ms_with_children")] == [
        10, 1, 2.1, 6, 0.4, 4, 438]
    assert found["leaky"]["rss_growth_kib_per_minute"] == 6000 and not found["leaky"]["ended"]
    assert found["leaky"]["peak_rss_kib"] == 2000 and "processes" not in report()
    assert [each["pid"] for each in report("--processes", "-c", "S50pipe")["processes"]] == [
        12, 16, 17]


def test_the_text_leads_with_the_delays_and_folds_repeats():
    boot()
    assert re.search(r"parents\n +2.400 +3.510 +sleep 2.4 < S50pipe < rcS < init\n"
                     r" +2.000 +1.350 +sleep 2 < S40network < rcS < init\n"
                     r" +0.636 +0.200 +grep, 212 times < S10greps", text()), text()
    assert re.search(r" 900 +6000 +2000 +9 of 9 +14 +leaky\n\n", text())
    assert re.search(r"0.424 +- \*    grep, 212 times\n.* \*   S40network start\n.*  dhcp\n",
                     text())
    assert "idler" not in text() and "1 older" in text()
    few = text("--rows", 6).partition("Own CPU")[2]
    assert "sleep 2\n" in few and "getty" not in few and "--rows 0" in few, few


def test_the_boot_chart_and_the_memory_below_it():
    boot()
    events = json.loads(psample("report", "--format", "trace").stdout)["traceEvents"]
    bars = {event["name"]: event for event in events if event["ph"] == "X"}
    assert [bars["sleep 2"][key] for key in ("ts", "dur", "cat")] == [3350000, 2000000, "critical"]
    assert bars["dhcp"]["cat"] == "process" and bars["grep x0"]["tid"] == bars["grep x211"]["tid"]
    assert [event["args"]["KiB"] for event in events
            if event["ph"] == "C" and event["pid"] == 14] == list(range(1100, 2001, 100))
    picture = ElementTree.fromstring(psample("report", "--format", "timeline").stdout)
    words = list(picture.itertext())
    assert words.index("  S40network") < words.index("leaky (14) memory") and "sleep 2" in words


def test_arguments_stay_text():
    save([process(1, 0, ODD_NAMES, 0.1, 1, flags=COMMAND | CUT)])
    assert not re.search("[\0-\t\v-\x1f\x7f-\x9f\u202e]", text()) and "%s%n..." in text()
    (only,) = report("--processes")["processes"]
    assert only["args"][:6] == list(ODD_NAMES[:6]) and only["args_cut"]
    assert json.loads(text("--format", "trace"))["traceEvents"]
    picture = ElementTree.fromstring(text("--format", "timeline"))
    assert len(picture.findall(".//{*}script")) == 1


def test_a_capture_without_them_is_refused():
    Capture().slice({"main": 1}).save()
    assert "record --processes" in psample("report", "--processes", status=1).stderr
    assert "text" in psample("report", "--processes", "--format", "folded", status=2).stderr


@plain_only
def test_a_loop_and_a_chain_of_50000():
    save([process(1, 2, "a", 0, flags=OLDER), process(2, 1, "b", 0, flags=OLDER),
          *(process(i, i - 1 if i > 10 else 0, "fork", i / 10**5, 2 - i / 10**5 * 2, cpu_ms=1)
            for i in range(10, 50010))])
    assert "50000 processes" in text()
    listed = json.loads(text("--format", "json"))["processes"]
    assert listed[0]["cpu_ms_with_children"] == 50000
