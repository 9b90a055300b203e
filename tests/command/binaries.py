"""Real ELF files, what binutils say of them, and captures that point into them."""

import os
import re
import shutil
import struct
import zlib
from collections import namedtuple
from pathlib import Path

from captures import Capture, Count, fields, numbers, string
from harness import ROOT, folded, need, run

TRIPLES = {
    "x86_64": "x86_64-linux-gnu", "aarch64": "aarch64-linux-gnu", "armv7": "arm-linux-gnueabihf",
    "armv5": "arm-linux-gnueabi", "mipsel": "mipsel-linux-gnu", "mips": "mips-linux-gnu",
    "riscv64": "riscv64-linux-gnu"}
SOURCE = ROOT / "tests/workloads/named.c"

Segment = namedtuple("Segment", "type flags offset address size")


def tool(name, board="x86_64"):
    need(f"{TRIPLES[board]}-{name}")
    return f"{TRIPLES[board]}-{name}"


def build(path, *flags, board="x86_64"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    run(tool("gcc", board), "-O1", "-g", SOURCE, "-o", path, *flags)
    return Path(path)


class Elf:
    def __init__(self, path):
        self.path, self.data = path, Path(path).read_bytes()
        self.order, self.wide = "<>"[self.data[5] - 1], self.data[4] == 2
        self.machine, = struct.unpack_from(self.order + "H", self.data, 18)
        first, size, count = struct.unpack_from(
            self.order + ("32xQ14xHH" if self.wide else "28xI10xHH"), self.data)
        self.headers_end = first + size * count
        self.segments = [self.segment(first + size * i) for i in range(count)]

    def segment(self, at):
        if self.wide:
            return Segment(*struct.unpack_from(self.order + "IIQQ8xQ", self.data, at))
        kind, *rest, flags = struct.unpack_from(self.order + "III4xI4xI", self.data, at)
        return Segment(kind, flags, *rest)

    def build_id(self):
        found = re.search(r"Build ID: (\w+)", run("readelf", "-n", self.path, status=None).stdout)
        return bytes.fromhex(found[1]) if found else b""

    def as_module(self, path):
        """Its fields in a capture, as docs/capture-format.md has them."""
        text = next(s for s in self.segments if s.type == 1 and s.flags & 1)
        build_id = self.build_id()
        return {3: str(path), 6: text.offset, 7: text.address, 8: text.size, 9: self.machine,
                **({4: build_id} if build_id else {5: self.checksum(text)})}

    def checksum(self, text):
        start = max(text.offset, self.headers_end)
        values = re.findall(r"\(STR(?:TAB|SZ)\) +(\w+)", run("readelf", "-d", self.path).stdout)
        strings_end = sum(int(value, 0) for value in values) - text.address
        if 0 < strings_end < text.size:
            start = text.offset + strings_end
        code, part = self.data[start:text.offset + text.size], 128 << 10
        return zlib.crc32(code[:part] + code[part:][-part:])


def sstrip(path, output):
    """Drops the section headers, and all that no segment holds."""
    elf = Elf(path)
    data = bytearray(elf.data[:max(s.offset + s.size for s in elf.segments)])
    for at, size in ((40, 8), (60, 4)) if elf.wide else ((32, 4), (48, 4)):
        data[at:at + size] = bytes(size)
    Path(output).write_bytes(data)
    return Path(output)


def functions(path):
    """[(name, range of addresses)], from every symbol table."""
    mask = -2 if Elf(path).machine in (8, 40) else -1
    rows = re.findall(r"^ *\d+: (\w+) +(\w+) I?FUNC .* \d+ ([^@\s]+)",
                      run("readelf", "-sW", path).stdout, re.M)
    return [(name, range(int(start, 16) & mask, (int(start, 16) & mask) + int(size, 0)))
            for start, size, name in rows]


def start_of(name, path):
    return dict(functions(path))[name][0]


def capture_of(module, addresses, known=(), count=1, release="6.1.0", path="psample.data",
               start=None):
    """Samples at each address, in a thread named after it. known has (start, size, name)."""
    capture = Capture(header={8: release}).chunk("M", fields({1: 1, **module}))
    for i, address in enumerate(addresses, 1):
        capture.frames[str(address)] = i
        capture.chunk("F", numbers(i, 1, address % 2**64, address - start + 1 if start else 0))
    for start, size, name in known:
        capture.chunk("N", numbers(1, start, size) + string(name))
    return capture.slice([Count(str(a), count, comm=str(a)) for a in addresses]).save(path)


def names_in(*arguments):
    """{address: name or None} for a capture from capture_of()."""
    return {int(comm): None if "+0x" in name else name.removesuffix("_[k]")
            for comm, name in folded(*arguments)}


KERNEL = """
    .section .rodata; .asciz "Linux version 6.1.0 (builder)"
    .section .modinfo, "a"; .asciz "vermagic=6.1.0 SMP mod_unload "
    .macro function name, size
    .type \\name, %function; \\name: .space \\size; .size \\name, \\size
    .endm
    .text; function head, 0x40
    .globl _stext; _stext: function first, SIZE; function second, 0x14
    .section .init.text, "ax"; function setup, 0x100
    .section .text.unlikely, "ax"; .balign 16; function cold, 0x20
"""


def build_kernel(path, board, *flags, size=0x20):
    Path(path).parent.mkdir(exist_ok=True)
    run(tool("gcc", board), "-nostdlib", *flags, "-xassembler", "-", "-o", path,
        input=KERNEL.replace("SIZE", str(size)))
    return Elf(path)


def fake_tool(path, script):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"#!/bin/sh\n{script}\n")
    Path(path).chmod(0o755)
    return str(Path(path).resolve())


def only_on_path(program):
    """An environment whose one program notes each of its runs in the file "runs"."""
    need(program)
    fake_tool(f"path/{program}", f'echo >>runs; exec {shutil.which(program)} "$@"')
    return {**os.environ, "PATH": os.path.abspath("path")}


def line_of(comment):
    return next(number for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
                if comment in line)


def capture_every_instruction(board, *flags):
    whole = build("tree/$(app); x", *flags, board=board)
    start = start_of("hidden", whole)
    capture_of(Elf(whole).as_module("/bin/app"), range(start, start_of("exported", whole), 2))
