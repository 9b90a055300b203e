"""Names that no symbol table shows: Go's own, compressed ones, and a server's."""

import os
import shutil
import subprocess
from pathlib import Path

from binaries import (SOURCE, Elf, build, build_kernel, capture_of, functions, names_in, sstrip,
                      start_of, tool)
from harness import (PSAMPLE, ROOT, need, need_root, plain_only, psample, report, run, scratch,
                     skip, start, wait_until)

# Other releases of Go can be tried with GO=/path/to/go.
GO = os.environ.get("GO", "go")


def build_go(path, architecture, *flags):
    need(GO)
    run(GO, "build", *flags, "-o", path, ROOT / "tests/workloads/churn.go",
        env={**os.environ, "GOARCH": architecture, "GOCACHE": scratch().name, "CGO_ENABLED": "0"})
    return {code[-1]: name for name, code in functions(path)
            if code and name in ("main.main", "main.(*mill).turn", "runtime.mallocgc")}


@plain_only
def test_go_keeps_its_names_when_stripped():
    for board, *how in ("x86_64", "amd64"), ("mips", "mips"):
        names = build_go("whole", *how)
        assert len(names) == 3
        run(tool("strip", board), "whole", "-o", "stripped")
        capture_of(Elf("stripped").as_module("/bin/app"), [*names, 8])
        for copy in "whole", "stripped", sstrip("stripped", "bare"):
            assert names_in("--symbol-dir", copy) == {**names, 8: None}, (how, copy)


def test_minidebuginfo():
    need("xz")
    for board in "x86_64", "mips":
        whole = build("whole", "-rdynamic", board=board)
        objcopy = tool("objcopy", board)
        run(objcopy, "--only-keep-debug", whole, "mini")
        run(objcopy, "-S", "-K", "hidden", "mini")
        run("xz", "-f", "mini")
        run(objcopy, "-S", "--add-section", ".gnu_debugdata=mini.xz", whole, "app")
        names = {start_of(name, whole) + 4: name for name in ("hidden", "exported")}
        capture_of(Elf("app").as_module(Path("app").resolve()), names)
        assert names_in() == names
    text = psample("report", env={"PATH": "/nowhere"}).stdout
    assert "xz: No such file" in text and "exported" in text


def test_compressed_kernel_modules():
    for program in "xz", "gzip", "zstd":
        need(program)
        elf = build_kernel(f"{program}/wifi-core.ko", "armv7", "-r", "-Wl,--build-id")
        module = {2: 3, 3: "[wifi_core]", 10: 0xbf000000}
        identities = {4: elf.build_id()}, {}
        run(program, elf.path)
        Path(elf.path).unlink(missing_ok=True)
        Path(program, "other.ko.xz").write_text("never opened")
        for identity in identities:
            capture_of({**module, **identity}, [0x44, 0x84])
            assert names_in("--symbol-dir", program) == {0x44: "first", 0x84: "cold"}
            assert "unpack" not in str(report("--symbol-dir", program)["warnings"])
    Path("xz/wifi-core.ko.xz").write_text("damaged")
    assert "cannot unpack" in report("--symbol-dir=xz")["warnings"][0]


def test_debuginfod_gives_names_and_code():
    need("debuginfod", "debuginfod-find", "busybox")
    need_root()
    Path("served").mkdir()
    shutil.copy(SOURCE, "served")
    run("cc", "-O1", "-g", Path("served/named.c").resolve(), "-o", "served/app")
    capture_of(Elf("served/app").as_module("/bin/app"), [start_of("hidden", "served/app")])
    environment = {"PATH": os.environ["PATH"], "DEBUGINFOD_CACHE_PATH": os.path.abspath("cache")}
    # It cannot be told to listen on loopback alone, so it gets a network with nothing else.
    server = start("unshare", "-n", "sh", "-c", "busybox ip link set lo up && echo up && "
                   "exec debuginfod -F -d index -p 8002 served >/dev/null 2>&1",
                   env=environment, stdout=subprocess.PIPE)
    if not server.stdout.readline():
        skip("needs a network namespace")
    environment["DEBUGINFOD_URLS"] = "http://127.0.0.1:8002"
    enter = shutil.which("nsenter"), f"--net=/proc/{server.pid}/ns/net"

    def ask(*arguments):
        shutil.rmtree("cache", ignore_errors=True)
        return run(*enter, PSAMPLE, *arguments, env=environment).stdout

    wait_until(lambda: "hidden" in ask("report"), "the server's index")
    assert "the inlined line" in ask("annotate", "hidden")
    assert "imul" in ask("annotate", "hidden")
    capture_of(Elf(build("other", "-DSTEP=5")).as_module("/bin/app"), [0x1000])
    assert "DEBUGINFOD_URLS" not in ask("report")
    environment["DEBUGINFOD_URLS"] = "http://127.0.0.1:8003"
    assert "check the servers" in ask("report")
    environment["PATH"] = "/nowhere"
    assert "install debuginfod" in ask("report")
