"""Call stacks on emulated boards: Debian's kernels, and its stripped programs as they are."""
import os
import shlex
from pathlib import Path

import emulator
import stacks
from emulator import Board, compile_for
from harness import run, skip

NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
PACKAGES = ["lua5.4", "sqlite3", "xz-utils"]
SOME = tuple(stacks.PROGRAMS) if "STACK_SECONDS" in os.environ else ("lua5.4",)
SEED = int(os.environ.get("SEED", 2))


def need_board(name):
    if tool := emulator.missing_tool(name):
        skip(f"needs {tool}; run 'make deps'")


def record(board, command, options="-g"):
    """Returns the capture's name here."""
    board.run(f"psample record {options} -F 400 -o stacks.data {command}; test -s stacks.data",
              timeout=300 + 30 * stacks.SECONDS)
    Path("stacks.data").write_bytes(board.read("stacks.data"))
    board.run("rm stacks.data")
    return "stacks.data"


def build(name, *flags):
    """The detours, with either C library, and a generated program beside its symbols."""
    generated = compile_for(name, stacks.write_generated(SEED), *NO_TABLES,
                            "-Wl,-S,--build-id", *flags)
    stripped = Path(f"generated-{name}")
    run(emulator.settings(name)["triple"] + "-strip", "-o", stripped, generated)
    source = "tests/workloads/detours.c"
    return {"glibc": compile_for(name, source, name=f"detours-glibc-{name}", glibc=True),
            "musl": compile_for(name, source, "-Wl,-S", *flags, name=f"detours-musl-{name}"),
            "obstacles": compile_for(name, "tests/workloads/obstacles.c", *flags,
                                     name=f"obstacles-{name}", glibc=True),
            "stripped": stripped, "symbols": generated}


def check_programs(board, label, names):
    for name in names:
        capture = record(board, shlex.join(stacks.for_a_while(stacks.PROGRAMS[name])))
        stacks.check_reaches_libc(f"{label} {name}", capture)


def check_own_programs(board, label, files):
    for libc, leave_out in ("glibc", []), ("musl", ["plt"]):
        stacks.check_detours(
            f"{label} detours, {libc}",
            lambda *words: record(board, " ".join(map(str, [files[libc].name, *words]))), leave_out)
    capture = record(board, shlex.join(stacks.for_a_while(f"{files['stripped'].name} 2000000000")))
    stacks.check_no_invented_callers(f"{label} generated", capture, SEED, files["symbols"])
    capture = record(board, " ".join([files["obstacles"].name, "200", *stacks.OBSTACLES]))
    stacks.check_obstacles(f"{label} obstacles", capture, stacks.OBSTACLES)
    script = f"for i in 1 2 3 4 5 6 7 8; do {files['obstacles'].name} 60 large; done"
    stacks.check_short_lived(f"{label} script", record(board, shlex.join(["sh", "-c", script])))


def check_board(name, *flags, system=None, programs=tuple(stacks.PROGRAMS)):
    need_board(name)
    need_board(system or name)
    files = build(system or name, *flags)
    label = f"{system} on {name}" if system else name
    with Board(name, [emulator.psample(name), files["glibc"], files["musl"], files["stripped"],
                      files["obstacles"]],
               system=system, packages=PACKAGES, cpus=1, qemu=emulator.STEADY_CLOCK) as board:
        check_programs(board, label, programs)
        check_own_programs(board, label, files)


def test_armv7():
    check_board("armv7")


def test_mipsel_and_mips16():
    check_board("mipsel", "-mips16")


def test_aarch64():
    check_board("aarch64")


def test_armv5_programs_on_a_64_bit_kernel():
    check_board("aarch64", system="armv5", programs=SOME)


def test_riscv64():
    check_board("riscv64", "-mno-save-restore", programs=SOME)
