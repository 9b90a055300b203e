"""What the tests of record, top and stat share."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

from harness import (PSAMPLE, assert_likely, assert_near, folded, need_perf_events, need_root,
                     report, start, wait_until, with_room, workload)

NOBODY = 65534
# A virtual CPU's stalls pass for CPU time, and yield no samples. test_steady_counts.py is exact.
ROUGHLY = 0.15
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def crowd(*arguments, **options):
    """Starts tests/workloads/crowd.c, and waits until it is ready."""
    process = start(workload("crowd"), *arguments, stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE, **options)
    assert process.stdout.readline() == "ready\n"
    return process


def recorder(*arguments, path="psample.data", **options):
    """Starts record, and waits until it samples."""
    need_perf_events()
    Path(path).unlink(missing_ok=True)
    process = start(PSAMPLE, "record", "-o", path, *with_room(*arguments), **{**PIPES, **options})
    wait_until(lambda: os.path.exists(path) or process.poll() is not None, "the capture")
    return process


def closing_line(stderr):
    """The samples and the lost records that record's last line gives."""
    match = re.match(r"psample: (\d+) samples, (\d+) lost, ", stderr.splitlines()[-1])
    assert match, stderr
    return int(match[1]), int(match[2])


def agreed_report(stderr, path="psample.data"):
    """The report, once it is seen to agree with the closing line and the folded stacks."""
    data = report(path)
    assert closing_line(stderr) == (data["samples"], data["lost"]), stderr
    assert data["records"]["sample"] == data["samples"]
    assert sum(thread["samples"] for thread in data["threads"]) == data["samples"]
    assert sum(folded(path).values()) == data["samples"] + data["waiting"]
    return data


def assert_sampled_or_told(data, seconds):
    """A virtual CPU's timer cannot keep 20 kHz: the kernel skips up to a fifth of the periods."""
    due = seconds * data["frequency"]
    missing = max(data["lost"], data["unsampled"][0]["samples"])
    assert_near(data["samples"] + missing, due, ROUGHLY, "with the missing")
    assert_likely(data["samples"] + data["lost"] > due * 0.6, f"{data['samples']} of {due}")


def tids(process):
    return {int(name) for name in os.listdir(f"/proc/{process.pid}/task")}


def cpu_seconds(process):
    """Of all its threads, the dead ones too."""
    return time.clock_gettime(~process.pid << 3 | 2)


def status_kib(pid, field):
    return int(re.search(field + r":\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def hottest(data):
    return max(data["functions"], key=lambda function: function["self"])["name"]


def other_kernel(**settings):
    """The environment for tests/workloads/other_kernel.c."""
    shim = workload("other_kernel", "-shared", "-fPIC", "-ldl")
    return {**os.environ, "LD_PRELOAD": str(shim),
            "ASAN_OPTIONS": "abort_on_error=1:verify_asan_link_order=0",
            **{name: str(value) for name, value in settings.items()}}


def as_nobody():
    """Gives this folder and a ./psample to an ordinary user; returns the options for run()."""
    need_root()
    shutil.copy(PSAMPLE, "psample")
    os.chown(".", NOBODY, NOBODY)
    return {"user": NOBODY, "group": NOBODY, "extra_groups": []}


def paranoia():
    return int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
