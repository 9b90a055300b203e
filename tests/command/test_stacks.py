"""Call stacks of programs on this machine."""
import os
import shlex
from pathlib import Path

import stacks
from harness import (PYTHON, ROOT, assert_likely, folded, need, plain_only, psample, record, run,
                     workload)

SCRIPT = """
import json, re, zlib
while True:
    text = json.dumps([{"n": i, "word": str(i * 7919)} for i in range(500)], indent=1)
    sorted(json.loads(text), key=lambda item: re.sub(r"(.)\\\\1", "", item["word"]))
    zlib.compress(text.encode())
"""


def record_stacks(*command):
    return record("-g", *stacks.for_a_while(shlex.join(map(str, command))), status=None)


def test_python():
    record_stacks(PYTHON, "-c", SCRIPT)
    stacks.check_reaches_libc("python3", "psample.data")


def test_threads_of_xz():
    need("xz")
    record("-g", *stacks.for_a_while("xz -1 -T2 </dev/urandom >/dev/null"), status=None)
    stacks.check_whole("xz -T2", "psample.data")


def test_a_large_cxx_program():
    need("clang-format")
    Path("long.c").write_text(stacks.callgraph.generate(1, width=200)[0])
    record_stacks("clang-format", "-i", "long.c")
    stacks.check_reaches_libc("clang-format", "psample.data")


def check_detours(label, *flags, compiler="cc", leave_out=()):
    def record_detours(*arguments):
        record("-g", workload("detours", "-O2", *flags, compiler=compiler), *arguments)
        return "psample.data"

    return stacks.check_detours(label, record_detours, leave_out)


def test_signals_vdso_plt_and_threads():
    found = check_detours("detours")
    assert_likely(any(stack[-2] == "in_plt" and stack[-1].endswith("@plt") for stack in found),
                  found)


def test_static_without_an_index():
    check_detours("static", "-static", leave_out=["plt"])


def test_musl():
    check_detours("musl", compiler="musl-gcc")


def test_a_32_bit_program():
    check_detours("i386", "-static", compiler="i686-linux-gnu-gcc", leave_out=["plt"])


def test_no_invented_callers_even_above_gaps():
    seed = int(os.environ.get("SEED", 3))
    run("cc", "-O2", "-o", "symbols-too", stacks.write_generated(seed))
    run("strip", "-o", "generated", "symbols-too")
    record_stacks("./generated", 2000000000)
    stacks.check_no_invented_callers("generated", "psample.data", seed, "symbols-too")


def test_a_stack_larger_than_the_copy_is_marked_and_the_cure_is_named():
    command = workload("detours"), 200, "large_frame"
    told = record("--call-graph", "dwarf,8192", *command).stderr
    assert_likely(stacks.share(folded(), stacks.is_incomplete) > 0.8)
    for text in told, psample("report").stdout:
        assert "larger than its copy" in text and "--call-graph dwarf,65528" in text, text
    record("--call-graph", "dwarf,65528", *command)
    stacks.check_whole("large frame", "psample.data")


def test_the_kernels_walk_keeps_the_caller_of_a_leaf():
    record("--call-graph", "fp", workload("detours", "-O2", "-fno-omit-frame-pointer"), 200, "leaf")
    found = folded()
    truth = "main", "repeat", "in_leaf", "leaf"
    assert_likely(stacks.share(found, lambda stack: stack[-4:] == truth) > 0.8, found)
    assert not any(stack[-2:] == ("repeat", "leaf") for stack in found), found


def test_pages_that_were_never_touched_do_not_end_the_copy_for_long():
    record("--call-graph", "dwarf,65528", workload("detours"), 500, "sparse_frame")
    assert_likely(stacks.share(folded(), stacks.is_incomplete) < 0.5)


def test_jit_code_alloca_and_fibers():
    record("-g", workload("obstacles", "-O2"), 200, *stacks.OBSTACLES)
    stacks.check_obstacles("obstacles", "psample.data", stacks.OBSTACLES)


def test_a_stack_far_deeper_than_any_copy():
    record("-g", workload("obstacles", "-O2"), 1500, "deep")
    stacks.check_deep("deep", "psample.data")


@plain_only
def test_go():
    record("-g", stacks.build_go())
    stacks.check_go("Go", "psample.data")


def test_assembly_that_keeps_its_frame_in_any_register():
    need("openssl")
    record("-g", "openssl", "speed", "-seconds", 1, "-bytes", 16384, "-evp", "aes-128-gcm")
    stacks.check_reaches_libc("AES-GCM", "psample.data")


def test_an_exception_that_lands_does_not_cut_a_stack_unmarked():
    need("c++")
    run("c++", "-O1", "-o", "throw", ROOT / "tests/workloads/throw.cc")
    record("-g", "-F", 4000, "./throw")
    caught = {stack: n for stack, n in folded().items() if "catcher" in stack}
    assert_likely(stacks.share(caught, lambda stack: "main" in stack) > 0.95, caught)
    assert all("main" in stack or stacks.is_incomplete(stack) for stack in caught), caught
