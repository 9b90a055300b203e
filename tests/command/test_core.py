"""The minimal header of "make core", and PSAMPLE_CORE in the whole one."""

import re
import shutil
from pathlib import Path

from harness import ROOT, need, need_perf_events, plain_only, run
from sampling import other_kernel

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wundef", "-Werror"]


def take_core():
    run("make", "-sC", ROOT, "core")
    shutil.copy(ROOT / "build/core/psample.h", ".")


@plain_only
def test_a_tool_is_built_with_the_core_alone():
    need_perf_events()
    take_core()
    shutil.copy(ROOT / "tests/command/core.c", ".")
    run("cc", "-O1", "-o", "tool", "core.c")
    figures, *table = run("./tool").stdout.splitlines()
    faults, in_touch, ms = map(int, figures.split())
    assert 1980 <= in_touch <= faults <= 2200 and ms >= 200, figures
    assert re.fullmatch(r".*cpu-clock\n.* crunch +tool\n.*page-faults\n.* touch +tool",
                        "\n".join(table)), table


def build_shell():
    need_perf_events()
    take_core()
    shutil.copy(ROOT / "tests/command/core_shell.c", ".")
    run("cc", "-O1", "-o", "tool", "core_shell.c")


@plain_only
def test_it_tells_two_builds_at_one_path_apart():
    build_shell()
    Path("job.c").write_text("#include <time.h>\n"
                             "void NAME(void) { for (volatile int i = 0; i < 99999; i++); }\n"
                             "int main(void) { while (clock() < CLOCKS_PER_SEC / 2) NAME(); }\n")
    for name in "first", "second":
        run("cc", f"-DNAME={name}", "-o", name, "job.c")
    table = run("./tool", "cpu-clock", "cp first job; ./job; rm job; cp second job; ./job").stdout
    assert {row.split()[3] for row in table.splitlines()[1:3]} == {"first", "second"}, table


@plain_only
def test_it_refuses_an_event_that_has_no_pmu():
    build_shell()
    said = run("./tool", "cycles", "true", env=other_kernel(PMU="none"), status=2).stderr
    assert "cycles is not available" in said


@plain_only
def test_the_switch_gives_the_same_code_as_the_cut():
    take_core()
    flags = ["-std=c99", "-Os", "-DPSAMPLE_IMPLEMENTATION", "-xc", "-S", "-o", "-"]
    whole = run("gcc", "-DPSAMPLE_CORE", *flags, ROOT / "psample.h").stdout
    assert run("gcc", *flags, "psample.h").stdout == whole


@plain_only
def test_it_builds_without_a_warning_and_has_the_whole_api():
    take_core()
    Path("user.c").write_text('#define PSAMPLE_IMPLEMENTATION\n#include "psample.h"\n')
    declared = set(re.findall(r"^(?!static)\w.*\b(psample_\w+)\(.*struct psample \*",
                              (ROOT / "src/lib/api.h").read_text(), re.M))
    for compiler, *flags in (("clang", "-std=c99"), ("musl-gcc", "-std=c99"),
                             ("g++", "-xc++", "-std=c++17")):
        need(compiler)
        run(compiler, *flags, *WARNINGS, "-c", "user.c")
        assert set(re.findall(r" T (\w+)", run("nm", "user.o").stdout)) == declared


@plain_only
def test_the_examples_that_need_no_more_run_with_it():
    need_perf_events()
    take_core()
    Path("readme.c").write_text(
        re.search(r"```c\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1])
    shutil.copy(ROOT / "examples/count.c", ".")
    for source, said in ("readme.c", " work "), ("count.c", "page faults"):
        run("cc", "-O1", "-o", "example", source)
        assert said in run("./example").stdout
