"""Boots Debian's kernels under QEMU, with BusyBox and the files under test.

    with Board("armv7", [psample("armv7")], packages=["lua5.4"]) as board:
        board.run("psample record lua5.4 -e 'for i = 1, 1e7 do end'")
        capture = board.read("psample.data")
"""
import base64
import contextlib
import fcntl
import functools
import os
import re
import select
import shlex
import shutil
import stat
import subprocess
import tempfile
import time
import tty
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BOARDS = ROOT / "boards"
NAMES = sorted(path.stem for path in BOARDS.glob("*.board"))
HOST_BUILD_SETTINGS = ("MAKEFLAGS", "CC", "CROSS_COMPILE", "CPPFLAGS", "CFLAGS",
                       "LDFLAGS", "DESTDIR", "PREFIX")
# The board's clock follows its instructions, 125 million a second, and so a
# busy host can make none of its timers late. Only AArch64 boots so with two CPUs,
# and they take long turns: a task on one can wait 200 ms while the other runs on.
STEADY_CLOCK = ("-icount", "shift=3", "-rtc", "clock=vm")

READY = b"@@ready"
SETUP = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/usr/local/bin:/bin HOME=/tmp
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
mkdir /dev/pts && mount -t devpts pts /dev/pts
for module in /lib/modules/*.ko; do [ ! -f $module ] || insmod $module; done
cd /tmp
"""
# Runs each line from the console as a script, and answers in base64.
SERVER = """
stty raw -echo
echo @@ready
while read -r script; do
    [ -n "$script" ] || continue
    echo "$script" | base64 -d >/run/script
    sh /run/script </dev/null >/run/out 2>/run/err
    echo "@@status $?"
    base64 /run/out; echo @@; base64 /run/err; rm /run/out /run/err
    echo @@end
done
"""
ANSWER = re.compile(rb"(.*)@@status (\d+)\n(.*)@@\n(.*)@@end", re.S)
UNWANTED = re.compile(r"DEBIAN|usr/share/(doc|man|locale|lintian)|.*/gconv")


def settings(board):
    """The keys and values of boards/NAME.board."""
    text = (BOARDS / f"{board}.board").read_text()
    return dict(re.findall(r"^(\w+) = (.*)$", text, re.M))


def missing_tool(board):
    """The program that building for the board or booting it lacks, if any."""
    keys = settings(board)
    tools = [keys["triple"] + "-gcc", *keys.get("qemu", "").split()[:1]]
    return next((tool for tool in tools if not shutil.which(tool)), None)


def user_mode(board):
    """The command that runs the board's programs on the host's kernel."""
    return ["qemu-" + settings(board)["triple"].split("-")[0]]


@contextlib.contextmanager
def build_folder(board):
    """build/BOARD, locked against the test files that run beside this one."""
    folder = ROOT / "build" / board
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


def clean_environment(**more):
    """Ours, without what was chosen for the host's build."""
    return {key: value for key, value in os.environ.items()
            if key not in HOST_BUILD_SETTINGS} | more


@functools.cache
def psample(board, mini=False):
    """Builds psample for the board and returns its path."""
    with build_folder(board) as folder:
        subprocess.run(["make", "-s", "-C", ROOT, f"BOARD={board}",
                        f"MINI={mini:d}"], env=clean_environment(),
                       stdout=subprocess.DEVNULL, check=True)
    return folder / ("psample-mini" if mini else "psample")


def compile_for(board, source, *flags, name=None, glibc=False):
    """Builds a program: static with musl, or linked to the package libc6."""
    compiler = ([settings(board)["triple"] + "-gcc"] if glibc
                else [BOARDS / "cc", board])
    parent = ROOT / "build" / board / "tests"
    parent.mkdir(parents=True, exist_ok=True)
    output = parent / (name or Path(source).stem)
    # Another test file may be reading the last build of the same program.
    unfinished = f"{output}.{os.getpid()}"
    subprocess.run([*compiler, "-O2", f"-I{ROOT}", "-o", unfinished,
                    "-D_GNU_SOURCE", ROOT / source, *flags], check=True)
    os.replace(unfinished, output)
    return output


@functools.cache
def fetch(archive, name):
    """The folder of an unpacked package; archive is SUITE/ARCHITECTURE."""
    return Path(subprocess.check_output([BOARDS / "debian", archive, name],
                                        text=True).strip())


def package(board, name):
    """The folder of a package, such as libc6-dbg, for the board's system."""
    return fetch(settings(board)["debian"], name)


