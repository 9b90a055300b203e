"""--off-cpu."""

import os
from pathlib import Path

from harness import (assert_likely, assert_near, folded, need_root, record, report, run, skip,
                     start, stolen_ms, wait_until, workload)
from sampling import agreed_report, as_nobody, crowd, paranoia, tids


def under(stacks, name):
    return sum(count for stack, count in stacks.items() if name in stack)


def test_wall_time_goes_to_the_stacks_that_spent_it():
    need_root()
    program, before = workload("waiter"), stolen_ms()
    result = record("--off-cpu", program, 2)
    stolen = stolen_ms() - before
    rested, worked, slept = map(float, result.stdout.split())
    data, stacks = agreed_report(result.stderr), folded()
    resting, working = under(stacks, "rest"), under(stacks, "work")
    assert_near(resting, rested * 997, 0.03, "periods at rest", stolen)
    assert_near(working, worked * 997, 0.08, "periods at work", stolen)
    assert_near(under(stacks, "hibernate"), (rested + worked) * 997, 0.05, "the sleeper")
    assert_likely(data["samples"] <= worked * 997 * 1.05 + 30, data["samples"])
    blocked = folded("--state", "blocked")
    assert under(blocked, "work") == 0
    assert_near(under(blocked, "rest"), slept * 997, 0.1, "periods asleep", stolen)


def test_waiting_for_a_cpu_is_told_apart():
    need_root()
    cpu = {min(os.sched_getaffinity(0))}
    target = crowd("threads", 3, preexec_fn=lambda: os.sched_setaffinity(0, cpu))
    before = stolen_ms()
    data = agreed_report(record("--off-cpu", "-p", target.pid, "--duration", 1.5).stderr)
    running, preempted, blocked = (under(folded("--state", state), "burn")
                                   for state in ("running", "preempted", "blocked"))
    assert_likely(blocked < preempted / 20)
    assert_likely(preempted >= 1.8 * running, (preempted, running))
    assert_near(running + preempted + blocked, 3 * data["seconds"] * 997, 0.05, "periods",
                stolen_ms() - before)


def test_a_thread_that_sleeps_throughout_has_its_stack():
    need_root()
    target = start(workload("waiter"), 600)
    wait_until(lambda: any("S (" in Path(f"/proc/{tid}/status").read_text()
                           for tid in tids(target) - {target.pid}), "the sleeper")
    for flags in (["-p", target.pid], ["-a"]):
        record("--off-cpu", *flags, "--duration", 1.2)
        assert_near(under(folded("--pid", target.pid), "hibernate"), report()["seconds"] * 997,
                    0.03, "periods")


def test_without_privilege_there_are_times_but_no_stacks():
    if paranoia() != 2:
        skip("needs kernel.perf_event_paranoid at 2")
    result = run("./psample", "record", "--off-cpu", workload("waiter"), 1, **as_nobody())
    assert "set it to 1" in result.stderr and "not where it waited" in result.stderr
    agreed_report(result.stderr)
    rested, worked, _ = map(float, result.stdout.split())
    assert_near(under(folded(), "bear"), (rested + worked) * 997, 0.05)
