"""psample serial get, top, stat and doctor, against a shell of this machine."""
import json
import os
import random
import re
import shutil
from pathlib import Path

from harness import PSAMPLE, need_perf_events, plain_only, psample, run, start, workload
from terminal import Terminal
from wire import POOR, Console, kernel_messages, noise

NAME = "it's #1 -$(x)"


def get(board, size, *flags):
    content = random.Random(size).randbytes(size)
    (board.root / NAME).write_bytes(content)
    result = psample("serial", board.device, "get", NAME, *flags)
    assert Path(flags[-1] if flags else NAME).read_bytes() == content
    return result.stderr


def test_get_uses_whatever_the_board_has():
    for number, lacks in enumerate(((), POOR, ("base64", "uuencode", "hexdump", "md5sum", "dd"))):
        with Console(f"board{number}", lacks=lacks) as board:
            assert "saved 20001 bytes" in get(board, 20001, "-o", "copy")
            board.wait_until_idle()
    with Console() as board:
        get(board, 0)
        get(board, 2048)
        assert Path(f"{NAME}.old").exists()
        for path, words in ("absent", "has no file"), ("tmp", "no regular file"):
            assert words in psample("serial", board.device, "get", path, status=1).stderr
            assert not os.path.exists(path)


@plain_only
def test_get_survives_noise_and_shows_progress():
    with Console(baud=115200) as board:
        lossy, chatty = noise(8000), kernel_messages(5000)
        board.down.damage = lambda data: lossy(chatty(data))
        assert "% done" in get(board, 18000)


@plain_only
def test_get_says_when_a_file_is_still_growing():
    with Console() as board:
        (board.root / "log").write_text("first\n")

        def grow(data):
            if b'md5sum <"$src"' in board.up.carried:
                (board.root / "log").write_text("first\nsecond\n")
            return data
        board.up.damage = grow
        assert "changed while" in psample("serial", board.device, "get", "log", status=1).stderr
        assert Path("log").read_text() == "first\n"


@plain_only
def test_top_stat_and_doctor_bring_the_board_build():
    need_perf_events()
    builds = Path("build", os.uname().machine)
    builds.mkdir(parents=True)
    run("strip", "-o", "psample", PSAMPLE)
    shutil.copy("psample", builds)
    (builds / "psample-mini").write_text("never sent")
    with Console() as board:
        def serial(*arguments, **options):
            return run("./psample", "serial", board.device, *arguments, **options)

        result = serial("stat", "-e", "faults", "-r", 2, "sh", "-c", "exit 5", status=5)
        assert "/psample on the board" in result.stderr and "mini" not in result.stderr
        assert re.search(r"\d +faults +\(\+- ", result.stdout), result.stdout
        serial("stat", "-x,", "-e", "faults", "-o", "counts", "sh", "-c", ":")
        assert re.fullmatch(r"\d+,,faults,\d+,100.00\n", Path("counts").read_text())
        assert os.listdir(board.tmp) == ["psample"]
        assert json.loads(serial("doctor", "--format", "json", status=None).stdout)["checks"]
        shutil.copy(workload("spin"), f"spin{os.getpid()}")
        start(f"./spin{os.getpid()}", 100)
        table = serial("top", "-p", f"spin{os.getpid()}", "--duration", 0.3).stdout
        assert re.search(r"% spin +spin", table) and "\033" not in table, table


@plain_only
def test_top_fills_the_screen_and_takes_keys():
    need_perf_events()
    busy = start(workload("spin"), 100)
    with Console() as board:
        shutil.copy(PSAMPLE, board.bin / "psample")
        with Terminal(PSAMPLE, "serial", board.device, "top", "-d", 0.2, "-p", busy.pid,
                      TERM="vt100") as terminal:
            terminal.expect(r"(?s)\033\[H.*pid command.* spin ")
            terminal.send("s")
            terminal.expect("tid command")
            terminal.send("q")
            assert terminal.finish() == 0
        board.wait_until_idle()


def test_arguments_are_checked_before_the_board_is_touched():
    with Console() as board:
        for words, arguments in (("from 1", ["record", "-F", 0, "true"]),
                                 ("give one", ["record", "-a", "-p", "init"]),
                                 ("above 0", ["record", "-a", "--duration", "soon"]),
                                 ("no event 'cyles'", ["record", "-e", "cs", "-e", "cyles", "-a"]),
                                 ("bad term", ["stat", "-e", "cs,faults/size=1/", "-a"]),
                                 ("pid, tid", ["top", "-s", "size"]),
                                 ("something to count", ["stat"]),
                                 ("text or json", ["doctor", "sh", "--format", "xml"]),
                                 ("needs the path", ["get"]),
                                 ("-o FILE", ["get", "a", "b"])):
            assert words in psample("serial", board.device, *arguments, status=2).stderr
        assert not board.up.carried
