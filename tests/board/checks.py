"""What must hold on every board. Each check takes a board from rig.boot()."""
import re
import struct

import harness
from harness import assert_near
from rig import Profile

AT_PAGESZ = 6
PACKAGES = ["lua5.4"]
LUA = "lua5.4 -e 'local s = 0; for i = 1, 1e6 do s = s + i % 7 end'"
# Leaves the process's ID in $pid and its second thread's in $tid.
TWO_THREADS = """rm -f tid; mkfifo tid; chores threads >tid & pid=$!; read tid <tid
trap 'kill $pid' EXIT; echo $pid $tid
"""


def counts_are_exact(board):
    profile = Profile(board, "psample record -e page-faults -c 1 chores pages 200")
    assert profile.self_samples("touch_pages") == 200, profile
    assert profile.closing_counts() == (profile.samples, 0), profile
    assert profile.samples == profile.report["records"]["sample"], profile
    assert profile.samples == sum(profile.thread_samples("tid").values()), profile


def children_are_followed_and_samples_match_cpu_time(board):
    profile = Profile(board, "psample record -F 1000 sh -c 'chores spin 200; chores spin 200; :'")
    children = [thread for thread in profile.report["threads"] if thread["comm"] == "chores"]
    assert len({thread["pid"] for thread in children}) == 2, profile
    assert_near(profile.thread_samples("comm")["chores"], sum(map(int, profile.stdout.split())),
                0.1, "samples")
    assert profile.report["functions"][0]["name"] == "inner", profile


def kernel_threads_are_skipped(board):
    profile = Profile(board, "psample record -a chores spin 100")
    children = board.run("cat /proc/[0-9]*/status | grep -c '^PPid:.2$'").stdout
    synthesized = profile.report["synthesized"]
    assert_near(synthesized["kernel_threads"], int(children) + 1, 0.15, "kernel threads")
    assert 2 <= synthesized["threads"] <= 6, profile
    assert profile.self_samples("inner") > 50, profile


def p_takes_the_process_and_t_one_thread(board):
    for flag, threads in ("-p $pid", slice(2)), ("-t $tid", slice(1, 2)):
        profile = Profile(board, TWO_THREADS + f"psample record {flag} --duration 0.2")
        wanted = set(map(int, profile.stdout.split()[threads]))
        assert set(profile.thread_samples("tid")) == wanted, profile


def assert_same_on_the_host(profile):
    capture = profile.download()
    report = harness.report(capture)
    report.pop("interrupts", None)  # only the host lists handlers
    assert report == profile.report
    assert (harness.psample("report", "--format", "folded", capture).stdout ==
            profile.board.run("psample report --format folded").stdout)


def real_program_reports_the_same_on_the_host(board):
    profile = Profile(board, f"psample record -g {LUA}")
    assert profile.report["modules"][0]["path"].endswith("/lua5.4"), profile
    callers = {function["name"]: function["total"] for function in profile.report["functions"]}
    assert callers["lua_pcallk"] > profile.samples / 2, profile
    assert_same_on_the_host(profile)


def top_names_the_hot_function(board):
    screen = board.run(TWO_THREADS + "psample top -p $pid --stdio -d 0.2 --duration 0.3").stdout
    assert "first_thread" in screen and "second_thread" in screen, screen


def stat_counts(board):
    def counts(chore):
        text = board.run(f"psample stat -x, -e page-faults,task-clock chores {chore}").stderr
        return {event: float(value)
                for value, event in re.findall(r"^([\d.]+),\w*,([\w-]+)", text, re.M)}

    assert_near(counts("pages 300")["page-faults"] - counts("pages 100")["page-faults"], 200, 0.01)
    assert_near(counts("spin 200")["task-clock"], 200, 0.15)


def pages_are(kib):
    def page_size(board):
        facts = dict(struct.iter_unpack("<QQ", board.read("/proc/self/auxv")))
        assert facts[AT_PAGESZ] == kib * 1024
    return page_size


def cycles_come_from_the_pmu(board):
    profile = Profile(board, "psample record -e cycles --strict chores spin 300")
    assert profile.report["event"] == "cycles", profile
    assert profile.self_samples("inner") > 100, profile


def cycles_without_a_pmu_become_the_clock(board):
    profile = Profile(board, "psample record -e cycles chores spin 200")
    assert profile.report["event"] == "cpu-clock" and profile.self_samples("inner") > 100, profile
    profile.assert_warns("cycles.*cpu-clock")
    assert "cycles" in board.run("psample report").stdout
    board.run("psample record -e cycles --strict true", status=1)


def ptrace_samples_user_space(board):
    profile = Profile(board, "psample record --ptrace -F 500 chores spin 400")
    assert_near(profile.self_samples("inner"), 200, 0.1, "samples")


def mini_writes_the_same_captures(board):
    profile = Profile(board, "psample-mini record -g chores spin 200")
    stacks = harness.folded(profile.download())
    assert max(stacks, key=stacks.get)[-3:] == ("main", "outer", "inner"), stacks
    assert "build" in board.run("psample-mini report", status=2).stderr
    assert "board build" in board.run("psample-mini record -p init", status=2).stderr

    # It says what it goes without, and the host adds the remedies that it leaves out.
    profile = Profile(board, "psample-mini record --off-cpu --timeline chores spin 100")
    capture = profile.download()
    assert "use the board build" in harness.psample("report", capture).stdout
    assert "psample-mini" in harness.psample("report", "--stalls", capture, status=1).stderr
    profile = Profile(board, "psample-mini record -c 9000000000 true")
    assert "no samples" in str(profile.report["warnings"]), profile
    assert "run it longer" in harness.psample("report", profile.download()).stdout


EVERYWHERE = [counts_are_exact, children_are_followed_and_samples_match_cpu_time,
              kernel_threads_are_skipped, p_takes_the_process_and_t_one_thread,
              real_program_reports_the_same_on_the_host, top_names_the_hot_function, stat_counts]
