"""record as a command: its flags, its files, its ends and its faults."""

import os
import re
import resource
import signal
import subprocess
from pathlib import Path

from harness import (PSAMPLE, assert_likely, need_perf_events, psample, record, report, run, start,
                     wait_until, workload)
from sampling import PIPES, agreed_report, closing_line, crowd, hottest, recorder
from terminal import Terminal


def test_bad_input_gets_one_line_and_loses_nothing():
    Path("psample.data").write_text("earlier")
    Path("psample.data.old").write_text("earliest")
    Path("plain").write_text("")
    os.mkdir("folder")
    ran = ["touch", "ran"]
    for arguments, status, hint in (
            (["-e", "nonsense", *ran], 2, "psample list"),
            (["-e", "cpu-clock:z", *ran], 2, "modifier"),
            (["-e", "no:such", *ran], 2, "event"),
            (["-F", 0, *ran], 2, "from 1"),
            (["-F", "1x", *ran], 2, "whole number"),
            (["-F", 99, "-c", 99, *ran], 2, "give one"),
            (["-b", *ran], 2, "no flag -b"),
            (["--call-graph", "lbr", *ran], 2, "give fp"),
            (["--call-graph", "dwarf,70000", *ran], 2, "65528"),
            (["-t", "1,x", *ran], 2, "IDs"),
            (["-p", "1,no-such-name", *ran], 1, "no running process is called"),
            (["-p", 1, "-a", *ran], 2, "give one"),
            (["-C", 8000, *ran], 2, "choose from"),
            (["-C", "1-0", *ran], 2, "choose from"),
            (["--duration", 0, *ran], 2, "above 0"),
            (["--console", "-o", "x", *ran], 2, "give one"),
            (["--off-cpu", "-e", "faults:u", *ran], 2, "use cpu-clock"),
            ([], 2, "COMMAND"),
            (["-F"], 2, "needs a value"),
            (["-p", 4194305, *ran], 1, "no running process 4194305"),
            (["-t", 4194305, *ran], 1, "no running thread"),
            (["--memory", "16K", *ran], 1, "--memory"),
            (["-o", "no/such/folder", *ran], 1, "-o"),
            (["-o", "folder", *ran], 1, "-o"),
            (["-o", "/dev/full", *ran], 1, "No space"),
            (["no-such-command"], 127, "PATH"),
            (["./plain"], 126, "execute")):
        said = record("-e" in arguments and "-f" or "-ecpu-clock:u", *arguments,
                      status=status).stderr
        assert len(said.splitlines()) == 1 and hint in said, (arguments, said)
        assert sorted(os.listdir()) == ["folder", "plain", "psample.data", "psample.data.old"]
        assert Path("psample.data").read_text() == "earlier"
        assert Path("psample.data.old").read_text() == "earliest"


def test_flags_in_each_spelling():
    for flags in (["-F", 99], ["-F99"], ["--freq=99"], ["--freq", 99], ["-gF99"], ["-fgF", 99]):
        record(*flags, "--", "true")
        assert report()["frequency"] == 99
    psample("stat", "-f", "true")
    assert psample("list", "sw").stdout == psample("list", "software").stdout


def test_wakeups_by_the_rings_are_counted():
    record("--call-graph", "dwarf,16384", "-m", "512K", workload("spin"), 0.3)
    data = report()
    # Each drain of a ring yields at most 32 of these samples, and the last needs no wake-up.
    assert (data["wakeups"] + 1) * 32 * len(data["cpus"]) >= data["samples"] > 0, data["wakeups"]


def test_the_exit_status_is_commands():
    record("sh", "-c", "exit 7", status=7)
    result = record("sh", "-c", "kill -SEGV $$", status=128 + signal.SIGSEGV)
    agreed_report(result.stderr)


def test_the_capture_is_private_and_the_last_one_is_kept():
    Path("psample.data").write_text("earlier")
    record("true", umask=0)
    assert Path("psample.data.old").read_text() == "earlier"
    assert os.stat("psample.data").st_mode & 0o777 == 0o600


def test_a_planted_link_is_not_followed():
    Path("victim").write_text("precious")
    for name in ("psample.data", "psample.data.old"):
        os.symlink("victim", name)
    record("true")
    assert Path("victim").read_text() == "precious" and not os.path.islink("psample.data")


def test_the_capture_holds_no_stack_contents():
    secret = "correct-horse-battery-staple"
    record("-g", "--off-cpu", workload("spin"), 0.2, env={"PASSWORD": secret})
    assert secret.encode() not in Path("psample.data").read_bytes()


def test_a_pipe_takes_the_capture_and_not_commands_output():
    result = record("-o", "-", workload("spin"), 0.2, text=False)
    assert re.search(rb"(?m)^\d+\.\d+$", result.stderr), result.stderr
    Path("piped").write_bytes(result.stdout)
    assert hottest(agreed_report(result.stderr.decode(), "piped")) == "spin"


def test_signals_end_the_run_with_a_whole_capture():
    for sent in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        process = recorder("-g", workload("crowd"), "maps", 1, 600,
                           preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL))
        process.stdout.readline()
        process.send_signal(sent)
        data = agreed_report(process.communicate(timeout=60)[1])
        assert process.returncode == 128 + sent
        assert not any("cut short" in warning for warning in data["warnings"])


def test_duration_ends_command():
    result = record("--duration", 0.3, "sleep", 600)
    assert 0.29 <= agreed_report(result.stderr)["seconds"] < 30


