"""psample serial record, against a shell of this machine."""
import os
import re
import shutil
import signal
import subprocess
import termios
import time
from pathlib import Path

from harness import (PSAMPLE, assert_likely, need_perf_events, plain_only, psample, report, run,
                     start, wait_until, workload)
from sampling import other_kernel
from wire import POOR, Console, kernel_messages, noise, start_on_terminal


def wait_for_a_slice(board):
    """Repair lines follow the heading, and then each slice."""
    wait_until(lambda: len(re.findall(rb"\n#\d+d", board.down.carried)) > 2, "a slice")


def ready(**options):
    """A console whose board has psample already."""
    need_perf_events()
    board = Console(**options)
    shutil.copy(PSAMPLE, board.bin / "psample")
    return board


def record_on(board, *arguments, **options):
    return psample("serial", board.device, "record", *arguments, **options)


def check_capture(messages, path="psample.data"):
    """The capture is whole, holds what the recorder counted, and names spin()."""
    profile = report(path)
    assert f"psample: {profile['samples']} samples" in messages, messages
    assert profile["functions"][0]["name"] == "spin"
    assert "warning" not in messages, messages


def test_the_capture_the_output_and_the_status_come_back():
    with ready() as board:
        before = board.modes(), termios.tcgetattr(board.slave)
        result = record_on(board, "-gF500", "-o", "run.data", "sh", "-c",
                           f"{workload('spin')} 0.3 >/dev/null; echo '#1 out'; exit 7", status=7)
        assert result.stdout == "#1 out\n"
        check_capture(result.stderr, "run.data")
        assert re.findall(r"(\d+) bytes", result.stderr) == [str(os.path.getsize("run.data"))]
        assert report("run.data")["frequency"] == 500
        assert os.stat("run.data").st_mode & 0o077 == 0
        board.run("true")  # the line editor sets its modes with its prompt
        assert (board.modes(), termios.tcgetattr(board.slave)) == before
        board.wait_until_idle()

        saved = Path("run.data").read_bytes()
        assert "absent" in record_on(board, "-o", "run.data", "absent", status=127).stderr
        assert Path("run.data").read_bytes() == saved

        with open("piped.data", "w") as piped:
            result = record_on(board, "-o", "-", workload("spin"), 0.2, stdout=piped)
        check_capture(result.stderr, "piped.data")


@plain_only
def test_a_slow_last_drain_is_no_part_of_the_duration():
    with ready() as board:
        board.run(f"export DRAIN=slow LD_PRELOAD={other_kernel()['LD_PRELOAD']}")
        began = time.monotonic()
        record_on(board, "--duration", 0.3, workload("spin"), 30)
    assert 1.3 < time.monotonic() - began < 30
    assert_likely(0.3 <= report()["seconds"] < 1, report()["seconds"])


def test_arguments_are_only_text():
    words = ["a b", "", "it's", '"$(touch x)"', "`touch x`;#", "-o", "\\n%s*", "\n\t\x03\x04é\n",
             "long" * 2000]
    with ready(lacks=POOR) as board:
        record_on(board, "sh", "-c", r'printf "%s\0" "$@" >seen', "sh", *words)
        assert (board.root / "seen").read_text().split("\0")[:-1] == words
        assert not (board.root / "x").exists()


@plain_only
def test_record_installs_once():
    need_perf_events()
    run("strip", "-o", "psample", PSAMPLE)
    with Console() as board:
        first, second = (run("./psample", "serial", board.device, "record", workload("spin"),
                             0.2).stderr for _ in range(2))
        assert "installed" in first and "install" not in second
        check_capture(second)
        assert Path("psample.data.old").exists()

        version = psample("--version").stdout.split()[1]
        (board.tmp / "psample").rename(board.tmp / f"psample-{version}-board-mini")
        assert "install" not in record_on(board, workload("spin"), 0).stderr


