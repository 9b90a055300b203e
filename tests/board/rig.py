"""What the tests that boot a board share."""
import atexit
import functools
import json
import re
from pathlib import Path

import emulator
import harness

CHORES = "tests/workloads/chores.c"


def need_boards(*names):
    for name in names:
        if tool := emulator.missing_tool(name):
            harness.need(tool)


def boot(name, binary=None, files=(), **options):
    """Boots with psample and chores, built for the board or for binary, on a steady clock."""
    binary = binary or name
    need_boards(name, binary)
    files = [emulator.psample(binary), emulator.compile_for(binary, CHORES), *files]
    qemu = [*emulator.STEADY_CLOCK, *options.pop("qemu", ())]
    options.setdefault("cpus", 1)
    return emulator.Board(name, files, system=binary, qemu=qemu, **options)


class SharedBoot:
    """Calling it gives a board that is booted once, and again only if a test killed it."""

    def __init__(self, start):
        self.start, self.board = start, None
        atexit.register(self.switch_off)

    def __call__(self):
        if not self.board or self.board.qemu.poll() is not None:
            self.board = self.start()
        return self.board

    def switch_off(self):
        if self.board:
            self.board.kill()


def add_tests(module, prefix, start, checks):
    """Defines test_PREFIX_CHECK() in the module for each check(board), all on one boot."""
    shared = SharedBoot(start)

    def test_of(check):
        @functools.wraps(check)
        def test():
            try:
                check(shared())
            finally:
                if check is checks[-1]:
                    shared.switch_off()
        return test

    for check in checks:
        module[f"test_{prefix}_{check.__name__}"] = test_of(check)


class Profile:
    """A script that ran "psample record", and the board's own report of the capture."""

    def __init__(self, board, script, capture="/tmp/psample.data", **options):
        board.run(f"rm -f {capture} {capture}.old")
        self.board, self.capture = board, capture
        result = board.run(script, **options)
        self.stdout, self.stderr = result.stdout, result.stderr
        self.report = json.loads(board.run(f"psample report --format json {capture}").stdout)
        self.samples = self.report["samples"]
        self.warnings = "\n".join(self.report["warnings"])

    def __repr__(self):
        return f"{self.stderr}{str(self.report)[:3000]}"

    def closing_counts(self):
        """The samples and the lost records, as record's last line gives them."""
        return tuple(map(int, re.search(r"psample: (\d+) samples?, (\d+) lost", self.stderr)
                         .groups()))

    def self_samples(self, name):
        return self_samples(self.report, name)

    def thread_samples(self, key):
        """The samples for each "tid", "pid" or "comm"."""
        totals = {}
        for thread in self.report["threads"]:
            totals[thread[key]] = totals.get(thread[key], 0) + thread["samples"]
        return totals

    def busy_cpus(self):
        return [cpu["cpu"] for cpu in self.report["cpus"] if cpu["user"]]

    def assert_warns(self, pattern):
        """It was said at once, and is stored in the capture."""
        assert re.search(pattern, self.stderr) and re.search(pattern, self.warnings), self

    def download(self):
        Path("board.data").write_bytes(self.board.read(self.capture))
        return "board.data"


def self_samples(report, name):
    return sum(function["self"] for function in report["functions"] if function["name"] == name)
