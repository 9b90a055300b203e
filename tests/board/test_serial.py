"""psample serial, against an emulated armv7 board that has nothing but BusyBox."""
import emulator
from harness import psample, report, skip
from wire import BYTES_A_SECOND, Cable

CHATTER = "while :; do echo 'eth0: link is up #1' >/dev/kmsg; usleep 100000; done &\n"


def check_run(cable, *flags):
    result = psample("serial", cable.device, *flags, "record", "-g", "-F", 200, "/tmp/spin", 1.5,
                     timeout=600)
    profile = report("psample.data")
    assert f"psample: {profile['samples']} samples" in result.stderr, result.stderr
    assert "beyond repair" not in result.stderr
    functions = {function["name"]: function for function in profile["functions"]}
    assert profile["functions"][0]["name"] == "spin"
    assert functions["main"]["total"] >= functions["spin"]["self"] * 0.9
    return result.stderr


def test_a_board_is_profiled_through_its_console_alone():
    if tool := emulator.missing_tool("armv7"):
        skip(f"needs {tool}; run 'make deps'")
    emulator.psample("armv7", mini=True)
    spin = emulator.compile_for("armv7", "tests/workloads/spin.c", "-Wl,--gc-sections")
    with emulator.TerminalBoard("armv7", shell="getty -L 115200 ttyAMA0", cpus=1,
                                append="loglevel=7 printk.devkmsg=on") as board, \
            Cable(board.slave) as cable:
        assert "add --login" in psample("serial", cable.device, "install", status=1).stderr
        psample("serial", cable.device, "--login", "root", "install", spin, timeout=600)

        before = len(cable.up.carried)
        assert "psample-mini on the board" in check_run(cable, "--login", "root")
        assert len(cable.up.carried) - before < 15 * BYTES_A_SECOND

        cable.expect("login: ", since=cable.down.carried.rindex(b"#ps="))
        since = len(cable.down.carried)
        cable.type("root\n")
        cable.expect("# ", since)
        cable.type(CHATTER)
        cable.expect("] eth0", since)
        since = len(cable.down.carried)
        assert "installed" not in check_run(cable)
        assert cable.down.carried.count(b"] eth0", since) >= 5
