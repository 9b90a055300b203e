"""Names from the host's files and toolchain, for captures of stripped programs."""

import os
import shutil
from pathlib import Path

from binaries import (Elf, build, build_kernel, capture_of, names_in, only_on_path, sstrip,
                      start_of, tool)
from captures import Capture
from harness import folded, plain_only, psample, report, run, skip

NO_ID = "-Wl,--build-id=none"


def capture_hidden(whole, board="x86_64", count=1):
    """A capture inside hidden(), of a stripped copy that is not on this machine."""
    run(tool("strip", board), whole, "-o", "stripped")
    module = Elf(sstrip("stripped", "stripped")).as_module("/board/bin/app")
    os.remove("stripped")
    capture_of(module, [start_of("hidden", whole) + 4], count=count)


def name(*arguments):
    return next(iter(names_in(*arguments).values()))


def split(whole, stripped, debug):
    for path in stripped, debug:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", "--compress-debug-sections", whole, debug)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", whole, stripped)


def check_right_and_wrong(board, *flags):
    whole = build("right/build/app-1.0/odd name\n/renamed", *flags, board=board)
    build("wrong/usr/bin/app", *flags, "-DSTEP=5", board=board)
    capture_hidden(whole, board)
    assert name("--symbol-dir", "wrong") is None, (board, flags)
    assert name("--symbol-dir", "wrong", "--symbol-dir", "right") == "hidden", (board, flags)


@plain_only
def test_only_the_same_build_id_is_used():
    for board in "armv7", "mips", "riscv64":
        check_right_and_wrong(board, "-Wl,--build-id")


@plain_only
def test_without_build_ids_only_the_same_code_is_used():
    for board in "armv7", "mips", "aarch64":
        check_right_and_wrong(board, NO_ID)
    check_right_and_wrong("x86_64", NO_ID, "-static")


def test_packaging_may_rewrite_the_library_path():
    whole = build("tree/app", NO_ID, "-Wl,-rpath,/staging/lib", board="mipsel")
    Path("packaged").write_bytes(whole.read_bytes().replace(b"/staging/lib", b"\0XXXXXXXXXXX"))
    capture_hidden("packaged", "mipsel")
    assert name("--symbol-dir", "tree") == "hidden"


def test_the_unstripped_file_wins_wherever_it_lies():
    for flag in "-Wl,--build-id", NO_ID:
        capture_hidden(build("whole/app", flag))
        Path("target").mkdir(exist_ok=True)
        run("strip", "whole/app", "-o", "target/app")
        assert name("--symbol-dir=target", "--symbol-dir=whole") == "hidden"
        assert name("--symbol-dir=whole", "--symbol-dir=target") == "hidden"
        assert name("--symbol-dir=whole/app") == "hidden"


def test_a_folder_of_links_by_build_id():
    capture_hidden(build("whole"))
    split("whole", "stripped", "elsewhere/app.debug")
    digits = Elf("whole").build_id().hex()
    link = Path("root/.build-id", digits[:2], digits[2:] + ".debug")
    link.parent.mkdir(parents=True)
    link.symlink_to("../../../elsewhere/app.debug")
    assert name("--symbol-dir", "root") == "hidden"


def test_debug_links_need_no_flag_and_are_checked():
    for flag in "-Wl,--build-id", NO_ID:
        for debug in "bin/app.debug", "bin/.debug/app.debug":
            split(build("whole", flag), "bin/app", debug)
            capture_of(Elf("bin/app").as_module(Path("bin/app").resolve()),
                       [start_of("hidden", "whole")])
            assert name() == "hidden"
            split(build("other", flag, "-O0"), "other", debug)
            assert name() is None
            shutil.rmtree("bin")


def test_a_debug_file_without_build_id_in_another_package():
    capture_hidden(build("whole", NO_ID))
    split("whole", "split/app/usr/bin/app", "split/app-dbg/usr/bin/.debug/app")
    assert name("--symbol-dir", "split") == "hidden"


def test_the_systems_debug_files_need_no_flag():
    libc = Elf(run("cc", "-print-file-name=libc.so.6").stdout.strip())
    digits = libc.build_id().hex()
    debug = f"/usr/lib/debug/.build-id/{digits[:2]}/{digits[2:]}.debug"
    if not os.path.exists(debug):
        skip("needs libc6-dbg; run 'make deps'")
    capture_of(libc.as_module("/gone/libc.so.6"), [start_of("_int_malloc", debug) + 9])
    assert name() == "_int_malloc"


def test_a_file_rebuilt_in_place_is_not_used():
    for flag in "-Wl,--build-id", NO_ID:
        app = build("app", flag).resolve()
        capture_of(Elf(app).as_module(app), [start_of("hidden", app)])
        assert name() == "hidden"
        build("app", flag, "-DSTEP=5")
        assert name() is None


def test_a_file_that_the_board_could_not_read():
    elf = Elf(build("tree/app", "-no-pie"))
    text, start = elf.as_module(""), start_of("hidden", "tree/app")
    capture_of({2: 1, 3: "/bin/app", 4: elf.build_id()}, [start - text[7] + text[6]])
    assert name("--symbol-dir", "tree") == "hidden"


