"""Weights, several events and unsampled time, in captures whose every figure is known."""

import os
import random
import re
from collections import Counter
from pathlib import Path

from captures import (CLOCK, KERNEL, SECOND, STACKS, WHOLE_CPUS, Capture, Count, fields)
from harness import folded, psample, report
from test_diff import changes, gate
from test_export import perf, pprof
from test_report import table, text, tree
from test_svg import draw

FAULTS = [Count("main;burst", 20, weight=9000), Count("main;trickle", 80, weight=1000)]
MS = 10**6


def two_events():
    return Capture().event(1, "page-faults:u", period=20).slice([
        Count("main;compute", 75), Count("main;load", 25), Count("main;load", 1, event=1),
        Count("main;touch", 9, event=1)])


def test_every_view_follows_the_weights():
    Capture("page-faults", flags=STACKS).slice(FAULTS).save()
    assert table()[0] == ["90.00%", "90.00%", "20", "app", "burst"]
    assert tree("--format=tree")[2] == ("90", "  burst") and tree("--bottom-up")[0][0] == "90"
    assert [row[-1] for row in table("--percent-limit", 50)[:-1]] == ["burst", "main"]
    got = report()
    assert got["sampled"] == [dict(event="page-faults", samples=100, weight=10000)]
    assert [got["functions"][0][key] for key in ("name", "self", "self_weight")] == [
        "burst", 20, 9000]
    assert folded() == {("app", "main", "burst"): 9000, ("app", "main", "trickle"): 1000}
    assert [rect["width"] for title, rect, _ in draw()[1]
            if title == "burst (20 samples, 9000 page-faults, 90.00%)"] == ["1062.000"]
    assert re.search(r"9000 90.00% .* burst\n", pprof("-top"))
    assert re.search(r"90.00% .* burst\n", perf("report", "--stdio", "--no-children"))


def test_folded_counts_are_samples_where_the_period_never_varied():
    Capture("cycles", flags=0).slice([Count("a", 3, weight=210), Count("b", 1, weight=70)]).save()
    assert folded() == {("app", "a"): 3, ("app", "b"): 1}


def test_rates_are_merged_by_weight():
    Capture(frequency=250).slice({"a": 250}).save("slow")
    Capture("task-clock").slice({"b": 1000}).save("fast")
    assert [row[0] for row in table("slow", "fast")] == ["50.00%", "50.00%"]
    assert folded("slow", "fast") == {("app", "a"): 1000, ("app", "b"): 1000}


def test_version_1_says_that_it_has_no_weights():
    capture = Capture("cycles", flags=0, header={1: 1}).slice({"a": 3}, figures={17: 30})
    capture.new_epoch().slice({"b": 1}, figures={17: 970}).save()
    assert "follow time" in report()["warnings"][0] and report()["sampled"][0]["weight"] == 1000
    assert folded() == {("app", "a"): 3, ("app", "b"): 1}
    assert "no weights" in psample("diff", "--fail-above=9", *["psample.data"] * 2, status=1).stderr
    Capture("cycles", flags=0, header={1: 1, 4: 0, 5: 10}).slice({"a": 3}, figures={17: 30}).save()
    assert not report()["warnings"]


def test_several_events():
    two_events().save()
    assert [line.split() for line in text().splitlines()[-5:-1]] == [
        ["cpu-clock", "page-faults:u", "Module", "Function"], ["0.00%", "90.00%", "app", "touch"],
        ["75.00%", "0.00%", "app", "compute"], ["25.00%", "10.00%", "app", "load"]]
    assert table("--event", "page-faults")[0] == ["90.00%", "90.00%", "9", "app", "touch"]
    assert report()["sampled"] == [dict(event="cpu-clock", samples=100, weight=100 * MS),
                                   dict(event="page-faults:u", samples=10, weight=200)]
    assert report("--event=page-faults:u")["samples"] == 10 and sum(folded().values()) == 100
    assert "cpu-clock, page-faults:u" in psample("report", "--event=cycles", status=1).stderr
    assert re.search(r"Type: cpu(?s:.*)75ms 75.00% .* compute\n", pprof("-top"))
    assert re.search(r"180 90.00% .* touch\n", pprof("-top", "-sample_index=page-faults:u"))
    lines = perf("script", "-F", "event,period").splitlines()
    assert Counter(tuple(line.split()) for line in lines) == {
        ("1000000", "cpu-clock:"): 100, ("20", "page-faults:u:"): 10}
    two_events().save("old"), two_events().save("new")
    assert changes("--event", "page-faults")["touch"]["new_cost"] == 180