def dependencies(folder):
    control = (folder / "DEBIAN/control").read_text()
    lines = re.findall(r"^(?:Pre-)?Depends:(.*)$", control, re.M)
    return re.findall(r"(?:^|,) ([\w.+-]+)", ",".join(lines))


def with_libraries(board, names):
    """The folders of these packages and of all the libraries they need."""
    names = list(names)
    for name in names:
        names += [needed for needed in dependencies(package(board, name))
                  if re.match("z?lib", needed) and needed not in names]
    return [package(board, name) for name in names]


def kernel_package(board, suite=None, flavour=None):
    archive, metapackage = settings(board)["kernel"].split()
    if suite:
        archive = suite + archive[archive.index("/"):]
    if flavour:
        metapackage = f"linux-image-{flavour}"
    return next(fetch(archive, name)
                for name in dependencies(fetch(archive, metapackage))
                if name.startswith("linux-image"))


def modules_in_load_order(kernel, names):
    """The modules' files, each after those it needs; built-ins have none."""
    files = {path.stem.replace("-", "_"): path for path in kernel.rglob("*.ko")}
    ordered = {}

    def visit(name):
        path = files.get(name.replace("-", "_"))
        if path and path not in ordered:
            needs = re.search(rb"\0depends=([^\0]*)", path.read_bytes())
            for needed in needs[1].decode().split(","):
                visit(needed)
            ordered[path] = True

    for name in names:
        visit(name)
    return list(ordered)


class Initramfs:
    """A root file system with /bin, /lib and /sbin merged into /usr."""

    def __init__(self):
        self.entries = {}
        for folder in "dev proc sys run mnt tmp".split():
            self.add(folder, b"", stat.S_IFDIR | 0o1777)
        for folder in "bin lib sbin".split():
            self.add(f"usr/{folder}", b"", stat.S_IFDIR | 0o755)
            self.add(folder, f"usr/{folder}".encode(), stat.S_IFLNK | 0o777)
        self.add("etc/passwd", b"root::0:0::/tmp:/bin/sh\n"
                 b"user::1000:1000::/tmp:/bin/sh\n")
        self.add("etc/group", b"root:x:0:\nuser:x:1000:\n")

    def add(self, name, data, mode=stat.S_IFREG | 0o755):
        name = re.sub(r"^(bin|lib|sbin)/", r"usr/\1/", name.lstrip("/"))
        parent = os.path.dirname(name)
        if parent and parent not in self.entries:
            self.add(parent, b"", stat.S_IFDIR | 0o755)
        self.entries[name] = (mode, data)

    def add_package(self, folder):
        for path in sorted(folder.rglob("*")):
            name = str(path.relative_to(folder))
            if UNWANTED.match(name):
                continue
            if path.is_symlink():
                self.add(name, bytes(path.readlink()), stat.S_IFLNK | 0o777)
            elif path.is_file():
                self.add(name, path.read_bytes())

    def write(self, out):
        """Writes the "newc" form of cpio."""
        entries = [*self.entries.items(), ("TRAILER!!!", (0, b""))]
        for inode, (name, (mode, data)) in enumerate(entries, 1):
            name = name.encode() + b"\0"
            fields = (inode, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0,
                      len(name), 0)
            for part in b"070701" + b"%08x" * 13 % fields + name, data:
                out.write(part + bytes(-len(part) % 4))
        out.flush()


