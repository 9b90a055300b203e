"""top and stat."""

import os
import re
import shutil
import subprocess
import termios
from pathlib import Path

from harness import (PSAMPLE, assert_likely, assert_near, need_perf_events, need_root, plain_only,
                     psample, run, start, stolen_ms, wait_until, workload)
from sampling import crowd, other_kernel, tids
from terminal import Terminal

TWO_TICKS_MS = 20


def top(*arguments):
    """The samples and the hottest function of each table."""
    need_perf_events()
    text = psample("top", *arguments).stdout
    assert "\033" not in text
    return [(int(samples), name) for samples, name in re.findall(
        r"^psample top: (\d+) samples(?:.*\n)+?.*module\n.*% (\S+)", text, re.M)]


def stat(*arguments, **options):
    """The result, and the columns of each line."""
    need_perf_events()
    before = stolen_ms()
    result = psample("stat", "-x,", *arguments, **options)
    result.stolen_ms = stolen_ms() - before
    return result, [line.split(",") for line in result.stderr.splitlines()
                    if not line.startswith("psample:")]


def a_process_and_a_thread():
    """The flag and the ID of each of two busy targets, and its stat file."""
    target = crowd("threads", 6)
    thread = max(tids(target))
    return (("-p", target.pid, f"/proc/{target.pid}/stat"),
            ("-t", thread, f"/proc/{target.pid}/task/{thread}/stat"))


def stopwatch(stat_file, seconds):
    """A target also runs while psample starts and exits, so this COMMAND notes its CPU time."""
    note = f"read -r line <{stat_file}; echo $line"
    return "sh", "-c", f"exec >times; {note}; sleep {seconds}; {note}"


def stopwatch_ms():
    """It is right to within TWO_TICKS_MS: user and system time are each rounded down."""
    first, last = (sum(map(int, line.split()[13:15]))
                   for line in Path("times").read_text().splitlines())
    return (last - first) * 10


def test_top_tells_a_process_from_a_thread():
    for flag, which, stat_file in a_process_and_a_thread():
        tables = top(flag, which, "-d", 0.5, *stopwatch(stat_file, 1.9))
        assert_likely(len(tables) >= 2 and {name for _, name in tables} == {"burn"}, tables)
        assert_near(sum(samples for samples, _ in tables), stopwatch_ms() * 0.997, 0.15, flag,
                    TWO_TICKS_MS)


def test_top_watches_the_whole_system():
    need_root()
    target = crowd("threads", 2)
    text = psample("top", "--duration", 0.5, "-E", 100).stdout
    assert re.search(rf"% +{target.pid} crowd +\S+% burn +crowd$", text, re.M), text
    cpus = re.findall(r"(?m)^ +\d+" + r" +(\S+)%" * 5 + "$", text)
    assert len(cpus) == os.cpu_count() and "swapper" not in text
    assert all(abs(sum(map(float, shares)) - 100) < 0.3 for shares in cpus)


def test_top_groups_as_it_is_told():
    need_perf_events()
    target = crowd("threads", 2)
    for key, row in (("tid", rf"{max(tids(target))} \S+ +\S+% burn"), ("comm", r" +\S+ +\S+% burn"),
                     ("cpu", r"\d +\S+% burn"), ("dso", r"crowd +\S+% burn"),
                     ("symbol", r"\S+%  burn +crowd")):
        text = psample("top", "-s", key, "-p", target.pid, "--duration", 0.2).stdout
        assert_likely(re.search("% +" + row, text), text)


def test_processes_are_found_by_name():
    need_perf_events()
    name = f"a-long-program-{os.getpid()}"
    shutil.copy(workload("spin"), name)
    shutil.copy(workload("spin"), name + "x")
    twins = [start(f"./{name}", 100) for _ in range(2)]
    start(f"./{name}x", 100)
    text = psample("top", "-p", name, "--duration", 0.3).stdout
    shown = set(map(int, re.findall(r"% +(\d+) a-long", text)))
    assert shown <= {twin.pid for twin in twins}, text
    assert_likely(len(shown) == 2, text)
    said = psample("stat", "-p", "a-long-prOgram", "touch", "ran", status=1).stderr
    assert "near it are 'a-long-program-'" in said and not os.path.exists("ran"), said


def test_top_on_a_plain_vt100():
    need_perf_events()
    target = crowd("threads", 1)
    with Terminal(PSAMPLE, "top", "-g", "-d", 0.2, "-p", target.pid, TERM="vt100") as terminal:
        terminal.expect(r"(?s)(burn.*\033\[J.*){3}")
        terminal.send("f")
        terminal.expect("self  total")
        terminal.send("q")
        assert terminal.finish() == 0
        assert termios.tcgetattr(terminal.fd)[3] & termios.ECHO
    assert set(re.findall(r"\033.{2}", terminal.output)) == {"\033[H", "\033[J", "\033[K"}
    for screen in terminal.output.split("\033[H")[2:]:
        lines = re.sub(r"\033\[.", "", screen.split("\033[J")[0]).split("\r\n")
        assert len(lines) <= 24 and max(map(len, lines)) < 80
        # A quarter of a second at 115200 baud.
        assert len(screen) < 2880


