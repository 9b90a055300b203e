"""A serial cable between two pseudo-terminals, and shells to put at its far end."""
import contextlib
import fcntl
import itertools
import os
import random
import select
import shutil
import subprocess
import termios
import threading
import time
import tty
from pathlib import Path

from harness import need, start, wait_until

BYTES_A_SECOND = 115200 // 10

# What OpenWrt's BusyBox lacks.
POOR = ("base64", "uudecode", "od", "stty")


def noise(one_in, seed=1):
    """Damages one byte in so many: drops it, or turns it into any other."""
    chance = random.Random(seed)

    def damage(data):
        return b"".join(chance.randbytes(chance.randrange(2)) if not chance.randrange(one_in)
                        else data[i:i + 1] for i in range(len(data)))
    return damage


def kernel_messages(interval):
    """Prints a message after every so many bytes, wherever in a line that is."""
    passed = itertools.count(1)

    def damage(data):
        return b"".join(data[i:i + 1] + b"[   12.345678] usb 1-1: reset device #2\r\n"
                        * (next(passed) % interval == 0) for i in range(len(data)))
    return damage


class Direction:
    """One of a cable's two wires. .carried is all that was put on it."""

    def __init__(self, source, sink, baud):
        self.source, self.sink, self.baud = source, sink, baud
        self.carried = b""
        self.damage = bytes
        self.connected = True
        self.thread = threading.Thread(target=self.relay, daemon=True)
        self.thread.start()

    def relay(self):
        free_at = 0
        while self.connected:
            if not select.select([self.source], [], [], 0.05)[0]:
                continue
            data = os.read(self.source, self.baud // 1000 if self.baud else 256)
            self.carried += data
            if self.baud:
                # A late start is made up for, as a UART's FIFO would.
                free_at = max(free_at, time.monotonic() - 0.005) + len(data) * 10 / self.baud
                time.sleep(max(0, free_at - time.monotonic()))
            data = self.damage(data)
            while data and self.connected:
                if select.select([], [self.sink], [], 0.05)[1]:
                    with contextlib.suppress(BlockingIOError):
                        data = data[os.write(self.sink, data):]

    def stop(self):
        self.connected = False
        self.thread.join()


class Cable:
    """Leads from the terminal device .device to a descriptor on the board's side."""

    def __init__(self, board, baud=None):
        self.master, self.slave = os.openpty()
        self.device = os.ttyname(self.slave)
        tty.setraw(self.slave)
        os.set_blocking(self.master, False)
        os.set_blocking(board, False)
        self.up = Direction(self.master, board, baud)
        self.down = Direction(board, self.master, baud)

    def type(self, text):
        os.write(self.slave, text.encode())

    def expect(self, text, since=0):
        wait_until(lambda: text.encode() in self.down.carried[since:], repr(text))

    def cut(self):
        """Pulls the wires out of the board."""
        self.up.stop()
        self.down.stop()

    def unplug(self):
        """Pulls the adapter out of the host."""
        self.cut()
        if self.master:
            os.close(self.master)
            os.close(self.slave)
            self.master = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.unplug()


def start_on_terminal(*command, **options):
    """Starts a session on a new terminal. Returns the process, the master and the slave."""
    master, slave = os.openpty()
    process = start("setsid", "--ctty", *command, stdin=slave, stdout=slave, stderr=slave,
                    **options)
    return process, master, slave


def busybox_without(applets, program):
    """A BusyBox in which those applets have other names: it runs its own whatever PATH is."""
    program = Path(program).read_bytes()
    start = program.index(b"\0[[\0")
    table = program[start:start + 4096]
    for name in (applet.encode() for applet in applets):
        assert b"\0%s\0" % name in table
        table = table.replace(b"\0%s\0" % name, b"\0%s%c\0" % (name[:-1], name[-1] + 1))
    return program[:start] + table + program[start + len(table):]


class Console(Cable):
    """A stand-in for a board: a BusyBox shell of this machine, whose /tmp is .tmp.

    lacks   applets to take away
    script  what runs on the console, in place of an interactive shell
    under   a command to run that with
    """

    def __init__(self, name="board", baud=None, lacks=(), script=None, under=()):
        need("busybox")
        self.root = Path(name).resolve()
        self.tmp, self.bin = self.root / "tmp", self.root / "bin"
        self.tmp.mkdir(parents=True)
        self.bin.mkdir()
        # Were it open here when another thread forks, running it would give ETXTBSY.
        subprocess.run(["install", "/dev/stdin", self.bin / "busybox"], check=True,
                       input=busybox_without(lacks, shutil.which("busybox")))
        (self.bin / "sh").symlink_to("busybox")
        self.shell, self.far_end, self.terminal = start_on_terminal(
            *under, "env", "-i", f"PATH={self.bin}", f"TMPDIR={self.tmp}", "PS1=board# ",
            f"HOME={self.root}", "sh", *(["-c", script] if script else []), cwd=self.root)
        super().__init__(self.far_end, baud)
        if not script:
            self.expect("board# ")

    def modes(self):
        return termios.tcgetattr(self.terminal), fcntl.fcntl(self.terminal, fcntl.F_GETFL)

    def run(self, command):
        """Types a command at the prompt; returns what the console showed until it ended."""
        since = len(self.down.carried)
        self.type(f"{command}; echo done$((6*7))\n")
        wait_until(lambda: b"board# " in self.down.carried[since:].partition(b"done42")[2],
                   f"the end of {command}")
        return bytes(self.down.carried[since:])

    def wait_until_idle(self):
        pid = str(self.shell.pid)
        listing = ["ps", "-o", "pid=", "-s", pid]
        wait_until(lambda: subprocess.check_output(listing, text=True).split() == [pid],
                   "the shell to be alone on its console", seconds=30)

    def __exit__(self, *exception):
        self.unplug()
        os.close(self.far_end)
        os.close(self.terminal)
