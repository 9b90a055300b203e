"""What takes too long for every run: "make test-more-boards"."""
import subprocess
from pathlib import Path

import checks
import emulator
import harness
import rig
import stacks
import test_ptrace
import test_stacks
from harness import ROOT
from rig import Profile
from wire import Cable


def made_by(script, *arguments):
    return subprocess.check_output([ROOT / "tests/board" / script, *arguments], text=True).strip()


def usual_checks(for_lua):
    return [for_lua if check is checks.real_program_reports_the_same_on_the_host else check
            for check in checks.EVERYWHERE]


def real_program_has_its_callers(board):
    """The reports differ where the host has the board's very files, and adds their names."""
    profile = Profile(board, f"psample record -g {checks.LUA}")
    found = harness.folded(profile.download())
    assert sum(found.values()) == profile.samples, profile
    assert stacks.share(found, lambda stack: "lua_pcallk" in stack) > 0.5, found


rig.add_tests(globals(), "riscv64", lambda: rig.boot("riscv64", packages=checks.PACKAGES),
              checks.EVERYWHERE)
rig.add_tests(globals(), "x86_64", lambda: rig.boot("x86_64", packages=checks.PACKAGES),
              usual_checks(real_program_has_its_callers))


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


def router():
    """Big-endian, with a kernel that emulates no FPU."""
    image = made_by("tiny-kernel", "mips", "PERF_EVENTS", "KALLSYMS", "HIGH_RES_TIMERS", "SYSFS")
    return {"image": image, "userland": made_by("tiny-busybox", "mips"), "memory": 32}


def boot_router():
    traced = emulator.compile_for("mips", "tests/workloads/traced.c", "-DSTATIC")
    return rig.boot("mips", files=[emulator.psample("mips", mini=True), traced], **router())


def shell_reports_the_same_on_the_host(board):
    profile = Profile(board, "psample record -ag sh -c 'for i in /*/*/* /*/*/*/*; do true; done'")
    assert profile.samples > 20, profile
    checks.assert_same_on_the_host(profile)


def ptrace_agrees_with_perf_events(board):
    test_ptrace.check(board)


def console_lines_are_a_capture(board):
    result = board.run("psample record -g --console chores spin 200")
    Path("console.log").write_text(result.stdout)
    report = harness.report("console.log")
    assert f"psample: {report['samples']} samples" in result.stderr, result
    assert report["functions"][0]["name"] == "inner", report


rig.add_tests(globals(), "mips", boot_router, [
    *usual_checks(shell_reports_the_same_on_the_host), checks.mini_writes_the_same_captures,
    ptrace_agrees_with_perf_events, console_lines_are_a_capture])


def test_go_stacks():
    for name, target in (("armv7", {"GOARCH": "arm"}), ("aarch64", {"GOARCH": "arm64"}),
                         ("mipsel", {"GOARCH": "mipsle", "GOMIPS": "softfloat"})):
        with emulator.Board(name, [emulator.psample(name), stacks.build_go(**target)]) as board:
            stacks.check_go(f"{name} Go", test_stacks.record(board, "garbage"))


def check_router_stacks(label, *flags):
    source = stacks.write_generated(test_stacks.SEED)
    # Debian's libgcc does its floating point with the FPU.
    source.write_text(source.read_text().replace("double", "long").replace("* 1.5", "* 3"))
    symbols = emulator.compile_for("mips", source, *test_stacks.NO_TABLES, "-Wl,-S,--build-id",
                                   *flags)
    harness.run("mips-linux-gnu-strip", "-o", "stripped", symbols)
    detours = emulator.compile_for("mips", "tests/workloads/detours.c", "-Wl,-S", *flags)
    with rig.boot("mips", files=[detours, Path("stripped")], **router()) as board:
        stacks.check_detours(label, lambda *words: test_stacks.record(
            board, " ".join(map(str, ["detours", *words]))), ["plt"])
        capture = test_stacks.record(board, "--duration 2 stripped 2000000000")
        stacks.check_no_invented_callers(label, capture, test_stacks.SEED, symbols)


def test_mips_stacks_are_whole_and_true():
    check_router_stacks("mips")


def test_mips_stacks_of_mips16_code():
    check_router_stacks("mips16", "-mips16")


def test_mips_is_profiled_through_its_console_alone():
    emulator.psample("mips", mini=True)
    files = [emulator.compile_for("mips", rig.CHORES)]
    with emulator.TerminalBoard("mips", files, **router()) as board, Cable(board.slave) as cable:
        said = harness.psample("serial", cable.device, "record", "-g", "chores", "spin", 500,
                               timeout=600).stderr
    found = harness.folded("psample.data")
    assert "installed" in said, said
    assert max(found, key=found.get)[-3:] == ("main", "outer", "inner"), found
