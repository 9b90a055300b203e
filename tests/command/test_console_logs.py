"""record --console, and report on the logs that terminal programs save of it."""
import os
import quopri
import re
import select
import subprocess
import termios
from pathlib import Path

from harness import (PSAMPLE, ROOT, assert_likely, need, need_perf_events, plain_only, record,
                     report, start, wait_until, workload)
from wire import BYTES_A_SECOND, Console, Direction, kernel_messages, start_on_terminal

NOWHERE = os.open(os.devnull, os.O_WRONLY)
TERMINAL_PROGRAMS = {
    "picocom": "picocom -b 115200 --logfile saved.log {}",
    "minicom": "minicom -o -D {} -C saved.log",
    "minicom with timestamps": "minicom -o -D {} -C saved.log -O timestamp=extended",
    "screen": "screen -L -Logfile saved.log {} 115200",
}


def resaved(log):
    """The log as editors and mail programs would leave it."""
    text = log.decode(errors="replace")
    lines = text.replace("\r", "").split("\n")
    windows = "\r\n".join(lines)
    return {
        "Notepad": windows.encode("utf-8-sig"),
        "UTF-16": windows.encode("utf-16"),
        "UTF-16, big-endian": b"\xfe\xff" + windows.encode("utf-16-be"),
        "CR CR LF": "\r\r\n".join(lines).encode(),
        "CR alone": "\r".join(lines).encode(),
        "quoted twice": ("You wrote:\n" + "".join(f"> > {line}  \n" for line in lines)).encode(),
        "wrapped": re.sub(r"(.{60})", "\\1\n> ", "\n".join(lines)).encode(),
        "quoted-printable": quopri.encodestring(windows.encode()),
        "coloured": "".join(f"\033[32m{line}\033[0m\n" for line in lines).encode(),
        "highlighted": re.sub(r"(.{20})", "\\1\033[38:5:9m", "\n".join(lines)).encode(),
        "doubled": "".join(f"{line}\n{line}\n" for line in lines).encode(),
    }


def check_log(log, sent):
    """The log gives the very report of the bytes that the board sent."""
    Path("sent.log").write_bytes(sent)
    Path("other.log").write_bytes(log)
    profile = report("other.log")
    assert profile == report("sent.log")
    assert f"psample: {profile['samples']} samples".encode() in sent
    assert not [warning for warning in profile["warnings"] if "line" in warning]
    return profile


def log_of_a_run(program, board):
    """Types a recording into a terminal program, and returns its log."""
    home = {"HOME": board.root, "SCREENDIR": board.root / "screens", "TERM": "vt100"}
    process, keyboard, _ = start_on_terminal(*program.format(board.device).split(),
                                             env={**os.environ, **home}, cwd=board.root)
    screen = Direction(keyboard, NOWHERE, None)
    # Each of them discards what is typed before it is ready.
    wait_until(lambda: os.write(keyboard, b"\r") and b"board#" in screen.carried, "a prompt")
    os.write(keyboard, f"{PSAMPLE} record -g --timeline --console {workload('spin')} 0.4; "
             "echo end$?\r".encode())
    board.expect("end0")
    # A kernel message may cut that word in two, so the last one is sent without any.
    board.down.damage = bytes
    os.write(keyboard, b"echo last$?\r")
    wait_until(lambda: b"last0" in screen.carried, "the run's end")
    os.write(keyboard, {"p": b"\x01\x18", "m": b"\x01x\r", "s": b"\x01\\y"}[program[0]])
    process.wait(60)
    screen.stop()
    log = board.root / "saved.log"
    return wait_until(lambda: b"last0" in log.read_bytes() and log.read_bytes(), "the log")


@plain_only
def test_logs_of_real_terminal_programs():
    need_perf_events()
    for name, program in TERMINAL_PROGRAMS.items():
        need(program.split()[0])
        with Console(name.replace(" ", "-"), baud=115200) as board:
            board.down.damage = kernel_messages(500)
            log = log_of_a_run(program, board)
            assert ("timestamps" in name) == bool(re.search(rb"\[\d{4}-.*\] #", log))
            for how, copy in {"as saved": log, **resaved(log)}.items():
                profile = check_log(copy, board.down.carried)
                assert profile["functions"][0]["name"] == "spin", (name, how)


def test_losses_are_repaired_or_stated():
    sent = record("-g", "--timeline", "-F", 5000, "--console", workload("spin"), 1.2,
                  stderr=subprocess.STDOUT, text=False).stdout
    lines = sent.splitlines(keepends=True)
    assert len(lines) > 100
    assert all(len(line) <= 80 and line[:-1].decode("ascii").isprintable()
               for line in lines if line.startswith(b"#"))
    check_log(b"".join(line for i, line in enumerate(lines) if i % 50 and not 20 <= i < 23), sent)

    data = [line for line in lines if not re.match(rb"#(3\d|4[0-4])[:a-l]", line)]
    Path("holed.log").write_bytes(b"".join(data))
    assert re.search(r"missing, beyond repair: .*-44", str(report("holed.log")["warnings"]))


@plain_only
def test_a_stopped_terminal_loses_no_samples():
    need_perf_events()
    with Console() as board:
        before = board.modes()
        board.type(f"{PSAMPLE} record -g -m 512 -F 200 --console sh -c "
                   f"'{workload('spin')} 1.5 >used; touch ended'; echo end$?\n")
        wait_until((board.root / "used").exists, "the run")
        termios.tcflow(board.terminal, termios.TCOOFF)
        assert board.modes()[1] == before[1]
        wait_until((board.root / "ended").exists, "the command's end")
        termios.tcflow(board.terminal, termios.TCOON)
        board.expect("end0")
        profile = check_log(board.down.carried, board.down.carried)
        # The ring must be too small for the pause, and so it is for a virtual CPU's long stall.
        assert_likely(profile["lost"] == 0 and profile["samples"] > 200, profile["warnings"])
        board.run("true")
        assert board.modes() == before


def test_what_ctrl_c_discards_is_printed_again():
    need_perf_events()
    with Console() as board:
        board.down.stop()
        board.type(f"{PSAMPLE} record --timeline -F 10000 --console "
                   f"sh -c 'trap \"touch hit\" INT; touch began; {workload('spin')} 100'\n")
        wait_until((board.root / "began").exists, "the command")
        wait_until(lambda: not select.select([], [board.terminal], [], 0.2)[1], "a full queue")
        board.type("\x03")
        wait_until((board.root / "hit").exists, "Ctrl-C")
        board.down = Direction(board.far_end, NOWHERE, None)
        board.expect(" samples, ")
        check_log(board.down.carried, board.down.carried)


@plain_only
def test_ten_seconds_of_stacks_fit_the_line():
    need("lua5.4")
    capture = record("-g", "-F", 1000, "--console", "lua5.4",
                     ROOT / "tests/workloads/mixed.lua", 10, timeout=300).stdout
    Path("lua.log").write_text(capture)
    assert_likely(report("lua.log")["samples"] > 8000, "samples")
    assert len(capture) + capture.count("\n") < 20 * BYTES_A_SECOND


@plain_only
def test_top_refreshes_in_a_quarter_of_a_second():
    need_perf_events()
    busy = start("sh", "-c", "while :; do ls -lR /usr/include; done", stdout=subprocess.DEVNULL)
    with Console() as board:
        shown = board.run(f"{PSAMPLE} top -g -d 0.3 --duration 1.5 -p {busy.pid}")
    screens = shown.split(b"\033[H")[1:]
    assert len(screens) >= 2 and max(map(len, screens)) < BYTES_A_SECOND / 4
