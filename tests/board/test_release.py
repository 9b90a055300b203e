"""The release, and installing and building it the ways that docs/ describe."""
import functools
import hashlib
import os
import re
import shutil
import tarfile
from pathlib import Path

import emulator
import harness
import rig
from harness import ROOT, run

QUICK = "CFLAGS=-O0"
INSTALLED = {"bin/psample", "include/psample.h", "share/man/man1/psample.1"}


def make(folder, *arguments, status=0, **environment):
    return run("make", "-s", "-j2", "-C", folder, *arguments, status=status, timeout=600,
               env=emulator.clean_environment(**environment))


def files_under(folder):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()}


@functools.cache
def archive():
    make(ROOT, "dist")
    version = harness.psample("--version").stdout.split()[1]
    return Path(shutil.copy(ROOT / f"build/psample-{version}.tar.gz", harness.scratch().name))


def unpack():
    run("tar", "-xf", archive())
    return Path(archive().name.removesuffix(".tar.gz")).resolve()


def recipe(language, holding):
    """The block of code in docs/integration.md that holds this text."""
    page = (ROOT / "docs/integration.md").read_text()
    return next(block for block in re.findall(rf"```{language}\n(.*?)```", page, re.S)
                if holding in block)


def assert_profiles(prefix):
    harness.need_perf_events()
    run(f"{prefix}/bin/psample", "record", "-g", harness.workload("spin"), "0.2")
    assert ";main;spin " in run(f"{prefix}/bin/psample", "report", "--format", "folded").stdout
    run("cc", f"-I{prefix}/include", "-DPSAMPLE_IMPLEMENTATION", ROOT / "tests/workloads/least.c")
    run("./a.out")


def test_release_holds_every_binary_with_its_checksum():
    rig.need_boards(*emulator.NAMES)
    name = archive().name.removesuffix(".tar.gz")
    wanted = {archive().name: archive(), "psample.h": ROOT / "psample.h",
              "psample-core.h": ROOT / "build/core/psample.h"}
    for board in emulator.NAMES:
        wanted[f"{name}-{board}"] = emulator.psample(board)
        wanted[f"{name}-{board}-mini"] = emulator.psample(board, mini=True)
    make(ROOT, "release")
    run("sha256sum", "-c", "SHA256SUMS", cwd=ROOT / "build/release")
    assert (ROOT / "build/release/SHA256SUMS").read_text() == "".join(
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {name}\n"
        for name, path in sorted(wanted.items()))


def test_archive_reproduces_installs_and_uninstalls():
    rig.need_boards("armv7")
    source = unpack()
    make(source, "BOARD=armv7", "MINI=1")
    make(source, "dist", "install", QUICK, f"DESTDIR={Path.cwd()}/new root", "PREFIX=/opt")
    assert (source / "build" / archive().name).read_bytes() == archive().read_bytes()

    mini = "lib/psample/armv7/psample-mini"
    assert files_under("new root/opt") == INSTALLED | {mini}
    assert Path("new root/opt", mini).read_bytes() == emulator.psample("armv7", True).read_bytes()
    shutil.move(source, "moved")
    assert_profiles("new root/opt")
    make("moved", "uninstall", f"DESTDIR={Path.cwd()}/new root", "PREFIX=/opt")
    assert not files_under("new root")


def test_clone_installs_and_the_archive_lacks_none_of_it():
    harness.need("git")
    if not (ROOT / ".git").exists():
        harness.skip("this is not a clone")
    run("git", "clone", "-q", ROOT, "clone")
    make("clone", "dist", "install", QUICK, f"PREFIX={Path.cwd()}/prefix")
    assert not run("git", "-C", "clone", "status", "--porcelain").stdout
    with tarfile.open(Path("clone/build", archive().name)) as packed:
        names = {member.name.split("/", 1)[1] for member in packed if not member.isdir()}
    assert names == set(run("git", "-C", "clone", "ls-files").stdout.splitlines())
    shutil.rmtree("clone")
    assert files_under("prefix") == INSTALLED
    assert_profiles("prefix")


def test_outside_toolchains_build_with_no_download():
    rig.need_boards("armv7", "mips")
    source, here = unpack(), Path.cwd()
    cache = {"XDG_CACHE_HOME": str(here / "cache")}
    make(source, "BOARD=router", "MINI=1", "CROSS_COMPILE=mips-linux-gnu-", QUICK,
         "LDFLAGS=-Wl,-Map=router.map", **cache)
    assert "record" in run("qemu-mips", source / "build/router/psample-mini", "help").stdout
    assert (source / "router.map").exists()

    # Yocto's way: the compiler, with flags, and all else come in the environment.
    words = re.search(r'EXTRA_OEMAKE = "(.*)"', recipe("bitbake", "EXTRA_OEMAKE"))[1]
    make(source, *words.replace("${prefix}", "/usr").split(), "install", f"DESTDIR={here}/image",
         CC="arm-linux-gnueabihf-gcc -marm", CFLAGS="-O0 -g", BOARD="theirs", **cache)
    assert files_under("image") == {"usr/bin/psample"}
    sections = run("readelf", "-SW", "image/usr/bin/psample").stdout
    assert ".interp" in sections and ".debug_info" in sections
    assert "top" in run("qemu-arm", "-L", "/usr/arm-linux-gnueabihf", "image/usr/bin/psample",
                        "help").stdout
    assert not os.path.exists("cache")


def test_wrong_board_or_compiler_is_refused():
    assert "armv7" in make(ROOT, "-n", "BOARD=arm7", status=2).stderr
    assert "does not build for mips" in make(ROOT, "-n", "BOARD=mips", status=2, CC="cc").stderr


def test_cmake_recipe():
    harness.need("cmake")
    harness.need_perf_events()
    Path("third_party").mkdir()
    shutil.copy(ROOT / "psample.h", "third_party")
    Path("main.c").write_text('#include "psample.h"\nint main(void) { struct psample *ps;\n'
                              "return psample_open(&ps, NULL); }\n")
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(firmware C)\n"
        "add_executable(firmware main.c)\n" + recipe("cmake", "psample"))
    run("cmake", "-B", "build", "-G", "Unix Makefiles", env=emulator.clean_environment())
    make("build")
    run("build/firmware")
