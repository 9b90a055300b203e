"""record --ptrace: its counts and stacks, and that the target is none the worse."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from harness import (PSAMPLE, assert_likely, assert_near, folded, need, need_root, plain_only,
                     psample, report, run, start, wait_until, workload)

FAST = ("-F", 997)


def traced(*flags):
    return workload("traced", *flags)


def record(*arguments, **options):
    return psample("record", "--ptrace", *arguments, **options)


def start_recording(*arguments, **options):
    recorder = start(PSAMPLE, "record", "--ptrace", *arguments, stderr=subprocess.PIPE, **options)
    assert "cannot see the kernel" in recorder.stderr.readline()
    return recorder


def figures(result):
    return [int(word) for word in result.stdout.split()]


def total(profile, name):
    return sum(function["total"] for function in profile["functions"] if function["name"] == name)


def status(pid, key, tid=None):
    text = Path(f"/proc/{pid}/task/{tid or pid}/status").read_text()
    return re.search(rf"^{key}:\s+(\w+)", text, re.M)[1]


def threads_of(pid):
    return sorted(map(int, os.listdir(f"/proc/{pid}/task")))


def cpu_ms(pid, tid=None):
    path = Path(f"/proc/{pid}/task/{tid}/stat" if tid else f"/proc/{pid}/stat")
    return 10 * sum(map(int, path.read_text().rsplit(")")[-1].split()[11:13]))


def let_run(pid, ms, tid=None):
    goal = cpu_ms(pid, tid) + ms
    wait_until(lambda: cpu_ms(pid, tid) >= goal, "the target to run")


def two_threads():
    process = start(workload("chores"), "threads", stdout=subprocess.PIPE)
    return process.pid, int(process.stdout.readline())


def end(recorder):
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(60) == 0, recorder.stderr.read()


def test_samples_follow_cpu_time_and_sleepers_sleep_on():
    used, wakeups = figures(record("-g", traced(), "threads", 1200))
    profile = report()
    assert (profile["event"], profile["frequency"]) == ("cpu-clock", 97)
    assert_near(profile["samples"], used * 0.097, 0.1)
    assert_near(total(profile, "heavy"), profile["samples"] * 0.75, 0.15)
    assert wakeups <= 1
    assert "cannot see the kernel" in profile["warnings"][0]
    whole = sum(count for stack, count in folded().items() if "[incomplete]" not in stack)
    assert_likely(whole >= 0.95 * profile["samples"], folded())


def test_waiting_for_a_cpu_earns_no_samples():
    need("taskset")
    cpu = min(os.sched_getaffinity(0))
    script = f"for i in 1 2 3 4; do taskset -c {cpu} {workload('spin')} 0.3 & done; wait"
    record("sh", "-c", script)
    spinners = [thread for thread in report()["threads"] if thread["comm"] == "spin"]
    assert len(spinners) == 4
    assert_near(sum(thread["samples"] for thread in spinners), 1.2 * 97, 0.2)


def test_a_thread_that_was_just_woken_is_not_charged_to_its_sleep():
    cpu = min(os.sched_getaffinity(0))
    need("taskset")
    start("taskset", "-c", cpu, workload("spin"), 60)
    record("-g", *FAST, "taskset", "-c", cpu, traced(), "bursts", 400)
    profile = report()
    assert_likely(total(profile, "light") >= 0.75 * profile["samples"] > 0, folded())


def test_descendants_orphans_and_new_programs():
    spin = workload("spin")
    script = (f"i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done; ({spin} 0.2 &) | cat;"
              f"exec {traced()} threads 200")
    record("-g", *FAST, "sh", "-c", script)
    profile = report()
    names = {thread["comm"] for thread in profile["threads"]}
    assert_likely({"sh", "spin", "traced"} <= names, names)
    assert "psample" not in names
    assert_near(total(profile, "spin"), 200, 0.3)
    assert_near(total(profile, "heavy") + total(profile, "light"), 200, 0.3)


def test_a_library_in_the_place_of_another():
    shutil.copy(traced("-shared", "-fPIC"), "small.so")
    Path("pad.c").write_text('asm(".text; .skip 8192");\n')
    shutil.copy(traced("-shared", "-fPIC", os.path.abspath("pad.c")), "large.so")
    record("-g", *FAST, traced(), "plugin", 150, "./large.so", "./small.so")
    heavy = {Path(function["module"]).name: function["total"]
             for function in report()["functions"] if function["name"] == "heavy"}
    assert_near(heavy.get("large.so", 0), 150, 0.3)
    assert_near(heavy.get("small.so", 0), 150, 0.3)


def test_a_running_process_and_one_of_its_threads():
    pid, second = two_threads()
    for target, tids in (("-p", pid), {pid, second}), (("-t", second), {second}):
        recorder = start_recording(*target, *FAST)
        let_run(pid, 100, pid)
        let_run(pid, 100, second)
        end(recorder)
        profile = report()
        sampled = {thread["tid"] for thread in profile["threads"]}
        assert sampled <= tids
        assert_likely(sampled == tids and total(profile, "second_thread") > 30, profile["threads"])


def test_a_32_bit_program():
    program = workload("traced", "-static", "-DSTATIC", compiler="i686-linux-gnu-gcc")
    record("-g", *FAST, program, "threads", 200)
    stacks = folded()
    assert_likely(sum(count for stack, count in stacks.items()
                      if {"_start", "main", "light"} <= set(stack)) > 25, stacks)
    assert figures(record(*FAST, program, "polls", 200))[1] == 0


def test_no_call_fails_and_no_signal_is_lost():
    for work, ms in ("polls", 300), ("signals", 300):
        assert figures(record(*FAST, traced(), work, ms))[1] == 0
        assert_likely(report()["samples"] > 20)


def test_threads_that_execute_programs():
    assert figures(record("-g", *FAST, traced(), "execs", 40))[1] == 0


def test_the_status_is_the_commands():
    record("sh", "-c", f"{workload('spin')} 0.05; exit 7", status=7)
    record("sh", "-c", "kill -SEGV $$", status=139)
    record("./nothing", status=127)


def test_a_stopped_target_stays_stopped_until_it_is_continued():
    pid, _ = two_threads()
    recorder = start_recording("-p", pid, *FAST)
    for _ in range(5):
        let_run(pid, 20)
        os.kill(pid, signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(pid, os.WUNTRACED)[1])
        wait_until(lambda: all(status(pid, "State", tid) == "T" for tid in threads_of(pid)),
                   "a plain stop")
        os.kill(pid, signal.SIGCONT)
    os.kill(pid, signal.SIGSTOP)
    end(recorder)
    wait_until(lambda: status(pid, "State") == "T", "the stop to outlast psample")


def test_the_target_runs_on_when_psample_is_killed_or_suspended():
    pid, second = two_threads()
    for number in [signal.SIGKILL, signal.SIGTSTP] * 5:
        recorder = start_recording("-g", "-p", pid, *FAST, process_group=0)
        let_run(pid, 20)
        recorder.send_signal(number)
        wait_until(lambda: status(recorder.pid, "State") in "TZ", "psample to halt")
        for tid in pid, second:
            let_run(pid, 10, tid)
            assert status(pid, "TracerPid", tid) == "0"
        if number == signal.SIGTSTP:
            recorder.send_signal(signal.SIGCONT)
            end(recorder)


def test_ctrl_z_suspends_the_whole_job():
    recorder = start_recording(*FAST, "sh", "-c", f"echo $$; exec {workload('spin')} 60",
                               stdout=subprocess.PIPE, process_group=0)
    pid = int(recorder.stdout.readline())
    try:
        for _ in range(5):
            let_run(pid, 20)
            os.killpg(recorder.pid, signal.SIGTSTP)
            wait_until(lambda: status(pid, "State") == status(recorder.pid, "State") == "T",
                       "both to stop")
            os.killpg(recorder.pid, signal.SIGCONT)
    finally:
        os.kill(pid, signal.SIGKILL)
    assert recorder.wait(60) == 128 + signal.SIGKILL
    assert_likely(total(report(), "spin") > 20)


def test_every_way_to_write():
    spin = workload("spin")
    Path("log").write_text(record("--console", spin, 0.4).stdout)
    assert_likely(total(report("log"), "spin") > 10)
    record("--timeline", "--last", 60, "-o", "last", spin, 0.4)
    assert_likely(total(report("last"), "spin") > 10)
    record("--duration", 0.2, "-o", "short", spin, 60)
    assert report("short")["seconds"] < 30
    pid, _ = two_threads()
    recorder = int(record("--background", "-p", pid, "-o", "behind").stdout)
    let_run(pid, 200)
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{recorder}/fd/0").exists(), "the recorder to end")
    assert_likely(total(report("behind"), "second_thread") > 0)


def test_what_is_missing_is_explained():
    sleeper = start("sleep", 60)
    wait_until(lambda: status(sleeper.pid, "State") == "S", "sleep")
    assert "no samples: the target ran" in record("-p", sleeper.pid, "--duration", 0.1).stderr
    assert "no samples" in report()["warnings"][-1]
    assert "lowered from 5000 to 1000 Hz" in record("-F", 5000, "true").stderr
    record("-F", 5000, "--strict", "true", status=1)


def test_refusals():
    for flags in ["-a"], ["-C", 0], ["-e", "cycles"], ["-c", 9], ["-m", 8], ["--off-cpu"]:
        assert f"{flags[0]} needs perf events" in record(*flags, "true", status=2).stderr
    assert "no running task" in record("-p", 2**31 - 1, status=1).stderr
    assert not os.listdir()


def test_an_ordinary_user():
    need_root()
    os.chmod(".", 0o777)
    shutil.copy(PSAMPLE, "psample")
    shutil.copy(workload("spin"), "setuid")
    os.chmod("setuid", 0o4755)

    def as_user(*arguments, **options):
        return run("./psample", "record", "--ptrace", *arguments, user=65534, **options).stderr

    as_user("-g", workload("spin"), 0.4)
    assert_likely(total(report(), "main") > 10)
    assert "no permission to trace" in as_user("-p", os.getpid(), status=1)
    if not os.statvfs(".").f_flag & os.ST_NOSUID:
        assert "tracing was refused" in as_user("./setuid", 0.3)


@plain_only
def test_a_kernel_that_seizes_as_linux_3_2_does():
    shim = workload("early_seize", "-shared", "-fPIC")
    record("-g", workload("spin"), 0.4, env=os.environ | {"LD_PRELOAD": str(shim)})
    assert_likely(total(report(), "main") > 10)
