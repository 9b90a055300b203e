"""Writes captures with waits and spans, from docs/capture-format.md alone.

Each thread acts out its own part, in milliseconds, on a clock of its own.
"""

import contextlib
import os
from collections import defaultdict
from pathlib import Path

from captures import (BLOCKED, CLOCK, OFF_CPU, PREEMPTED, SECOND, STACKS, TIMELINE, Capture, Count,
                      numbers, string)

FLIGHT, INTERVALS, WAKERS = 64, 256, 512
INTERRUPT, TIMER = 2, 3
UPTIME = 80
SLEEP = "main;loop;libc.so:nanosleep;[kernel]:schedule"
LOCK = "main;loop;read_setpoint;libc.so:pthread_mutex_lock;libc.so:0x100;[kernel]:futex_wait"


class Thread:
    def __init__(self, comm, tid, pid=81):
        self.key, self.time, self.depth = (pid, tid, comm), 0, 0
        self.samples, self.waits, self.spans = [], [], []

    def advance(self, ms):
        start, self.time = self.time, self.time + round(ms * 1000)
        return start, self.time

    def run(self, ms, stack="main;loop;step"):
        start, end = self.advance(ms)
        self.samples += [(time, stack) for time in range(start + 999, end, 1000)]
        return self

    def block(self, ms, stack=SLEEP, by=TIMER, latency=0, holder=None):
        start, end = self.advance(ms + latency)
        self.waits.append((start, end - round(latency * 1000), end, stack, by, holder))
        return self

    def lose_cpu(self, ms, holder, stack="main;loop;step"):
        start, end = self.advance(ms)
        self.waits.append((start, start, end, stack, None, holder))
        return self

    def idle_along(self, cycles):
        for _ in range(cycles):
            self.block(7.95, latency=0.05).run(2)
        return self

    @contextlib.contextmanager
    def span(self, name):
        start = self.time
        self.depth += 1
        yield
        self.depth -= 1
        self.spans.append((start, self.time, name, self.depth))


def encode(intervals, start):
    """Takes (end, length, latency, description); gives each description a slot in turn."""
    data, slots = b"", {}
    for end, length, latency, about in intervals:
        about = tuple((key, value) for key, value in about.items() if value)
        new = about not in slots
        slot, before = slots.get(about, (len(slots), (0, 0, 0)))
        slots[about] = slot, (end - start, length, latency)
        data += numbers(2 * slot + new, *(sum(about, ()) + (0,) if new else ()))
        changes = [now - then for now, then in zip(slots[about][1], before)]
        changes = changes if 6 in dict(about) else changes[:2]
        data += numbers(*(2 * d if d >= 0 else -2 * d - 1 for d in changes))
        start = end
    return data


def pieces(start, end):
    """For each slice that they meet: its number, and their part of it."""
    for index in range(start // SECOND, (end - 1) // SECOND + 1):
        yield index, max(start, index * SECOND), min(end, (index + 1) * SECOND)


def capture_of(*threads, flags=INTERVALS | WAKERS, figures=None, left_out=()):
    """The slices in left_out are missing, and each of the others gets figures."""
    capture = Capture(flags=STACKS | CLOCK | TIMELINE | OFF_CPU | flags, header={12: UPTIME * 1000})
    counts, intervals = defaultdict(list), defaultdict(list)
    names = sorted({span[2] for thread in threads for span in thread.spans})
    if names:
        capture.chunk("L", numbers(1) + b"".join(map(string, names)))

    def id_of(thread):
        return capture.thread_id(*thread.key) if isinstance(thread, Thread) else 0

    for thread in threads:
        who = dict(zip(("pid", "tid", "comm"), thread.key))
        for time, stack in thread.samples:
            counts[time // SECOND].append(Count(stack, time=time % SECOND, **who))
        for start, ready, end, stack, by, holder in thread.waits:
            for index, first, last in pieces(start, end):
                woken = min(max(ready, first), last)
                cause = (1 if id_of(by) else by) if ready <= last and flags & WAKERS else 0
                intervals[index, "I"].append((last, last - first, last - woken, {
                    1: id_of(thread), 2: int(last < end), 3: capture.stack_id(stack),
                    5: int(ready == start), 6: cause, 7: cause and id_of(by), 8: id_of(holder)}))
                for state, periods in ((BLOCKED, woken // 1000 - first // 1000),
                                       (PREEMPTED, last // 1000 - woken // 1000)):
                    counts[index] += [Count(stack, periods, state=state, **who)] * (periods > 0)
        for start, end, name, depth in thread.spans:
            for index, first, last in pieces(start, end):
                intervals[index, "B"].append((last, last - first, 0, {
                    1: id_of(thread), 2: int(last < end), 9: names.index(name) + 1, 10: depth}))
    for index, start, end in pieces(0, max(thread.time for thread in threads)):
        capture.time = start
        for kind in "IB" * (index not in left_out):
            own = intervals[index, kind]
            for first in range(0, len(own), 60):
                capture.chunk(kind, numbers(start, end - start, 1)
                              + encode(own[first:first + 60], start))
        if index not in left_out:
            capture.slice(counts[index], end - start, figures)
    return capture


def lock_story():
    """control waits 49.8 ms, from 80.998 s and across two slices, for config, which syncs."""
    control, config = Thread("control", 81), Thread("config", 82)
    control.idle_along(99).block(8).block(49.8, LOCK, config).run(2).idle_along(50)
    config.block(990, "serve;libc.so:poll", INTERRUPT).run(10, "serve;reload;parse")
    config.block(47, "serve;reload;flush_config;libc.so:fsync", INTERRUPT).run(1, "serve;reload")
    config.block(500, "serve;libc.so:poll", INTERRUPT)
    return control, config


def write_fuzz_seed(folder):
    control, config = Thread("control", 81).idle_along(12), Thread("config", 82)
    control.block(8).block(20, LOCK, config).run(1).lose_cpu(3, config).idle_along(2)
    for ms in [1] * 11 + [140]:
        with config.span("reload"), config.span("flush"):
            config.block(ms, LOCK, control).run(1)
    Path(folder, "story").write_bytes(b"".join(
        chunk[3:6] + chunk[10:-4] for chunk in capture_of(control, config).chunks))


if __name__ == "__main__":
    write_fuzz_seed(os.environ["SEEDS"])
