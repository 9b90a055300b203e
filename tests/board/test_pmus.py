"""record, stat and doctor on the PMUs of real boards, emulated."""
import json
import re

import device_trees
import emulator
import rig
from harness import assert_likely, assert_near
from rig import Profile

ON_EACH_CPU = "sh -c 'taskset 1 chores spin 400; taskset 2 chores spin 800'"
CYCLES_A_MS = 1000000


def doctors_finding(board, **options):
    checks = json.loads(board.run("psample doctor --format json", **options).stdout)["checks"]
    return next(check for check in checks if check["name"] == "PMU")


def cycles_counted(board, command):
    said = board.run(f"psample stat -x, -e cycles {command}").stderr
    return int(re.search(r"^(\d+),,cycles", said, re.M)[1]), said


def user_samples(profile):
    return [cpu["user"] for cpu in profile.report["cpus"]]


def works_for_root_alone(board):
    profile = Profile(board, "psample record --strict -e cycles -c 1000000 chores spin 300")
    assert profile.report["event"] == "cycles" and profile.self_samples("inner") > 200, profile
    assert_near(cycles_counted(board, "chores spin 100")[0], 100 * CYCLES_A_MS, 0.1, "cycles")
    assert doctors_finding(board)["status"] == "ok"


def says_that_it_cannot_leave_out_the_kernel(board):
    Profile(board, "psample record -e cycles:u chores spin 50").assert_warns("leave out :u")
    board.run("sysctl kernel.perf_event_paranoid=2")
    finding = doctors_finding(board, user=True)
    assert finding["status"] == "warn" and "none" not in finding["finding"], finding
    assert "root" in finding["remedy"], finding
    said = board.run("psample record -e cycles -o user.data chores spin 50", user=True).stderr
    assert "cpu-clock" in said and "root" in said, said


def ignored_precision_is_said(board):
    Profile(board, "psample record -e cycles:ppp -c 1000000 chores spin 50").assert_warns("precis")


rig.add_tests(globals(), "cortex_a9",
              lambda: rig.boot("armv7", memory=96, qemu=device_trees.cortex_a9()),
              [works_for_root_alone, says_that_it_cannot_leave_out_the_kernel,
               ignored_precision_is_said])


def both_are_sampled(board):
    profile = Profile(board, f"psample record --strict -e cycles {ON_EACH_CPU}")
    assert profile.report["event"] == "cycles" and "CPU" not in profile.warnings, profile
    for samples, due in zip(user_samples(profile), (400, 800), strict=True):
        assert_near(samples, due, 0.15, "samples")
    assert doctors_finding(board)["status"] == "ok"


def stat_adds_both_up(board):
    for command, ms in (ON_EACH_CPU, 1200), ("taskset 2 chores spin 200", 200):
        assert_near(cycles_counted(board, command)[0], ms * CYCLES_A_MS, 0.1, "cycles")


def cpu_1_is_said_to_be_left_out(board):
    profile = Profile(board, f"psample record -e cycles {ON_EACH_CPU}")
    profile.assert_warns(r"CPU 1\b")
    assert "setuid" not in profile.stderr, profile
    board.run("psample record --strict -e cycles true", status=1)
    finding = doctors_finding(board)
    assert finding["status"] == "warn" and "CPU 1" in finding["finding"], finding


def stat_does_not_make_up_cpu_1(board):
    cycles, said = cycles_counted(board, ON_EACH_CPU)
    assert cycles < 500 * CYCLES_A_MS and "CPU 1" in said, said


def cpu_1_is_found_silent(board):
    """psample runs there too, since the emulator may give CPU 0 no turn meanwhile."""
    record = "taskset 2 psample record -e cycles"
    profile = Profile(board, f"{record} sh -c 'taskset 1 chores spin 100; chores spin 1500'")
    profile.assert_warns(r"never interrupts.* CPU 1\b")
    clock, unsampled = profile.report["sampled"][0], profile.report["unsampled"][0]
    assert clock["event"] == "cpu-clock", profile
    assert_likely(clock["samples"] > 300, profile)
    assert_likely(clock["samples"] + unsampled["samples"] > 1400, profile)
    assert "interrupts" in board.run(f"{record} --strict -F 500 chores spin 800", status=1).stderr
    finding = doctors_finding(board)
    assert "no interrupt" in finding["finding"] and "CPU 1" in finding["finding"], finding


def the_mini_build_goes_over_to_the_clock_too(board):
    profile = Profile(board, "taskset 2 psample-mini record -e cycles chores spin 1500")
    profile.assert_warns(r"never interrupts.* CPU 1\b")
    assert profile.report["sampled"][0]["event"] == "cpu-clock", profile
    assert_likely(profile.samples > 300, profile)


def add(tree, *checks, mini=False):
    # QEMU still raises CPU 1's own interrupt. Probing there would enable it, with no handler.
    def boot():
        rig.need_boards("aarch64")
        return rig.boot("aarch64", cpus=2, append="isolcpus=1", qemu=tree(),
                        files=[emulator.psample("aarch64", mini=True)] if mini else [])

    rig.add_tests(globals(), tree.__name__, boot, checks)


add(device_trees.two_clusters, both_are_sampled, stat_adds_both_up)
add(device_trees.first_cpu_only, cpu_1_is_said_to_be_left_out, stat_does_not_make_up_cpu_1)
add(device_trees.second_cpu_miswired, cpu_1_is_found_silent,
    the_mini_build_goes_over_to_the_clock_too, mini=True)
