"""Old kernels and odd PMUs, played by a shim around the system call."""

import errno
import os
import re

from harness import (assert_likely, folded, need_root, psample, record, report, skip, stolen_ms,
                     workload)
from sampling import agreed_report, crowd, hottest, other_kernel


def test_each_step_down_to_linux_3_2():
    spin = workload("spin", "-fno-omit-frame-pointer")
    for version in (513, 512, 403, 401, 316, 314, 307, 302):
        stolen = stolen_ms()
        result = record("-g", "sh", "-c", f"{spin} 0.3; ls /proc/self/fd >&2",
                        env=other_kernel(KERNEL=version))
        data = agreed_report(result.stderr)
        ours = sum(thread["samples"] for thread in data["threads"] if thread["comm"] == "spin")
        # A virtual CPU that stalls may be charged for that time. The books declare it,
        # less what was stolen meanwhile.
        due = float(result.stdout) * 997
        declared = data["unsampled"][0]["samples"] + stolen_ms() - stolen
        assert_likely(due / 2 < ours < 1.05 * due and ours + declared > 0.92 * due,
                      f"{ours} samples and {declared} declared of {due} on {version}")
        assert any("spin" in stack[1:] for stack in folded())
        assert re.findall(r"^\d+$", result.stderr, re.M) == ["0", "1", "2", "3"]
        gave_up_stacks = any("cannot copy registers" in line for line in data["warnings"])
        assert gave_up_stacks == (version < 307)


def test_attaching_and_counting_on_linux_3_2():
    target, old = crowd("threads", 2), other_kernel(KERNEL=302)
    record("--timeline", "-p", target.pid, "--duration", 1.3, env=old)
    data = report()
    assert hottest(data) == "burn" and len(data["threads"]) == 2
    assert_likely(0 < report("--time", "1.1,1.3")["samples"] < data["samples"] / 2)
    assert "task-clock" in psample("stat", "-p", target.pid, "true", env=old).stderr


def test_off_cpu_needs_switch_records():
    result = record("--off-cpu", "true", env=other_kernel(KERNEL=401), status=1)
    assert "Linux 4.3" in result.stderr and "leave out --off-cpu" in result.stderr


def test_a_coarse_clock_is_no_offline_cpu():
    need_root()
    for clock in ("coarse", "stuck"):
        said = record("-C", 0, "-e", "emulation-faults", "sleep", 1.1,
                      env=other_kernel(CLOCK=clock)).stderr
        assert ("went offline" in said) == (clock == "stuck"), said


def test_no_perf_events():
    for version, remedy in ((0, "CONFIG_PERF_EVENTS"), (-1, "perf_event_paranoid")):
        for command in ("record", "stat", "top"):
            said = psample(command, "touch", "ran", env=other_kernel(KERNEL=version),
                           status=1).stderr
            assert remedy in said and len(said.splitlines()) == 1, said
            # top watches whole CPUs, which ptrace cannot.
            assert ("--ptrace" in said) == (command != "top"), said
            assert not os.listdir()


def test_a_missing_event_is_replaced_in_the_open():
    env = other_kernel(PMU="none")
    result = record("-e", "instructions:u", "-c", 100000, workload("spin"), 0.2, env=env)
    assert "instructions:u, so cpu-clock" in result.stderr.splitlines()[0]
    assert (report()["event"], report()["frequency"]) == ("cpu-clock:u", 997)
    for view in ("text", "tree", "svg"):
        assert "no PMU here" in psample("report", "--format", view).stdout
    record("--strict", "-e", "cycles", "true", env=env, status=1)


def test_precision_steps_down():
    result = record("-e", "cycles:pp", workload("spin"), 0.2, env=other_kernel(PMU="plain"))
    data = agreed_report(result.stderr)
    assert "precision 0" in result.stderr and data["event"].startswith("cycles")
    assert hottest(data) == "spin"


def test_a_silent_pmu_gives_way_to_cpu_clock():
    env = other_kernel(PMU="silent")
    result = record("-e", "cycles", "sh", "-c", f"{workload('spin')} 2.5; true", env=env)
    data = agreed_report(result.stderr)
    assert data["event"].startswith("cpu-clock") and hottest(data) == "spin"
    assert_likely(data["samples"] > 1200, data["samples"])
    assert any("never interrupts" in line for line in data["warnings"])
    record("--strict", "-e", "cycles", workload("spin"), 1.5, env=env, status=1)


def test_cpus_without_the_event_are_named():
    if os.cpu_count() < 2:
        skip("needs two CPUs")
    need_root()
    result = record("-e", "cycles", "true", env=other_kernel(PMU="little"))
    assert "CPU 1 is left out" in result.stderr
    assert any("CPU 1" in line for line in report()["warnings"])
    record("-e", "cycles", "-C", "0,1", "sh", "-c", f"taskset 1 {workload('spin')} 0.1",
           env=other_kernel(PMU="little"))
    said = psample("diff", "--fail-above", 50, "psample.data", "psample.data", status=1).stderr
    assert "lacks samples" in said, said


def test_a_cpu_that_returns_after_the_fall_back_is_counted_once():
    """With the clock stuck, it seems to return at every look. Its old events then live on in
    any process that syncs the capture, so that is only saved at the end.
    """
    need_root()
    said = record("-e", "cycles", "-C", 0, "--last", 600, "taskset", 1, workload("spin"), 1.5,
                  env=other_kernel(PMU="silent", CLOCK="stuck")).stderr
    data = report()
    assert "never interrupts" in said and "went offline" in said, said
    assert 0 < data["samples"] < data["seconds"] * 997, data


def test_a_ring_that_cannot_be_mapped_is_told_by_its_cause():
    for error, words in (errno.ENODEV, f"error {errno.ENODEV}"), (errno.EPERM, "ulimit -l"):
        said = record("true", env=other_kernel(RING=error), status=1).stderr
        assert words in said and ("locked" in said) == (error == errno.EPERM), said
