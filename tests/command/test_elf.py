"""The ELF reader on what real linkers write, with binutils as the judge."""

import os
import re
import shutil
from pathlib import Path

from binaries import TRIPLES, Elf, build, capture_of, functions, names_in, sstrip, start_of, tool
from harness import need, plain_only, run

IMPORTS = {"strtoul", "strlen", "puts"}


def names_at(path, addresses):
    return names_in(capture_of(Elf(path).as_module(Path(path).resolve()), sorted(set(addresses))))


def stubs(path, board):
    """{address: "NAME@plt"}, as objdump or the linker itself has them."""
    for program in tool("objdump", board), "llvm-objdump":
        need(program)
        sections = [f"--section={name}" for name in (".plt", ".plt.sec", ".plt.got")]
        rows = re.findall(r"^(\w+) <(\w+)(?:@plt|@mips16plt|\$plt)>:",
                          run(program, "-d", *sections, path, status=None).stdout, re.M)
        if IMPORTS <= {name for _, name in rows}:
            return {int(address, 16): f"{name}@plt" for address, name in rows}
    if Elf(path).machine == 40:
        # Neither tool reads lld's ARM stubs: a header of 32 bytes, then 16 for each import.
        listing = run("readelf", "-SrW", path).stdout
        first = int(re.search(r" \.plt +PROGBITS +(\w+)", listing)[1], 16) + 32
        return {first + 16 * i: f"{name}@plt"
                for i, name in enumerate(re.findall(r"JUMP_SLOT +\w+ +(\w+)", listing))}
    return {}


def check_functions(path, symbols, visible):
    """Both ends of every function have one of its names, or none if that was stripped."""
    ends = [end for _, span in symbols if span for end in (span[0], span[-1])]
    for address, name in names_at(path, ends).items():
        right = {other for other, span in visible if address in span}
        assert name in (right or {None}), f"{path}: {address:#x} is {name}, not in {right}"


def check_layout(board, *flags, has_stubs=True):
    whole = build("whole", "-rdynamic", *flags, board=board)
    run(tool("strip", board), whole, "-o", "stripped")
    symbols, exported = functions(whole), functions("stripped")
    assert "exported" in dict(exported) and "hidden" in dict(symbols).keys() - dict(exported)
    wanted = stubs(whole, board)
    assert bool(wanted) == has_stubs, (board, flags)
    wanted.update({address + 4: name for address, name in wanted.items()})
    for path in whole, "stripped", sstrip("stripped", "bare"):
        check_functions(path, symbols, symbols if path == whole else exported)
        got = names_at(path, wanted) if wanted else {}
        assert got == wanted, f"{board} {flags} {path}: {got} is not {wanted}"


@plain_only
def test_every_architecture():
    for board in TRIPLES:
        # Position-independent MIPS code calls through the GOT, with no stubs.
        check_layout(board, "-fpie", "-pie", has_stubs="mips" not in board)
        check_layout(board, "-fno-pie", "-no-pie", "-Wl,--build-id=none",
                     *["-mplt"] * ("mips" in board))


@plain_only
def test_every_linker():
    need("ld.gold", "ld.lld", "mold")
    for linker in "gold", "lld", "mold":
        Path(linker).mkdir()
        Path(linker, "ld").symlink_to(shutil.which(f"ld.{linker}"))
        check_layout("x86_64", f"-B{linker}", "-fno-pie", "-no-pie")
        check_layout("x86_64", f"-B{linker}", "-fpic", "-shared")
    for board in "aarch64", "armv7":
        check_layout(board, "-fuse-ld=gold")
        check_layout(board, "-Blld")
    check_layout("aarch64", "-Bmold")


def test_unusual_stubs():
    check_layout("x86_64", "-fcf-protection", "-Wl,-z,ibtplt,-z,now")
    check_layout("aarch64", "-no-pie", "-mbranch-protection=standard",
                 "-Wl,-z,force-bti,-z,pac-plt")
    check_layout("armv7", "-marm", "-Wl,--long-plt")
    check_layout("mipsel", "-mips16", "-fno-pie", "-no-pie", "-mplt")


def test_32_bit_x86():
    Path("calls.c").write_text("void strtoul(void), strlen(void), puts(void);"
                               "void calls(void) { strtoul(); strlen(); puts(); }")
    run("cc", "-m32", "-w", "-fpic", "-shared", "-nostdlib", "calls.c", "-o", "calls")
    wanted = {**stubs("calls", "x86_64"), start_of("calls", "calls"): "calls"}
    assert len(wanted) == 4 and names_at(sstrip("calls", "bare"), wanted) == wanted


def test_a_static_program_and_its_ifuncs():
    path = build("static", "-static")
    symbols = functions(path)
    check_functions(path, symbols, symbols)
    listing = run("objdump", "-d", "--section=.plt", path).stdout
    jumps = [int(address, 16) for address in re.findall(r"^ +(\w+):.*jmp", listing, re.M)]
    names = set(names_at(path, jumps).values())
    assert {"strlen@plt", "memcpy@plt"} <= names and None not in names, names


@plain_only
def test_c_libraries_without_section_headers():
    for board in "armv7", "mips":
        path = run(tool("gcc", board), "-print-file-name=libc.so.6").stdout.strip()
        symbols = functions(path)
        assert len(symbols) > 2000
        check_functions(sstrip(path, "bare"), symbols, symbols)


def test_the_smallest_libraries():
    """These are the fuzzer's seeds too."""
    for board in TRIPLES:
        path = build(board, "-g0", "-shared", "-fpic", "-nostdlib",
                     "-Wl,-z,max-page-size=16,-z,norelro,-z,noseparate-code", board=board)
        start = start_of("exported", path)
        for file in path, sstrip(path, f"{board}.bare"):
            assert names_at(file, [start]) == {start: "exported"}
            if "SEEDS" in os.environ:
                shutil.copy(file, os.environ["SEEDS"])
