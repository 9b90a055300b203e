"""Writes captures from docs/capture-format.md alone, for profiles that a test chooses.

A stack is a string such as "main;parse;libc.so:memcpy;[kernel]:page_fault", outermost first.
A function called 0x1230 has no name, and starts at that address.
"""

import struct
import zlib
from collections import Counter, namedtuple
from pathlib import Path

USER, KERNEL, IDLE, BLOCKED, PREEMPTED = range(5)
STACKS, TIMELINE, OFF_CPU, WHOLE_CPUS, CLOCK = 1, 2, 4, 8, 16
LABELS = ("[incomplete]", "[other]")
SECOND = 1000000
ODD_NAMES = ("</title><script>window.broken=1</script>", "]]>&amp;", "a;b c", 'quote"\\\'',
             "new\nline", "\x1b[31mred\x9b", "bad\udcff\udcc3", "naïve 関数",
             "\u202eback\uffff", "%s%n")

Count = namedtuple("Count", "stack count comm pid tid cpu state time event span weight",
                   defaults=(1, "app", 10, 10, 0, USER, 0, 0, 0, 0))


def number(value):
    data = bytearray()
    while value > 127:
        data.append(value & 127 | 128)
        value >>= 7
    return bytes(data + bytes([value]))


def numbers(*values):
    return b"".join(map(number, values))


def string(text):
    data = text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
    return number(len(data)) + data


def fields(values):
    return b"".join(numbers(2 * key, value) if isinstance(value, int)
                    else number(2 * key + 1) + string(value) for key, value in values.items())


class Capture:
    def __init__(self, event="cpu-clock", frequency=1000, flags=STACKS | CLOCK, header=None):
        period = 10**9 // frequency if flags & CLOCK else 0
        self.header = {1: 2, 2: 77, 3: event, 4: frequency, 5: period, 6: flags, 7: "app --run",
                       8: "6.1.0", 9: "armv7l", 10: "board", 11: 2, **(header or {})}
        self.chunks, self.totals, self.time, self.epoch = [], Counter(), 0, -1
        self.new_epoch()

    def chunk(self, kind, payload):
        data = b"\x89PS" + kind.encode() + struct.pack(
            "<HHH", len(payload), len(self.chunks) & 0xffff, self.epoch) + payload
        self.chunks.append(data + struct.pack("<I", zlib.crc32(data)))
        return self

    def new_epoch(self):
        self.epoch += 1
        self.threads, self.modules, self.frames, self.stacks = {}, {}, {}, {}
        return self.chunk("H", fields(self.header))

    def event(self, index, name, period=0, flags=0):
        return self.chunk("V", fields({1: index, 3: name, 5: period, 6: flags}))

    def thread_id(self, *thread):
        if thread not in self.threads:
            self.threads[thread] = len(self.threads) + 1
            self.chunk("T", numbers(len(self.threads), *thread[:2]) + string(thread[2]))
        return self.threads[thread]

    def module_id(self, name):
        if name not in self.modules:
            self.modules[name] = len(self.modules) + 1
            if name in LABELS:
                about = {2: 5, 3: name}
            elif name[0] == "[":
                about = {2: 2 if name == "[kernel]" else 3, 3: name,
                         10: 0xc0000000 if name == "[kernel]" else 0xbf000000}
            else:
                about = {3: f"/firmware/{name}", 4: name.encode().ljust(20, b".")[:20],
                         8: 1 << 28, 9: 40}
            self.chunk("M", fields({1: len(self.modules), **about}))
        return self.modules[name]

    def frame_id(self, frame):
        if frame not in self.frames:
            self.frames[frame] = len(self.frames) + 1
            module, _, name = frame.partition(":")
            if not name and frame not in LABELS:
                module, name = "app", frame
            module = self.module_id(module)
            unnamed = name.startswith("0x")
            start = int(name, 16) if unnamed else 0x10000 + 16 * len(self.frames)
            self.chunk("F", numbers(len(self.frames), module, start + 4 if name else 0, 5))
            if name and not unnamed:
                self.chunk("N", numbers(module, start, 16) + string(name))
        return self.frames[frame]

    def stack_id(self, stack):
        caller = 0
        for frame in stack.split(";") if isinstance(stack, str) else stack:
            key = caller, self.frame_id(frame)
            if key not in self.stacks:
                new = self.stacks[key] = len(self.stacks) + 1
                self.chunk("S", numbers(new, 2 * key[1], caller and new - caller))
            caller = self.stacks[key]
        return caller

    def group(self, c):
        labels = {key: value for key, value in ((1, c.event), (2, c.span), (3, int(c.weight > 0)))
                  if value}
        return numbers(self.thread_id(c.pid, c.tid, c.comm), c.cpu, c.state + 8 * len(labels),
                       c.time, *sum(labels.items(), ()), 2 * self.stack_id(c.stack) + 1, c.count,
                       *[c.weight] * (c.weight > 0), 0)

    def slice(self, counts, length=SECOND, figures=None, unsampled=()):
        """Takes Counts, or {stack: count}. Each of unsampled is (event, CPU or -1, weight)."""
        if isinstance(counts, dict):
            counts = [Count(*item) for item in counts.items()]
        groups = [self.group(count) for count in counts]
        for event, cpu, weight in unsampled:
            self.chunk("U", numbers(self.time, length, event, cpu + 1, weight))
        for first in range(0, len(groups), 100):
            self.chunk("C", numbers(self.time, length) + b"".join(groups[first:first + 100]))
        figures = {3: sum(c.count for c in counts if c.state <= IDLE),
                   4: sum(c.count for c in counts if c.state > IDLE), **(figures or {})}
        self.totals.update(figures)
        self.time += length
        return self.chunk("E", fields({1: self.time - length, 2: self.time, **figures}))

    def finish(self):
        return b"".join(self.chunk("Z", fields({2: self.time, **self.totals})).chunks)

    def save(self, path="psample.data"):
        Path(path).write_bytes(self.finish())
        return path