def test_a_tree_with_oddities():
    whole = build("tree/z/app")
    capture_hidden(whole)
    os.mkfifo("tree/app")
    Path("tree/loop").symlink_to(".")
    Path("tree/dangling").symlink_to("nowhere")
    Path("tree/device").symlink_to("/dev/null")
    Path("tree/empty").touch()
    for size in 4, 70, 1000, whole.stat().st_size - 100:
        Path(f"tree/cut{size}").write_bytes(whole.read_bytes()[:size])
    assert name("--symbol-dir", "tree") == "hidden"
    refusal = psample("report", "--symbol-dir", "absent", status=1).stderr
    assert "absent: No such file" in refusal and refusal.count("\n") == 1


def test_hot_modules_without_names_are_listed_with_their_remedy():
    capture_hidden(build("right/app"), count=50)
    other = build("wrong/app", "-DSTEP=5")
    warning, = report()["warnings"]
    assert "100%" in warning and "in app" in warning and "--symbol-dir" in warning
    assert f"{other} is of another build" in report("--symbol-dir=wrong")["warnings"][0]
    assert report("--symbol-dir=right")["warnings"] == []
    Capture().slice({"main": 900, "libhot.so:0x10": 95, "libcold.so:0x10": 5}).save()
    warning, = report()["warnings"]
    assert "9%" in warning and "libhot.so" in warning
    capture_of({2: 2, 3: "[kernel]"}, [0], count=50)
    assert "kptr_restrict" in report()["warnings"][0]


def test_vmlinux_names_a_kernel_that_moved():
    for board, text in ("aarch64", "ffff800008000000"), ("mipsel", "80100000"):
        flags = "-static", "-Wl,--build-id,-Ttext=" + text
        elf = build_kernel("linux/vmlinux", board, *flags)
        build_kernel("older/vmlinux", board, *flags, size=0x30)
        first = start_of("first", "linux/vmlinux")
        capture_of({2: 2, 3: "[kernel]", 4: elf.build_id(), 10: 0x9000000}, [4, 0x24, -8])
        assert names_in("--symbol-dir=.") == {4: "first", 0x24: "second", -8: "head"}
        assert set(names_in("--symbol-dir=older").values()) == {None}
        capture_of({2: 2, 3: "[kernel]"}, [first, first + 0x24])
        assert set(names_in("--symbol-dir=linux").values()) == {"first", "second"}
        assert "KASLR" in str(report("--symbol-dir=linux")["warnings"])


def test_a_ko_file_corrects_the_names_of_a_stripped_module():
    elf = build_kernel("linux/wifi-core.ko", "armv7", "-r", "-Wl,--build-id")
    module = {2: 3, 3: "[wifi_core]", 10: 0xbf000000}
    addresses, known = [0x44, 0x64, 0x84], [(0x40, 0x100, "first")]
    right = {0x44: "first", 0x64: "second", 0x84: "cold"}
    capture_of({**module, 4: elf.build_id()}, addresses, known)
    assert names_in("--symbol-dir=linux") == right
    assert report("--symbol-dir=linux")["warnings"] == []

    # OpenWrt removes the build ID too.
    capture_of(module, addresses, known)
    assert names_in("--symbol-dir=linux") == right
    assert "chosen by name" in report("--symbol-dir=linux")["warnings"][0]
    for other in dict(known=known, release="6.1"), dict(known=[(0x30, 0x100, "first")]):
        capture_of(module, addresses, **other)
        assert set(names_in("--symbol-dir=linux").values()) == {"first"}


def test_cpp_and_rust_names_are_made_readable():
    names = {"_ZN3app6Parser4nextEi": "app::Parser::next(int)",
             "_ZdlPv@plt": "operator delete(void*)@plt",
             "_ZN4core3fmt5write17h0123456789abcdefE": "core::fmt::write",
             "_RNvCs1234_7mycrate3foo": "mycrate::foo",
             "_Znonsense": "_Znonsense", "_Z $(x)": "_Z $(x)", "i": "i",
             **{f"_Z5f{i:04}v": f"f{i:04}()" for i in range(9000)}}
    Capture().slice(dict.fromkeys(names, 1)).save()
    assert {stack[1] for stack in folded()} == set(names.values())
    assert {stack[1] for stack in folded("--no-demangle")} == set(names)
    psample("report", env=only_on_path("c++filt"))
    assert Path("runs").read_text() == "\n"
    text = psample("report", env={"PATH": "/nowhere"}).stdout
    assert "c++filt: No such file" in text and "_ZN3app6Parser4nextEi" in text


@plain_only
def test_a_name_that_grows_without_end_does_not_hang_the_report():
    doubling = "".join(f"S_IS{n}_S{n}_E" for n in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY")
    bomb = "_Z1f1AIiiE" + doubling
    Capture().slice({"_Z5firstv": 1, bomb: 1}).save()
    result = report()
    assert {function["name"] for function in result["functions"]} == {"first()", bomb}
    assert "stopped early" in result["warnings"][0]
