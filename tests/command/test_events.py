"""Several events at once, each with its own rate, and shares by weight."""

import os

from harness import assert_likely, assert_near, record, report, workload
from sampling import agreed_report, other_kernel


def share(data, name):
    """The function's share of the event, with what it called, in percent."""
    functions = data["functions"]
    return (100 * sum(f["total_weight"] for f in functions if f["name"] == name) /
            sum(f["self_weight"] for f in functions))


def test_a_varying_period_weighs_its_samples():
    record("-e", "page-faults", workload("faults"))
    data = report()
    assert_likely(abs(share(data, "storm") - 90) < 7, share(data, "storm"))
    storm = next(f for f in data["functions"] if f["name"] == "storm")
    assert_likely(storm["self"] < data["samples"] * 0.83, "counts alone would have been right")


def test_time_and_faults_in_one_recording():
    result = record("-g", "-e", "cpu-clock,page-faults/period=50/", workload("faults"))
    in_storm, in_drizzle = map(float, result.stdout.split())
    time, faults = (report("--event", name) for name in ("cpu-clock", "page-faults"))
    assert [event["event"] for event in time["sampled"]] == ["cpu-clock", "page-faults"]
    assert time["sampled"][1]["weight"] == 50 * time["sampled"][1]["samples"]
    truth = 100 * in_storm / (in_storm + in_drizzle)
    assert_likely(abs(share(time, "storm") - truth) < 5, (share(time, "storm"), truth))
    assert_likely(abs(share(faults, "storm") - 90) < 5, share(faults, "storm"))


def test_eight_events_are_told_apart():
    periods = {"page-faults": 100, "minor-faults": 1000, "page-faults:u": 500, "major-faults": 1,
               "cpu-migrations": 1, "alignment-faults": 1, "task-clock": 10000000}
    record("-e", ",".join(f"{name}/period={n}/" for name, n in periods.items()),
           "-e", "cpu-clock/freq=50/", workload("faults"))
    sampled = {event["event"]: event for event in report()["sampled"]}
    assert list(sampled) == [*periods, "cpu-clock"]
    for name in ("page-faults", "minor-faults", "page-faults:u"):
        assert sampled[name]["weight"] == sampled[name]["samples"] * periods[name]
        assert_near(sampled[name]["weight"], 100000, 0.03, name)
    assert not sampled["alignment-faults"]["samples"]


def test_bad_events_are_refused_by_name_before_the_command_starts():
    nine = "cs,faults,migrations,cpu-clock,task-clock,minor-faults,major-faults,cs:u,faults:u"
    for events, named in (("cpu-clock,page-falts", "page-falts"), (nine, "faults:u"),
                          ("cs/period=0/", "cs/period=0/"), ("cs/rate=5/,faults", "cs/rate=5/"),
                          ("cs/period=5", "cs/period=5"), ("cs,cs/period=2/", "'cs'"),
                          ("cs:x", "cs:x"), ("cs,", "''")):
        said = record("-e", events, "touch", "ran", status=2).stderr
        assert named in said and len(said.splitlines()) == 1, said
        assert not os.listdir()


def test_a_missing_pmu_gives_way_to_one_clock_at_most():
    env = other_kernel(PMU="none")
    result = record("-e", "cache-misses,page-faults", "true", env=env)
    assert "shows time" in result.stderr
    assert [event["event"] for event in report()["sampled"]] == ["cpu-clock", "page-faults"]
    said = record("-e", "cpu-clock,cycles", "true", env=env, status=1).stderr
    assert "cycles is not available" in said


def test_a_fixed_period_keeps_plain_counts():
    data = agreed_report(record("-e", "page-faults", "-c", 1000, workload("faults")).stderr)
    assert data["sampled"][0]["weight"] == 1000 * data["samples"]
