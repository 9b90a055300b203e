"""Advice can be followed: it names no flag that was given, and no remedy that does not apply."""

import re
import signal

from harness import need_root, psample, record, report, workload
from sampling import other_kernel, recorder


def assert_recommends_none_of(flags, said):
    given = [flag for flag in map(str, flags) if flag.startswith("-")]
    for flag in given:
        assert not re.search(rf"\b(use|add|give|with|try)( plain)? {flag}(?![\w-]| [A-Z\d]| dwarf)",
                             said), (flag, said)


def test_no_flag_that_was_given_is_recommended():
    need_root()
    mix, idle = workload("mix"), ["sleep", 0.05]
    for flags, command, env in (
            (["-g"], [mix, "a,h,1,50000,0"], other_kernel(KERNEL=304)),
            (["--off-cpu", "-F", 1], idle, None),
            (["-a", "-F", 10], [mix, "a,p,100,300,0"], None),
            (["--short-tasks", "-F", 10], [mix, "a,p,100,300,0"], None),
            (["--ptrace", "-g"], idle, other_kernel(KERNEL=0)),
            (["--call-graph", "fp"], [mix, "a,h,1,50000,0"], None),
            (["--timeline"], idle, None)):
        said = record(*flags, *command, env=env).stderr + psample("report").stdout
        assert_recommends_none_of(flags, said.replace(report()["command"], ""))


def test_a_kernel_without_stack_copies_is_answered_with_ptrace():
    said = record("-g", workload("spin"), 0.1, env=other_kernel(KERNEL=304)).stderr
    assert "--ptrace" in said and "plain -g" not in said + psample("report").stdout, said


def test_a_time_outside_the_run_is_answered_with_its_range():
    record("--timeline", workload("spin"), 0.1)
    result = psample("report", "--time", "50,60", status=None)
    said = (result.stdout + result.stderr).replace(report()["command"], "")
    assert "--timeline" not in said and str(report()["seconds"])[:3] in said, said


def test_an_event_that_never_happened_needs_no_shorter_period():
    said = record("-e", "alignment-faults", "-c", 9, "true").stderr
    assert "0 times" in said or "never" in said, said
    assert "period" not in said and "-c" not in said, said


def test_time_in_the_place_of_misses_is_said():
    said = record("-e", "cache-misses", workload("spin"), 0.05, env=other_kernel(PMU="none")).stderr
    assert re.search(r"cache-misses.*cpu-clock.*\btime\b", said), said


def test_lost_records_are_explained_with_a_size_to_try():
    process = recorder("-m", 1, workload("spin"), 1)
    process.send_signal(signal.SIGSTOP)
    process.stdout.readline()
    process.send_signal(signal.SIGCONT)
    said = process.communicate()[1]
    assert int(re.search(r"records.*samples.* lost.* -m (\d+)", said)[1]) > 1, said
