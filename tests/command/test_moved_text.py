"""A program keeps its names and stacks when it moves its text to anonymous memory."""

import subprocess
from pathlib import Path

from harness import assert_likely, folded, record, start, workload

LINKS = (), ("-no-pie", "-Wl,--build-id=none")


def check_stacks():
    stacks = folded()
    named = sum(count for stack, count in stacks.items() if stack[-2:] == ("main", "spin"))
    assert_likely(named > 0.8 * sum(stacks.values()) > 0, stacks)


def test_a_move_during_the_run():
    for flags in LINKS:
        record("-g", "-e", "cpu-clock:u", workload("moved", *flags), 200)
        check_stacks()


def test_a_move_before_the_run():
    for flags in LINKS:
        program = start(workload("moved", *flags), 60000, stdout=subprocess.PIPE)
        assert program.stdout.readline() == "moved\n"
        maps = Path(f"/proc/{program.pid}/maps").read_text().splitlines()
        assert not any("r-x" in line and line.endswith("moved") for line in maps)
        record("-g", "-e", "cpu-clock:u", "-p", program.pid, "--duration", 0.4)
        program.kill()
        check_stacks()
