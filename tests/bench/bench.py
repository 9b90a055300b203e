"""psample, perf and the floor on the same work: medians and ratios, as Markdown tables.

Arguments name the sections to run; the default is all but "inlined", "long" and "soak".
RUNS in the environment sets how many runs a median is of.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import namedtuple
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parent), str(HERE.parent / "board"), str(HERE.parent / "command")]
import inlines  # noqa: E402
import slow_core  # noqa: E402
import stalls  # noqa: E402
from harness import PSAMPLE, PYTHON, ROOT, end_started, report, run, start, workload  # noqa: E402
from markdown import table  # noqa: E402
from sampling import crowd, status_kib  # noqa: E402

RUNS = int(os.environ.get("RUNS", 3))
STACK_BYTES = 32768
Cost = namedtuple("Cost", "cpu wall peak samples bytes")


def measure(*command):
    Path("out").unlink(missing_ok=True)
    said = run("./measure", *command, stdout=subprocess.DEVNULL, timeout=900).stderr
    samples = re.search(r"(\d+) samples(, (\d+) lost)?", said)
    if samples and int(samples[3] or 0):
        print(f"({samples[0]})")
    return Cost(*map(float, said.split()[-3:]), int(samples[1]) if samples else 0,
                os.path.getsize("out") if os.path.exists("out") else 0)


def side_by_side(*commands, runs=RUNS):
    """The median costs; the commands take turns, so that they share the machine's moods."""
    rounds = [[measure(*command) for command in commands] for _ in range(runs)]
    return [Cost(*map(median, zip(*costs))) for costs in zip(*rounds)]


def attach(tool, pid, stacks, seconds, rate=1000, event="cpu-clock:u"):
    if tool == "floor":
        return ["./floor", pid, rate, seconds, STACK_BYTES * stacks]
    how = [] if not stacks else ["--call-graph", "dwarf"] if tool == "perf" else ["-g"]
    return [tool, "record", "-o", "out", "-e", event, "-F", rate, *how, "-p", pid,
            "sleep" if tool == "perf" else "--duration", seconds]


def busy():
    process = start(PYTHON, HERE / "busy.py")
    time.sleep(0.3)
    return process.pid


def uncounted_ring_kib(command):
    tool = start(*command, stderr=subprocess.DEVNULL)
    time.sleep(2.5)
    smaps = Path(f"/proc/{tool.pid}/smaps").read_text()
    tool.wait()
    return slow_core.uncounted_ring_kib(smaps)


def both(ours, theirs, unit, scale=1, target=0):
    return (f"{ours / scale:,.1f} / {theirs / scale:,.1f} {unit}: {theirs / ours:,.1f}x"
            + (f", **misses {target}x**" if theirs / ours < target else ""))


def slow():
    slow_core.main()
    stalls.main()


def cost():
    run("make", "-sC", ROOT, "BOARD=x86_64", timeout=900)
    pid, rows, extra = busy(), [], []
    for stacks in (False, True):
        name = "-g" if stacks else "no stacks"
        short, long = (side_by_side(*(attach(tool, pid, stacks, seconds)
                                      for tool in (PSAMPLE, "perf", "floor")))
                       for seconds in (5, 20))
        kernel = side_by_side(*(attach(tool, pid, stacks, 5, event="cpu-clock")
                                for tool in (PSAMPLE, "perf")))
        (static,) = side_by_side(attach(ROOT / "build/x86_64/psample", pid, stacks, 5))
        our_rings, perf_rings = (uncounted_ring_kib(attach(tool, pid, stacks, 3))
                                 for tool in (PSAMPLE, "perf"))
        for label, (ours, perf, *_) in ((name, short), (f"{name}, static", (static, short[1])),
                                        (f"{name}, with the kernel", kernel)):
            rows.append([label, both(ours.cpu, perf.cpu, "ms", target=6 if stacks else 20),
                         both(ours.peak + our_rings, perf.peak + perf_rings, "MiB", 1024,
                              target=10 * label.endswith("static")),
                         both(ours.bytes, perf.bytes, "KiB", 1024)])
        more = [1000 * (b.cpu - a.cpu) / (b.samples - a.samples) for a, b in zip(short, long)]
        extra.append([name, *(f"{each:.2f} µs" for each in more), f"{more[0] / more[2]:.1f}x"])
    table("Five seconds at 1 kHz, psample / perf", ["", "Own CPU time", "Memory", "Capture"],
          rows)
    table("One more sample", ["", "psample", "perf", "Floor", "psample / floor"], extra)


def start_up():
    rows = []
    for flags in ([], ["-a"]):
        for _ in range(1000 if flags else 0):
            start("sleep", 600)
        ours, perf = side_by_side(*([tool, "record", "-o", "out", *flags, "true"]
                                    for tool in (PSAMPLE, "perf")), runs=2 * RUNS + 1)
        rows.append([" ".join(["record", *flags, "true"]), both(ours.wall, perf.wall, "ms")])
    table("Start-up, the second with 1,000 more processes, psample / perf", ["", "Wall time"], rows)


