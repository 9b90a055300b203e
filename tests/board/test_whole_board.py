"""A BusyBox boot with planted delays on emulated armv7, then softirqs and cgroups there."""
import re
from pathlib import Path

import emulator
import harness
import rig
from harness import assert_likely
from rig import Profile

# The last stage of the boot hands the console back to the emulator's own script.
SCRIPTS = {
    "init-real": "/etc/rcS; exec /init",
    "etc/rcS": "for script in /etc/init.d/S*; do $script start; done",
    "etc/init.d/S10checks": "for i in $(seq 40); do /bin/grep -q root /etc/passwd; done",
    "etc/init.d/S20daemon": "/bin/sleep 1000 &",
    "etc/init.d/S40network": "/bin/sleep 2; :",
    "etc/init.d/S50keys": "/bin/dd if=/dev/zero bs=64k count=6 2>&- | /bin/sha512sum >&-; :",
}


def boot():
    rig.need_boards("armv7")
    files = {path: f"#!/bin/sh\n{text}\n".encode() for path, text in SCRIPTS.items()}
    files["early"] = (b"#!/bin/busybox sh\n/bin/busybox --install -s /bin\n"
                      b"/bin/mount -t devtmpfs dev /dev; exec /sbin/profile-boot.sh\n")
    files["sbin/profile-boot.sh"] = emulator.ROOT / "examples/profile-boot.sh"
    files["usr/local/bin/psample"] = emulator.psample("armv7")
    for name in "flood", "spin":
        files[f"usr/local/bin/{name}"] = emulator.compile_for("armv7", f"tests/workloads/{name}.c")
    return emulator.Board("armv7", files, cpus=1, qemu=emulator.STEADY_CLOCK,
                          append="rdinit=/early REAL_INIT=/init-real PROFILE_SECONDS=100")


def the_first_screen_names_the_delays(board):
    board.run("killall -INT psample; while pidof psample; do sleep 0.1; done")
    Path("psample.data").write_bytes(board.read("/mnt/boot.data"))
    screen = "\n".join(harness.psample("report", "--processes").stdout.splitlines()[:24])
    assert " 0 lost" in screen and "sleep 1000 <" not in screen, screen
    assert re.search(r" 2\.\d+ +\S+ +sleep 2 < S40network < rcS", screen), screen
    assert "grep, 40 times < S10checks" in screen and "< S50keys" in screen, screen


def softirqs_are_told_from_their_victim(board):
    profile = Profile(board, "ifconfig lo up; flood & sleep 0.1; head -n 1 /proc/stat; sleep 1\n"
                      "head -n 1 /proc/stat; psample record -a --duration 0.5; kill $!")
    before, after = (list(map(int, line.split()[1:])) for line in profile.stdout.splitlines()[:2])
    ticked = (after[6] - before[6]) / (sum(after) - sum(before))
    sampled = profile.report["cpus"][0]["softirq"] / profile.samples
    assert_likely(abs(sampled - ticked) < 0.2 < ticked, (sampled, ticked))
    assert harness.report(profile.download())["interrupts"][0]["handler"] == "net_rx_action"
    assert "in psample" not in profile.warnings, profile
    assert {len(stack) for stack in harness.folded(profile.download())} == {2}


def top_does_not_wait_for_the_kernels_names(board):
    output = board.run("ifconfig lo up; flood &\n"
                       "psample top --duration 0.3 >/dev/console; kill $!").console
    first, second = [screen for screen in output.decode().split("\033[H") if "cpu%" in screen]
    assert re.search(r" flood .*\[kernel\] +\[kernel\]", first), first
    assert first.splitlines()[:3] == second.splitlines()[:3], output
    assert "% softirq net_rx_action " in second, second


def cgroups_of_both_versions(board):
    board.run("mkdir /one /two; cp /usr/local/bin/spin outsider")
    assert "needs cgroup2" in board.run("psample stat -G web true", status=1).stderr
    # Until a controller is enabled, a fresh cgroup2's groups have no perf_event either.
    bare = Profile(board, """mount -t cgroup2 none /two; mkdir /two/bare
        spin 9 & echo $! >/two/bare/cgroup.procs; psample record -G bare --duration 0.2; kill $!""")
    assert set(bare.thread_samples("comm")) == {"spin"} and "will not watch" in bare.warnings, bare
    board.run("echo +pids >/two/cgroup.subtree_control")
    for root, mount in ("/two", "cgroup2"), ("/one", "cgroup -o perf_event"):
        profile = Profile(board, f"""mount -t {mount} none {root}; mkdir -p {root}/web/worker
            ./outsider 9 & outsider=$!
            spin 9 & echo $! >{root}/web/worker/cgroup.procs
            psample record -G web --duration 0.4
            psample stat -x, -e task-clock -G {root}/web --duration 0.4 2>&1; kill $! $outsider""")
        assert set(profile.thread_samples("comm")) == {"spin"}, profile
        assert profile.report["functions"][0]["name"] == "spin" and not profile.warnings, profile
        for ms in profile.samples, float(profile.stdout.split(",")[0]):
            assert_likely(140 < ms < 260, profile)
    assert "no cgroup 'wbe' in /one" in board.run("psample top -G wbe", status=1).stderr


rig.add_tests(globals(), "armv7", boot, [the_first_screen_names_the_delays,
                                         softirqs_are_told_from_their_victim,
                                         top_does_not_wait_for_the_kernels_names,
                                         cgroups_of_both_versions])
