"""Inlined functions as frames, and source lines, from the host's addr2line."""

import re
import subprocess
from collections import Counter
from pathlib import Path

from binaries import SOURCE, capture_every_instruction, fake_tool, line_of, only_on_path
from harness import (PSAMPLE, ROOT, assert_likely, folded, need, plain_only, psample, record,
                     report, run, start, wait_until)
from terminal import Terminal

TREE = "--symbol-dir=tree"


def test_people_get_inlined_frames_and_programs_ask_for_them():
    capture_every_instruction("armv7")
    plain, inlined = folded(TREE), folded(TREE, "--inline")
    assert {stack[1:] for stack in plain} == {("hidden",)}
    assert {stack[1:] for stack in inlined} == {("hidden",), ("hidden", "mix_[i]")}
    assert sum(plain.values()) == sum(inlined.values())
    assert [function["name"] for function in report(TREE)["functions"]] == ["hidden"]
    assert "mix" in [function["name"] for function in report(TREE, "--inline")["functions"]]
    for form in "text", "tree", "svg":
        assert re.search(r"mix.*inlined", psample("report", TREE, "--format", form).stdout), form
    assert "mix" in psample("diff", TREE, "psample.data", "psample.data").stdout


def test_lines_show_inlined_functions_and_their_text():
    inlined = (rf"^ *[\d.]+% +\d+  \S*named.c:{line_of('inlined line')} +"
               rf"mix, inlined in hidden \(named.c:{line_of('calling line')}\)\n"
               r" +sink = sink \* value \+ STEP; /\* the inlined line \*/$")
    need("llvm-symbolizer", "llvm-addr2line")
    environment = only_on_path("addr2line")
    for board in "x86_64", "armv7", "mips":
        capture_every_instruction(board)
        text = psample("report", "--lines", TREE, env=environment).stdout
        assert re.search(inlined, text, re.M), text
        counts = re.findall(r"^ *[\d.]+% +(\d+)  ", text, re.M)
        assert sum(map(int, counts)) == report()["samples"]
        for flags in (), ("--addr2line=llvm-addr2line",):
            assert re.search(inlined, psample("report", "--lines", TREE, *flags).stdout, re.M)
    assert Path("runs").read_text() == "\n" * 3


def test_sources_that_moved_are_found_and_stay_text():
    capture_every_instruction("x86_64", f"-fdebug-prefix-map={ROOT}=/gone/build")
    text = psample("report", "--lines", TREE).stdout
    assert "No source at /gone/build/" in text and "the inlined line" not in text
    Path("new/workloads").mkdir(parents=True)
    Path("new/workloads/named.c").write_bytes(
        SOURCE.read_bytes().replace(b"the inlined line", b"%s\x1b[2J\xff"))
    for command in ("report", "--lines"), ("annotate", "hidden"):
        text = psample(*command, TREE, "--source-dir=new").stdout
        assert r"/* %s\x1b[2J\xff */" in text and "No source" not in text, text


@plain_only
def test_pprof_lists_a_function():
    need("go")
    capture_every_instruction("aarch64")
    psample("report", TREE, "-o", "app.pprof")
    for function, comment in ("mix", "inlined line"), ("hidden", "calling line"):
        text = run("go", "tool", "pprof", "-list", function, "app.pprof").stdout
        assert re.search(rf"\dms +{line_of(comment)}:.*{comment}", text), text


def test_a_tool_that_fails_or_never_ends_costs_only_the_inlined_frames():
    capture_every_instruction("x86_64")
    cases = {"/nowhere": "No such file", "false": "gave no lines",
             fake_tool("cut", 'addr2line "$@" | head -n 6'): "stopped early",
             fake_tool("babbles", "echo 0x1; exec yes"): "makes no sense",
             fake_tool("one-line", "exec cat /dev/zero"): "makes no sense",
             fake_tool("deep", "echo 0x1; while :; do echo f.c:1; sleep 0.1; done"): "stopped",
             fake_tool("sleeps", "sleep 600 & echo $! >sleeper; wait"): "was stopped"}
    reports = {program: start(PSAMPLE, "report", TREE, "--addr2line", program,
                              stdout=subprocess.PIPE) for program in cases}
    for program, complaint in cases.items():
        text = reports[program].communicate(timeout=100)[0]
        assert complaint in text and "hidden" in text and "mix" not in text, text
        assert reports[program].returncode == 0
    status = Path("/proc", Path("sleeper").read_text().strip(), "stat")
    wait_until(lambda: run("grep", "-q", ") [RSD] ", status, status=None).returncode, "its end")
    assert "install llvm or binutils" in psample("report", TREE, env={"PATH": "/nowhere"}).stdout
    assert "addr2line" not in psample("report", env={"PATH": "/nowhere"}).stdout
    assert "No line table for app" in psample("report", "--lines").stdout


def test_slow_work_shows_progress_on_a_terminal():
    capture_every_instruction("x86_64")
    slow = fake_tool("slow", 'until [ -e go ]; do sleep 0.1; done; exec addr2line "$@"')
    with Terminal(PSAMPLE, "report", TREE, "--addr2line", slow) as terminal:
        terminal.expect(r"finding inlined calls in .*: 0 of \d+")
        Path("go").touch()
        assert terminal.finish() == 0
        assert "mix" in terminal.output and "finding" not in str(terminal.lines())


def test_binutils_stand_in_for_a_broken_llvm():
    capture_every_instruction("x86_64")
    environment = only_on_path("addr2line")
    fake_tool("path/llvm-symbolizer", "exit 1")
    assert "mix" in psample("report", TREE, env=environment).stdout


def share_of(name, samples):
    assert len(samples) > 100
    return sum(name in sample for sample in samples) / len(samples)


def check_shares(*build):
    need(build[0], "perf")
    run(*build, "-g", "-o", "app")
    record("-g", "-e", "cpu-clock:u", "./app", 4000000)
    stacks = folded("--inline")
    assert stacks == folded("--inline", "--addr2line=addr2line")
    samples = [";".join(stack) for stack in Counter(stacks).elements()]
    ours = share_of("checksum", samples)
    assert_likely(ours + share_of("scramble", samples) > 0.95, stacks)
    run("perf", "record", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-F", 997, "-o", "perf",
        "--call-graph", "dwarf,512", "./app", 4000000)
    samples = run("perf", "script", "-i", "perf", "--inline", "-F", "ip,sym").stdout.split("\n\n")
    theirs = share_of("checksum", samples)
    print(f"checksum: {ours:.1%}, and {theirs:.1%} in perf")
    assert_likely(abs(ours - 0.75) < 0.08 and abs(ours - theirs) < 0.1, f"{ours} and {theirs}")


@plain_only
def test_shares_of_inlined_cpp_agree_with_perf():
    check_shares("g++", "-O2", ROOT / "tests/workloads/inlined.cc")
    assert "codec::Block::checksum" in psample("report").stdout
    assert "the checksum's line" in psample("annotate", "checksum").stdout


@plain_only
def test_shares_of_inlined_rust_agree_with_perf():
    check_shares("rustc", "-O", ROOT / "tests/workloads/inlined.rs")
