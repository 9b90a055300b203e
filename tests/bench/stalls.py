"""What waits, spans and --processes cost. Words pick from: slow, processes, ten_minutes.

The first runs on the slow core of slow_core.py, on armv7, and the others on this machine.
"""
import contextlib
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.dont_write_bytecode = True
sys.path[:0] = [str(HERE.parent), str(HERE.parent / "command")]
import slow_core  # noqa: E402
from harness import PSAMPLE, ROOT, end_started, psample, report, run, start, workload  # noqa: E402
from markdown import table  # noqa: E402
from sampling import status_kib  # noqa: E402
from slow_core import judged  # noqa: E402

LINE = 11520  # bytes a second at 115200 baud


def switches_table(board):
    slow_core.JOBS["busy"] = [], "switcher busy"
    usual, added = slow_core.alone(board, "busy"), []
    for flags in "-g --timeline", "--off-cpu --timeline":
        each = slow_core.run(board, f"psample record {flags} -o out", "busy")
        added.append(100 * each.wall / usual - 100)
    printed = board.run(f"psample record {flags} --console switcher busy | wc -c", timeout=3000)
    table("On armv7, with 1,000 context switches a second",
          ["`-g --timeline`", "`--off-cpu --timeline`", "The switches' part", "Of 115200 baud"],
          [[*(judged(it, "%", None) for it in added), judged(added[1] - added[0], "%", 5),
            judged(100 * int(printed.stdout) / each.wall * 1000 / LINE, "%", 100, 0)]])


def spans_table(board):
    """Two calls take as many nanoseconds as one takes instructions, times four."""
    calls, clocks = map(int, board.run("switcher spans").stdout.split())
    table("On armv7, the instructions of `psample_begin()` or `psample_end()`",
          ["Without the clock", "The clock"],
          [[judged((calls - clocks) / 4, "", 300, 0), clocks // 4]])


def script_table(board):
    usual = slow_core.alone(board, "script")
    plain, listing = (slow_core.run(board, slow_core.TOOLS[tool], "script").wall
                      for tool in ("psample", "psample-processes"))
    table("On armv7, what `--processes` adds to the script's wall time, beyond `record` alone",
          ["Added"], [[judged(100 * (listing - plain) / usual, "%", 5)]])


def slow():
    switcher = slow_core.emulator.compile_for("armv7", HERE / "switcher.c", glibc=True)
    with slow_core.boot("armv7", ["script"], [], [switcher]) as board:
        switches_table(board)
        spans_table(board)
        script_table(board)


def cpu_to_report(*flags):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    psample("report", *flags, "-o", "/dev/null")
    return f"{sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2]):.1f} s"


def processes():
    recorder = start(PSAMPLE, "record", "-q", "--processes", "--memory", "1M", "-F", 99, "-r", 1,
                     workload("crowd"), "brief", 50000, 0)
    while recorder.poll() is None:
        with contextlib.suppress(TypeError):  # a zombie has no size
            peak = status_kib(recorder.pid, "VmHWM")
        time.sleep(0.5)
    data = report("--processes")
    table("On x86-64, 50,000 children with `--processes --memory 1M`",
          ["Listed", "Lost", "Out of memory", "Peak KiB", "Capture KiB", "Report", "Chart"],
          [[len(data["processes"]), data["lost"],
            "yes" if "no memory" in str(data["warnings"]) else "no", peak,
            os.path.getsize("psample.data") // 1024, cpu_to_report("--processes"),
            cpu_to_report("--format", "timeline")]])


def ten_minutes():
    run("cc", "-O2", "-D_GNU_SOURCE", f"-I{ROOT}", "-o", "switcher", HERE / "switcher.c")
    flags = "record", "-q", "-p", start("./switcher", "loop").pid, "--duration", 600
    whole = start(PSAMPLE, *flags, "--off-cpu", "--timeline")
    flight = start(PSAMPLE, *flags, "--last", 1, "--trigger", 10, "--trigger-limit", 9999,
                   "-o", "save")

    def minutes():
        for minute, sleep in (1, 59), (2, 60), (5, 180), (10, 295):
            time.sleep(sleep)
            yield [minute, len(list(Path().glob("save.*"))), status_kib(flight.pid, "VmRSS"),
                   len(os.listdir(f"/proc/{flight.pid}/fd"))]

    table("On x86-64, `--last 1 --trigger 10` with at least a stall a second",
          ["Minute", "Saves", "Resident KiB", "Descriptors"], minutes())
    whole.wait()
    table("On x86-64, the CPU time to report ten minutes of a 1 ms loop",
          ["Cycles", "Capture KiB", "`--stalls`", "Timeline", "Trace"],
          [[report("--stalls")["cycles"][0]["count"], os.path.getsize("psample.data") // 1024,
            cpu_to_report("--stalls"), cpu_to_report("--format", "timeline"),
            cpu_to_report("--format", "trace")]])


def main(words=("slow",)):
    sections = {section.__name__: section for section in (slow, processes, ten_minutes)}
    if not words or not set(words) <= set(sections):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory(prefix="psample-bench-") as folder, contextlib.chdir(folder):
        try:
            for word in words:
                sections[word]()
        finally:
            end_started()


if __name__ == "__main__":
    main(sys.argv[1:])
