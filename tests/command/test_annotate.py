"""psample annotate, on real code for every board, with captures that the tests choose."""

import re
import shutil
from pathlib import Path

from binaries import (TRIPLES, Elf, build, build_kernel, capture_of, fake_tool, functions, line_of,
                      only_on_path, sstrip, tool)
from captures import Capture
from harness import need, plain_only, psample, run

SETS = [(board, ()) for board in TRIPLES] + [
    ("armv7", ("-marm",)), ("mipsel", ("-mips16",)), ("mips", ("-mips16",))]


def instructions_of(name, path, board):
    """{address: mnemonic}, as binutils read them with every symbol at hand."""
    text = run(tool("objdump", board), "-dz", "--no-show-raw-insn", path).stdout
    return {int(address, 16): mnemonic
            for address, mnemonic in re.findall(r"^ +(\w+):\t(\S+)", text, re.M)
            if int(address, 16) in dict(functions(path))[name]}


def sample(name, board="x86_64", *flags):
    """Gives the function's third and fourth instructions a half each; returns all of them."""
    whole = build("tree/app", *flags, board=board)
    code = instructions_of(name, whole, board)
    mode = "-mips16" in flags
    capture_of(Elf(whole).as_module("/bin/app"), [at | mode for at in list(code)[2:4]], count=10,
               start=min(code))
    return code


def annotate(*arguments, **options):
    """The text, {address: mnemonic}, and {address: share} of those with samples."""
    text = psample("annotate", *arguments, **options).stdout
    rows = re.findall(r"^(?: *([\d.]+)% +\d+ >?)? +([0-9a-f]+):  (\S*)", text, re.M)
    return (text, {int(address, 16): mnemonic for _, address, mnemonic in rows},
            {int(address, 16): float(share) for share, address, _ in rows if share})


@plain_only
def test_every_instruction_set_whole_and_stripped():
    for board, flags in SETS:
        code = sample("hidden", board, *flags)
        hot = dict.fromkeys(list(code)[2:4], 50)
        text, shown, shares = annotate("hidden", "--symbol-dir=tree")
        assert (shown, shares) == (code, hot), (board, flags, text)
        assert f"named.c:{line_of('calling line')}  mix(rounds);" in text, text
        run(tool("strip", board), "tree/app", "-o", "stripped")
        for copy in "stripped", sstrip("stripped", "bare"):
            text, shown, shares = annotate(f"app+{min(code):#x}", "--symbol-dir", copy)
            assert shares == hot and "named.c" not in text, text
            assert all(shown[at] == code[at] for at in list(code)[:6]), (board, flags, text)


@plain_only
def test_llvm_objdump_serves_too():
    environment = only_on_path("llvm-objdump")
    for board in "x86_64", "armv7", "armv5", "aarch64", "mips", "riscv64":
        code = sample("hidden", board)
        text, shown, _ = annotate("hidden", "--symbol-dir=tree", env=environment)
        assert shown.keys() == code.keys() and "unknown" not in text, text


def test_calls_are_named_also_from_a_separate_debug_file():
    sample("main")
    run("objcopy", "--only-keep-debug", "tree/app", "tree/app.debug")
    run("strip", "tree/app")
    text, _, _ = annotate("main", "--symbol-dir=tree")
    assert re.search(r"call .* <exported>", text) and re.search(r"call .* <puts@plt>", text)
    assert "return puts(text) < 0;" in text


def test_an_inlined_function_shows_only_its_own_instructions():
    whole = build("tree/app")
    code = instructions_of("hidden", whole, "x86_64")
    capture_of(Elf(whole).as_module("/bin/app"), code)
    text, shown, shares = annotate("mix", "--symbol-dir=tree")
    assert text.startswith("mix, inlined in hidden, in app: ")
    assert "imul" in shown.values() and "ret" not in shown.values()
    assert shown.keys() == shares.keys() and round(sum(shares.values())) == 100
    for name in "hidden", "idde", f"app+{list(code)[3]:#x}":
        text, shown, _ = annotate(name, "--symbol-dir=tree")
        assert shown == code
        assert re.search(r"Hottest lines\n.*\n.* > named.c:\d+  mix\(rounds\).*\n.* sink = ", text)


def test_long_cold_stretches_are_left_out_unless_asked_for():
    code = sample("main", "x86_64", "-Dputs(text)=({ asm(\".rept 300; nop; .endr\"); 0; })",
                  "-D_STDIO_H")
    text, shown, _ = annotate("main", "--symbol-dir=tree")
    assert len(shown) == 10 and f"... {len(code) - 10} instructions" in text
    assert annotate("main", "--symbol-dir=tree", "--all")[1] == code


def test_samples_where_no_function_is_known():
    whole = build("whole")
    code = instructions_of("hidden", whole, "x86_64")
    run("strip", whole, "-o", "app")
    addresses = list(code)[1:5]
    capture_of(Elf("app").as_module(Path("app").resolve()), addresses)
    text, shown, shares = annotate(f"app+{addresses[2]:#x}")
    assert shares == dict.fromkeys(addresses, 25), text
    assert all(shown[at] == code[at] for at in addresses)


def test_a_kernel_and_a_compressed_module():
    need("xz")
    for board, text in ("aarch64", 0xffff800008000000), ("mipsel", 0x80100000):
        elf = build_kernel("linux/vmlinux", board, "-static", f"-Wl,--build-id,-Ttext={text:x}")
        capture_of({2: 2, 3: "[kernel]", 4: elf.build_id(), 10: 0x9000000}, [0x24])
        _, shown, shares = annotate("second", "--symbol-dir=linux")
        assert len(shown) == 5 and all(shown.values()) and shares == {text + 0x84: 100}
    elf = build_kernel("linux/wifi.ko", "mipsel", "-r", "-Wl,--build-id")
    capture_of({2: 3, 3: "[wifi]", 4: elf.build_id(), 10: 0xbf000000}, [0x84])
    run("xz", "linux/wifi.ko")
    _, shown, shares = annotate("cold", "--symbol-dir=linux")
    assert list(shown.values()) == ["nop"] * 8 and shares == {0x84: 100}


def test_without_instructions_the_lines_and_addresses_remain():
    code = sample("hidden")
    hot = dict.fromkeys(list(code)[2:4], 50)
    for program in "/nowhere", "false", "true", fake_tool("one-line", "exec cat /dev/zero"):
        text, _, shares = annotate("hidden", "--symbol-dir=tree", "--objdump", program)
        assert f"no instructions: {program}: " in text and "named.c" in text and shares == hot
    shutil.rmtree("tree")
    text, _, shares = annotate(f"app+{min(code):#x}")
    assert "this build of app was not found" in text and shares == hot


def test_what_cannot_be_annotated_is_explained():
    Capture().slice({"main;parse_one": 1, "main;parse_two": 1, "[other]": 1}).save()
    assert "needs a function" in psample("annotate", status=2).stderr
    assert "in quotes" in psample("annotate", "a", "b", "c", status=2).stderr
    assert "no sample is in a function 'x'" in psample("annotate", "x", status=1).stderr
    assert "in no file" in psample("annotate", "[other]", status=1).stderr
    assert "--callees" in psample("annotate", "main", status=1).stderr
    assert re.search("parse_one\n.*parse_two", psample("annotate", "parse", status=1).stderr)
