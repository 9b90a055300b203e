"""The binaries' budgets, and the header in other people's toolchains."""
import os
import re
import subprocess
from pathlib import Path

import emulator
import harness
import rig
import sizes
from harness import ROOT, run


def test_every_binary_is_within_its_budget_and_runs():
    rig.need_boards(*emulator.NAMES)
    for board in emulator.NAMES:
        binaries = [emulator.psample(board, mini) for mini in (False, True)]
        run(ROOT / "boards/check", board, *binaries)
        for binary in binaries:
            assert "record" in run(*emulator.user_mode(board), binary, "help").stdout


def test_the_host_build_links_with_the_boards_libc():
    rig.need_boards("armv7")
    with emulator.build_folder("armv7") as folder:
        subprocess.run(["make", "-s", "-C", ROOT, "BOARD=armv7", "HOST=1"],
                       env=emulator.clean_environment(), stdout=subprocess.DEVNULL, check=True)
    assert "annotate" in run(*emulator.user_mode("armv7"), folder / "psample-host", "help").stdout


def test_oldest_processors_and_largest_pages():
    rig.need_boards("armv5", "aarch64", "mips")
    for board, options in ("armv5", "-cpu arm926"), ("mips", "-cpu 4Kc"), ("aarch64", "-p 65536"):
        result = run(*emulator.user_mode(board), *options.split(), emulator.psample(board),
                     "help", "record")
        assert "--freq" in result.stdout


def test_the_boards_stat_gives_what_the_hosts_does():
    rig.need_boards(*emulator.NAMES)
    fields = "dev ino mode nlink uid gid size mtim.tv_sec mtim.tv_nsec ctim.tv_sec".split()
    prints = "".join(f'printf("%lld ", (long long)it.st_{field});' for field in fields)
    Path("main.c").write_text("#include <stdio.h>\n#include <sys/stat.h>\nint main(void) {"
                              f'struct stat it; stat("main.c", &it); {prints}'
                              f'fstat(fileno(fopen("main.c", "r")), &it); {prints} }}')
    os.utime("main.c", ns=(0, 1500000000123456789))
    run("cc", "main.c")
    wanted = run("./a.out").stdout
    for board in emulator.NAMES:
        run(ROOT / "boards/cc", board, "-D_GNU_SOURCE", "main.c", ROOT / "boards/libc/stat.c")
        assert run(*emulator.user_mode(board), "./a.out").stdout == wanted, board


def test_arms_memcpy_and_memmove_at_every_alignment():
    rig.need_boards("armv5", "armv7")
    for board in "armv5", "armv7":
        run(ROOT / "boards/cc", board, "-Os", "-fno-builtin", ROOT / "tests/workloads/copies.c",
            ROOT / "boards/libc/memcpy.c")
        run(*emulator.user_mode(board), "./a.out")


def test_armv7s_division_at_every_length():
    rig.need_boards("armv7")
    run(ROOT / "boards/cc", "armv7", "-Os", ROOT / "tests/workloads/divisions.c",
        ROOT / "boards/libc/divide.c")
    run(*emulator.user_mode("armv7"), "./a.out")


def test_check_refuses_what_would_not_run():
    rig.need_boards("mips")
    Path("main.c").write_text("char room[ROOM] = {1}; volatile double x = 2;\n"
                              "int main(void) { return room[0] + (FLOATS ? x * x : 0); }\n")
    for room, floats, page, why in ((400000, 0, 65536, "budget"), (1, 0, 4096, "64 KiB pages"),
                                    (1, 1, 65536, "instructions")):
        run(ROOT / "boards/cc", "mips", f"-DROOM={room}", f"-DFLOATS={floats}",
            f"-Wl,-z,max-page-size={page}", "main.c")
        assert why in run(ROOT / "boards/check", "mips", "a.out", status=1).stderr


def test_missing_compiler_is_named_by_its_package():
    for name in "cc", "sysroot", "common.sh":
        Path(name).symlink_to(ROOT / "boards" / name)
    Path("new.board").write_text("triple = some_new-linux-gnu\n")
    assert "package gcc-some-new-linux-gnu" in run("./cc", "new", status=1).stderr


def test_every_switch_builds_and_the_table_of_costs_is_current():
    rig.need_boards("armv7")
    page = (ROOT / "docs/integration.md").read_text()
    rows = [re.findall(r"^\| (\S+) \| ([\d.]+) ", table, re.M)
            for table in (sizes.PLACE.search(page)[0], "\n".join(sizes.parts_table()))]
    written, measured = ({name: float(size) for name, size in table} for table in rows)
    assert written.keys() == measured.keys() and len(measured) > 2, "run 'make sizes'"
    for name, size in measured.items():
        assert name == "none" or size < measured["none"], f"{name} leaves nothing out"
        harness.assert_near(written[name], size, 0.15, f"run 'make sizes': for {name},")


def test_all_switches_leave_at_most_16_kib_of_library():
    rig.need_boards("armv7")
    size = sizes.library_bytes(*sizes.SWITCHES)
    assert size <= 16 * 1024, size


def test_the_core_has_at_most_24_kib_of_code():
    rig.need_boards("armv7")
    run(ROOT / "boards/cc", "armv7", "-Os", "-DPSAMPLE_CORE", "-DPSAMPLE_IMPLEMENTATION",
        "-xc", "-c", ROOT / "psample.h")
    sections = run("arm-linux-gnueabihf-size", "-A", "psample.o").stdout
    code = sum(map(int, re.findall(r"^\.text\S* +(\d+)", sections, re.M)))
    assert 0 < code <= 24 * 1024, sections


def test_header_builds_with_uclibc_and_linux_3_2_headers():
    rig.need_boards("armv5")
    gcc = "arm-linux-gnueabi-gcc"
    folder = subprocess.check_output([ROOT / "tests/board/old-uclibc", "headers"], text=True)
    flags = ["-nostdinc", "-isystem", f"{folder.strip()}/include",
             "-isystem", run(gcc, "-print-file-name=include").stdout.strip(), "-Wall", "-Werror"]
    run(gcc, *flags, "-std=c99", "-DPSAMPLE_IMPLEMENTATION", "-xc", "-c", ROOT / "psample.h")

    # The header declares some of libc's functions itself, so look up each that is not weak.
    needed = re.findall(r" U (\w+)", run("arm-linux-gnueabi-nm", "-u", "psample.o").stdout)
    headers = ("dirent errno fcntl poll sched stdio stdlib string time unistd sys/epoll "
               "sys/eventfd sys/ioctl sys/mman sys/prctl sys/resource sys/stat sys/timerfd "
               "sys/utsname").split()
    Path("uses.c").write_text(
        "".join(f"#include <{header}.h>\n" for header in headers) +
        "".join(f"void *use_{name} = &{name};\n" for name in needed if not name.startswith("_")))
    run(gcc, *flags, "-D_GNU_SOURCE", "-fsyntax-only", "uses.c")
    assert not [name for name in needed if re.match("__(atomic|aeabi_[df])", name)], needed
