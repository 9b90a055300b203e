"""Measures the binaries and the library's parts; as a script, writes that into docs/."""
import functools
import re
import subprocess

import emulator
from emulator import ROOT

SWITCHES = tuple(re.findall(r"^ \*\t(PSAMPLE_NO_\w+)", (ROOT / "src/lib/api.h").read_text(), re.M))
FLAGS = ("-Os", "-Wall", "-Wextra", "-Werror", "-ffunction-sections", "-fdata-sections")


def defines(switches):
    return [f"-D{name}" for name in ("PSAMPLE_IMPLEMENTATION", *switches)]


@functools.cache
def library_bytes(*switches):
    """The code and data of psample.h, compiled alone for armv7."""
    library = emulator.compile_for("armv7", "tests/workloads/least.c", "-c", *FLAGS,
                                   *defines(switches), name="library.o")
    table = subprocess.check_output(["arm-linux-gnueabihf-size", library], text=True)
    return int(table.splitlines()[1].split()[3])


def least_program(*flags, name):
    return emulator.compile_for("armv7", "tests/workloads/least.c", *FLAGS, "-s",
                                "-Wl,--gc-sections,-z,norelro,-z,common-page-size=16",
                                *flags, name=name)


@functools.cache
def least_sampler():
    """An armv7 program that samples and counts, with every switch set."""
    return least_program(*defines(SWITCHES), name="least")


def least_added_bytes():
    """What that adds to an empty static program, with the libc that it pulls in."""
    return least_sampler().stat().st_size - least_program(name="empty").stat().st_size


def kib(size):
    return f"{size / 1024:.1f}"


def parts_table():
    whole = library_bytes()
    rows = [("none", whole), *((f"`{name}`", library_bytes(name)) for name in SWITCHES),
            ("all", library_bytes(*SWITCHES))]
    return ["| Switch | Library, KiB | Saved, KiB |", "|---|--:|--:|",
            *(f"| {name} | {kib(size)} | {kib(whole - size)} |" for name, size in rows),
            f"| all, with what it takes from a static musl | {kib(least_added_bytes())} | |"]


def boards_table():
    lines = ["| Board | `psample`, KiB | Budget | `psample-mini`, KiB | Budget |",
             "|---|--:|--:|--:|--:|"]
    for board in emulator.NAMES:
        keys = emulator.settings(board)
        full, mini = (kib(emulator.psample(board, mini).stat().st_size) for mini in (False, True))
        lines.append(f"| {board} | {full} | {keys['budget']} | {mini} | {keys['mini_budget']} |")
    return lines


TABLES = {"docs/boards.md": boards_table, "docs/integration.md": parts_table}
PLACE = re.compile(r'(?<=<!-- written by "make sizes" -->\n)(\|.*\n)*')


if __name__ == "__main__":
    for page, table in TABLES.items():
        text = "\n".join(table()) + "\n"
        (ROOT / page).write_text(PLACE.sub(text, (ROOT / page).read_text(), 1))
        print(text)