@plain_only
def test_rarer_flags_pass_over_the_mini_build():
    builds = Path("build", os.uname().machine)
    builds.mkdir(parents=True)
    run("strip", "-o", "psample", PSAMPLE)
    shutil.copy("psample", builds)
    mini = builds / "psample-mini"
    mini.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo {psample("--version").stdout}')
    mini.chmod(0o755)
    with Console() as board:
        shutil.copy(mini, board.tmp)
        first, second = (run("./psample", "serial", board.device, "record", "--ptrace",
                             workload("spin"), 0.3).stderr for _ in range(2))
        assert "/psample on the board" in first and "install" not in second
        assert report()["frequency"] == 97
        # The stand-in for the mini build would record nothing.
        for flags in ["--processes"], ["-D", 1]:
            Path("psample.data").unlink()
            run("./psample", "serial", board.device, "record", *flags, workload("spin"), 0.1)
            assert_likely(report()["samples"], flags)
        # From here on, the board build is a stand-in too, which is soon sent.
        (builds / "psample").write_text(mini.read_text() + '[ "$1" != record ]\n')
        for flags, sent in (["--off-cpu"], True), (["-p", "nonesuch"], True), (["-p", 1], False):
            (board.tmp / "psample").unlink()
            run("./psample", "serial", board.device, "record", *flags, "true", status=1)
            assert (board.tmp / "psample").exists() == sent, flags
        # With no board build to send, the mini build serves for --off-cpu too.
        (builds / "psample").unlink()
        result = run("./psample", "serial", board.device, "record", "--off-cpu", "true", status=1)
        assert not result.stderr, result.stderr


def test_via_a_command_without_a_terminal():
    need_perf_events()
    result = psample("serial", "--via", "sh", "--dir", Path(PSAMPLE).parent, "record",
                     workload("spin"), 0.2)
    check_capture(result.stderr)


def test_ctrl_c_ends_the_run_and_brings_the_capture():
    for via in False, True:
        with ready(name=f"board{via}") as board:
            route = ["--via", f"picocom -qn {board.device}"] if via else [board.device]
            process, keyboard, _ = start_on_terminal(
                "sh", "-c", 'exec "$@" 2>messages', "sh", PSAMPLE, "serial", *route, "record",
                workload("spin"), 100)
            wait_for_a_slice(board)
            os.write(keyboard, b"\x03")
            assert process.wait(60) == 128 + signal.SIGINT
            check_capture(Path("messages").read_text())
            board.wait_until_idle()


def test_a_message_is_taken_out_of_the_echo_of_a_request():
    """A board's terminal echoes a request in pieces, and output may come between them."""
    output = ("#ps#25psample: one\n3#check#242 253 check\n"
              "#ppsample: two\ns#264#check#253 264 check\n"
              "sh: psample: three\n")
    with ready() as board:
        result = record_on(board, "sh", "-c", 'printf %s "$0"', output)
    assert "psample: one" in result.stderr and "psample: two" in result.stderr, result
    assert "sh: psample: three" in result.stdout, result


def test_noise_and_kernel_messages_cost_nothing():
    with ready(baud=115200) as board:
        lossy, chatty = noise(5000), kernel_messages(700)
        board.down.damage = lambda data: lossy(chatty(data))
        messages = record_on(board, "-g", "--timeline", workload("spin"), 1.2).stderr
    # The closing line has no repair, and may be hit; the capture counts its samples twice.
    profile = report()
    # By chance, the noise may hit more lines of one group than it has repairs.
    assert_likely(not profile["damaged"] and profile["samples"] == profile["records"]["sample"] > 0)
    assert profile["functions"][0]["name"] == "spin" and "warning" not in messages, messages


def test_each_flight_recording_gets_a_file():
    with ready() as board:
        spin = f"{workload('spin')} 0.3"
        process = start(PSAMPLE, "serial", board.device, "record", "--last", 60, "sh", "-c",
                        f"{spin}; kill -USR2 $PPID; until [ -e go ]; do sleep 0.02; done; {spin}")
        wait_until(lambda: re.search(rb"\n#\d+\.", board.down.carried), "the first one's end line")
        (board.root / "go").touch()
        assert process.wait(60) == 0
        assert 0 < report("psample.data.1")["samples"] < report("psample.data")["samples"]


def test_a_pulled_cable_keeps_what_arrived():
    with ready() as board:
        process = start(PSAMPLE, "serial", board.device, "record", workload("spin"), 100,
                        stderr=subprocess.PIPE)
        wait_for_a_slice(board)
        board.unplug()
        messages = process.communicate(timeout=60)[1]
        assert process.returncode == 1 and "cable" in messages, messages
        assert "before the capture's end" in messages
        profile = report("psample.data")
        assert profile["samples"] and profile["warnings"]


def test_usage_errors_are_caught_before_the_board_is_touched():
    with Console() as board:
        for status, words, arguments in ((2, "something to sample", []),
                                         (2, "no flag --bogus", ["--bogus", "true"]),
                                         (2, "--background", ["--background", "-a"]),
                                         (1, "cannot write", ["-o", "absent/x", "true"])):
            assert words in record_on(board, *arguments, status=status).stderr
        assert not board.up.carried
