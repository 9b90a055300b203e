"""From power-on, and until a power cut."""
import json
import shutil
import subprocess
from pathlib import Path

import emulator
import harness
import rig
from harness import ROOT, assert_likely, assert_near

# Reading the comments keeps init itself busy for several samples.
INITTAB = b"#\n" * 20000 + b"""::sysinit:/usr/local/bin/chores spin 300
::respawn:/init
"""


def test_whole_boot_is_profiled():
    rig.need_boards("armv7")
    busybox = emulator.package("armv7", "busybox-static") / "bin/busybox"
    files = {"bin/sh": busybox, "bin/mount": busybox, "sbin/init": busybox, "etc/inittab": INITTAB,
             "sbin/profile-boot.sh": ROOT / "examples/profile-boot.sh",
             "usr/bin/psample": emulator.psample("armv7"),
             "usr/local/bin/chores": emulator.compile_for("armv7", rig.CHORES)}
    with emulator.Board("armv7", files, cpus=1, qemu=emulator.STEADY_CLOCK, memory=96,
                        append="rdinit=/sbin/profile-boot.sh PROFILE_SECONDS=2") as board:
        assert board.read("/proc/1/cmdline").strip(b"\0") in (b"init", b"/sbin/init")
        board.run("while pidof psample; do sleep 0.1; done")
        Path("boot.data").write_bytes(board.read("/mnt/boot.data"))
    report = harness.report("boot.data")
    assert_near(rig.self_samples(report, "inner"), 60, 0.15, "samples")
    assert 1 in {thread["pid"] for thread in report["threads"]}, report
    assert any(stack[-3:] == ("main", "outer", "inner") for stack in harness.folded("boot.data"))


def boot_with_disk():
    """Its flushes do not wait for the host's disk, which may take seconds."""
    board = rig.boot("aarch64", modules=["virtio_mmio", "virtio_blk", "crc32c_generic"],
                     qemu=["-drive", "file=disk,format=raw,if=none,id=disk,cache=unsafe",
                           "-device", "virtio-blk-device,drive=disk"])
    board.run("mount -t ext4 /dev/vda /mnt")
    return board


def test_power_cut_costs_the_last_second_or_so():
    mke2fs = shutil.which("mke2fs", path="/usr/sbin:/sbin") or "mke2fs"
    harness.need(mke2fs)
    harness.run(mke2fs, "-q", "-t", "ext4", "disk", "16M")
    with boot_with_disk() as board:
        board.start("""psample record -F 1000 -g -o /mnt/cut.data \
            psample record -F 1000 -g --console \
            sh -c 'chores spin 5000; echo @@cut; exec sleep 1000' >/dev/console 2>&1""")
        Path("console.log").write_bytes(board.read_until(b"@@cut"))
    with boot_with_disk() as board:
        stored = json.loads(board.run("psample report --format json /mnt/cut.data").stdout)
    for report in stored, harness.report("console.log"):
        assert_likely(2500 < rig.self_samples(report, "inner") <= 5000, report)
        assert any("cut" in warning for warning in report["warnings"]), report


def test_boards_run_opens_a_shell_with_the_files():
    rig.need_boards("aarch64")
    Path("hello").write_text("#!/bin/sh\necho hello from $(uname -m)\n")
    shell = harness.start(ROOT / "boards/run", "aarch64", "hello", stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, errors="replace")
    assert "To leave" in shell.stdout.readline()
    screen = shell.communicate("hello; psample --version; exit\n", timeout=180)[0]
    assert "hello from aarch64" in screen and harness.psample("--version").stdout in screen, screen
    assert shell.returncode == 0
