"""record --ptrace on emulated boards, beside the usual way of sampling."""

import json

from emulator import STEADY_CLOCK, Board, compile_for, psample
from harness import assert_near
from rig import need_boards


def boot(name, mini=False):
    need_boards(name)
    traced = compile_for(name, "tests/workloads/traced.c", "-DSTATIC")
    files = [traced, psample(name), *([psample(name, mini=True)] if mini else [])]
    # A MIPS kernel works out its speed from the calendar clock.
    return Board(name, files, cpus=1, qemu=[*STEADY_CLOCK, "-rtc", "clock=vm"])


def profile(board, arguments):
    """What the program printed, the report, and each function's share of it."""
    printed = board.run(f"psample record {arguments}").stdout
    report = json.loads(board.run("psample report --format json").stdout)
    shares = {function["name"]: function["total"] / report["samples"]
              for function in report["functions"]}
    return [int(word) for word in printed.split()], report, shares


def check(board):
    _, _, usual = profile(board, "-F 97 traced threads 1500")
    (used, wakeups), report, shares = profile(board, "--ptrace -g traced threads 1500")
    assert_near(report["samples"], used * 0.097, 0.1)
    assert wakeups <= 1
    for name in "heavy", "light":
        assert_near(shares[name], usual[name], 0, name, slack=0.05)
    assert shares["main"] >= shares["light"] and shares["run_heavy"] >= shares["heavy"], shares
    for work in "polls 800", "signals 500":
        (_, faults), report, _ = profile(board, f"--ptrace traced {work}")
        assert faults == 0 and report["samples"] > 20, (work, faults, report)


def test_armv7():
    with boot("armv7", mini=True) as board:
        check(board)
        assert "the board build" in board.run("psample-mini record --ptrace true", status=2).stderr


def test_mipsel():
    with boot("mipsel") as board:
        check(board)
