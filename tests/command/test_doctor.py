"""psample doctor on this machine; tests/board/test_doctor.py has the settings of kernels."""

import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

from binaries import Elf, build, sstrip
from harness import (PSAMPLE, PYTHON, need, need_perf_events, need_root, plain_only, psample, run,
                     start, wait_until)


def doctor(*arguments, under=(), program=PSAMPLE, status=None):
    """The checks by name and the modules by file name, once the text is seen to fit."""
    text = run(*under, program, "doctor", *arguments, status=status).stdout
    assert max(map(len, text.splitlines())) <= 80 and text.count("\n") <= 23, text
    found = json.loads(run(*under, program, "doctor", "--format=json", *arguments,
                           status=status).stdout)
    for check in found["checks"]:
        assert bool(check["remedy"]) == (check["status"] != "ok") and check["remedy"] in text
    return ({check["name"]: check for check in found["checks"]},
            {os.path.basename(module["path"]): module for module in found["modules"]})


def test_a_working_machine():
    need_perf_events()
    checks, modules = doctor(status=0)
    assert set(checks) == {"perf events", "privilege", "PMU", "timer", "highest rate",
                           "locked memory", "stack copies", "kernel names", "this folder"}
    for name in "perf events", "stack copies", "this folder":
        assert checks[name]["status"] == "ok", checks[name]
    assert not modules and not os.listdir()


@plain_only
def test_a_sandbox_that_refuses_perf_events():
    need("strace")
    checks, _ = doctor(status=1, under=("strace", "-o/dev/null", "-etrace=perf_event_open",
                                        "-einject=perf_event_open:error=EPERM"))
    assert checks["perf events"]["status"] == "fail"
    assert "seccomp" in checks["perf events"]["remedy"] and "ptrace" in checks


@plain_only
def test_missing_mounts_and_a_read_only_folder():
    need_root()
    need_perf_events()
    script = ('for folder in /proc /sys "$PWD"; do mount -t tmpfs -o ro none "$folder"; done; '
              'cd "$PWD" && exec "$@"')
    checks, _ = doctor(under=("unshare", "--mount", "sh", "-ec", script, "sh"), status=0)
    assert "mount -t proc" in checks["/proc"]["remedy"]
    assert "mount -t sysfs" in checks["/sys"]["remedy"]
    assert "CONFIG_KALLSYMS" in checks["kernel names"]["remedy"]
    assert "Read-only" in checks["this folder"]["finding"]
    assert "-o" in checks["this folder"]["remedy"]


def test_a_programs_modules():
    build("lib/libstripped.so", "-shared", "-fpic", "-s", "-Wl,--build-id=none")
    build("lib/libgone.so", "-shared", "-fpic")
    build("bin/app", "-Wl,--no-as-needed,-rpath,$ORIGIN/../lib", "-Llib", "-lstripped", "-lgone")
    os.remove("lib/libgone.so")
    _, modules = doctor("bin/app")
    assert modules["app"]["build_id"] == Elf("bin/app").build_id().hex()
    assert modules["app"]["names"] == "all" and "eh_frame" in modules["app"]["stacks"]
    assert modules["libstripped.so"]["names"] == "exported"
    assert modules["libstripped.so"]["build_id"] == ""
    assert "--symbol-dir" in modules["libstripped.so"]["remedy"]
    assert modules["libgone.so"]["names"] == "unread"
    assert modules["libc.so.6"]["names"] == "exported"
    _, modules = doctor(sstrip(build("router", "-static", board="mips"), "router"))
    assert (modules["router"]["names"], modules["router"]["stacks"]) == ("none", "instructions")


def test_a_script_stands_for_its_interpreter():
    Path("script").write_text("#!/usr/bin/env sh\ntouch ran\n")
    assert Path(shutil.which("sh")).resolve().name in doctor("./script")[1]
    assert not Path("ran").exists()


def test_a_process_and_a_terminal():
    """Its many modules are cut to one screen, and only there."""
    process = start(PYTHON, "-c", "import ssl, sqlite3, lzma, bz2, curses, mmap, sys;"
                    "code = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7); open('ready', 'w');"
                    "sys.stdin.read()", stdin=subprocess.PIPE)
    wait_until(Path("ready").exists, "Python")
    listed = json.loads(psample("doctor", "-p", process.pid, "--format=json", status=None).stdout)
    modules = {module["path"]: module for module in listed["modules"]}
    mapped = {line.split()[5] for line in Path(f"/proc/{process.pid}/maps").read_text().splitlines()
              if " r-xp " in line and "/" in line}
    assert set(modules) == mapped | {"[anon]"} and len(mapped) > 15
    assert "perf-PID.map" in modules["[anon]"]["remedy"]
    master, slave = pty.openpty()
    psample("doctor", "-p", process.pid, stdout=slave, status=None)
    os.write(slave, b"$ ")
    screen = b""
    while not screen.endswith(b"$ "):
        screen += os.read(master, 4096)
    assert b" more; " in screen and screen.count(b"\n") <= 23, screen.decode()


def test_bad_input_gets_one_line():
    os.mkfifo("pipe")
    Path("loop").write_text("#!./loop\n")
    for status, cause, *arguments in (
            (1, "No such file", "absent"), (1, "no ELF", "./pipe"), (1, "no ELF", "./loop"),
            (1, "there is none", "-p", 2**31 - 1), (2, "text or json", "--format", "xml")):
        result = psample("doctor", *arguments, status=status)
        assert cause in result.stderr and result.stderr.count("\n") == 1 and not result.stdout
