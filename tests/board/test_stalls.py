"""Planted stalls on emulated boards, against the program's own log."""
import re
from pathlib import Path

import emulator
import rig
from harness import assert_likely, psample, report

KINDS = "lock burst rival late faults fsync"


def boot(name):
    rig.need_boards(name)
    planted = emulator.compile_for(name, "tests/workloads/planted.c", "-pthread")
    bus, device = ("pci", "pci") if name == "mipsel" else ("mmio", "device")
    Path("disk").write_bytes(bytes(8 << 20))
    qemu = ["-drive", "file=disk,format=raw,if=none,id=disk,cache=unsafe",
            "-device", f"virtio-blk-{device},drive=disk"]
    # An idle board keeps the host's time, and so its timers come late. ARM can skip
    # its idling; that hangs MIPS, which is kept busy instead.
    if name != "mipsel":
        qemu += ["-icount", "sleep=off"]
    board = rig.boot(name, files=[planted], modules=[f"virtio_{bus}", "virtio_blk"], qemu=qemu)
    if name == "mipsel":
        board.run("while :; do :; done >/dev/null 2>&1 & renice -n 19 -p $!")
    return board


def fetch(board, path):
    Path("psample.data").write_bytes(board.read(path))


def each_kind_is_explained(board):
    """The rival is no part of the target, and has gone by the end."""
    log = board.run(f"""ln -sf /dev/vda planted.log
        planted 1 none none none none {KINDS} & sleep 0.1
        psample record --off-cpu --timeline -p $!; ! grep tracefs /proc/mounts""").stdout
    fetch(board, "psample.data")
    data = report("--stalls", "-c", "control,config")
    stalls = {}
    for kind, start, ms in map(str.split, log.splitlines()[4:]):
        [stall] = [it for it in data["stalls"] if abs(it["start"] - float(start)) < 0.001]
        assert_likely(abs(stall["ms"] - float(ms)) < 1 and 2 <= stall["usual_ms"] < 3, (stall, ms))
        stalls[kind] = stall["parts"][0]
    assert_likely(len(data["stalls"]) == len(stalls) == 6, data["stalls"])
    lock = stalls["lock"]
    assert lock["state"] == "blocked" and "read_setpoint" in lock["stack"], lock
    assert lock["by"]["comm"] == "config" and "flush_config" in lock["by"]["stack"], lock
    assert lock["by"]["by"]["comm"] == "[timer]", lock
    assert stalls["burst"]["state"] == "running" and "crunch" in stalls["burst"]["stack"], stalls
    for part in (stalls["rival"], stalls["late"]):
        assert part["state"] == "preempted" and part["by"]["comm"] == "rival", part
    assert "save_log" in stalls["fsync"]["stack"], stalls
    assert any(part["state"] == "blocked" and "fsync" in part["stack"] and part["by"]
               for stall in data["stalls"] for part in stall["parts"]), data["stalls"]
    text = psample("report", "--stalls").stdout
    assert "touch_pages > a page fault" in text, text
    # Of waits alone: from an interrupt, ARM's kernel now and then walks on into its data.
    assert "[kernel]+" not in str([lock, stalls["late"]]), stalls
    [loop] = data["cycles"]
    # These kernels preempt no system call, so a long one of the recorder's delays the loop.
    cycles = report("--stalls", "--deadline", 3.8, "-c", "control")["stalls"]
    assert_likely(len(cycles) == 6, cycles[6:])
    latency = loop["latency_ms"]
    assert_likely(latency["median"] < 0.5 and abs(latency["worst"] - stalls["late"]["ms"]) < 0.01,
                  loop)


def a_wake_up_while_attaching_makes_no_endless_wait(board):
    """Two threads wait for 30 ms. Each try meets their loop in another phase."""
    said = board.run("""planted 1000 none >/dev/null &
        for ms in $(seq 10); do
            usleep ${ms}000; psample record --off-cpu --timeline -p $! --duration 0.03
        done; kill $!""").stderr
    waiting = list(map(int, re.findall(r"(\d+) waiting", said)))
    assert len(waiting) == 10 and max(waiting) < 10000, said


def without_privilege_times_remain(board):
    result = board.run("""echo 2 >/proc/sys/kernel/perf_event_paranoid
        su user -c 'psample record --off-cpu --timeline -o user.data planted 1 lock burst'""")
    assert "wake-ups are not traced" in result.stderr
    fetch(board, "user.data")
    data = report("--stalls")
    lock, burst = sorted(data["stalls"], key=lambda stall: stall["start"])
    for stall, line in zip((lock, burst), result.stdout.splitlines()):
        # With no wake-ups, a cycle begins when it gets the CPU, which the recorder may have had.
        due, ms = map(float, line.split()[1:])
        delay = 1000 * (stall["start"] - due)
        assert_likely(0 <= delay < 10 and abs(delay + stall["ms"] - ms) < 1, (stall, line))
    assert lock["parts"][0]["state"] == "blocked" and not lock["parts"][0]["by"], lock
    assert "crunch" in burst["parts"][0]["stack"] and "record as root" in str(data["warnings"])


def trigger_saves_a_bounded_number(board):
    result = board.run("""psample record --last 1 --trigger 30 --trigger-limit 2 -o /tmp/flight \\
        planted 3 none lock none; ls /tmp/flight*""")
    lines = result.stdout.splitlines()
    assert lines[9:] == ["/tmp/flight", "/tmp/flight.1", "/tmp/flight.2"], result
    for save, line in ((1, lines[1]), (2, lines[4])):
        fetch(board, f"/tmp/flight.{save}")
        assert any(abs(stall["start"] - float(line.split()[1])) < 0.001
                   for stall in report("--stalls")["stalls"]), line
    log = board.run(
        "psample record --last 1 --trigger 30 --console planted 1 none burst none none").stdout
    Path("log").write_text(log)
    [stall] = report("--stalls", "-c", "control", "--capture", 1, "log")["stalls"]
    start, ms = map(float, re.search(r"burst (\S+) (\S+)", log).groups())
    assert abs(stall["start"] - start) < 0.001 and abs(stall["ms"] - ms) < 1, (stall, start, ms)
    assert "crunch" in stall["parts"][0]["stack"]


def trigger_saves_a_cycle_that_never_ends(board):
    for kind, state, where in ("deadlock", "blocked", "sem_"), ("livelock", "running", "spin"):
        # The recorder must outrank a real-time loop that never lets go of the only CPU.
        result = board.run(f"""psample record -r 30 --last 0.6 --trigger 30 --duration 1.2 \\
            -o /tmp/{kind} planted 1 none {kind}; ls /tmp/{kind}.*""")
        assert result.stdout.split()[-1:] == [f"/tmp/{kind}.1"], result
        fetch(board, f"/tmp/{kind}.1")
        stall = report("--stalls")["stalls"][0]
        part = stall["parts"][0]
        assert not stall["finished"] and part["state"] == state, stall
        assert any(where in frame for frame in part["stack"]), stall


rig.add_tests(globals(), "armv7", lambda: boot("armv7"),
              [each_kind_is_explained, without_privilege_times_remain,
               trigger_saves_a_bounded_number, trigger_saves_a_cycle_that_never_ends])
rig.add_tests(globals(), "mipsel", lambda: boot("mipsel"),
              [each_kind_is_explained, a_wake_up_while_attaching_makes_no_endless_wait])
