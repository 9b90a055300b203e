"""Damaged captures, captures past the limits, and how cost grows below them."""

import random
import resource
from pathlib import Path

from captures import Capture, Count, numbers
from harness import PSAMPLE, folded, need, plain_only, psample, report, run


def three_epochs():
    capture = Capture().slice({"main;a": 1}).new_epoch().slice({"main;b": 2})
    capture.new_epoch().slice({"main;c": 4}).finish()
    return capture.chunks


def second(chunks, kind):
    return next(i for i, chunk in enumerate(chunks) if chunk[3:4] == kind and chunk[8] == 1)


def test_damage_ends_with_its_epoch():
    for kind, words in ((b"C", "2 samples are missing"), (b"S", "2 are charged to [damaged]"),
                        (b"M", "2 are charged"), (b"T", "2 are charged"), (b"N", "names"),
                        (b"H", "0 samples are missing")):
        chunks = three_epochs()
        del chunks[second(chunks, kind)]
        Path("psample.data").write_bytes(b"".join(chunks))
        got, stacks = report(), folded()
        assert got["damaged"] and words in got["warnings"][0], got["warnings"]
        assert stacks["app", "main", "a"] == 1 and stacks["app", "main", "c"] == 4


def test_cut_keeps_whole_slices():
    chunks = three_epochs()
    Path("psample.data").write_bytes(b"".join(chunks[:second(chunks, b"E") + 3])[:-5])
    got = report()
    assert got["samples"] == 3 and got["warnings"] == [
        "the capture is cut short: whatever followed its first 2.000 s is missing"]


def test_repeats_and_junk_add_nothing():
    chunks = three_epochs()
    at = second(chunks, b"C")
    for data in (chunks[:at + 1] + chunks[at:], [bytes(100000)] + chunks, chunks + [bytes(4096)],
                 chunks + chunks[at:]):
        Path("psample.data").write_bytes(b"".join(data))
        got = report()
        assert got["samples"] == 7 and got["damaged"], got


def test_sequence_numbers_wrap():
    capture = Capture()
    for _ in range(33000):
        capture.slice({"f": 1}, length=1000)
    got = report(capture.save())
    assert (got["samples"], got["seconds"], got["warnings"]) == (33000, 33, [])


def chain(depth):
    capture = Capture()
    capture.thread_id(1, 1, "app")
    capture.stack_id("f")
    for first in range(2, depth + 1, 1000):
        capture.chunk("S", numbers(first) + b"\3" * min(1000, depth + 1 - first))
    capture.totals[3] = 1
    return capture.chunk("C", numbers(0, 1, 1, 0, 0, 0, 2 * depth, 0))


def test_deepest_stack_works_in_every_form():
    chain(4096).save()
    assert [len(stack) for stack in folded()] == [4097]
    for form in ("text", "tree", "json", "svg", "pprof", "perf"):
        psample("report", "--format", form, "-o", form)


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (600 << 20, 600 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


@plain_only
def test_past_the_limits():
    chain(1000000).save("deep")
    Capture().slice({"f": 1 << 40, "g": 1}).save("many")
    Capture().slice([Count("f", cpu=8192)]).save("wide")
    Capture().slice({"f": 1 << 39}).save("large")
    Path("magic").write_bytes(b"\x89PSC\0\x10" * 1000000)
    for limit, *arguments in (("4096", "deep"), ("2^40", "many"), ("8192", "wide"),
                              ("20000", "magic"), ("256 MiB", "/dev/zero"),
                              ("100000000", "large", "--format=perf")):
        message = psample("report", *arguments, status=1, preexec_fn=cap).stderr
        assert f"limit of {limit}" in message and message.count("\n") == 1, message


def varied(nr_stacks, pid=1):
    """Stacks about 20 deep, through a tenth as many functions."""
    pick = random.Random(1)
    capture = Capture(header={2: pid})
    capture.thread_id(pid, pid, "app")
    for i in range(nr_stacks // 10):
        capture.frame_id(f"f{i}")
    for first in range(1, nr_stacks + 1, 500):
        ids = range(first, min(first + 500, nr_stacks + 1))
        capture.chunk("S", numbers(first) + b"".join(
            numbers(2 * pick.randint(1, nr_stacks // 10), i - 1 and pick.randint(1, i // 4 + 1))
            for i in ids))
        capture.chunk("C", numbers(0, 1, 1, 0, 0, 0, 2 * first) + b"\2" * (len(ids) - 1) +
                      b"\0")
    capture.totals[3] = nr_stacks
    return capture


def cost(*arguments):
    """CPU seconds and peak KiB."""
    need("/usr/bin/time")
    run("/usr/bin/time", "-f", "%U %S %M", "-o", "cost", PSAMPLE, "report", *arguments)
    user, system, memory = map(float, Path("cost").read_text().split())
    return user + system, memory


@plain_only
def test_cost_grows_linearly():
    small, large = varied(10000).save("small"), varied(100000).save("large")
    for form in ("--format=json", "--format=svg", "--bottom-up"):
        seconds, memory = cost(form, small)
        ten_seconds, ten_memory = cost(form, large)
        # Quadratic growth would be a hundredfold.
        assert ten_seconds < 40 * (seconds + 0.02) and ten_memory < 12 * memory


@plain_only
def test_a_fleet_takes_memory_for_distinct_stacks_alone():
    capture = varied(1000)
    names = []
    for pid in range(1, 1001):
        copy = Capture(header={2: pid})
        copy.thread_id(pid, pid, "app")
        copy.chunks += capture.chunks[2:]
        copy.totals = capture.totals
        names.append(copy.save(f"board{pid}"))
    got = report(*names)
    assert (got["samples"], len(got["threads"]), got["warnings"]) == (1000000, 1, [])
    assert report("--pid", "999", *names)["samples"] == 1000
    assert cost(*names)[1] < cost(*names[:20])[1] + 1024
