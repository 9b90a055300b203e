"""psample serial: reaching a shell, and installing through it."""
import fcntl
import os
import random
import re
import shutil
import signal
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import PSAMPLE, need, need_root, plain_only, psample, run, skip, start, wait_until
from wire import POOR, Console, noise, start_on_terminal

# Stands in for getty and login(1).
LOGIN = r"""while printf '\nboard login: '; read -r user; do
    [ "$user" ] || continue
    read -rs -p 'Password: ' password; echo
    if [ "$user:$password" = 'root:s3 $cret' ]; then sh; else echo Login incorrect; fi
done"""


def payload(size=6000, name="program"):
    """Holds every byte value, and compresses about as well as code."""
    chance = random.Random(size)
    Path(name).write_bytes((bytes(range(256)) + b"".join(
        chance.randbytes(24) + b"-%s\\n'\0\0" for _ in range(size // 32)))[:size])
    return name


def install(board, name, *flags, **options):
    result = psample("serial", board.device, *flags, "install", name, **options)
    if not result.returncode:
        assert (board.tmp / name).read_bytes() == Path(name).read_bytes()
        assert os.access(board.tmp / name, os.X_OK)
    return result.stderr


def refusal(board, *flags, **options):
    message = install(board, "program", *flags, status=1, timeout=60, **options)
    assert message.count("\n") == 1, message
    return message


def test_install_leaves_both_terminals_as_they_were():
    with Console() as board:
        board.run("kept=yes")
        before = board.modes(), termios.tcgetattr(board.slave)
        board.type("touch half-typed")
        assert "with base64 and gzip" in install(board, payload())
        assert b"\nyes" in board.run("echo $kept")
        assert (board.modes(), termios.tcgetattr(board.slave)) == before
        board.wait_until_idle()
        assert os.listdir(board.tmp) == ["program"]
        assert not list(board.root.glob("half*"))
        assert "already on the board" in install(board, "program")
        install(board, payload(0))


def test_the_best_decoder_is_used():
    for lacks, decoder in ((["base64"], "uudecode and gzip"), (POOR, "printf and gzip"),
                           ([*POOR, "gzip", "gunzip", "zcat", "md5sum"], "printf,")):
        with Console(decoder, lacks=lacks) as board:
            assert f"with {decoder}" in install(board, payload())
            # Only requests, which the line editor never sees, may be longer.
            assert all(len(line) <= 510 or line.startswith(b"#ps#")
                       for line in board.up.carried.split(b"\n"))


@plain_only
def test_other_shells():
    for shell in "dash", "bash", "mksh":
        need(shell)
        with Console(shell, script=f"PATH=$HOME/bin:/usr/bin:/bin exec {shell} -i") as board:
            (board.bin / "sh").unlink()
            (board.bin / "sh").symlink_to(shutil.which(shell))
            install(board, payload())


def test_names_are_only_text():
    name = payload(300, "-a b'c\"$(touch x)`touch x`;#\\n*\t\n\x03é")
    folder = "d i'r$HOME"
    with Console() as board:
        psample("serial", board.device, "--dir", folder, "install", "--", name)
        assert (board.root / folder / name).read_bytes() == Path(name).read_bytes()
        assert not (board.root / "x").exists()


def test_damaged_blocks_are_sent_again():
    def through_noise(seed):
        with Console(f"board{seed}", baud=921600, lacks=POOR * (seed % 2)) as board:
            board.up.damage, board.down.damage = noise(3000, seed), noise(3000, -seed)
            assert not re.search(r"\b0 blocks resent", install(board, "program"))

    payload(20000)
    with ThreadPoolExecutor() as pool:
        list(pool.map(through_noise, range(2)))


def test_a_ruined_ticket_after_a_lost_reply_repeats_nothing():
    """The board stores a block unheard, and then answers a request with no number."""
    with Console() as board:
        def ruin_request(data):
            if board.up.carried.count(b"#keep '") != 4:
                return data
            return re.sub(rb"#\d+#keep", b"##keep", data)

        def ruin_reply(data):
            blocks = re.findall(rb"#(\d+)#keep '", board.up.carried)
            return data.replace(b"#ps=" + blocks[2], b"#px=") if blocks[2:] else data

        board.up.damage, board.down.damage = ruin_request, ruin_reply
        install(board, payload())


def test_a_board_that_bursts_overrun():
    with Console() as board:
        board.up.damage = lambda burst: burst[:100] + burst[100:][-1:]
        install(board, payload(1000))


def test_a_terminal_gets_a_progress_bar():
    with Console() as board:
        process, master, _ = start_on_terminal(PSAMPLE, "serial", board.device, "install",
                                               payload())
        assert process.wait(60) == 0
        assert re.search(rb"\[=+ +\] +\d+%\r", os.read(master, 4096))


def test_via_a_command():
    need("picocom")
    payload()
    psample("serial", "--via", "sh", "--dir", "piped", "install", "program")
    assert Path("piped/program").read_bytes() == Path("program").read_bytes()
    with Console() as board:
        psample("serial", "--via", f"picocom -qn {board.device}", "install", "program")
        assert (board.tmp / "program").read_bytes() == Path("program").read_bytes()
    assert "ended before a shell answered" in psample(
        "serial", "--via", "false", "install", "program", status=1).stderr


def test_login():
    def password(text):
        return {"env": {**os.environ, "PSAMPLE_PASSWORD": text}}

    payload()
    with Console(script=LOGIN) as board:
        assert "add --login USER" in refusal(board)
        assert "refused the login" in refusal(board, "--login", "root", **password("wrong"))
        install(board, "program", "--login", "root", **password("s3 $cret"))
        wait_until(lambda: board.down.carried.endswith(b"login: "), "the logout")

        process, master, slave = start_on_terminal(PSAMPLE, "serial", board.device, "--login",
                                                   "root", "install", "program")
        assert b"password" in os.read(master, 4096)
        os.write(master, b"s3 $cret\n")
        assert process.wait(60) == 0
        assert b"cret" not in os.read(master, 4096)
        assert termios.tcgetattr(slave)[3] & termios.ECHO
        assert "set PSAMPLE_PASSWORD" in refusal(board, "--login", "root", start_new_session=True)


@plain_only
def test_an_open_quote_and_a_forgotten_agent_are_cleared():
    with Console(baud=921600) as board:
        board.type("echo 'open\n")
        board.expect("\n> ")
        process = start(PSAMPLE, "serial", board.device, "install", payload(300000))
        board.expect("#keep")
        process.kill()
        process.wait()
        install(board, payload())
        board.wait_until_idle()


def test_ctrl_c_leaves_nothing_behind():
    with Console(baud=921600) as board:
        process = start(PSAMPLE, "serial", board.device, "install", payload(300000),
                        stderr=subprocess.PIPE)
        board.expect("#keep")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        board.run("true")
        assert not os.listdir(board.tmp)


def test_a_port_in_use():
    need("picocom")
    payload()
    with Console() as board:
        fcntl.ioctl(board.slave, termios.TIOCEXCL)
        assert "is in use by python" in refusal(board)
        fcntl.ioctl(board.slave, termios.TIOCNXCL)
        picocom = start("picocom", board.device, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert "Terminal ready\n" in picocom.stdout
        assert f"is in use by picocom (pid {picocom.pid})" in refusal(board)
        assert not board.up.carried
        picocom.kill()


@plain_only
def test_full_read_only_and_noexec_folders():
    need_root()
    if run("unshare", "-m", "true", status=None).returncode:
        skip("needs mount namespaces")
    payload(20000)
    with Console(under=["unshare", "-m"]) as board:
        for options, words in (("size=8k", "is full; free 20 KiB"), ("noexec", "noexec"),
                               ("ro", "Read-only")):
            board.run(f"mount -t tmpfs -o {options} tmp $TMPDIR")
            message = refusal(board)
            assert words in message and "--dir" in message, message
            assert b"psample-upload" not in board.run("ls -a $TMPDIR")


@plain_only
def test_each_dead_end_is_named_in_bounded_time():
    def bootloader():
        script = """while printf '=> '; read -r name rest; do
            [ -z "$name" ] || echo "Unknown command '$name' - try 'help'"; done"""
        with Console("u-boot", script=script) as board:
            assert "bootloader" in refusal(board)

    def silence():
        with Console("off") as board:
            board.cut()
            assert "no answer" in refusal(board)

    def wrong_baud_rate():
        with Console("fast") as board:
            board.up.damage = board.down.damage = lambda data: bytes(b | 0xe0 for b in data)
            assert "baud rate is probably wrong" in refusal(board)

    def busy():
        with Console("busy", script="while :; do echo working; sleep 1; done") as board:
            assert "no shell answers" in refusal(board)

    def pulled(how, words):
        with Console(how, baud=115200) as board:
            process = start(PSAMPLE, "serial", board.device, "install", "program",
                            stderr=subprocess.PIPE)
            wait_until(lambda: len(board.up.carried) > 8000, "the upload")
            getattr(board, how)()
            message = process.communicate(timeout=60)[1]
            assert process.returncode == 1 and words in message and "cable" in message, message
            board.wait_until_idle()
            assert not os.listdir(board.tmp)

    payload(100000)
    cases = [(bootloader,), (silence,), (wrong_baud_rate,), (busy,),
             (pulled, "cut", "gone silent"), (pulled, "unplug", "hung up")]
    with ThreadPoolExecutor(len(cases)) as pool:
        for case in [pool.submit(*case) for case in cases]:
            case.result()


def test_wrong_usage():
    payload()
    for status, words, arguments in (
            (2, "then 'install', 'get'", ["program"]),
            (2, "either a DEVICE", ["install"]),
            (2, "standard rate", ["program", "--baud", "1234", "install"]),
            (1, "not a terminal", ["program", "install"]),
            (1, "cannot open", ["absent", "install"]),
            (1, "cannot read absent", ["--via", "sh", "install", "absent"])):
        assert words in psample("serial", *arguments, status=status).stderr
