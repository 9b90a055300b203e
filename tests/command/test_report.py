"""What report prints, for captures whose every count is known."""

import fcntl
import json
import os
import pty
import random
import re
import struct
import termios
from collections import Counter
from pathlib import Path

from captures import (BLOCKED, CLOCK, IDLE, KERNEL, ODD_NAMES, OFF_CPU, PREEMPTED, SECOND, STACKS,
                      TIMELINE, WHOLE_CPUS, Capture, Count, fields, numbers, string)
from harness import PSAMPLE, folded, psample, report, start

CALLS = {"main;parse;libc.so:memcpy": 50, "main;parse": 10, "main;draw;libc.so:memcpy": 20,
         "main;draw;libc.so:0x1230;[kernel]:fault": 15, "[incomplete];walk;walk;walk": 5}


def text(*arguments):
    return psample("report", *arguments).stdout


def table(*arguments):
    """The lines below the column titles, split into words."""
    lines = text(*arguments).splitlines()
    first = next(i for i, line in enumerate(lines) if "Total" in line) + 1
    return [line.split() for line in lines[first:]]


def tree(*arguments):
    """Each line's total and indented name."""
    lines = re.findall(r"(?m)(\d+)\.\d\d%  ((?:[|` ][- ])*)([^ \d].*)$", text(*arguments))
    return [(total, " " * (len(guides) // 2) + name) for total, guides, name in lines]


def on_terminal(*arguments, columns=80, status=0, **environment):
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    process = start(PSAMPLE, *arguments, stdin=slave, stdout=slave, stderr=slave,
                    env={"TERM": "xterm", "PATH": os.environ["PATH"], **environment})
    os.close(slave)
    output = b""
    try:
        while data := os.read(master, 65536):
            output += data
    except OSError:
        pass
    os.close(master)
    assert process.wait() == status, output
    return output.decode().replace("\r\n", "\n")


def test_json_and_folded():
    figures = {5: 3, 6: 2, 7: 9, 8: 4, 9: 1, 10: 5, 11: 6, 12: 7, 13: 8, 14: 11, 32: 95, 33: 5}
    Capture().chunk("W", b"used cpu-clock").slice(CALLS, figures=figures).save()
    got = report()
    assert (got["event"], got["frequency"], got["seconds"]) == ("cpu-clock", 1000, 1)
    assert [got[key] for key in ("samples", "lost", "throttled", "wakeups", "waiting")] == [
        100, 3, 2, 9, 0]
    assert got["records"] == dict(sample=100, mmap=4, comm=1, fork=5, exit=6, switch=0)
    assert got["synthesized"] == dict(threads=7, mappings=8, kernel_threads=11)
    assert got["threads"] == [dict(pid=10, tid=10, comm="app", samples=100, weight=10**8)]
    assert got["warnings"] == ["used cpu-clock"] and not got["damaged"]
    assert got["stacks"]["whole"] == 95 and got["stacks"]["reasons"]["copy_too_small"] == 5
    assert got["modules"][0]["path"] == "/firmware/libc.so" and got["modules"][0]["samples"] == 70
    assert got["modules"][0]["build_id"].startswith(b"libc.so".hex())
    assert got["functions"][0] == dict(name="memcpy", module="/firmware/libc.so", self=70, total=70,
                                       self_weight=70e6, total_weight=70e6)
    assert [f["total"] for f in got["functions"] if f["name"] == "walk"] == [5]
    assert folded() == {
        ("app", "main", "parse", "memcpy"): 50, ("app", "main", "parse"): 10,
        ("app", "main", "draw", "memcpy"): 20,
        ("app", "main", "draw", "libc.so+0x1230", "fault_[k]"): 15,
        ("app", "[incomplete]", "walk", "walk", "walk"): 5}
    assert "used cpu-clock" in psample("report", "--format", "folded").stderr


def test_text():
    Capture().chunk("W", b"a warning").slice(CALLS, figures={5: 3, 32: 90, 33: 2, 34: 8}).save()
    lines = text().splitlines()
    assert lines[0] == "warning: a warning"
    assert lines[2] == "100 samples of cpu-clock at 1000 Hz in 1.000 s, 3 lost, 0 throttled"
    assert lines[3] == "90.00% of user stacks are whole"
    assert lines[4].startswith("8.00% stop short") and "unwound" in lines[4]
    assert lines[5].startswith("2.00% stop short") and lines[5].endswith("than its copy")
    for flags, advised in (("-g", True), ("--call-graph dwarf,65528", False)):
        Capture(header={7: f"psample record {flags} app"}).slice(CALLS, figures={33: 9}).save("cut")
        assert ("try --call-graph" in text("cut")) == advised
    assert table()[0] == ["70.00%", "70.00%", "70", "70.0", "libc.so", "memcpy"]
    assert table("--children")[0] == ["0.00%", "95.00%", "0", "0.0", "app", "main"]
    assert table("--rows", "1")[1][:3] == ["7", "more;", "--rows"]
    assert [row[-1] for row in table("--percent-limit", "60")[:-1]] == ["memcpy", "parse", "main"]


def test_trees():
    Capture().slice(CALLS).save()
    assert tree("--format", "tree", "--percent-limit", "20") == [
        ("100", "app"), ("95", " main"), ("60", "  parse"), ("50", "   memcpy"), ("35", "  draw"),
        ("20", "   memcpy")]
    callers = [("70", "memcpy"), ("50", " parse"), ("50", "  main"), ("20", " draw"),
               ("20", "  main")]
    assert tree("--bottom-up", "--percent-limit", "20") == callers
    assert tree("--callers", "memcpy") == callers
    assert tree("--callers", "draw") == [("35", "draw"), ("35", " main")]
    assert tree("--callees", "draw") == [
        ("35", "draw"), ("20", " memcpy"), ("15", " libc.so+0x1230"), ("15", "  fault [k]")]
    assert tree("--callees", "walk") == [("5", "walk"), ("5", " walk"), ("5", "  walk")]
    assert tree("--callers", "memcpy", "--rows", 2) == callers[:2]
    assert "3 more; --rows 0" in text("--callers", "memcpy", "--rows", 2)
    assert "1 more; --percent-limit 0" in text("--lines", "--percent-limit", 6)
    assert [line[17:] for line in text("--callees", "main").splitlines()[-7:]] == [
        "main", "|-parse", "| `-memcpy", "`-draw", "  |-memcpy", "  `-libc.so+0x1230",
        "    `-fault [k]"]
    assert "no stack has" in psample("report", "--callers", "absent", status=1).stderr


def test_filters_and_groups():
    Capture().slice([
        Count("a", 1, "web", 1, 1, 0), Count("lib.so:b", 2, "web", 1, 2, 1),
        Count("a;[kernel]:c", 4, "db", 3, 3, 2, KERNEL),
        Count(["app:f<int, 2>(char)"], 8, "db", 3, 4, 3)]).save()
    for arguments, samples in (
            (["-c", "web"], 3), (["--comms=web,db"], 15), (["--pid", "3"], 12),
            (["--tid", "2-3"], 6), (["-C0,2-3"], 13), (["-d", "lib.so"], 2),
            (["--dsos", "/firmware/app,[kernel.kallsyms]"], 13), (["-S", "a,b"], 3),
            (["-S", "f<int, 2>"], 8), (["--state", "kernel"], 4), (["-c", "db", "-C", "3"], 8)):
        assert report(*arguments)["samples"] == sum(folded(*arguments).values()) == samples
    assert "filters" in report("-c", "we")["warnings"][0]
    assert "selected: 20.00% of all" in text("-c", "web")
    assert [row[3:] for row in table("-s", "comm")] == [["12.0", "db"], ["3.0", "web"]]
    assert [row[4:] for row in table("-s", "pid")] == [["db", "3"], ["web", "1"]]
    assert table("-s", "tid,cpu")[0][2:] == ["8", "8.0", "db", "4", "3"]
    assert table("--sort=dso")[0] == ["60.00%", "86.67%", "9", "9.0", "app"]
    assert report("-s", "comm,state")["groups"][1] == dict(
        self=4, total=4, self_weight=4e6, total_weight=4e6, comm="db", state="kernel")
    assert folded("-s", "pid,tid")["web-1/2", "b"] == 2


def test_time():
    Capture().slice({"first": 1}, figures={5: 1}).slice({"second": 2}).new_epoch().slice(
        {"third": 4}).save()
    for window, samples in (("0,1", 1), ("1,", 6), (",2", 3), ("0.6,1.7", 2), (",", 7)):
        assert report("--time", window)["samples"] == samples
    got = report("--time", "1,3")
    assert (got["seconds"], got["lost"]) == (2, 0)
    assert report("--time", "9,")["warnings"][0].endswith("covers seconds 0.000 to 3.000")
    assert "--timeline" in report("--time", "0.1,0.2")["warnings"][0]
    Capture(flags=CLOCK | TIMELINE).slice(
        [Count("f", time=i * SECOND // 100) for i in range(100)]).save()
    got = report("--time", "0.25,0.3")
    assert (got["samples"], got["seconds"]) == (5, 0.05)
    assert "--timeline" not in report("--time", "0.251,0.252")["warnings"][0]


def test_a_cut_wait_is_a_share_of_the_whole_one():
    Capture(flags=CLOCK | TIMELINE | OFF_CPU).slice(
        [Count("f", 1000, state=BLOCKED, time=SECOND)]).save()
    assert "selected: 50.00% of all" in text("--time", "0.25,0.75")


def test_waiting():
    Capture(flags=STACKS | CLOCK | OFF_CPU).slice([
        Count("main;work", 20), Count("main;work", 5, state=PREEMPTED),
        Count("main;nap;[kernel]:schedule", 75, state=BLOCKED)]).save()
    got = report()
    assert (got["samples"], got["waiting"], got["blocked"], got["preempted"]) == (20, 80, 75, 5)
    assert got["threads"][0]["samples"] == 20 and sum(folded().values()) == 100
    assert table()[:2] == [["75.00%", "75.00%", "0.0", "75.0", "0.0", "app", "nap"],
                           ["25.00%", "25.00%", "20.0", "0.0", "5.0", "app", "work"]]
    assert report("-S", "nap")["waiting"] == 75
    for state, count in (("running", 20), ("blocked", 75), ("preempted", 5), ("waiting", 80)):
        assert sum(folded("--state", state).values()) == count


def test_cpu_shares():
    def idle(*names, count):
        return Count([f"[kernel]:{name}" for name in names], count, "swapper", 0, 0, 0, IDLE)

    Capture(flags=STACKS | CLOCK | WHOLE_CPUS, header={15: "0-2"}).slice([
        Count("f", 100), Count("f;[kernel]:read", 100, state=KERNEL),
        idle("do_idle", "arch_cpu_idle", count=400), idle("do_idle", "tick_nohz_stop", count=100),
        idle("do_idle", "arch_cpu_idle", "__irq_svc", "eth_poll", count=200),
        idle("nf_hook_slow", count=100), Count("f", 250, cpu=1)]).save()
    assert [(cpu["user"], cpu["kernel"], cpu["idle"], cpu["unsampled"])
            for cpu in report()["cpus"]] == [(100, 400, 500, 0), (250, 0, 0, 750), (0, 0, 0, 1000)]
    assert re.findall(r"(?m)^ +(\d) +(\S+)% +(\S+)% .* 0.00% +(\S+)%$", text()) == [
        ("0", "10.00", "20.00", "50.00"), ("1", "25.00", "0.00", "75.00"),
        ("2", "0.00", "0.00", "100.00")]
    Capture(flags=CLOCK | WHOLE_CPUS).slice([idle("0x40", count=9)]).save()
    assert "may include interrupts" in text()


def test_names_may_come_late_and_overlap():
    capture = Capture().slice({"0x100": 1, "0x200": 2, "0x300": 4, "0x400": 8})
    capture.chunk("N", numbers(1, 0x100, 0x280) + string("outer") + numbers(0x200, 8) +
                  string("inner")).save()
    assert folded() == {("app", "outer"): 5, ("app", "inner"): 2, ("app", "app+0x400"): 8}


def test_unknown_kinds_and_keys_are_skipped():
    Capture(header={40: "new", 999: 1}).chunk("q", b"\xff" * 9).slice(
        {"f": 3}, figures={63: 1, 500: 2}).save()
    assert folded() == {("app", "f"): 3} and not report()["warnings"]


def test_any_name_stays_text():
    capture = Capture(header={7: "\x1b]0;title\a"}).chunk("W", b"\x1b[2J\n")
    capture.slice([Count([f"app:{name}"], comm=name) for name in ODD_NAMES]).save()
    raw = psample("report", "--format", "json", text=False).stdout
    names = {function["name"] for function in json.loads(raw.decode())["functions"]}
    assert names == {name.encode(errors="surrogateescape").decode(errors="backslashreplace")
                     for name in ODD_NAMES}
    assert len(folded()) == len(ODD_NAMES) and {len(stack) for stack in folded()} == {2}
    for form in ("text", "tree", "folded"):
        output = psample("report", "--format", form, text=False).stdout.decode()
        assert not re.search("[\0-\t\v-\x1f\x7f-\x9f\u202e]", output)


def test_terminal():
    deep = [f"a_rather_long_module_name.so.1:function_{i}_" + "x" * 100 for i in range(90)]
    Capture(flags=STACKS | CLOCK | OFF_CPU | WHOLE_CPUS).chunk("W", b"word " * 50).slice(
        [Count(deep, 9), Count(deep, 9, state=BLOCKED)]).save()
    for columns in (60, 80, 132):
        for arguments in (["report"], ["report", "--format=tree"], ["report", "--bottom-up"],
                          ["report", "-s", "comm,pid,tid,cpu,state,sym"],
                          ["diff", "psample.data", "psample.data"]):
            lines = on_terminal(*arguments, columns=columns, NO_COLOR="1").splitlines()
            assert max(map(len, lines)) <= columns and "\x1b" not in "".join(lines), lines
    assert "function_0_" in on_terminal("report", "--percent-limit=0")
    assert "\x1b[33m" in on_terminal("report") and "--rows 0" in on_terminal("report")
    assert "\x1b" not in on_terminal("report", TERM="dumb") + text()
    assert deep[0].partition(":")[2] in text()
    assert "binary" in on_terminal("report", "--format", "pprof", status=2)
    assert "terminal" in on_terminal("report", "-", status=1)


def test_several_captures():
    Capture().slice({"main;a": 1}).save("one")
    Capture().slice({"main;b": 2, "main;a": 4}).save("two")
    both = {("app", "main", "a"): 5, ("app", "main", "b"): 2}
    assert folded("one", "-i", "two") == both and report("one", "two")["seconds"] == 2
    joined = Path("one").read_bytes() + Path("two").read_bytes()
    got = json.loads(psample("report", "--format=json", "-", input=joined, text=False).stdout)
    assert (got["samples"], got["captures"], got["warnings"]) == (7, 2, [])
    Path("cut").write_bytes(Path("one").read_bytes()[:-1])
    assert report("two", "cut")["warnings"][0].startswith("cut: ")
    Capture(frequency=99).slice({"a": 1}).save("slow")
    assert not report("one", "slow")["warnings"]
    Capture("page-faults", flags=0).slice({"a": 1}).save("faults")
    assert "page-faults" in psample("report", "one", "faults", status=1).stderr


def test_output_file():
    Capture().slice(CALLS).save()
    for name, beginning in (("a.json", b"{"), ("a.svg", b"<?xml"), ("a.folded", b"app;"),
                            ("a.pb.gz", b"\x1f\x8b"), ("perf.data", b"PERFILE2"), ("a", b"app -")):
        assert psample("report", "-o", name).stdout == ""
        assert Path(name).read_bytes().startswith(beginning)
    psample("report", "-o", "b.svg", "--format", "json")
    assert json.loads(Path("b.svg").read_text()) == report()
    assert "replaced" in psample("report", "-o", "./psample.data", status=2).stderr
    assert report()["samples"] == 100
    assert "No such file" in psample("report", "-o", "absent/a", status=1).stderr
    with open("/dev/full", "w") as full:
        assert "No space" in psample("report", stdout=full, status=1).stderr


def test_bad_input():
    Capture().slice(CALLS).save("good")
    Path("empty").touch()
    Path("words").write_text("hello\n" * 20000)
    Path("perf.data").write_bytes(b"PERFILE2" + bytes(200))
    Capture(header={1: 3}).chunk("Z", fields({})).save("newer")
    for status, words, *arguments in (
            (1, "psample record"), (1, "directory", "."), (1, "empty", "empty"),
            (1, "neither", "words"), (1, "perf report", "perf.data"), (1, "newer psample", "newer"),
            (1, "plain capture", "good", "--save", "copy"), (2, "folded", "--format", "pdf"),
            (2, "comm,pid", "-s", "comm,"), (2, "0,2-3", "-C", "3-1"), (2, "2,3.5", "--time=2,1"),
            (2, "2,3.5", "--time=5"), (2, "blocked", "--state=asleep"), (2, "--help", "-z"),
            (2, "0.5", "--percent-limit=101"), (2, "tree", "--callers=f", "--format=json")):
        result = psample("report", *arguments, status=status)
        assert words in result.stderr and result.stderr.count("\n") == 1, result.stderr
        assert not result.stdout


def test_random_profiles_come_back_and_add_up():
    for seed in range(25):
        pick = random.Random(seed)
        capture, written = Capture(flags=STACKS | CLOCK | OFF_CPU), []
        for _ in range(pick.randrange(1, 6)):
            counts = [Count([f"m{pick.randrange(2)}:f{pick.randrange(9)}"
                             for _ in range(pick.randrange(1, 9))],
                            pick.randrange(1, 1 << pick.randrange(1, 30)), f"c{pick.randrange(3)}",
                            1, pick.randrange(1, 5), pick.randrange(4), pick.choice([0, 1, 3, 4]))
                      for _ in range(pick.randrange(1, 40))]
            written += counts
            capture.slice(counts)
            if pick.random() < 0.4:
                capture.new_epoch()
        capture.save()
        if "SEEDS" in os.environ and Path("psample.data").stat().st_size < 8192:
            Path(os.environ["SEEDS"], str(seed)).write_bytes(Path("psample.data").read_bytes())
        stacks, selves, totals = Counter(), Counter(), Counter()
        for count in written:
            stacks[(count.comm, *(frame[3:] for frame in count.stack))] += count.count
            selves[count.stack[-1]] += count.count
            totals.update(dict.fromkeys(count.stack, count.count))
        got = report()
        assert folded() == stacks and not got["warnings"]
        assert got["samples"] + got["waiting"] == stacks.total()
        assert {f"{f['module'][-2:]}:{f['name']}": (f["self"], f["total"])
                for f in got["functions"]} == {f: (selves[f], totals[f]) for f in totals}
        for part in ("threads", "modules"):
            assert sum(row["samples"] for row in got[part]) == got["samples"]
        assert sum(cpu["user"] + cpu["kernel"] for cpu in got["cpus"]) == got["samples"]


def test_a_report_never_destroys_a_capture():
    Capture().slice(CALLS).save()
    Capture().slice({"a": 7}).save("other.data")
    for _ in range(2):
        text("-o", "other.data")
        assert report("other.data.old")["samples"] == 7
