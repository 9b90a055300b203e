"""What takes too long for every run: "make test-more-boards"."""
import subprocess

import checks
import emulator
import rig
from harness import ROOT
from rig import Profile


def made_by(script, *arguments):
    return subprocess.check_output([ROOT / "tests/board" / script, *arguments], text=True).strip()


def add(name):
    rig.add_tests(globals(), name, lambda: rig.boot(name, packages=checks.PACKAGES),
                  checks.EVERYWHERE)


add("riscv64")
add("x86_64")


def boot_tiny_kernel(*options):
    return rig.boot("aarch64", image=made_by("tiny-kernel", "aarch64", *options),
                    packages=checks.PACKAGES)


def missing_kallsyms_are_named(board):
    profile = Profile(board, "psample record -F 100 dd if=/dev/zero of=/dev/null bs=64k count=9999")
    profile.assert_warns("KALLSYMS")
    assert profile.report["functions"][0]["module"] == "[kernel]", profile


def missing_timers_are_named(board):
    Profile(board, "psample record chores spin 1000").assert_warns("HIGH_RES_TIMERS")


def missing_perf_events_are_named(board):
    assert "CONFIG_PERF_EVENTS" in board.run("psample record true", status=1).stderr
    assert "CONFIG_PERF_EVENTS" in board.run("psample doctor", status=None).stdout


rig.add_tests(globals(), "tiny_kernel", lambda: boot_tiny_kernel("PERF_EVENTS"), [
    checks.pages_are(64), checks.counts_are_exact, checks.p_takes_the_process_and_t_one_thread,
    checks.real_program_reports_the_same_on_the_host, checks.top_names_the_hot_function,
    checks.stat_counts, missing_kallsyms_are_named, missing_timers_are_named])
rig.add_tests(globals(), "tinier_kernel", boot_tiny_kernel, [missing_perf_events_are_named])


def boot_router():
    """Big-endian, with a kernel that emulates no FPU."""
    image = made_by("tiny-kernel", "mips", "PERF_EVENTS", "KALLSYMS", "HIGH_RES_TIMERS", "SYSFS")
    return rig.boot("mips", files=[emulator.psample("mips", mini=True)], image=image,
                    userland=made_by("tiny-busybox", "mips"), memory=32)


def shell_reports_the_same_on_the_host(board):
    profile = Profile(board, "psample record -ag sh -c 'for i in /*/*/*; do true; done'")
    assert profile.samples > 20, profile
    checks.assert_same_on_the_host(profile)


rig.add_tests(globals(), "mips", boot_router, [
    *(check for check in checks.EVERYWHERE
      if check is not checks.real_program_reports_the_same_on_the_host),
    shell_reports_the_same_on_the_host, checks.mini_writes_the_same_captures])
