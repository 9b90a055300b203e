"""Random workloads under random modes, rates, memory limits and faults.

Each must give the truth within its sampling error, or account for the difference.
SEEDS=100-199 chooses other runs; "make test-random" tries many.
"""

import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import truth
from harness import (PSAMPLE, assert_likely, need_perf_events, need_root, report, start, stolen_ms,
                     wait_until, workload)
from sampling import PIPES, other_kernel

FIRST, LAST = map(int, os.environ.get("SEEDS", "1-8").split("-"))


def choose_phases(dice):
    phases = []
    for _ in range(dice.randint(2, 5)):
        where = dice.choice("hhtpc")
        count = dice.randint(2, 6) if where == "c" else dice.choice([1, 1, 4, 30, 200])
        microseconds = dice.randint(40, 250) * 1000 // count
        faults = dice.choice([0, 2000, 12000]) // count
        phases.append(f"{dice.choice('abcd')},{where},{count},{microseconds},{faults}")
    return phases


def choose_flags(dice, target):
    if target == "--ptrace":
        return ["-F", dice.choice([97, 500]), *dice.choice([[], ["-g"]])]
    choices = (
        ["", "", "-F 199", "-F 4000", "-F 15000", "-e task-clock", "-e cpu-clock:u", "-c 700000",
         "-e cycles", "-e page-faults", "-e page-faults -c 13", "-e cpu-clock,page-faults",
         "-e page-faults/period=50/,cpu-clock/freq=2500/"],
        ["", "", "-g", "--call-graph fp", "--call-graph dwarf,1024"],
        ["", "", "", "--timeline", "--last 600", "--console"],
        ["", "", "", "-m 1", "-m 8", "--memory 256K", "--memory 600K", "--memory 2M"])
    return " ".join(map(dice.choice, choices)).split()


def choose_fault(dice):
    """Its name, and the recorder's options for start()."""
    name = dice.choice(["none", "none", "stall", "stall", "old kernel", "PMU", "few files"])
    if name == "old kernel":
        return name, {"env": other_kernel(KERNEL=dice.choice([302, 314, 401, 510]))}
    if name == "PMU":
        return name, {"env": other_kernel(PMU=dice.choice(["none", "plain", "silent", "little"]))}
    if name == "few files":
        limit = (dice.randint(14, 24),) * 2
        return name, {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limit)}
    return name, {}


def launch(target, flags, phases, options):
    """Returns the recorder and the workload, which waits for a byte; None if that never ran."""
    program = [workload("mix"), "wait", *phases]
    files = {"stdout": open("console", "w"), "stderr": open("said", "w")}
    flags = flags if "--console" in flags else [*flags, "-o", "capture"]
    # With a target, COMMAND shows that sampling has begun, and ends it with the workload.
    os.mkfifo("from_mix")
    if target == "-p":
        mix = start(*program, **PIPES)
        mix.stdout.readline()
        flags, program = [*flags, "-p", mix.pid], ["sh", "-c", "echo ready; cat"]
    else:
        flags = [*flags, *target.split()]
    output = open(os.open("from_mix", os.O_RDONLY | os.O_NONBLOCK))
    recorder = start(PSAMPLE, "record", *flags, "sh", "-c", 'exec "$@" >from_mix', "sh", *program,
                     stdin=subprocess.PIPE, **files, **options)
    if wait_until(lambda: output.readline() or recorder.poll() is not None, "COMMAND") is True:
        return recorder, None, None
    os.set_blocking(output.fileno(), True)
    return (recorder, mix.stdin, mix.stdout) if target == "-p" else (
        recorder, recorder.stdin, output)


def check_seed(seed):
    need_root()
    need_perf_events()
    dice = random.Random(seed)
    target = dice.choice(["", "", "", "-p", "-p", "-a", "--short-tasks", "--ptrace"])
    phases, flags = choose_phases(dice), choose_flags(dice, target)
    fault, options = choose_fault(dice)
    if "cycles" in flags and fault != "PMU":
        # The workload knows its time, and not the cycles that a real PMU would count.
        options["env"] = {**other_kernel(PMU="none"), **options.get("env", {})}
    label = f"{target} {flags} on {phases}, with fault {fault}"
    stolen = stolen_ms()
    recorder, to_mix, from_mix = launch(target, flags, phases, options)
    if not to_mix:
        said = Path("said").read_text()
        assert recorder.returncode in (1, 2) and "; " in said.splitlines()[-1], (label, said)
        assert fault != "none" or "--memory" in flags, (label, said)
        return
    to_mix.write("\n")
    to_mix.flush()
    if fault == "stall":
        for sent in (signal.SIGSTOP, signal.SIGCONT):
            time.sleep(dice.uniform(0.02, 0.4))
            recorder.send_signal(sent)
    printed = "".join(from_mix.readline() for _ in range(5))
    recorder.stdin.close()
    status, said = recorder.wait(timeout=120), Path("said").read_text()
    stolen = stolen_ms() - stolen
    if status:
        assert status == 1 and "--memory" in flags and "--memory" in said, (label, status, said)
        return
    try:
        check_capture("console" if "--console" in flags else "capture", target, printed, stolen)
    except AssertionError as error:
        raise type(error)(f"{label}: {error}\n{said}") from error


def check_capture(capture, target, printed, stolen):
    for event in report(capture)["sampled"]:
        data = report(capture, "--event", event["event"])
        assert not data["damaged"], data["warnings"]
        counts_faults = "faults" in event["event"]
        if any(row["code"] == "overweight" and event["event"] in row["text"]
               for row in data["diagnostics"]):
            assert event["weight"] > 1.1 * truth.costs(printed, event["event"])["all"], event
            continue
        # A period that varies stands partly for the function before.
        whole, error = truth.assert_true_or_accounted(
            data, truth.costs(printed, event["event"]), 0 if counts_faults else stolen * 1e6,
            0.06 if data["period"] else 0.12)
        if target != "-a":
            assert_likely(event["weight"] + truth.unsampled(data) <= 1.1 * whole + error + (
                300 if counts_faults else 2e7), f"more than the {whole} that happened: {event}")


for number in range(FIRST, LAST + 1):
    globals()[f"test_seed_{number}"] = lambda seed=number: check_seed(seed)
