"""Heavy loads stay within --memory, and any loss is counted."""

import os

from harness import (PSAMPLE, SANITIZED, assert_likely, assert_near, folded, need, need_perf_events,
                     need_root, record, report, run, start, wait_until, with_room, workload)
from sampling import (PIPES, ROUGHLY, agreed_report, assert_sampled_or_told, crowd, hottest,
                      recorder, status_kib)

# The program itself and libc, which --memory does not cover.
BESIDES_KIB = 2500


def assert_within(mib, process):
    assert SANITIZED or status_kib(process.pid, "VmHWM") < mib * 1024 + BESIDES_KIB


def record_within(mib, *arguments, script):
    """Runs a shell script under record; returns the report and the script's output."""
    need_perf_events()
    process = start(PSAMPLE, "record", "--memory", f"{mib}M", *arguments, "sh", "-c",
                    f"{script}; echo done; read x", **PIPES)
    lines = list(iter(process.stdout.readline, "done\n"))
    assert_within(mib, process)
    return agreed_report(process.communicate("\n")[1]), lines


def record_until(condition, mib, *arguments):
    """Returns the report. A target that ended sooner could take its mappings with it, unread."""
    process = recorder("--memory", f"{mib}M", *arguments)
    wait_until(lambda: condition(report()), "the profile")
    assert_within(mib, process)
    process.terminate()
    return agreed_report(process.communicate()[1])


def has_burnt(data):
    return any(row["name"] == "burn" and row["self"] > 400 for row in data["functions"])


def test_thousands_of_threads():
    target = crowd("idle", 2000)
    data, _ = record_within(8, "-g", "-F", 20000, "-p", target.pid, script="sleep 2")
    assert data["synthesized"]["threads"] == 2001
    assert_likely(len(data["threads"]) > 500)


def test_fifty_thousand_mappings():
    data = record_until(has_burnt, 16, "-g", workload("crowd"), "maps", 50000, 60)
    assert data["records"]["mmap"] + data["lost"] >= 50000 and hottest(data) == "burn"
    data = record_until(has_burnt, 16, "-p", crowd("maps", 50000, 600).pid)
    assert data["synthesized"]["mappings"] > 50000 and hottest(data) == "burn"


def test_more_mappings_than_fit_are_told_of():
    def is_told(data):
        return any("found no memory" in line for line in data["warnings"])

    assert is_told(record_until(is_told, 1, workload("crowd"), "maps", 50000, 60))


def test_twenty_kilohertz_with_stacks():
    data, lines = record_within(16, "-g", "-F", 20000, script=f"{workload('spin')} 1")
    assert_sampled_or_told(data, float(lines[0]))
    assert hottest(data) == "spin"


def test_ever_new_stacks_start_new_epochs_and_drop_nothing():
    data, lines = record_within(2, "--call-graph", "dwarf,2048", "-F", 4000,
                                script=f"{workload('crowd')} paths 2")
    stacks = folded()
    assert not data["other"], data["warnings"]
    assert_likely(len(stacks) > 3000, len(stacks))
    assert_near(data["samples"] + data["lost"], float(lines[0]) * 4000, ROUGHLY, "with lost")
    assert not any("+0x" in frame and "crowd" in frame for stack in stacks for frame in stack
                   if "plt" not in frame)


def test_reused_pids_do_not_inherit_names():
    """In a pid namespace of its own, two programs take turns at the same pid."""
    need_root()
    need("unshare")
    script = f"""for i in $(seq 20); do
        {workload('crowd')} as 1000 {workload('spin')} 0.02
        {workload('crowd')} as 1000 {workload('crowd')} maps 1 0.02
    done"""
    run("unshare", "--pid", "--fork", "--mount-proc", PSAMPLE, "record",
        *with_room("-g", "sh", "-c", script))
    data = report()
    assert {thread["pid"] for thread in data["threads"] if thread["comm"] == "spin"} == {1000}
    for stack in folded():
        assert ("spin" in stack[1:]) <= (stack[0] == "spin"), stack
        assert ("burn" in stack) <= (stack[0] == "crowd"), stack
        # After a loss, the mappings of a process that has gone are in doubt.
        assert "[unknown]" not in stack or stack[-1].endswith("_[k]") or data["lost"], stack


def test_thousands_of_processes():
    data, _ = record_within(3, "-F", 5000, script=f"{workload('crowd')} brief 3000 300")
    assert data["records"]["fork"] + data["lost"] >= 3000
    assert_likely(len(data["threads"]) > 1000)
    assert not any("memory" in line for line in data["warnings"])


def test_real_time_priority():
    need_root()
    result = record("-r", 5, "sh", "-c", "cut -d' ' -f40,41 /proc/$PPID/stat /proc/$$/stat")
    assert result.stdout.split() == ["5", str(os.SCHED_FIFO), "0", str(os.SCHED_OTHER)]
