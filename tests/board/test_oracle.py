"""The rules that are read from instructions, beside the compilers' own: tests/oracle in short."""

import functools
import os
import sys

from harness import ROOT, need, plain_only, scratch

sys.path.append(str(ROOT / "tests/oracle"))
import corpus  # noqa: E402
import oracle  # noqa: E402


@functools.cache
def rules():
    return corpus.build_rules(scratch().name)


def check(what, counts, right=99, wrong=0.5):
    for kind, least in (("i", 1000), ("r", 50)):
        got = oracle.shares(counts, kind)
        assert oracle.total(counts, kind) >= least, (what, counts)
        assert got[0] >= right and got[2] <= wrong, (what, kind, got)
    assert oracle.shares(counts, "s")[0] >= 95, (what, counts)


def check_compiled(compiler, *builds):
    for instructions, level in builds:
        need(compiler, corpus.SETS[instructions][0] + "-gcc")
        program = corpus.compiled(instructions, compiler, level, ".", "lvm.c")
        check((instructions, level), oracle.compare(rules(), *program))


@plain_only
def test_debians_c_library():
    need("eu-unstrip")
    for architecture in ("armhf", "armel", "mipsel"):
        need(corpus.TRIPLES[architecture] + "-objdump")
        check(architecture, oracle.compare(rules(), *corpus.libc(architecture, "."), every=5))


@plain_only
def test_gcc():
    check_compiled("gcc", ("Thumb-2", "-O2"), ("Thumb-2", "-O0"), ("ARM", "-Os"),
                   ("Thumb-1", "-Os"), ("ARM, APCS", "-Os"), ("MIPS32, big-endian", "-Os"),
                   ("MIPS16e, big-endian", "-Os"), ("AArch64", "-Os"))


@plain_only
def test_clang():
    check_compiled("clang", ("Thumb-2", "-Os"), ("ARM", "-O0"), ("MIPS32", "-O2"),
                   ("AArch64", "-O0"))


@plain_only
def test_oracle_objects_to_rules_that_are_a_word_out():
    need("arm-linux-gnueabihf-gcc")
    program = corpus.compiled("Thumb-2", "gcc", "-O1", ".", "lzio.c")
    for fault in ("$2 += 4", 'sub(/c-4$/, "c-8", $3); sub(/^r14$/, "c-4", $3)'):
        with open("faulty", "w") as script:
            script.write(f"#!/bin/sh\n{rules()} \"$1\" | awk 'NF == 5 {{ {fault} }} 1'\n")
        os.chmod("faulty", 0o755)
        assert oracle.shares(oracle.compare("./faulty", *program), "i")[2] > 90, fault