class Machine:
    """What to boot: .command starts QEMU with the console on its stdio.

    files     host paths, which go to /usr/local/bin, or a dictionary from
              paths on the board to host paths or bytes
    packages  Debian's, with the libraries that they need
    system    the board whose BusyBox and packages to use, if not this one's
    modules   kernel modules, loaded before init goes on
    memory    MiB
    append    more of the kernel's command line
    suite     the release of Debian whose kernel boots, such as "bullseye"
    flavour   another of that release's kernels, such as "arm64-16k"
    image     a kernel's file, to boot in place of Debian's
    userland  a folder with BusyBox, in place of Debian's packages
    qemu      more arguments for QEMU, such as STEADY_CLOCK
    """

    def __init__(self, name, init, files=(), packages=(), modules=(),
                 system=None, memory=256, cpus=None, append="", suite=None,
                 flavour=None, image=None, userland=None, qemu=()):
        keys = settings(name)
        kernel = None if image else kernel_package(name, suite, flavour)
        root = Initramfs()
        for folder in [userland] if userland else with_libraries(
                system or name, ["busybox-static", *packages]):
            root.add_package(Path(folder))
        if not isinstance(files, dict):
            files = {f"usr/local/bin/{Path(path).name}": path for path in files}
        for path, source in files.items():
            root.add(path, source if isinstance(source, bytes)
                     else Path(source).read_bytes())
        if modules:
            for i, path in enumerate(modules_in_load_order(kernel, modules)):
                root.add(f"lib/modules/{i:02}-{path.name}", path.read_bytes())
        root.add("init", (SETUP + init).encode())
        self.initramfs = tempfile.NamedTemporaryFile(prefix="psample-root-")
        root.write(self.initramfs)
        self.command = [
            *keys["qemu"].split(), "-m", str(memory), "-smp",
            str(cpus or keys["cpus"]), "-no-reboot", "-nic", "none",
            "-display", "none", "-monitor", "none",
            "-chardev", "stdio,id=console,signal=off",
            "-serial", "chardev:console",
            "-kernel", str(image or next(kernel.glob("boot/vmlinu*"))),
            "-initrd", self.initramfs.name, "-append",
            f"console={keys['console']} loglevel=1 panic=-1 "
            f"cryptomgr.notests {append}", *qemu]


class Running:
    """A machine from power-on until kill(), or the end of a with block."""

    def __init__(self, machine, stdio, console=None):
        self.unread = b""
        with machine.initramfs:
            self.qemu = subprocess.Popen(machine.command, stdin=stdio,
                                         stdout=stdio)
            self.console = console or self.qemu.stdout.fileno()
            self.read_until(READY)

    def read_until(self, marker, timeout=180):
        """The console's output, up to and including the marker."""
        deadline = time.monotonic() + timeout
        while marker not in self.unread:
            if select.select([self.console], [], [], 1)[0]:
                self.unread += os.read(self.console, 1 << 16)
            elif self.qemu.stdin and self.qemu.poll() is None:
                # QEMU's Malta now and then sleeps through an interrupt; an empty line wakes it.
                os.write(self.qemu.stdin.fileno(), b"\n")
            if marker not in self.unread and (self.qemu.poll() is not None
                                              or time.monotonic() > deadline):
                self.kill()
                raise TimeoutError(f"the board did not print {marker}; its "
                                   f"last words: {self.unread[-2000:]}")
        before, _, self.unread = self.unread.partition(marker)
        return before + marker

    def kill(self):
        """Cuts the power."""
        self.qemu.kill()
        self.qemu.wait()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()


class Board(Running):
    """A board that runs scripts, in /tmp. Takes Machine's options."""

    def __init__(self, name, files=(), **options):
        self.name = name
        super().__init__(Machine(name, SERVER, files, **options),
                         subprocess.PIPE)

    def start(self, script):
        """Starts a script. It can write to /dev/console for read_until()."""
        self.qemu.stdin.write(base64.b64encode(script.encode()) + b"\n")
        self.qemu.stdin.flush()

    def run(self, script, status=0, user=False, timeout=120, text=True):
        """Runs a script, as root or an ordinary user, and checks its status
        unless that is None. Returns a CompletedProcess, whose .console is
        whatever went straight to the console meanwhile."""
        self.start(f"su user -c {shlex.quote(script)}" if user else script)
        console, code, *streams = ANSWER.match(
            self.read_until(b"@@end", timeout)).groups()
        out, err = map(base64.b64decode, streams)
        result = subprocess.CompletedProcess(
            script, int(code), out.decode(errors="replace") if text else out,
            err.decode(errors="replace"))
        result.console = console
        assert status in (None, result.returncode), f"{self.name}: {result}"
        return result

    def read(self, path):
        """The bytes of a file on the board."""
        return self.run(f"cat {shlex.quote(path)}", text=False).stdout


class TerminalBoard(Running):
    """A board with a shell, or a getty, on the terminal device .device."""

    def __init__(self, name, files=(), shell="setsid cttyhack sh", **options):
        self.master, self.slave = os.openpty()
        self.device = os.ttyname(self.slave)
        tty.setraw(self.slave)
        init = f"echo @@ready\nwhile :; do {shell}; done\n"
        super().__init__(Machine(name, init, files, **options), self.master,
                         self.slave)
        tty.setraw(self.slave)  # QEMU turns output processing on

    def __exit__(self, *exception):
        self.kill()
        os.close(self.master)
        os.close(self.slave)
