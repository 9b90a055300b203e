"""What is sampled: children, processes, threads, CPUs, and what existed before the run."""

import json
import os
import re
import resource
import shutil
import signal
from pathlib import Path

from harness import (PSAMPLE, ROOT, assert_likely, assert_near, need, need_root, plain_only,
                     psample, record, report, run, wait_until, workload)
from sampling import (agreed_report, assert_sampled_or_told, cpu_seconds, crowd, hottest, recorder,
                      tids)

MAKEFILE = f"""
all: $(notdir $(patsubst %.c,%.o,$(wildcard {ROOT}/src/lib/kernel/*.c)))
%.o: {ROOT}/src/lib/kernel/%.c
\tcc -O2 -c $<
"""


def record_a_build():
    """Returns the report and the CPU seconds of a parallel build."""
    Path("Makefile").write_text(MAKEFILE)
    # This shell's last word on its children is the build's CPU time.
    result = record("-F", 20000, "bash", "-c", "make -sB -j; times")
    seconds = sum(60 * int(minutes) + float(rest)
                  for minutes, rest in re.findall(r"(\d+)m([\d.]+)s", result.stdout))
    return agreed_report(result.stderr), seconds


def test_precise_cycles_are_sampled_or_give_way_to_time():
    said = record("-f", "-e", "cycles:pp", workload("spin"), 1).stderr
    data = report()
    assert hottest(data) == "spin"
    if data["event"] == "cpu-clock":
        assert "cpu-clock is used" in said and "cycles:pp" in data["warnings"][0], said


def test_children_are_followed():
    data, seconds = record_a_build()
    assert_sampled_or_told(data, seconds)
    assert {"cc1", "as", "make"} <= {thread["comm"] for thread in data["threads"]}
    assert_likely(not data["lost"], "lost records")
    assert data["records"]["exit"] == data["records"]["fork"] + 1 > 20
    unknown = sum(module["samples"] for module in data["modules"] if module["path"] == "[unknown]")
    assert_likely(unknown <= data["samples"] / 500)


def test_children_are_followed_with_all_cpus():
    """At a rate that a busy hypervisor's timers can keep."""
    need_root()
    shutil.copy(workload("crowd"), "descendant")
    result = record("-F", 2000, "-a", "./descendant", "brief", 40, 20000)
    data = agreed_report(result.stderr)
    ours = sum(thread["samples"] for thread in data["threads"] if thread["comm"] == "descendant")
    assert_near(ours, float(result.stdout) * data["frequency"], 0.1, "samples")


def test_p_samples_every_thread_and_those_born_later():
    target = crowd("threads", 10)
    # It stands still while the recorder starts and ends, which the test would see late.
    target.send_signal(signal.SIGSTOP)
    process = recorder("-p", target.pid, "-f", "sleep", 60)
    before = cpu_seconds(target)
    target.send_signal(signal.SIGCONT)
    target.stdin.write("++")
    target.stdin.flush()
    wait_until(lambda: cpu_seconds(target) > before + 2, "two seconds of work")
    target.send_signal(signal.SIGSTOP)
    process.terminate()
    due = (cpu_seconds(target) - before) * 997
    data = agreed_report(process.communicate()[1])
    assert len(tids(target)) == 13
    assert {thread["tid"] for thread in data["threads"]} | {target.pid} == tids(target)
    assert_near(data["samples"], due, 0.05, "samples")
    assert data["synthesized"]["threads"] == 11 and data["synthesized"]["mappings"] >= 4
    assert hottest(data) == "burn"


def test_t_samples_those_threads_alone():
    target = crowd("threads", 4)
    chosen = sorted(tids(target) - {target.pid})[:2]
    record("-t", f"{chosen[0]},{chosen[1]}", "--duration", 0.7)
    data = report()
    assert sorted(thread["tid"] for thread in data["threads"]) == chosen
    assert {thread["pid"] for thread in data["threads"]} == {target.pid}
    assert hottest(data) == "burn"


