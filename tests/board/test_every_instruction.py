"""The walk at every instruction of generated programs, against their true stacks.

STEPS=100000 SEED=7 make test T=every_instruction goes further, on another program.
"""
import functools
import os
from pathlib import Path

import callgraph
from emulator import BOARDS, missing_tool, settings
from harness import ROOT, need, run, scratch, skip

STEPS = int(os.environ.get("STEPS", 4000))
SEED = int(os.environ.get("SEED", 1))
NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")


@functools.cache
def stepper():
    program = Path(scratch().name) / "stepper"
    run("make", "-s", "-C", ROOT, "build/host/parts.a")
    run("cc", "-O1", "-D_GNU_SOURCE", "-DPSAMPLE_ALL_ARCHITECTURES", f"-I{ROOT}/src", "-o", program,
        ROOT / "tests/board/stepper.c", ROOT / "build/host/parts.a")
    return program


def check(board, *flags, clang=None, qemu=(), jit=False):
    """Builds a stripped program with musl, which has no tables, and steps through it."""
    emulator = "qemu-" + ("arm" if board.startswith("armv") else board)
    need(emulator)
    if tool := missing_tool(board):
        skip(f"needs {tool}; run 'make deps'")
    Path("program.c").write_text(callgraph.generate(SEED, jit=jit)[0])
    if clang is None:
        run(BOARDS / "cc", board, "-c", *flags, "program.c")
    else:
        need("clang")
        run("clang", "--target=" + settings(board)["triple"], *clang, "-c", *flags, "program.c")
    run(BOARDS / "cc", board, *([] if "-g" in flags else ["-s"]), "-o", "program", "program.o")
    *faults, totals = run(stepper(), STEPS, emulator, *qemu, "./program", 1000,
                          timeout=1200).stdout.splitlines()
    whole, gaps, short, wrong = map(int, totals.split()[1::2])
    assert whole + gaps + short + wrong == STEPS and (gaps > STEPS / 10 or not jit)
    worst = sorted(faults, key=lambda fault: -int(fault.split()[1]))[:8]
    summary = "\n    ".join([f"    {board}: {totals}", *worst])
    assert wrong <= 0.002 * STEPS and whole + gaps * jit >= 0.99 * STEPS, summary
    if "STEPS" in os.environ:
        print(summary)


def test_thumb():
    check("armv7", "-O2", *NO_TABLES)


def test_thumb_with_exidx():
    check("armv7", "-Os", "-funwind-tables")


def test_thumb_with_debug_frame_from_clang():
    check("armv7", "-O2", "-g", clang=["-mthumb"])


def test_arm():
    check("armv5", "-O0", *NO_TABLES)


def test_big_endian_mips():
    check("mips", "-O2", *NO_TABLES)


def test_mips16():
    check("mipsel", "-Os", "-mips16", *NO_TABLES)


def test_aarch64_with_signed_return_addresses():
    check("aarch64", "-O2", "-mbranch-protection=standard", qemu=["-cpu", "max,pauth-impdef=on"])


def test_aarch64_from_clang():
    check("aarch64", "-O2", *NO_TABLES, clang=[])


def test_riscv():
    check("riscv64", "-O2", "-mno-save-restore", *NO_TABLES)


def test_riscv_with_frame_pointers():
    check("riscv64", "-O2", "-mno-save-restore", "-fno-omit-frame-pointer", *NO_TABLES)


def test_x86_64():
    check("x86_64", "-O2", *NO_TABLES)


def test_jit_code_without_frame_pointers():
    check("aarch64", "-O2", *NO_TABLES, jit=True)
    check("riscv64", "-O2", "-mno-save-restore", *NO_TABLES, jit=True)
