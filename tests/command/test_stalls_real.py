"""Stalls as this machine's kernel tells of them."""

import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

from harness import (PSAMPLE, assert_likely, need, need_root, plain_only, psample, record, report,
                     start, wait_until, with_room)


def test_no_mount_is_left_behind():
    need_root()
    mounts = Path("/proc/mounts").read_text()
    # Several, since some kernels leave a wake-up untold now and then.
    sleeps = "sleep 0.03; " * 6
    result = record("--off-cpu", "--timeline", "sh", "-c", f"{sleeps}cat /proc/mounts")
    assert result.stdout == Path("/proc/mounts").read_text() == mounts
    assert "woken by a timer" in psample("report", "--format", "trace").stdout


def test_trigger_needs_a_flight_recording():
    for flags, words in ((["--trigger", 30], "give --last"),
                         (["--trigger", 2000, "--last", 1], "longer than the cycle"),
                         (["--trigger", "soon", "--last", 1], "give milliseconds"),
                         (["--trigger-limit", 2, "--last", 1], "needs --trigger")):
        assert words in psample("record", *flags, "true", status=2).stderr


@plain_only
def test_a_threaded_server():
    """Redis serves a request every 5 ms; one is a script that keeps its main thread busy."""
    need_root()
    need("redis-check-rdb")
    Path("redis-server").symlink_to(shutil.which("redis-check-rdb"))
    server = start("./redis-server", "--port", 0, "--unixsocket", "redis.sock", "--save", "",
                   stdout=subprocess.DEVNULL)
    client = socket.socket(socket.AF_UNIX)
    wait_until(lambda: not client.connect_ex("redis.sock"), "the server")
    Path("psample.data").unlink(missing_ok=True)
    recorder = start(PSAMPLE, "record", *with_room("-q", "--off-cpu", "--timeline"),
                     "-p", server.pid)
    wait_until(Path("psample.data").exists, "the recorder")
    for request in range(100):
        before = time.monotonic()
        client.send(b'EVAL "for i = 1, 2e7 do end" 0\r\n' if request == 50 else b"PING\r\n")
        client.recv(100)
        if request == 50:
            asked = before
        time.sleep(0.005)
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait(60) == 0
    client.send(b"SLOWLOG GET 128\r\n")
    logged = int(re.search(rb":(\d+)\r\n\*3\r\n\$4\r\nEVAL", client.recv(65536))[1]) / 1000
    stalls = report("--stalls")["stalls"]
    assert_likely({stall["tid"] for stall in stalls} == {server.pid}, "idle threads have none")
    stall = stalls[0]
    assert_likely(0 <= stall["start"] - asked < 0.001, f"{asked} {stall}")
    # The server's own log has the script alone, and not its waits for a CPU before and after.
    around = sum(part["ms"] for part in stall["parts"]
                 if part["state"] == "preempted" and "evalGenericCommand" not in part["stack"])
    assert_likely(abs(stall["ms"] - around - logged) < 1, f"{logged} {stall}")
    assert_likely(any("evalGenericCommand" in part["stack"] for part in stall["parts"]), stall)
