"""The programs in examples/, and the least that samples, on an emulated armv7 board."""
import re

import emulator
import harness
import rig
import sizes
from rig import Profile


def boot():
    rig.need_boards("armv7")
    examples = [emulator.compile_for("armv7", path, "-O1")
                for path in sorted(emulator.ROOT.glob("examples/*.c"))]
    return rig.boot("armv7", files=[*examples, sizes.least_sampler()], memory=96)


def self(board):
    assert re.match(r".*\n.* crunch +self\n", board.run("self").stdout)


def daemon(board):
    profile = board.run("(printf b; sleep 0.5; printf e) | daemon").stdout
    assert re.search(r"function +module\n.* serve_clients ", profile), profile


def deadline(board):
    profile = Profile(board, "deadline", capture="/tmp/missed.data")
    stacks = harness.folded(profile.download())
    assert max(stacks, key=stacks.get)[-3:] == ("main", "control", "compact_log"), stacks


def count(board):
    harness.assert_near(int(board.run("count").stdout.split()[0]), 256, 0.05, "page faults")


def stream(board):
    profile = Profile(board, "stream | cat >psample.data")
    assert profile.report["functions"][0]["name"] == "encode_frame", profile
    assert not profile.report["damaged"], profile


def primes(board):
    profile = Profile(board, "psample record -g --duration 1 primes", status=None)
    assert profile.samples > 100 and "primes" in profile.report["modules"][0]["path"], profile


def all_switches_still_sample_and_count(board):
    board.run("least")


rig.add_tests(globals(), "armv7", boot, [self, daemon, deadline, count, stream, primes,
                                         all_switches_still_sample_and_count])
