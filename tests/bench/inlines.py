"""The time for a report with inlined functions, on a large C++ program."""

import os
import time
from pathlib import Path
from statistics import median

from binaries import Elf, capture_of
from harness import PSAMPLE, run
from markdown import table


def seconds(runs, *command):
    def once():
        began = time.monotonic()
        run(*command, timeout=3600)
        return time.monotonic() - began
    return median(once() for _ in range(runs))


def measure(runs):
    run("g++", "-O2", "-g", Path(__file__).with_name("large.cc"), "-o", "large", timeout=3600)
    same = "-e", "cpu-clock:u", "-F", 997
    run(PSAMPLE, "record", *same, "-g", "./large")
    run("perf", "record", *same, "-N", "--call-graph", "dwarf", "-o", "perf.data", "./large")
    report = PSAMPLE, "report", "--format", "tree"
    theirs = seconds(runs, "perf", "report", "-i", "perf.data", "--inline", "--stdio")
    rows = [[name, f"{took:.2f} s", f"{theirs / took:.1f}"] for name, took in (
        ("perf report --inline", theirs), ("psample, llvm-symbolizer", seconds(runs, *report)),
        ("psample, addr2line", seconds(runs, *report, "--addr2line=addr2line")))]
    table(f"10 s with stacks, of a C++ program of {os.path.getsize('large') >> 20} MiB",
          ["Report", "Time", "Times faster"], rows)

    module, rows = Elf("large").as_module(os.path.abspath("large")), []
    for count in 5000, 10000, 20000, 40000:
        capture_of(module, [module[7] + i * module[8] // count for i in range(count)])
        rows.append([f"{count:,}", f"{seconds(runs, PSAMPLE, 'report'):.2f} s"])
    table("The same program, by distinct addresses", ["Addresses", "Time"], rows)