def test_random_events_come_back():
    for seed in range(10):
        pick = random.Random(seed)
        capture, periods = Capture(flags=STACKS | CLOCK | WHOLE_CPUS), (MS, 20, 0)
        weights, missed = Counter(), Counter()
        for _ in range(3):
            capture.new_epoch().event(1, "faults", 20).event(2, "cycles")
            counts = [Count([f"app:n::f{pick.randrange(4)}<int>(char)"] * pick.randrange(1, 3),
                            pick.randrange(1, 99), cpu=pick.randrange(2), event=event,
                            weight=0 if periods[event] else pick.randrange(99, 1 << 40))
                      for event in pick.choices(range(3), k=9)]
            shortfall = pick.randrange(3), pick.randrange(-1, 2), pick.randrange(1 << 30)
            capture.slice(counts, unsampled=[shortfall])
            missed[shortfall[0]] += shortfall[2]
            for c in counts:
                weights[c.event, c.stack[0][4:]] += c.weight or c.count * periods[c.event]
        capture.save()
        if "SEEDS" in os.environ:
            Path(os.environ["SEEDS"], f"events{seed}").write_bytes(b"".join(capture.chunks))
        for event, name in enumerate(("cpu-clock", "faults", "cycles")):
            got = report("--event", name)
            assert got["unsampled"][event]["weight"] == missed[event]
            assert {(event, f["name"]): f["total_weight"] for f in got["functions"]} == {
                key: weight for key, weight in weights.items() if key[0] == event}


def test_the_last_header_comes_first():
    capture = Capture("cycles", flags=STACKS).slice({})
    capture.header = Capture().header
    capture.new_epoch().slice({"a": 5}).save()
    assert report()["sampled"] == [dict(event="cpu-clock", samples=5, weight=5 * MS)]


def test_a_lost_header_leaves_its_samples_their_weight():
    capture = Capture().slice({"a": 5}).new_epoch().slice({"b": 5})
    capture.chunks[0] = b""
    capture.save()
    assert report()["sampled"] == [dict(event="cpu-clock", samples=10, weight=10 * MS)]


def test_too_much_weight_is_refused():
    Capture("cycles", flags=0).slice([Count(name, weight=1 << 61) for name in "ab"]).save()
    assert table()[0][0] == "50.00%"
    assert "2^62" in psample("report", *["psample.data"] * 2, status=1).stderr


def test_diagnostics_and_the_board_clock():
    capture = Capture(header={12: 81204}).chunk("D", fields({1: 1, 2: "beware"}))
    capture.new_epoch().chunk("D", fields({1: 1, 2: "beware"})).slice({"a": 1}).save()
    got = report()
    assert got["warnings"] == ["beware"] and got["monotonic_start"] == 81.204
    assert [diagnostic["text"] for diagnostic in got["diagnostics"]] == ["beware"]


def test_unsampled_time_is_never_idle():
    Capture(flags=CLOCK | WHOLE_CPUS, header={15: "0-1"}).slice(
        [Count("f", 100), Count("[kernel]:g", 20, state=KERNEL)],
        unsampled=[(0, 0, 880 * MS)]).save()
    assert re.findall(r"(?m)^ +\d .* (\S+)% +(\S+)%$", text()) == [
        ("88.00", "0.00"), ("0.00", "100.00")]
    assert "unsampled: 880.0 ms, or 88.00% of the CPU time" in text()
    got = report()
    assert got["unsampled"] == [dict(event="cpu-clock", samples=880, weight=880 * MS)]
    assert [(cpu["unsampled"], cpu["tickless"]) for cpu in got["cpus"]] == [(880, 0), (1000, 1000)]
    assert not report("-C", "1")["unsampled"][0]["weight"]


def test_the_gate_heeds_what_is_unsampled():
    def new(samples, unsampled):
        Capture().slice({"a": samples}, SECOND, unsampled=[(0, -1, unsampled * MS)]).save("new")

    Capture().slice({"a": 500}).save("old")
    new(500, 1000)
    assert "[total] grew by more than 20%: +200.0%" in gate(20, 3)
    assert "+200.0%  " in psample("diff", "old", "new").stdout
    assert "66.67% of new is unsampled" in gate(20, 1, "-S", "a")
    new(250, 250)
    assert "50.00% of new is unsampled" in gate(20, 1)
    new(490, 10)
    gate(20, 0)


def test_noise_follows_the_samples_not_their_weight():
    for name, weight in (("old", 1000), ("new", 2000)):
        Capture("cycles", flags=0).slice([Count("few", 3, weight=weight * 1000),
                                          Count("many", 900, weight=weight * 9)]).save(name)
    assert changes()["few"]["cost_noise"] and not changes()["many"]["cost_noise"]
