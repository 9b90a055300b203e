"""The big-endian build, under qemu-user."""
import re
from pathlib import Path

import emulator
import harness
import rig
from harness import ROOT, run

# As JSON and text list them.
HANDLERS = r',\n "interrupts": \[[^]]*\]|.* of the samples are in the \w+ handler .*\n'


def test_unit_tests_pass():
    rig.need_boards("mips")
    out = "build/mips/host"
    # Flipping every bit of a capture takes minutes here; the next test reads a damaged one.
    programs = [f"{out}/tests/unit/{path.stem}" for path in ROOT.glob("tests/unit/*.c")
                if path.stem != "damage"]
    run("make", "-s", "-j2", "-C", ROOT, f"OUT={out}", "CC=boards/cc mips", "CFLAGS=-O0",
        "AR=mips-linux-gnu-ar", *programs, env=emulator.clean_environment(), timeout=600)
    for program in programs:
        result = run("qemu-mips", program, cwd=ROOT, status=None)
        assert result.returncode == 0 and "ok " in result.stdout, result


def test_captures_read_as_on_the_host():
    rig.need_boards("mips")
    # Static and then deleted, or the host would add names from its files.
    harness.workload("spin", "-static").rename("spin")
    harness.record("-g", "--timeline", "./spin", "0.2")
    Path("spin").unlink()
    Path("cut.data").write_bytes(Path("psample.data").read_bytes()[:-5])
    for capture in "psample.data", "cut.data":
        for form in "json", "folded", "text", "tree":
            arguments = "report", "--format", form, capture
            # Only the host draws a tree's guides, and lists interrupt handlers.
            want = re.sub(HANDLERS, "", harness.psample(*arguments).stdout)
            if form == "tree":
                want = re.sub("[|`]-|\\| ", "  ", want)
            assert run("qemu-mips", emulator.psample("mips"), *arguments).stdout == want


def test_captures_are_written_as_on_the_host():
    rig.need_boards("mips")
    program = emulator.compile_for("mips", "tests/workloads/known_capture.c", "-O0")
    Path("big.data").write_bytes(run("qemu-mips", program, text=False).stdout)
    Path("host.data").write_bytes(run(harness.workload("known_capture"), text=False).stdout)
    big, host = harness.report("big.data"), harness.report("host.data")
    assert (big["samples"], len(big["threads"])) == (3000, 300), big["warnings"]
    assert len(big["functions"]) > 300
    assert (big["threads"], big["functions"]) == (host["threads"], host["functions"])
