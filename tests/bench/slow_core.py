"""psample, perf and the floor on a model of one slow core: 500 million instructions a second.

The board's clock follows its instructions, so the host's load does not move the figures.
Words pick boards, jobs, tools and tables; a kind that is not named runs whole, but for
the tool psample-processes:

    python3 tests/bench/slow_core.py armv7 python psample-g
    python3 tests/bench/slow_core.py armv7 polls
"""
import os
import re
import sys
from collections import namedtuple
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.dont_write_bytecode = True
sys.path.insert(0, str(HERE.parent / "board"))
import emulator  # noqa: E402
from markdown import table  # noqa: E402

MODEL = ("-icount", "shift=1,sleep=off", "-rtc", "clock=vm")
BOARDS = {"armv7": 16384, "aarch64": 32768}  # with the bytes of stack that psample copies
POLL_SECONDS = int(os.environ.get("POLL_SECONDS", 130))
JOBS = {
    "lua": (["lua5.4"], "lua5.4 /usr/local/bin/steady.lua 530"),
    "python": (["python3.11-minimal"], "python3.11 -c 'import argparse, email.parser, logging'"),
    "script": (["sqlite3", "mawk"],
               "sh -c 'for i in $(seq 60); do sqlite3 :memory: \"select 1\" | mawk 1; done'"),
    "sqlite": (["sqlite3"], """sqlite3 :memory: 'create table t(a, b); create index i on t(b);
        with recursive n(x) as (select 1 union all select x + 1 from n limit 60000)
        insert into t select x, printf("%x", x * 7919) from n;
        select count(*) from (select avg(a) from t group by substr(b, 3))'"""),
}
TOOLS = {
    "floor": "unread 0",
    "perf": "perf record -e cpu-clock -F 997 -o out",
    "psample": "psample record -o out",
    "psample-processes": "psample record --processes -o out",
    "floor-g": "unread {stack_bytes}",
    "perf-g": "perf record -e cpu-clock -F 997 --call-graph dwarf -o out",
    "psample-g": "psample record -g -o out",
}
TARGETS = {("lua", "psample"): 1.2, ("python", "psample"): 1.5, ("script", "psample"): 3,
           ("lua", "psample-g"): 4, ("python", "psample-g"): 15, ("script", "psample-g"): 10}
OWN_MS, POLL_MS = 500, 3
Run = namedtuple("Run", "wall before after said")


def judged(value, unit, target, digits=1):
    missed = target and round(value, digits) > target
    return f"{value:.{digits}f}{unit}" + (f", **misses {target}{unit}**" if missed else "")


def uncounted_ring_kib(smaps):
    """The resident size has only the pages of a ring that were read, or on new kernels none."""
    rings = re.findall(r"\[perf_event\]\nSize: +(\d+).*?\nRss: +(\d+)", smaps, re.S)
    assert rings, smaps
    return sum(int(size) - int(resident) for size, resident in rings)


def boot(name, jobs, tools, files=()):
    packages = {package for job in jobs for package in JOBS[job][0]} | {"libc6"}
    if any(tool.startswith("perf") for tool in tools):
        packages.add("linux-perf")
    files = [emulator.psample(name), HERE / "steady.lua", *files,
             emulator.compile_for(name, "tests/workloads/chores.c"),
             *(emulator.compile_for(name, HERE / file) for file in ("measure.c", "unread.c"))]
    board = emulator.Board(name, files, packages=sorted(packages), memory=512, cpus=1, qemu=MODEL)
    board.run("sleep 5", timeout=3000)  # until the kernel has done with booting
    return board


def run(board, tool, job):
    """Times the job from inside the tool, and the tool from outside."""
    tool = tool.format(stack_bytes=BOARDS[board.name])
    said = board.run(f"rm -f out*; measure {tool} measure {JOBS[job][1]} >/dev/null",
                     timeout=3000).stderr
    (began, _, wall, _), (outer_began, _, outer_wall, _) = (
        map(float, line.split()) for line in re.findall(r"^measured (.*)", said, re.M))
    before = began - outer_began
    return Run(wall, before, outer_wall - wall - before, said)


