"""diff, on captures whose every count is known."""

import json
import random
from collections import Counter
from pathlib import Path

from captures import BLOCKED, CLOCK, IDLE, WHOLE_CPUS, Capture, Count
from harness import psample


def pair(old, new, **about_new):
    Capture().slice(old).save("old")
    Capture(**about_new).slice(new).save("new")


def changes(*arguments):
    got = json.loads(psample("diff", "--format", "json", *arguments, "old", "new").stdout)
    return {function["name"]: function for function in got["functions"]}


def gate(percent, status, *arguments):
    return psample("diff", "--fail-above", percent, *arguments, "old", "new", status=status).stderr


def test_gains_losses_and_noise():
    pair({"same": 1000, "up": 200, "down": 800, "gone": 100, "rare": 1},
         {"same": 1020, "up": 880, "down": 100, "born": 100, "rare": 4})
    got = changes()
    assert list(got)[:2] == ["down", "up"] and got["up"]["share_change"] > 32
    assert (got["up"]["old_cost"], got["up"]["new_cost"]) == (200e6, 880e6)
    assert {name for name in got if got[name]["noise"]} == {"same", "rare"}
    rows = {line.split()[-1]: line.split() for line in psample("diff", "old", "new").stdout
            .splitlines() if line}
    assert rows["up"] == ["9.52%", "41.83%", "+32.31", "200", "880", "+340.0%", "up"]
    assert (rows["same"][5], rows["born"][5], rows["gone"][5]) == ("+2.0%~", "new", "gone")


def test_like_runs_show_only_noise():
    pick = random.Random(5)
    names = [f"f{i}" for i in range(200)]
    weights = [1 / (i + 1) for i in range(200)]
    alarms = 0
    for _ in range(30):
        pair(*(Counter(pick.choices(names, weights, k=3000)) for _ in range(2)))
        alarms += not all(f["noise"] and f["cost_noise"] for f in changes().values())
    assert alarms <= 1


def test_run_lengths_and_rates():
    Capture().slice({"a": 750, "b": 250}).save("old")
    Capture().slice({"a": 2250, "b": 750}, length=3000000).save("new")
    assert all(function["noise"] for function in changes().values())
    assert "[total] grew by more than 10%: +200.0%" in gate(10, 3)
    gate(10, 0, "--per-second")
    pair({"a": 750, "b": 250}, {"a": 3000, "b": 1000}, frequency=4000)
    gate(0, 0)


def test_gate_judges_time_not_share():
    pair({"a": 1000, "b": 1000}, {"a": 1000, "b": 100})
    gate(5, 0)
    pair({"a": 1000, "b": 1000, "rare": 1}, {"a": 1500, "b": 500, "rare": 3})
    assert gate("49%", 3) == "psample: a grew by more than 49%: +50.0%\n"
    gate(50, 0)
    pair({"a": 1000}, {"a": 900, "born": 100})
    assert "born" in gate(1000, 3)
    pair({"a": 1000}, [Count("a", 1000), Count("a", 900, state=BLOCKED),
                       Count("[kernel]:do_idle", 900, state=IDLE)])
    gate(1, 0)


def test_builds_are_matched():
    pair({"v1:f.constprop.0": 1, "v1:f.cold": 2, "v1:g::h0123456789abcdef": 4, "libc.so:0x10": 8,
          "libc.so:0x20": 16, "v1:0x30": 1, "v1:0x40": 2},
         {"v2:f.isra.3": 3, "v2:g::hfedcba9876543210": 4, "libc.so:0x10": 8, "libc.so:0x20": 16})
    assert {name: (f["old"], f["new"]) for name, f in changes().items()} == {
        "f": (3, 3), "g": (4, 4), "libc.so+0x10": (8, 8), "libc.so+0x20": (16, 16), "v1+?": (3, 0)}


def test_doubtful_captures_never_pass():
    work = {"a": 100}
    for words, capture in (
            ("no samples", Capture().slice({})),
            ("same -e", Capture("cycles", flags=0).slice(work)),
            ("kernel", Capture(flags=CLOCK | 128).slice(work)),
            ("user space", Capture("cpu-clock:k").slice(work)),
            ("whole CPUs", Capture(flags=CLOCK | WHOLE_CPUS).slice(work)),
            ("architectures", Capture(header={9: "mips"}).slice(work)),
            ("were due", Capture(header={1: 1}).chunk("W", b"9 samples due are").slice(work)),
            ("lost", Capture().slice(work, figures={5: 50}))):
        Capture().slice(work).save("old")
        capture.save("new")
        assert words in gate(50, 1)
        assert words in psample("diff", "--fail-above=50", "new", "old", status=1).stderr
    Path("new").write_bytes(Path("old").read_bytes()[:-1])
    assert "new is not whole" in gate(50, 1)
    assert "warning: new: the capture is cut" in psample("diff", "old", "new").stdout


def test_usage():
    Capture().slice({"a": 1}).save("psample.data.old")
    Capture().slice({"a": 2}).save()
    assert "+100.0%" in psample("diff").stdout
    for arguments in (["one"], ["a", "b", "c"], ["--fail-above", "-1"], ["--format", "pdf"]):
        assert psample("diff", *arguments, status=2).stderr.count("\n") == 1
