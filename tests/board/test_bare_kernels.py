"""Kernels as firmware has them: no address randomisation, and few system calls."""
import json

import checks
import emulator
import rig
from harness import assert_likely, assert_near
from rig import Profile


def boot():
    rig.need_boards("armv7")
    files = [emulator.compile_for("armv7", "tests/workloads/without.c"),
             emulator.compile_for("armv7", "examples/self.c", "-O1"),
             emulator.psample("armv7", mini=True)]
    return rig.boot("armv7", files=files, memory=96, append="norandmaps")


def stacks_at_the_top_of_memory_are_kept(board):
    """The copy of such a stack, and so its record, need not end on a multiple of 8."""
    for padding in range(0, 16, 4):
        profile = Profile(board, f"psample record -g env -i X={'x' * padding} "
                          "/usr/local/bin/chores spin 100")
        assert profile.report["lost"] == 0, profile
        assert_near(profile.self_samples("inner"), 95, 0.1, "samples")
        assert_likely(profile.report["stacks"]["incomplete"] < 10, profile)


def check_commands_without(board, parts):
    prefix = f"timeout -s KILL 20 without {parts}"
    for program, flags in (("psample", "-g"), ("psample-mini", "-g -m 16"),
                           ("psample", "--ptrace -F 500")):
        profile = Profile(board,
                          f"{prefix} {program} record {flags} --duration 0.3 chores spin 999")
        assert_likely(not profile.report["lost"] and 0.29 < profile.report["seconds"] < 0.5,
                      profile)
        assert profile.self_samples("inner") > 50, profile
    assert "task-clock" in board.run(f"{prefix} psample stat -I 20 chores spin 50").stderr
    screen = board.run(checks.TWO_THREADS + f"{prefix} psample top -p $pid --duration 0.2").stdout
    assert "first_thread" in screen, screen
    doctor = json.loads(board.run(f"{prefix} psample doctor --format json").stdout)
    return [check for check in doctor["checks"] if check["status"] != "ok"]


def without_epoll_and_timerfd(board):
    faults = check_commands_without(board, "epoll,timerfd,eventfd,signalfd")
    board.run("without epoll self", status=1)
    assert "CONFIG_EPOLL" in str(faults) and "CONFIG_TIMERFD" in str(faults), faults


def without_the_32_bit_time_calls(board):
    assert [check["name"] for check in check_commands_without(board, "time32")] == ["PMU"]
    assert " crunch " in board.run("without time32 self").stdout


def a_busy_cpu_is_never_called_idle(board):
    """Samples go missing here because the kernel throttles them."""
    board.run("sysctl kernel.perf_event_max_sample_rate=250")
    profile = Profile(board, "psample record -a -F 250 chores spin 1200")
    board.run("sysctl kernel.perf_event_max_sample_rate=100000")
    cpu = profile.report["cpus"][0]
    assert_likely(cpu["idle"] + cpu["tickless"] < 30 and cpu["unsampled"] > 100, cpu)
    assert "Unsampled" in board.run("psample report").stdout


rig.add_tests(globals(), "armv7", boot, [
    stacks_at_the_top_of_memory_are_kept, without_epoll_and_timerfd, without_the_32_bit_time_calls,
    a_busy_cpu_is_never_called_idle])
