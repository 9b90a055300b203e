"""record --processes and -D, on the real kernel."""
import os
import subprocess
from pathlib import Path

from harness import (PSAMPLE, PYTHON, assert_likely, assert_near, need_perf_events, need_root,
                     plain_only, record, report, start, stolen_ms, wait_until, workload)
from sampling import other_kernel

LEAK = "import time\nkept = []\nwhile True: kept.append(b'x' * 2**20); time.sleep(0.1)"


def processes(*flags):
    return report("--processes", *flags)["processes"]


def test_parents_arguments_and_times():
    record("--processes", "-g", "sh", "-c", 'sleep 0.61 & sh -c "sleep 0.5; :" "$0"; wait',
           "é" * 300)
    outer, first, inner, second = processes()
    assert [each["ppid"] for each in (first, inner, second)] == [outer["pid"]] * 2 + [inner["pid"]]
    assert (first["args"], second["args"]) == (["sleep", "0.61"], ["sleep", "0.5"])
    assert inner["args_cut"] and inner["args"][3].startswith("é" * 100) and not first["args_cut"]
    assert 0.61 <= first["seconds"] < outer["seconds"] and first["peak_rss_kib"] > 100
    assert all(each["ended"] and not each["older"] for each in processes())


def test_arguments_are_kept_only_when_asked_for():
    Path("script").write_text("sleep 0.51234")
    for flags in [], ["--processes"]:
        record(*flags, "sh", "script")
        assert (b"0.51234" in Path("psample.data").read_bytes()) == bool(flags)


def test_cpu_time_of_processes_shorter_than_a_period():
    before = stolen_ms()
    result = record("--processes", "-F", 10, workload("crowd"), "brief", 100, 3000)
    listed = processes()
    assert len(listed) == 101 and not listed[0]["cpu_estimated"]
    assert_likely(min(each["cpu_ms"] for each in listed[1:]) > 2.5, "each child's time")
    assert_near(listed[0]["cpu_ms_with_children"], float(result.stdout) * 1000, 0.1, "ms",
                stolen_ms() - before)


def test_cpu_time_of_processes_that_only_exit():
    """Much of it goes to freeing their memory, after their own events have gone."""
    need_root()
    # The kernel may charge a task from its wake-up on, and waking another CPU takes long.
    program = "taskset", "-c", min(os.sched_getaffinity(0)), workload("crowd")
    before = stolen_ms()
    result = record("--processes", *program, "brief", 500, 0)
    assert_near(processes()[0]["cpu_ms_with_children"], float(result.stdout) * 1000, 0.1, "ms",
                stolen_ms() - before)


def test_an_old_kernel_gives_an_estimate():
    result = record("--processes", workload("spin"), 0.3, env=other_kernel(KERNEL=402))
    (only,) = processes()
    assert only["cpu_estimated"]
    assert_near(only["cpu_ms"], float(result.stdout) * 1000, 0.2, "ms")


def test_a_process_lives_as_long_as_its_last_thread():
    record("--processes", PYTHON, "-c", "import ctypes, threading, time\n"
           "threading.Thread(target=lambda: time.sleep(0.5)).start()\n"
           "ctypes.CDLL(None).syscall({'x86_64': 60}.get(__import__('os').uname()[4], 93), 0)")
    assert processes()[0]["ended"] and processes()[0]["seconds"] >= 0.5


@plain_only
def test_growth_in_a_flight_recording():
    need_perf_events()
    leaker = start(PYTHON, "-c", LEAK)
    record("--processes", "--last", 1, "-p", leaker.pid, "--duration", 2.5)
    (only,) = processes()
    times, sizes = zip(*only["rss_kib"])
    assert only["older"] and only["args"][1] == "-c"
    assert_likely(0.5 < times[-1] - times[0] < 1.3, times)
    assert only["rss_growth_kib"] == sizes[-1] - sizes[0] >= 1024


@plain_only
def test_ended_processes_take_no_memory():
    result = record("--processes", "--memory", "1M", "-F", 99, workload("crowd"),
                    "brief", 10000, 0)
    profile = report("--processes")
    assert "no memory" not in result.stderr
    assert len(profile["processes"]) >= 10001 - profile["lost"] and not profile["damaged"]


def test_the_start_is_skipped():
    need_perf_events()
    os.mkfifo("gate")
    process = start(PSAMPLE, "record", "-D", 100000, "sh", "-c", ": >began; cat gate",
                    stderr=subprocess.PIPE)
    wait_until(lambda: os.path.exists("began"), "COMMAND")
    Path("gate").write_text("")
    assert "nothing was measured" in process.communicate()[1] and report()["samples"] == 0


def test_children_born_during_the_delay_are_known_and_owe_nothing_for_it():
    need_root()
    for flags in [], ["--short-tasks"], ["--ptrace"]:
        said = record(*flags, "-D", 500, "sh", "-c", f"({workload('spin')} 0.9; true); true").stderr
        data = report()
        assert_likely("missing" not in said, said)
        assert_likely(data["functions"][0]["name"] == "spin", data["functions"])
        assert_likely(data["functions"][0]["self"] > 0.9 * data["samples"], data["functions"])
