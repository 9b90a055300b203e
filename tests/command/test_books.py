"""The samples are held against the kernel's own counts, and what is missing is shown."""

import os
import shutil

import truth
from harness import (assert_likely, assert_near, folded, need_root, plain_only, psample, record,
                     report, run, skip, start, stolen_ms, workload)
from sampling import PIPES, as_nobody, paranoia, recorder

LONG_TASK = "a,h,1,200000,0"
SHORT_THREADS = "b,t,1500,300,0"


def test_page_faults_by_frequency_have_their_true_shares():
    """One function takes most of the faults in little time."""
    result = record("-e", "page-faults", workload("mix"),
                    *["a,h,1,0,45000", "b,h,500,600,10"] * 2)
    got, due = truth.weights(report()), truth.costs(result.stdout, "page-faults")
    assert_near(got["work_a"] / (got["work_a"] + got["work_b"]), 0.9, 0.05, "the share")
    assert_near(sum(got.values()), due["all"], 0.1, "faults")


def test_short_threads_are_unsampled_and_no_setuid_program_is_blamed():
    before = stolen_ms()
    result = record(workload("mix"), LONG_TASK, SHORT_THREADS, "d,t,5000,0,0")
    data, due = report(), truth.costs(result.stdout)
    assert "setuid" not in result.stderr and "--short-tasks" in result.stderr, result.stderr
    assert "unsampled" in psample("report").stdout
    assert_near(data["sampled"][0]["weight"] + truth.unsampled(data), due["all"], 0.12, "ns",
                (stolen_ms() - before) * 1e6)


@plain_only
def test_the_books_are_kept_for_each_kind_of_target():
    need_root()
    cpus = ",".join(map(str, os.sched_getaffinity(0)))
    for flags in (["-p"], ["-C", cpus, "-p"], ["-e", "page-faults", "-c", 50, "-p"],
                  ["--ptrace", "-p"]):
        mix = start(workload("mix"), "wait", LONG_TASK, "b,t,1000,300,20", **PIPES)
        mix.stdout.readline()
        before = stolen_ms()
        process = recorder(*flags, mix.pid)
        printed = mix.communicate("\n")[0]
        process.communicate()
        data = report()
        truth.assert_true_or_accounted(data, truth.costs(printed, data["event"]),
                                       (stolen_ms() - before) * 1e6 * ("clock" in data["event"]))


@plain_only
def test_a_gate_fails_on_time_that_was_not_sampled():
    record("-o", "old", workload("mix"), LONG_TASK)
    record("-o", "new", workload("mix"), LONG_TASK, SHORT_THREADS)
    psample("diff", "--fail-above", 20, "old", "new", status=3)


def test_short_tasks_get_their_samples_and_strangers_none():
    need_root()
    shutil.copy(workload("mix"), "stranger")
    start("./stranger", "d,p,1000000,3000,0")
    before = stolen_ms()
    # Tasks fall into step with the samples if they have one length, or if the rate is a multiple
    # of the scheduler's tick, at which they get their turns.
    short = [f"{kind},{microseconds},0" for microseconds in range(250, 450, 20)
             for kind in ("b,t,100", "c,p,60")]
    result = record("--short-tasks", "-F", 1913, workload("mix"), LONG_TASK, *short)
    stolen = (stolen_ms() - before) * 1e6
    data, due = report(), truth.costs(result.stdout)
    got = truth.weights(data)
    assert "work_d" not in got and "stranger" not in {thread["comm"] for thread in data["threads"]}
    assert_likely(data["sampled"][0]["weight"] >= 0.9 * due["all"], (data["sampled"], due))
    # A thread's clock runs on in interrupts.
    interrupts = sum(cpu["irq"] + cpu["softirq"] for cpu in data["cpus"]) * data["period"]
    for name in "work_a", "work_b", "work_c":
        assert_near(got[name], due[name], 0.15, name, stolen + interrupts)


def test_short_tasks_need_privilege():
    if paranoia() < 1:
        skip("needs kernel.perf_event_paranoid above 0")
    result = run("./psample", "record", "--short-tasks", "touch", "ran", status=1, **as_nobody())
    assert "perf_event_paranoid" in result.stderr and not os.path.exists("ran")


def test_time_on_another_cpu_is_not_called_blocked():
    need_root()
    if len(cpus := sorted(os.sched_getaffinity(0))) < 2:
        skip("needs two CPUs")
    mix = start("taskset", "-c", cpus[0], workload("mix"), "a,h,1,60000000,0")
    result = record("--off-cpu", "-C", cpus[0], "-p", mix.pid, "sh", "-c",
                    f"sleep 0.1; taskset -pc {cpus[1]} {mix.pid}; sleep 0.5", status=None)
    if result.returncode:
        assert result.returncode == 2 and "-C" in result.stderr, result
    else:
        assert sum(folded("--state", "blocked").values()) < 50
