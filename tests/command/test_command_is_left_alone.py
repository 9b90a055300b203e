"""psample does nothing to COMMAND that its user did not ask for."""

import os
import re
import resource
import signal
from pathlib import Path

from harness import (PSAMPLE, need_perf_events, need_root, plain_only, psample, report, run, start,
                     wait_until, workload)
from sampling import PIPES


def signalled(*arguments, ms):
    need_perf_events()
    process = start(PSAMPLE, *arguments, workload("signals"), ms, **PIPES,
                    preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert process.stdout.readline() == "ready\n"
    return process


@plain_only
def test_a_slow_end_gets_no_further_signal():
    interrupted = [signalled(command, ms=2500) for command in ("record", "stat")]
    timed = signalled("record", "-o", "timed", "--duration", 1, ms=1500)
    for process in interrupted:
        process.send_signal(signal.SIGINT)
    for process in interrupted:
        assert process.communicate()[0].split() == ["2"] and process.returncode == 5
    assert timed.communicate()[0].split() == ["15"] and timed.returncode == 0


@plain_only
def test_each_signal_is_passed_on_and_a_stubborn_command_is_left_running():
    process = signalled("record", ms=60000)
    for sent in (signal.SIGINT, signal.SIGTERM):
        process.send_signal(sent)
        assert int(process.stdout.readline()) == sent
    process.wait(timeout=60)
    said = wait_until(lambda: re.search(r"pid (\d+).* left running", process.stderr.readline()),
                      "a word about COMMAND")
    os.kill(int(said[1]), signal.SIGKILL)
    assert not process.stdout.read() and not report()["damaged"]


def unusual_state():
    signal.signal(signal.SIGQUIT, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, 4000))
    os.umask(0o27)
    os.nice(1)


def test_it_inherits_just_what_it_would_without_psample():
    need_root()
    need_perf_events()
    script = """exec >state~
        grep -E '^(Sig[BIC]|Umask|Cpus_allowed:|NoNewPrivs)' /proc/self/status
        cut -d' ' -f18,19,40,41 /proc/$$/stat; cat /proc/$$/limits /proc/$$/personality
        cat /proc/$$/timerslack_ns /proc/$$/cgroup; ls /proc/self/fd; env; mv state~ state"""

    command = "sh", "-c", script

    def state():
        wait_until(Path("state").exists, "COMMAND")
        text = Path("state").read_text()
        os.remove("state")
        return text

    run(*command, preexec_fn=unusual_state)
    alone = state()
    for arguments in ("record -g", "record -a -r 5", "record -C 0", "record --off-cpu", "stat",
                      "record --ptrace", "record --last 1", "record --console", "top",
                      "record --background"):
        psample(*arguments.split(), *command, preexec_fn=unusual_state)
        assert state() == alone, arguments