def alone(board, job):
    """The first run fills caches, such as Python's."""
    if job == "python":
        run(board, "", job)
    return run(board, "", job).wall


def counts_of(each):
    thinned = re.search(r"so (\d+) samples took", each.said)
    return [*re.search(r"psample: (\d+) samples, (\d+) lost", each.said).groups(),
            thinned[1] if thinned else 0, re.search(r"(\S+) whole", each.said)[1]]


def jobs_tables(board, jobs, tools):
    runs, profilers = {}, [tool for tool in tools if "floor" not in tool]

    def rows():
        for job in jobs:
            usual = alone(board, job)
            runs.update({(job, tool): run(board, TOOLS[tool], job) for tool in tools})
            yield [job, f"{usual / 1000:.2f} s",
                   *(judged(100 * runs[job, tool].wall / usual - 100, "%", TARGETS.get((job, tool)))
                     for tool in tools)]

    table(f"On {board.name}, the job's added wall time", ["Job", "Alone", *tools], rows())
    table(f"On {board.name}, the tool's own time before and after the job", ["Job", *profilers],
          [[job, *(judged(runs[job, tool].before + runs[job, tool].after, " ms",
                          "psample" in tool and OWN_MS, 0)
                   for tool in profilers)] for job in jobs])


def memory_table(board, tools):
    """The job is tiny, since its peak would hide the tool's."""
    def peak(tool):
        done = board.run(f"measure {TOOLS[tool]} sh -c 'chores spin 2000; cat /proc/$PPID/smaps'",
                         timeout=3000)
        return f"{(int(done.stderr.split()[-1]) + uncounted_ring_kib(done.stdout)) / 1024:.1f} MiB"

    tools = [tool for tool in tools if "floor" not in tool]
    table(f"On {board.name}, peak memory with the rings", tools, [map(peak, tools)])


def losses_table(board, jobs):
    def rows():
        for job, flags in ("python", "-g -F 10000"), ("script", "-a -g"), ("script", "-g -F 10000"):
            if job in jobs:
                alone(board, job)
                each = run(board, f"psample record {flags} -o out", job)
                yield [job, f"`{flags}`", *counts_of(each)]

    table(f"On {board.name}, under pressure",
          ["Job", "Flags", "Samples", "Lost", "Thinned", "Whole stacks"], rows())


def polls_table(board):
    def rows():
        for target, script in (
                ("itself", f"control_loop {POLL_SECONDS}"),
                ("all, while programs start",
                 f"(while sleep 2; do {JOBS['python'][1]}; done) & "
                 f"control_loop {POLL_SECONDS} all; kill $!")):
            longest, mean, *counts = map(int, board.run(script, timeout=3000).stdout.split())
            yield [target, f"{POLL_SECONDS} s", judged(longest / 1000, " ms", POLL_MS),
                   f"{mean / 1000:.2f} ms", *counts]

    table(f"On {board.name}, the time in `psample_poll()`",
          ["Target", "Run", "Longest", "Mean", "Over 3 ms", "Samples", "Lost"], rows())


def main(words=()):
    kinds = BOARDS, JOBS, TOOLS, ("times", "memory", "losses", "polls")
    known = [word for kind in kinds for word in kind]
    if not set(words) <= set(known):
        sys.exit(f"{__doc__}\nchoose from: {' '.join(known)}")
    if set(words) & set(TOOLS) and "memory" not in words:
        words = [*words, "times"]
    boards, jobs, tools, tables = ([word for word in kind if word in words]
                                   or [word for word in kind if word != "psample-processes"]
                                   for kind in kinds)
    for name in boards:
        files = [emulator.compile_for(name, HERE / "control_loop.c", glibc=True)
                 ] if "polls" in tables else []
        with boot(name, [*jobs, "python"] if files else jobs,
                  tools if {"times", "memory"} & set(tables) else [], files) as board:
            if "times" in tables:
                jobs_tables(board, jobs, tools)
            if "memory" in tables:
                memory_table(board, tools)
            if "losses" in tables:
                losses_table(board, jobs)
            if "polls" in tables:
                polls_table(board)


if __name__ == "__main__":
    main(sys.argv[1:])
