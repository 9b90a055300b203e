"""The count is exact, and whatever is missing from it is explained."""

import os
import re
import shutil
import signal
from pathlib import Path

from harness import (assert_likely, assert_near, need_root, plain_only, psample, record, report,
                     run, skip, wait_until, workload)
from sampling import (ROUGHLY, agreed_report, as_nobody, cpu_seconds, crowd, hottest,
                      other_kernel, paranoia, recorder)


@plain_only
def test_nothing_comes_from_a_storm_of_mappings_nearby():
    """Such a storm stalls a virtual CPU, so test_steady_counts.py checks the count."""
    crowd("churn")
    runs = {rate: recorder("-F", rate, workload("spin"), 2, path=f"{rate}.data")
            for rate in (1000, 250)}
    for rate, process in runs.items():
        data = agreed_report(process.communicate()[1], f"{rate}.data")
        assert data["lost"] == data["throttled"] == 0
        assert (data["frequency"], data["event"]) == (rate, "cpu-clock")
        # The program, the loader, the vDSO and libc.
        assert data["records"]["mmap"] == 4, data["records"]
        assert [data["records"][kind] for kind in ("comm", "fork", "exit")] == [1, 0, 1]
        assert not any(data["synthesized"].values())
        assert not any("crowd" in module["path"] for module in data["modules"])
        assert hottest(data) == "spin"


def stall(env=None):
    """The reader is stopped until the target has ended, so no later record tells of the loss."""
    process = recorder("-m", 1, "-F", 1000, workload("spin"), 1, env=env)
    process.send_signal(signal.SIGSTOP)
    seconds = float(process.stdout.readline())
    process.send_signal(signal.SIGCONT)
    data = agreed_report(process.communicate()[1])
    assert_likely(data["lost"] > 500, data)
    assert_near(data["samples"] + data["lost"], seconds * 1000, ROUGHLY, "samples + lost")
    assert any("lost" in warning for warning in data["warnings"])


def test_pending_losses_are_counted():
    stall()


def test_pending_losses_are_counted_before_linux_6():
    stall(other_kernel(KERNEL=510))


def test_losses_in_mid_run_are_counted_once():
    target = crowd("threads", 1)
    process = recorder("-m", 1, "-F", 1000, "-p", target.pid)
    before = cpu_seconds(target)
    for sent in (signal.SIGSTOP, signal.SIGCONT) * 2:
        process.send_signal(sent)
        until = cpu_seconds(target) + 0.5
        wait_until(lambda: cpu_seconds(target) > until, "half a second of work")
    process.terminate()
    due = (cpu_seconds(target) - before) * 1000
    data = agreed_report(process.communicate()[1])
    assert_likely(data["lost"] > 300)
    assert_near(data["samples"] + data["lost"], due, ROUGHLY, "samples + lost")


def test_a_period_counts_events():
    touch = "import mmap; m = mmap.mmap(-1, 20000 * 4096); m[::4096] = b'x' * 20000"
    result = record("-e", "page-faults", "-c", 100, "/usr/bin/python3", "-S", "-c", touch)
    data = agreed_report(result.stderr)
    assert 198 <= data["samples"] <= 230, data["samples"]


def test_processes_shorter_than_a_period_are_explained():
    result = record("-F", 100, workload("crowd"), "brief", 200, 2000)
    assert re.search(r"\d+% of the \d+ samples .* missing: .*less than a sampling period; "
                     "use --short-tasks",
                     result.stderr), result.stderr
    assert any("use --short-tasks" in warning for warning in report()["warnings"])


def test_a_rate_beyond_the_kernel_is_lowered():
    result = record("-F", 10000000, workload("spin"), 0.05)
    assert "the rate is lowered from 10000000" in result.stderr
    assert report()["frequency"] <= 100000
    record("--strict", "-F", 10000000, "touch", "ran", status=1)
    assert not os.path.exists("ran")


def test_an_empty_profile_explains_itself():
    for arguments, hint in ((["-F", 1], "--off-cpu"),
                            (["-e", "alignment-faults", "-c", 9], "happened 0 times")):
        result = record(*arguments, "true")
        assert "no samples" in result.stderr and hint in result.stderr, result.stderr
        assert hint in psample("report").stdout


def test_an_ordinary_user_profiles_their_own_program():
    if paranoia() != 2:
        skip("needs kernel.perf_event_paranoid at 2")
    user = as_nobody()
    result = run("./psample", "record", "-g", workload("spin"), 0.3, **user)
    data = agreed_report(result.stderr)
    assert hottest(data) == "spin"
    assert any("perf_event_paranoid is 2" in warning for warning in data["warnings"])
    for arguments, hint in ((["-a"], "set it to 0"), (["-p", os.getpid()], "run as its owner"),
                            (["--strict"], "strict"), (["-e", "cpu-clock:k"], "run as root")):
        result = run("./psample", "record", *arguments, "touch", "ran", status=1, **user)
        assert hint in result.stderr.splitlines()[-1], result.stderr
        assert not os.path.exists("ran")


def test_a_setuid_child_is_explained():
    need_root()
    user = as_nobody()
    shutil.copy(workload("spin"), "spin")
    os.chown("spin", 1, 1)
    os.chmod("spin", 0o4755)
    if os.statvfs(".").f_flag & os.ST_NOSUID or "NoNewPrivs:\t1" in Path(
            "/proc/self/status").read_text():
        skip("setuid programs do not work here")
    for command in (["./spin", 0.5], ["sh", "-c", "./spin 0.5; true"]):
        result = run("./psample", "record", *command, **user)
        assert "setuid" in result.stderr, result.stderr


def test_a_timeline_keeps_the_counts():
    result = record("--timeline", "-g", workload("spin"), 1.2)
    data = agreed_report(result.stderr)
    middle = report("--time", "0.25,0.35")["samples"]
    assert_likely(0 < middle <= 105 < data["samples"])


def test_slices_come_each_second_while_it_runs():
    target = crowd("threads", 1)
    recorder("-p", target.pid)
    wait_until(lambda: report()["samples"], "the first slice")
    assert hottest(report()) == "burn"