@plain_only
def test_threads_born_during_the_attach_count_once():
    target = crowd("births")
    wait_until(lambda: len(tids(target)) > 200, "a crowd")
    # Each thread takes ten faults, and a few for its stack: twenty if counted twice.
    data = agreed_report(record("-e", "page-faults:u", "-c", 1, "-p", target.pid,
                                "--duration", 1).stderr)
    counts = sorted(thread["samples"] for thread in data["threads"] if thread["tid"] != target.pid)
    assert_likely(len(counts) > 200 and counts[len(counts) // 2] >= 10, counts)
    assert counts[-1] < 20, counts[-20:]


def test_a_process_whose_leader_has_exited():
    target = crowd("orphan")
    wait_until(lambda: "Z (" in Path(f"/proc/{target.pid}/status").read_text(), "the leader")
    record("-p", target.pid, "--duration", 0.5)
    data = report()
    assert hottest(data) == "burn" and data["seconds"] >= 0.45
    assert data["synthesized"]["kernel_threads"] == 0


def test_the_run_ends_with_its_target():
    for flag in ("-p", "-t"):
        target = crowd("maps", 1, 60)
        process = recorder(flag, target.pid)
        target.kill()
        agreed_report(process.communicate(timeout=60)[1])
        assert process.returncode == 0


def kernel_threads():
    found = set()
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            if int(path.read_text().rsplit(")", 1)[1].split()[6]) & 0x200000:
                found.add(path.parent.name)
        except OSError:
            pass
    return found


@plain_only
def test_kernel_threads_cost_nothing():
    need_root()
    need("strace")
    groups = crowd("threads", 1, extra_groups=range(100000, 104000))
    orphan = crowd("orphan")
    # One that is born later may be met by a sample first, and be taken for a program.
    older = kernel_threads()
    run("strace", "-o", "calls", "-e", "trace=open,openat", PSAMPLE, "record", "-a", "--duration",
        0.5)
    read = set(re.findall(r'"/proc/(\d+)/[^"]*maps"', Path("calls").read_text()))
    assert {str(groups.pid), str(orphan.pid)} <= read and not read & older
    skipped = report()["synthesized"]["kernel_threads"]
    assert_near(skipped, len(older), 0.1, "kernel threads, which come and go,", 5)
    for target in (groups, orphan):
        assert hottest(report("--pid", target.pid)) == "burn"


def test_chosen_cpus():
    need_root()
    cpu = max(os.sched_getaffinity(0))
    target = crowd("threads", 1, preexec_fn=lambda: os.sched_setaffinity(0, {cpu}))
    record("-C", cpu, "--duration", 0.5)
    data = report()
    assert [row["cpu"] for row in data["cpus"]] == [cpu]
    assert target.pid in {thread["pid"] for thread in data["threads"]}


def test_exec_replaces_mappings_and_the_name():
    record("-g", "sh", "-c", f"{workload('spin')} 0.2; exec {workload('crowd')} maps 1 0.2")
    stacks = psample("report", "--format", "folded").stdout
    assert re.search(r"^spin;.*;main;spin \d+$", stacks, re.M), stacks
    assert re.search(r"^crowd;.*;main;burn \d+$", stacks, re.M), stacks
    assert not re.search(r"^(spin;.*burn|crowd;.*;spin)", stacks, re.M)


def test_too_few_descriptors():
    target = crowd("idle", 100)
    result = record("-p", target.pid, "true", status=1,
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    assert "ulimit -n" in result.stderr


def test_command_inherits_nothing_of_ours():
    probe = ("import json, os, resource, signal; print(json.dumps([os.listdir('/proc/self/fd'), "
             "resource.getrlimit(resource.RLIMIT_NOFILE), os.sched_getscheduler(0), "
             "[l for l in open('/proc/self/status') if l.startswith(('SigBlk', 'SigIgn'))]]))")

    def lower():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 1000))
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    alone = run("/usr/bin/python3", "-c", probe, preexec_fn=lower).stdout
    under = record("/usr/bin/python3", "-c", probe, preexec_fn=lower).stdout
    assert json.loads(alone) == json.loads(under)