def test_stat_counts_command_and_its_children():
    result, rows = stat("-e", "task-clock,faults", "-e", "cs",
                        workload("crowd"), "brief", 20, 20000)
    assert [row[1:3] for row in rows] == [["msec", "task-clock"], ["", "faults"], ["", "cs"]]
    assert_near(float(rows[0][0]), float(result.stdout) * 1000, 0.05, "ms", result.stolen_ms)
    assert int(rows[1][0]) > 100 and rows[0][4] == "100.00"


def test_stat_tells_a_process_from_a_thread():
    for flag, which, stat_file in a_process_and_a_thread():
        result, rows = stat("-e", "task-clock", flag, which, *stopwatch(stat_file, 1.5))
        assert_near(float(rows[0][0]), stopwatch_ms(), 0.1, flag, TWO_TICKS_MS + result.stolen_ms)


@plain_only
def test_stat_counts_threads_born_during_the_attach_once():
    target = crowd("births")
    wait_until(lambda: len(tids(target)) > 200, "a crowd")
    faults = f"cut -d' ' -f10 /proc/{target.pid}/stat"
    before = int(run("sh", "-c", faults).stdout)
    result, rows = stat("-e", "minor-faults", "-p", target.pid,
                        "sh", "-c", f"{faults}; sleep 0.5; {faults}")
    after = int(run("sh", "-c", faults).stdout)
    first, last = map(int, result.stdout.split())
    assert int(rows[0][0]) <= after - before
    # A thread that is born just as its parent is attached may be missed.
    assert_likely(0 < 0.95 * (last - first) <= int(rows[0][0]), (last - first, rows))


def test_stat_intervals_add_up():
    result, rows = stat("-I", 100, "-e", "task-clock", workload("spin"), 0.5)
    times = [float(row[0]) for row in rows]
    assert times == sorted(times)
    assert_likely(len(rows) >= 4, rows)
    assert_near(sum(float(row[1]) for row in rows), float(result.stdout) * 1000, 0.05, "ms",
                result.stolen_ms)


def test_stat_scales_under_multiplexing():
    result, rows = stat("-e", "cycles", workload("spin"), 0.3, env=other_kernel(PMU="shared"))
    assert_near(int(rows[0][0]), float(result.stdout) * 1e9, 0.05, "scaled count",
                result.stolen_ms * 1e6)
    assert_near(float(rows[0][4]), 50, 0.01, "share")


def test_stat_says_what_it_cannot_count():
    none = other_kernel(PMU="none")
    _, rows = stat("-e", "cycles,task-clock", "true", env=none)
    assert rows[0][0] == "<not supported>" and float(rows[1][0]) > 0
    stat("--strict", "-e", "cycles", "true", env=none, status=1)
    assert "psample list" in stat("-e", "task-clock,nonsense", "touch", "ran", status=2)[0].stderr
    assert not os.path.exists("ran")


def test_stat_to_a_file_with_commands_status():
    need_perf_events()
    result = psample("stat", "-o", "counts", "sh", "-c", "echo out; exit 3", status=3)
    assert result.stdout == "out\n" and "task-clock" not in result.stderr
    assert re.search(r"msec task-clock\n(.*\n)+ +[\d.]+ s +elapsed", Path("counts").read_text())
    psample("stat", "-o", "counts", "no-such-command", status=127)
    assert os.listdir() == ["counts"] and "task-clock" in Path("counts").read_text()


def test_stat_ends_when_its_reader_has_gone():
    need_perf_events()
    process = start(PSAMPLE, "stat", "-I", 10, "-p", os.getpid(), stderr=subprocess.PIPE)
    process.stderr.readline()
    process.stderr.close()
    assert process.wait(timeout=60) == 1


def test_stat_repeats_in_the_same_surroundings():
    show = ["grep", "-E", "SigBlk|SigIgn|open files", "/proc/self/status", "/proc/self/limits"]
    result, rows = stat("-r", 3, "-e", "faults", *show)
    assert result.stdout == subprocess.check_output(show, text=True) * 3
    assert len(rows) == 1 and re.fullmatch(r"\d+\.\d\d%", rows[0][5])


def test_stat_gives_means_with_user_and_system_time():
    need_perf_events()
    # Runs of 0.1 and 0.3 s: the mean is 0.2, and its standard error half of that.
    text = psample("stat", "-r", 2, "-e", "task-clock", "sh", "-c",
                   f"[ -e ran ] && s=0.3 || s=0.1; : >ran; exec {workload('spin')} $s").stderr
    user, system = (float(re.search(rf"(\S+) s +{name}", text)[1]) for name in ("user", "system"))
    assert_near(user + system, 0.2, 0.15, "seconds")
    assert_near(float(re.search(r"user +\(\+- (\S+)%", text)[1]), 50, 0.25, "error")


def test_stat_skips_the_start():
    burst = "dd if=/dev/zero of=/dev/null bs=8M count=1 2>/dev/null"
    whole = int(stat("-e", "faults", "sh", "-c", burst)[1][0][0])
    result, rows = stat("-D", 100000, "-e", "faults", "sh", "-c", burst)
    assert whole > 0 and rows[0][0] == "0" and "nothing was measured" in result.stderr
    # The first interval's line shows that the delay is over.
    stat("-D", 1, "-I", 10, "-o", "counts", "-e", "faults", "sh", "-c",
         f"until [ -s counts ]; do sleep 0.02; done; {burst}")
    assert sum(int(line.split(",")[1]) for line in Path("counts").read_text().splitlines()) > 0
