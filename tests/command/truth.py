"""Holds a report against what tests/workloads/mix.c measured of itself."""

import math
import re

from harness import assert_likely

NAMELESS = ("[other]", "[unknown]")


def costs(printed, event="cpu-clock"):
    """Each function's true weight; that of the whole run is under "all"."""
    column = 2 if "faults" in event else 1
    return {row[0]: int(row[column])
            for row in re.findall(r"^(work_\w|all) (\d+) (\d+)$", printed, re.M)}


def weights(data):
    return {row["name"]: row["self_weight"] for row in data["functions"]}


def unsampled(data):
    return next(row["weight"] for row in data["unsampled"] if row["event"] == data["event"])


def assert_true_or_accounted(data, truth, slack=0, tolerance=0.06):
    """No function gets more than its due, and what all of them lack is declared.

    A sample that has lost its name counts as declared if there is a warning.
    """
    truth, got = dict(truth), weights(data)
    whole = truth.pop("all")
    period = data["period"] or sum(got.values()) / max(data["samples"], 1)

    def error(weight):
        return slack + tolerance * weight + 4 * math.sqrt(weight * period) + 12 * period

    for name, due in truth.items():
        # One that ran may take a fault that it did not mean to, as after a fork.
        assert due or name not in got or "faults" in data["event"], (name, truth)
        assert_likely(got.get(name, 0) <= due + error(due), f"{name} has too much: {got} {truth}")
    nameless = sum(row["self_weight"] for row in data["functions"]
                   if row["module"] in NAMELESS or row["name"] in NAMELESS or "+0x" in row["name"])
    declared = unsampled(data) + nameless * bool(data["warnings"])
    # What happens on a CPU that lacks the event is not even counted.
    if any(row["code"] == "cpu-lacks-event" for row in data["diagnostics"]):
        return whole, error(whole)
    lacking = sum(due - got.get(name, 0) for name, due in truth.items())
    story = f"{lacking} lacking, {declared} declared: {truth} {got} {data['warnings']}"
    assert_likely(lacking <= declared + error(whole), story)
    assert_likely(lacking <= whole / 8 + error(whole) or data["warnings"], story)
    return whole, error(whole)