def test_after_kill_9_slices_are_reported_and_command_runs_on():
    process = recorder(workload("crowd"), "threads", 1)
    wait_until(lambda: report()["samples"], "a slice")
    pid = report()["threads"][0]["pid"]
    process.kill()
    process.wait()
    data = report()
    assert hottest(data) == "burn" and any("cut short" in line for line in data["warnings"])
    assert os.path.exists(f"/proc/{pid}/task")
    process.stdin.close()
    assert process.stdout.read().startswith("ready\n")


def test_a_full_disk_keeps_what_was_written():
    limit = 40000
    result = record("-g", workload("crowd"), "paths", 3, status=1, preexec_fn=lambda: (
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))))
    assert "File too large" in result.stderr and float(result.stdout) >= 3
    assert os.path.getsize("psample.data") == limit
    assert report()["warnings"]


def test_a_closed_pipe_is_told_and_command_finishes():
    need_perf_events()
    for target in ([], ["-p", os.getpid()]):
        process = start(PSAMPLE, "record", *target, "-o", "-", "sh", "-c", "sleep 1.5; touch done",
                        text=False, **PIPES)
        process.stdout.read(1)
        process.stdout.close()
        assert b"Broken pipe" in process.stderr.read()
        assert process.wait() == 1
        os.remove("done")


def waits_in_open(pid):
    return Path(f"/proc/{pid}/wchan").read_text().startswith(("wait_for_partner", "fifo_open"))


def test_a_signal_ends_the_wait_for_a_fifos_reader():
    need_perf_events()
    os.mkfifo("fifo")
    for command in ("record", "stat"):
        # Not timeout(1): it adds a SIGCONT, which can hang the sanitizer's check for leaks.
        process = start(PSAMPLE, command, "-o", "fifo", "touch", "ran", **PIPES)
        wait_until(lambda: waits_in_open(process.pid), "psample to open the FIFO")
        process.terminate()
        said = process.communicate(timeout=60)[1]
        assert process.returncode == 1 and "fifo" in said, said
    assert os.listdir() == ["fifo"]


def test_a_stalled_pipe_loses_no_sample():
    need_perf_events()
    process = start(PSAMPLE, "record", "--call-graph", "dwarf,4096", "-m", "4M", "-o", "-",
                    workload("crowd"), "paths", 3, text=False, pipesize=4096, **PIPES)
    wait_until(lambda: process.stderr.readline().startswith(b"3."), "the workload's end")
    capture, said = process.communicate()
    Path("piped").write_bytes(capture)
    data = agreed_report(said.decode(), "piped")
    assert data["lost"] < 100
    assert_likely(data["samples"] > 2500, data["samples"])


def test_progress_and_ctrl_c_on_a_terminal():
    need_perf_events()
    with Terminal(PSAMPLE, "record", workload("spin"), 600) as terminal:
        terminal.expect(r"\[\d+ s, \d+ samples, 0 lost\]")
        terminal.send("\x03")
        assert terminal.finish() == 130
    assert closing_line(terminal.lines()[-1])[0] == report()["samples"] > 0
    with Terminal(PSAMPLE, "record", "-o", "-", "true") as terminal:
        assert terminal.finish() == 2 and "--console" in terminal.output


def test_a_hang_up_leaves_a_whole_capture():
    need_perf_events()
    with Terminal(PSAMPLE, "record", "-p", crowd("threads", 1).pid) as terminal:
        terminal.expect("samples")
        terminal.hang_up()
    data = report()
    assert hottest(data) == "burn" and not any("cut short" in line for line in data["warnings"])


def test_background_returns_once_armed():
    target = crowd("threads", 1)
    pid = int(record("--background", "-p", target.pid).stdout)
    try:
        assert os.getsid(pid) == pid and report()["event"].startswith("cpu-clock")
        os.kill(pid, signal.SIGHUP)
        wait_until(lambda: report()["seconds"] > 1.5, "slices after the hang-up")
    finally:
        os.kill(pid, signal.SIGINT)
    wait_until(lambda: not any("cut short" in line for line in report()["warnings"]), "the end")
    assert hottest(report()) == "burn"
    assert "no running process" in record("--background", "-p", 4194305, status=1).stderr


def test_closed_standard_descriptors():
    closed = {"preexec_fn": lambda: os.closerange(0, 3)}
    record("-F", 1000000, "sh", "-c", "test ! -e /proc/$$/fd/1", **closed)
    assert report()["records"]["exit"] == 1
    record("--background", "--duration", 60, "sh", "-c", "until rm go; do sleep 0.1; done",
           **closed)
    Path("go").touch()
    wait_until(lambda: not any("cut short" in line for line in report()["warnings"]), "the end")
    said = record("-o", "-", "touch", "ran", preexec_fn=lambda: os.close(1), status=1).stderr
    assert "standard output" in said and not os.path.exists("ran")


def test_help_version_and_list():
    assert psample("--version").stdout.startswith("psample 0.")
    commands = psample("help").stdout
    for command in ("record", "report", "top", "stat", "diff", "serial", "doctor", "list"):
        assert f"  {command} " in commands
        text = psample("help", command).stdout
        assert text == psample(command, "--help").stdout and f"usage: psample {command}" in text
        assert max(map(len, text.splitlines())) <= 80, text
    assert "psample help" in psample("nonsense", status=2).stderr
    need_perf_events()
    rows = dict(line.split(None, 1) for line in psample("list").stdout.splitlines())
    assert rows["cpu-clock"] == "software" and rows["cycles"].startswith("hardware")
    assert "L1-dcache-load-misses" in psample("list", "cache").stdout
    run(PSAMPLE, "help", stdout=open("/dev/full", "w"), stderr=subprocess.PIPE, status=1)
