"""What waits and spans cost on the slow core of slow_core.py, on armv7."""
import re

import slow_core
from markdown import table

LINE = 11520  # bytes a second at 115200 baud


def switches_table(board):
    def rows():
        for job in ("busy", "loop"):
            slow_core.JOBS[job] = [], f"switcher {job}"
            usual = slow_core.alone(board, job)
            for flags in ("-g --timeline", "--off-cpu --timeline"):
                each = slow_core.run(board, f"psample record {flags} -o out", job)
                printed = board.run(f"psample record {flags} --console switcher {job} | wc -c")
                yield [job, f"`{flags}`", f"{each.wall / usual - 1:.1%}",
                       f"{int(printed.stdout) / each.wall * 1000 / LINE:.0%}",
                       re.search(r"psample: (\d+ samples.*) to", each.said)[1]]

    table("armv7: 1,000 context switches a second",
          ["Job", "Flags", "Added wall time", "Of 115200 baud", "Says"], rows())


def spans_table(board):
    """Two calls take as many nanoseconds as one takes instructions, times four."""
    calls, clocks = map(int, board.run("switcher spans").stdout.split())
    table("armv7: instructions for psample_begin() or psample_end()",
          ["In all", "Of them the clock"], [[calls // 4, clocks // 4]])


def main():
    switcher = slow_core.emulator.compile_for("armv7", slow_core.HERE / "switcher.c", glibc=True)
    with slow_core.boot("armv7", [], [], [switcher]) as board:
        switches_table(board)
        spans_table(board)


if __name__ == "__main__":
    main()
