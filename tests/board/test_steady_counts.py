"""Counts against CPU time, on a clock that no busy host can upset."""
import re

import checks
import emulator
import harness
import rig
from harness import assert_near
from rig import Profile


def boot():
    rig.need_boards("armv7")
    waiter = emulator.compile_for("armv7", "tests/workloads/waiter.c")
    crowd = emulator.compile_for("armv7", "tests/workloads/crowd.c", "-D_GNU_SOURCE", "-pthread")
    return rig.boot("armv7", files=[waiter, crowd], memory=96)


def printed(result):
    """The sum of the milliseconds that chores printed."""
    return sum(map(int, result.stdout.split()))


def task_clock(result):
    return sum(map(float, re.findall(r"([\d.]+),msec", result.stderr)))


def stat_counts_children_and_intervals_add_up(board):
    for flags in "", "-I 100":
        result = board.run(f"psample stat -x, {flags} sh -c 'chores spin 400; chores spin 400'")
        assert_near(task_clock(result), printed(result), 0.03, "ms")


def stat_and_top_tell_a_process_from_a_thread(board):
    for target, share in ("-p $pid", 1), ("-t $tid", 0.5):
        result = board.run(checks.TWO_THREADS + f"""psample stat -x, {target} --duration 0.5
            psample top {target} -d 0.5 --duration 0.6""")
        assert_near(task_clock(result), 500 * share, 0.05, "ms")
        assert_near(int(re.search(r"(\d+) samples", result.stdout)[1]), 500 * share, 0.1, "samples")


def counts_are_exact_beside_a_storm_of_mappings(board):
    for rate in 1000, 250:
        profile = Profile(board, f"""crowd churn >/dev/null & storm=$!
            psample record -F {rate} chores spin 1000; kill $storm""")
        assert_near(profile.samples, printed(profile) * rate / 1000, 0.03, "samples")
        assert profile.report["lost"] == profile.report["throttled"] == 0, profile


def losses_are_counted_once(board):
    """First in mid-run, then with no later record to tell of them."""
    stall = "kill -STOP $PPID; chores spin 400"
    profile = Profile(board, f"""psample record -m 1 -F 1000 sh -c \\
        '{stall}; kill -CONT $PPID; chores spin 100; {stall}; kill -CONT $PPID' & wait""")
    assert profile.report["lost"] > 400, profile
    assert_near(profile.samples + profile.report["lost"], printed(profile), 0.06, "samples + lost")


def wall_time_goes_to_the_stacks_that_spent_it(board):
    profile = Profile(board, "psample record -F 1000 --off-cpu waiter 2")
    stacks = harness.folded(profile.download())
    for name, seconds in zip(("rest", "work"), map(float, profile.stdout.split())):
        assert_near(sum(count for stack, count in stacks.items() if name in stack), seconds * 1000,
                    0.04, name)


def ptrace_samples_follow_cpu_time(board):
    profile = Profile(board,
                      "psample record --ptrace sh -c 'chores spin 600 & chores spin 600; wait'")
    assert_near(profile.thread_samples("comm")["chores"], printed(profile) * 0.097, 0.06, "samples")


rig.add_tests(globals(), "armv7", boot, [
    stat_counts_children_and_intervals_add_up, stat_and_top_tell_a_process_from_a_thread,
    counts_are_exact_beside_a_storm_of_mappings, losses_are_counted_once,
    wall_time_goes_to_the_stacks_that_spent_it, ptrace_samples_follow_cpu_time])
