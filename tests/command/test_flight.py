"""--last, and the memory that a long run takes."""

import os
import resource
import signal
import time
from pathlib import Path

from harness import (PSAMPLE, assert_likely, folded, need, need_perf_events, need_root, plain_only,
                     record, report, start, wait_until, workload)
from sampling import PIPES, crowd, hottest, status_kib


def flying(*arguments, under=(), **options):
    """Starts a flight recorder, and waits until it is armed and takes SIGUSR2."""
    need_perf_events()
    process = start(*under, PSAMPLE, "record", *arguments, "sh", "-c", "echo >&2 armed; read x",
                    **PIPES, **options)
    wait_until(lambda: process.stderr.readline() in ("armed\n", ""), "the recorder")
    return process


def is_whole(data):
    return not any("cut short" in line or "damaged" in line for line in data["warnings"])


def test_only_the_last_seconds_are_saved_when_command_crashes():
    script = f"{workload('spin')} 1; timeout 1.5 {workload('crowd')} maps 1 9; kill -SEGV $$"
    record("--last", 1, "-g", "sh", "-c", script, status=128 + signal.SIGSEGV)
    data = report()
    assert is_whole(data)
    assert_likely(1 <= data["seconds"] <= 1.1, data["seconds"])
    assert hottest(data) == "burn" and "spin" not in {row["name"] for row in data["functions"]}
    assert sum(folded().values()) == data["samples"]


def test_sigusr2_saves_numbered_files_and_nothing_is_written_meanwhile():
    Path("psample.data.1").write_text("earlier")
    process = flying("--last", 0.5, "--off-cpu", "-p", crowd("threads", 1).pid)
    for number in (2, 3):
        time.sleep(0.7)
        assert len(os.listdir()) == number - 1
        process.send_signal(signal.SIGUSR2)
        wait_until(lambda: f"saved psample.data.{number}" in process.stderr.readline(), "a save")
        data = report(f"psample.data.{number}")
        assert is_whole(data)
        assert_likely(data["samples"] and data["waiting"] and data["seconds"] < 0.6, data)
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert is_whole(report()) and Path("psample.data.1").read_text() == "earlier"


def test_a_file_is_whole_as_soon_as_it_has_its_name():
    process = flying("--last", 9, "-g", "-p", crowd("churn").pid)
    time.sleep(0.3)
    for sent, path in ((signal.SIGUSR2, Path("psample.data.1")),
                       (signal.SIGINT, Path("psample.data"))):
        process.send_signal(sent)
        Path("copy").write_bytes(wait_until(lambda: path.exists() and [path.read_bytes()], path)[0])
        assert is_whole(report("copy"))


def test_a_save_that_fails_gets_no_name():
    Path("psample.data").write_text("earlier")
    process = flying("--last", 9, "-g", "-p", crowd("threads", 1).pid,
                     preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    process.send_signal(signal.SIGUSR2)
    wait_until(lambda: "psample.data.1: File too large" in process.stderr.readline(), "the failure")
    said = process.communicate("\n")[1]
    assert "psample.data: File too large" in said and " 0 bytes to" in said, said
    assert process.returncode == 1
    assert os.listdir() == ["psample.data"] and Path("psample.data").read_text() == "earlier"


def test_the_targets_files_leave_a_descriptor_for_the_save():
    script = "for i in $(seq 30); do cp /bin/true true$i; ./true$i; done"
    limit = (14 + 2 * os.cpu_count(),) * 2
    record("--last", 9, "sh", "-c", script,
           preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limit))
    assert report()["records"]["fork"] >= 60


def test_a_console_takes_each_save():
    process = flying("--last", 0.3, "--console", "-g", "-p", crowd("threads", 1).pid)
    time.sleep(0.5)
    process.send_signal(signal.SIGUSR2)
    first = process.stdout.readline()
    time.sleep(0.5)
    process.stdin.close()
    Path("log").write_text(first + process.stdout.read())
    for capture in (1, 2):
        data = report("--capture", capture, "log")
        assert is_whole(data)
        assert_likely(data["samples"] > 10, data)
        assert hottest(data) == "burn"


def test_too_little_memory_shortens_the_recording_and_says_so():
    result = record("--last", 60, "-g", "--call-graph", "dwarf,4096", "--memory", "1M", "-F", 4000,
                    workload("crowd"), "paths", 3)
    assert "shorter than was asked for" in result.stderr
    data = report()
    assert is_whole(data) and sum(folded().values()) == data["samples"] > 0


@plain_only
def test_a_short_soak_is_flat():
    """make bench BENCH=soak runs this for ten minutes."""
    need_root()
    need("unshare")
    # Among pids of its own, the recorder is spared the mappings of a test that runs beside it.
    alone = ("unshare", "--pid", "--mount-proc", "--kill-child", "sh", "-c",
             f'{workload("crowd")} churn >/dev/null & exec "$@"', "sh")
    process = flying("-a", "-g", "--last", 1, "--memory", "6M", under=alone)
    pid = int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())
    time.sleep(12)
    assert status_kib(pid, "VmHWM") < 6 * 1024 + 2500
    assert len(os.listdir(f"/proc/{pid}/fd")) < 64 + 16 + 4 * os.cpu_count()
    said = process.communicate("\n")[1]
    assert "no memory" not in said and "[other]" not in said, said
    assert is_whole(report()) and report()["records"]["fork"] > 10