def to_folded():
    pid, costs = busy(), {PSAMPLE: [], "perf": []}
    for _ in range(RUNS):
        for tool, show in ((PSAMPLE, ["report", "--format", "folded"]), ("perf", ["script"])):
            recording = measure(*attach(tool, pid, True, 5))
            os.rename("out", "in")
            costs[tool].append(recording.cpu + measure(tool, *show, "-i", "in").cpu)
    table("From recording to stacks as text, psample / perf", ["CPU time"],
          [[both(*map(median, costs.values()), "ms")]])


def slowdown():
    """At ten times the usual rate, so that it stands out of the noise."""
    common = ["record", "-o", "out", "-e", "cpu-clock:u", "-F", 10000]
    ways = {"alone": [], "psample": [PSAMPLE, *common], "perf": ["perf", *common],
            "psample -g": [PSAMPLE, *common, "-g"],
            "psample, 8 KiB copies": [PSAMPLE, *common, "--call-graph", "dwarf,8192"],
            "perf, 8 KiB copies": ["perf", *common, "--call-graph", "dwarf"]}
    rounds = [[float(run(*way, PYTHON, HERE / "busy.py", 200).stdout) for way in ways.values()]
              for _ in range(2 * RUNS + 1)]
    alone, *others = map(median, zip(*rounds))
    table("The profiled program's CPU time at 10 kHz", ["Under", "More"],
          [[name, f"{seconds / alone - 1:.0%}"] for name, seconds in zip(list(ways)[1:], others)])


def console():
    """A line of 115200 baud carries 11,520 bytes a second."""
    def row(seconds):
        done = run(PSAMPLE, "record", "-g", "--console", PYTHON, HERE / "deep.py", seconds)
        thinned = re.search(r"baud, (\d+) samples", done.stderr)
        Path("log").write_text(done.stdout)
        took = report("log")["seconds"]
        return [f"{took:.1f} s", f"{len(done.stdout):,}",
                slow_core.judged(len(done.stdout) / 11520, " s", round(took, 1)),
                re.search(r"psample: (\d+) samples", done.stderr)[1], thinned[1] if thinned else 0]

    table("Deep recursion with `-g --console`",
          ["Run", "Bytes", "At 115200 baud", "Samples", "Thinned"], map(row, (4, 10)))


def growth_row(label, command):
    (each,) = side_by_side(command, runs=1)
    return [label, f"{each.samples:,.0f}", f"{each.cpu:.0f} ms", f"{each.peak / 1024:.1f} MiB",
            f"{each.bytes / 1024:.0f} KiB"]


GROWTH = ["", "Samples", "Own CPU time", "Resident, at most", "Capture"]


def growth():
    pid = busy()
    rows = [growth_row(f"{rate:,} Hz", attach(PSAMPLE, pid, True, 5, rate))
            for rate in (100, 1000, 5000, 20000)]
    for threads in (1, 10, 100, 1000):
        end_started()
        rows.append(growth_row(f"{threads:,} busy threads", attach(
            PSAMPLE, crowd("threads", threads, preexec_fn=lambda: os.nice(19)).pid, True, 5)))
    table("Growth with -g, over five seconds; one run each", GROWTH, rows)


def long():
    pid = busy()
    table("Growth with -g at 1 kHz; one run each", GROWTH,
          [growth_row(f"{seconds} s", attach(PSAMPLE, pid, True, seconds))
           for seconds in (10, 60, 600)])


def soak():
    start("sh", "-c", f"while :; do {workload('spin')} 0.005 >/dev/null; done")
    recorder, rows = start(PSAMPLE, "record", "-a", "-g", "--last", 10, "-o", "out"), []
    for minute in range(1, 11):
        time.sleep(60)
        rows.append([minute, status_kib(recorder.pid, "VmRSS"),
                     len(os.listdir(f"/proc/{recorder.pid}/fd"))])
    recorder.send_signal(signal.SIGINT)
    recorder.wait()
    table("record -a -g --last 10, while short processes start without pause",
          ["Minute", "Resident KiB", "Descriptors"], rows)


def inlined():
    inlines.measure(RUNS)


def main(names):
    usual = [slow, cost, start_up, to_folded, slowdown, console, growth]
    sections = {section.__name__: section for section in (*usual, inlined, long, soak)}
    if not set(names) <= set(sections):
        sys.exit(f"choose from: {' '.join(sections)}")
    with tempfile.TemporaryDirectory(prefix="psample-bench-") as folder:
        os.chdir(folder)
        os.environ["PERF_BUILDID_DIR"] = f"{folder}/cache"
        for program in ("floor", "measure"):
            run("cc", "-O2", "-static", "-o", program, HERE / f"{program}.c")
        for section in [sections[name] for name in names] or usual:
            try:
                section()
            finally:
                end_started()


main(sys.argv[1:])
