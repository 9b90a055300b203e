"""psample.h: how it builds, what it promises, and its examples."""

import re
import shutil
import subprocess
from pathlib import Path

from harness import (ROOT, SANITIZED, assert_likely, folded, need, need_perf_events, plain_only,
                     report, run, start, wait_until)
from sampling import cpu_seconds, hottest

IMPLEMENTATION = '#define PSAMPLE_IMPLEMENTATION\n#include "psample.h"\n'
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wundef", "-Werror"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if SANITIZED else []


def compile_alone(compiler, *flags, source=IMPLEMENTATION):
    """With nothing but the header beside it."""
    need(compiler)
    shutil.copy(ROOT / "psample.h", ".")
    Path("user.c").write_text(source)
    run(compiler, *WARNINGS, *flags, "-c", "user.c")


def build(source, *flags, compiler="cc"):
    need_perf_events()
    need(compiler)
    run(compiler, "-O1", "-g", "-pthread", f"-I{ROOT}", *flags, "-o", "program", ROOT / source)
    return "./program"


@plain_only
def test_the_header_is_fresh():
    assert run(ROOT / "src/lib/amalgamate").stdout == (ROOT / "psample.h").read_text()


@plain_only
def test_it_builds_without_a_warning():
    for compiler, flags in (("gcc", "-std=c99 -O2"), ("gcc", "-std=c11 -Os"),
                            ("clang", "-std=c99"), ("clang", "-std=c11"),
                            ("musl-gcc", "-std=c99"), ("musl-gcc", "-std=gnu11"),
                            ("g++", "-xc++ -std=c++17 -O2"), ("clang++", "-xc++ -std=c++17")):
        compile_alone(compiler, *flags.split())


@plain_only
def test_it_goes_with_any_system_header():
    headers = "".join(f"#include <{name}.h>\n" for name in (
        "linux/perf_event", "elf", "link", "signal", "time", "termios", "sys/user", "sys/ucontext",
        "sys/param", "sys/sysmacros", "sys/wait", "math", "pthread", "sched", "stdbool"
    ))
    for source in (headers + IMPLEMENTATION, IMPLEMENTATION + headers,
                   '#include "psample.h"\n' + IMPLEMENTATION * 2):
        compile_alone("gcc", "-D_GNU_SOURCE", "-fsyntax-only", source=source)


@plain_only
def test_it_leaks_no_name_and_has_no_mutable_global():
    compile_alone("gcc", "-std=c99", "-fno-pie")
    symbols = [line.split()[-2:] for line in run("nm", "user.o").stdout.splitlines()]
    pinned = re.findall(r"^PIN\(\w+, (\w+)", (ROOT / "tests/command/released_api.c").read_text(),
                        re.M)
    assert {name for kind, name in symbols if kind in "TDBRC"} == {
        *pinned, "psample_begin", "psample_end"}
    assert not [name for kind, name in symbols if kind in "dbDB"]
    assert not [name for kind, name in symbols if kind == "t" and not name.startswith("psample_")]
    called = {name for kind, name in symbols if kind == "U"}
    assert not called & {"signal", "sigaction", "pthread_create", "setrlimit", "exit", "abort",
                         "printf", "fprintf", "qsort", "opendir", "fopen"}
    macros = run("gcc", "-std=c99", "-dM", "-E", "user.c").stdout
    assert set(re.findall(r"define (PSAMPLE\w*)", macros)) <= {
        "PSAMPLE_H", "PSAMPLE_VERSION", "PSAMPLE_IMPLEMENTATION", "PSAMPLE_IMPLEMENTED"}


def keeps_its_promises(program):
    result = run(program, status=None, timeout=300)
    assert result.returncode == 0 and result.stdout.count("ok ") == 13, result.stdout
    counted = re.search(r"counted (\d+) (\d+)", result.stdout).groups()
    for path, samples in zip(("streamed", "saved"), counted):
        data = report(path)
        assert data["samples"] == int(samples) and hottest(data) == "inside"
        assert not any("cut short" in line or "damaged" in line for line in data["warnings"])
    deviations = re.findall("deviation.*", result.stdout)
    assert_likely(not deviations and min(map(int, counted)) > 500, (deviations, counted))


def test_promises():
    keeps_its_promises(build("tests/command/library.c", *SANITIZERS))


@plain_only
def test_promises_under_thread_sanitizer():
    program = build("tests/command/library.c", "-fsanitize=thread", compiler="clang")
    Path("tsan").write_text(f'#!/bin/sh\nexec setarch "$(uname -m)" -R {program}\n')
    Path("tsan").chmod(0o755)
    keeps_its_promises("./tsan")


@plain_only
def test_example_self():
    assert re.match(r".*\n.* crunch +program\n", run(build("examples/self.c")).stdout)


@plain_only
def test_the_readme_example():
    code = re.search(r"```c\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    Path("readme.c").write_text(code)
    assert " work " in run(build(Path("readme.c").resolve())).stdout


@plain_only
def test_example_daemon():
    daemon = start(build("examples/daemon.c"), stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    for request in "bebe":
        daemon.stdin.write(request)
        daemon.stdin.flush()
        until = cpu_seconds(daemon) + 0.2
        wait_until(lambda: cpu_seconds(daemon) > until, "some work")
    assert len(re.findall(r"function +module\n.* serve_clients ", daemon.communicate()[0])) == 2


@plain_only
def test_example_deadline():
    assert "missed a deadline" in run(build("examples/deadline.c")).stdout
    assert_likely(hottest(report("missed.data")) == "compact_log")
    assert any(stack[-3:] == ("main", "control", "compact_log") for stack in folded("missed.data"))


@plain_only
def test_example_count():
    assert 16 <= int(run(build("examples/count.c")).stdout.split()[0]) <= 270


@plain_only
def test_example_stream():
    Path("capture").write_bytes(run(build("examples/stream.c"), text=False).stdout)
    assert hottest(report("capture")) == "encode_frame"


@plain_only
def test_make_demo():
    need_perf_events()
    assert re.search(r"primes +is_prime", run("make", "-sC", ROOT, "demo").stdout)
