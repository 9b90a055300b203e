"""Usage: make survey [T='BOARD... PROGRAM...']

Prints the table of whole stacks in docs/stacks.md: psample and perf sample the same run of each
program in firmware.py. Their stacks stay in build/BOARD/survey. PERF=0 leaves perf out.
"""
import os
import re
import shlex
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import emulator  # noqa: E402
import firmware  # noqa: E402
import harness  # noqa: E402
import stacks  # noqa: E402

BOARDS = ("armv7", "aarch64", "mipsel")
SECONDS = int(os.environ.get("STACK_SECONDS", 3))
WITH_PERF = os.environ.get("PERF") != "0"
# Graphics drivers are large, and nothing here draws.
LIBRARY = re.compile(r"(z?lib|ocl-icd)(?!.*(mesa|-data|-common$))|lib(luajit|tirpc).*")
MOUNT = """
mount -t ext4 /dev/vda /mnt
for folder in dev proc sys; do mount -o rbind /$folder /mnt/$folder; done
mount -t tmpfs -o mode=755 tmp /mnt/tmp
cp /usr/local/bin/psample /mnt/usr/bin
cp /etc/passwd /etc/group /mnt/etc
echo nobody::65534:65534::/: | tee -a /mnt/etc/passwd >>/mnt/etc/group
chroot /mnt /bin/busybox --install -s /bin
# Reading the kernel's symbols would take most of the time.
sysctl kernel.kptr_restrict=2
"""


def fetch_all(board):
    """The folders of the programs' packages, of perf's, and of their libraries."""
    names = ["linux-perf", *(name for program in firmware.PROGRAMS.values()
                             for name in program.packages.split())]
    for name in names:
        names += [needed for needed in emulator.dependencies(emulator.package(board, name))
                  if LIBRARY.match(needed) and needed not in names]
    return [emulator.package(board, name) for name in dict.fromkeys(names)]


def make_disk(board, image):
    """These programs are too large for an initramfs."""
    with tempfile.TemporaryDirectory(dir=image.parent) as root:
        for folder in "dev proc sys tmp etc".split():
            Path(root, folder).mkdir()
        for folder in fetch_all(board):
            harness.run("cp", "-afl", f"{folder}/.", root)
        # Packages' scripts would make these two known to the loader.
        for library in Path(root).glob("usr/lib/*/*/lib[bl][la][ap]*.so.3"):
            (library.parents[1] / library.name).symlink_to(library.relative_to(library.parents[1]))
        harness.run("/sbin/mke2fs", "-qF", "-t", "ext2", "-d", root, image, "1G")


def run(board, script):
    script = f"cd /tmp; export PATH=/usr/bin:/usr/sbin:/bin\n{script}"
    return board.run(f"chroot /mnt /bin/sh -c {shlex.quote(script)}", timeout=900).stdout


def profile(board, program, seconds):
    """Leaves psample.data and perf.data on the board."""
    copy = 32768 if board.name == "aarch64" else 16384
    # Where psample asks for build IDs in mappings and perf does not, perf aborts.
    perf = ("perf record -q -N --buildid-mmap --no-bpf-event --user-callchains -e cpu-clock "
            f"-F 49 --proc-map-timeout 600000 --call-graph dwarf,{copy} -p $busy --")
    load = f"while :; do {program.load or 'sleep 9'}; done"
    run(board, f"""
        setsid sh -c {shlex.quote('exec ' + program.command)} >/dev/null 2>log & busy=$!
        setsid sh -c {shlex.quote(load)} >/dev/null 2>&1 & load=$!
        while [ "{program.ready}" ] && kill -0 $busy && ! grep -q "{program.ready}" log; do
            sleep 1
        done
        sleep {program.warm_up}
        {perf * WITH_PERF} psample record -g -F 499 -r 1 -p $busy --duration {seconds}
        status=$?
        kill -9 -$busy -$load || tail log >&2
        exit $status""")


def perf_share(board, listing):
    """A stack is whole if it reaches the code that starts a program or a thread."""
    libc = next(emulator.package(board.name, "libc6").glob("lib/*/libc.so.6"))
    clone = int(re.search(r"(\w+) +\d+ FUNC.* __clone@",
                          harness.run("readelf", "-W", "--dyn-syms", libc).stdout)[1], 16)
    loader = next(libc.parent.glob("ld*.so.*"))
    start = int(re.search(r"Entry point address: +(\w+)",
                          harness.run("readelf", "-h", loader).stdout)[1], 16) & ~1

    def is_whole(frames):
        address, outermost = frames[-1]
        return (any("__libc_start_main" in rest for _, rest in frames)
                or "/ld" in outermost and 0 <= int(address, 16) - start < 256
                or "/libc.so" in outermost and 0 <= int(address, 16) - clone < 256)

    text = run(board, "perf script --kallsyms /dev/null --no-inline --max-stack 1024 "
                      "-F tid,ip,sym,dso")
    listing.write_text(text)
    samples = [re.findall(r"^\t *(\w+) (.*)", sample, re.M) for sample in text.split("\n\n")[:-1]]
    whole = sum(bool(frames) and is_whole(frames) for frames in samples)
    return f"{100 * whole / len(samples):.0f}" if samples else "–"


def measure(board, name, capture):
    for seconds in SECONDS, 4 * SECONDS:
        profile(board, firmware.PROGRAMS[name], seconds)
        capture.write_bytes(board.read("/mnt/tmp/psample.data"))
        found = harness.folded(capture)
        if sum(found.values()) >= 200:
            break
    whole = 1 - stacks.share(found, stacks.is_incomplete)
    cell = f"{100 * whole:.1f}"
    if WITH_PERF:
        cell += " / " + perf_share(board, capture.with_suffix(".perf"))
    print(f"{board.name} {name}: {cell}, of {sum(found.values())} samples; "
          f"{stacks.share(found, lambda stack: '[gap]' in stack):.1%} with a gap"
          + stacks.listing(found, stacks.is_incomplete), file=sys.stderr)
    return cell


def column(name, programs):
    folder = emulator.ROOT / "build" / name / "survey"
    folder.mkdir(parents=True, exist_ok=True)
    disk = folder / "disk"
    make_disk(name, disk)
    with emulator.Board(name, [emulator.psample(name)], memory=512,
                        modules=["virtio_pci", "virtio_blk", "crc32c_generic", "ext4"],
                        qemu=["-drive", f"file={disk},format=raw,if=virtio"]) as board:
        disk.unlink()
        board.run(MOUNT)
        run(board, firmware.SETUP)
        for program in programs:
            try:
                yield measure(board, program, folder / f"{program.split(',')[0]}.data")
            except (AssertionError, ZeroDivisionError) as error:
                print(f"{name} {program}: {str(error)[-600:]}", file=sys.stderr)
                yield "failed"


def main(words):
    boards = [name for name in BOARDS if name in words] or BOARDS
    programs = [name for word in words for name in firmware.PROGRAMS
                if name.split(",")[0] == word] or list(firmware.PROGRAMS)
    columns = [list(column(board, programs)) for board in boards]
    for row in ["Program", *boards], ["---"] + ["--:"] * len(boards), *zip(programs, *columns):
        print("|", " | ".join(row), "|")
    return any("failed" in cells for cells in columns)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
