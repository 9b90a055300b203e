"""Runs the test_* functions of one file, and holds what those tests share.

Each test starts in an empty folder of its own, and whatever it started with
start() is ended after it.
"""

import functools
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PSAMPLE = os.environ.get("PSAMPLE", str(ROOT / "psample"))
SANITIZED = bool(os.environ.get("SANITIZE"))
PYTHON = sys.executable
RETRIES = 2
CRASHES = {signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV}

started = []


class Skip(Exception):
    pass


class Deviation(AssertionError):
    """A statistical comparison failed, as chance or a stalled virtual CPU can make it.

    The test starts again after this, and after nothing else.
    """


def skip(why):
    raise Skip(why)


def plain_only(test):
    """Marks a test that the sanitized pass has no reason to repeat."""
    test.plain_only = True
    return test


def end_started():
    """Ends the background commands. One that crashed fails the test."""
    ended = started[:]
    started.clear()
    for process in ended:
        process.kill()
        process.wait()
    for process in ended:
        assert -process.returncode not in CRASHES, f"{process.args} crashed"


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            skip(f"needs {program}; run 'make deps'")


def need_root():
    if os.geteuid() != 0:
        skip("needs root")


@functools.cache
def perf_refusal():
    result = run(PSAMPLE, "stat", "-e", "cpu-clock", "true", status=None)
    return result.stderr.strip() if result.returncode else None


def need_perf_events():
    if perf_refusal():
        skip(perf_refusal())


def run(*command, status=0, timeout=120, **options):
    """Runs a command to its end; status=None accepts any exit status, but no crash."""
    options.setdefault("stdout", subprocess.PIPE)
    options.setdefault("stderr", subprocess.PIPE)
    if options.setdefault("text", True):
        options.setdefault("errors", "replace")
    result = subprocess.run([str(word) for word in command], timeout=timeout, **options)
    assert status in (None, result.returncode), (
        f"{result.args} exited with {result.returncode}, not {status}:\n{result.stderr}")
    assert status or -result.returncode not in CRASHES, f"{result.args} crashed:\n{result.stderr}"
    assert "Sanitizer" not in str(result.stderr), result.stderr
    return result


def start(*command, **options):
    """Starts a command in the background."""
    options.setdefault("text", True)
    process = subprocess.Popen([str(word) for word in command], **options)
    started.append(process)
    return process


def psample(*arguments, **options):
    return run(PSAMPLE, *arguments, **options)


def with_room(*arguments):
    """Record's arguments, with rings that outlast a virtual CPU's stall unless they choose any.

    The default ones hold 60 ms of stack copies. test_load.py and the boards try those.
    """
    given = set(map(str, arguments))
    if given & {"-g", "--call-graph", "--off-cpu"} and not given & {"-m", "--memory", "--ptrace"}:
        if os.geteuid() == 0:
            return "-m", "16M", "--memory", f"{16 * os.cpu_count() + 16}M", *arguments
    return arguments


def record(*arguments, **options):
    need_perf_events()
    return psample("record", *with_room(*arguments), **options)


def report(*arguments):
    """The report as parsed JSON."""
    return json.loads(psample("report", "--format", "json", *arguments).stdout)


def folded(*arguments):
    """The report as {(comm, outermost, ..., innermost): count}."""
    stacks = {}
    for line in psample("report", "--format", "folded", *arguments).stdout.splitlines():
        stack, count = line.rsplit(" ", 1)
        frames = tuple(stack.split(";"))
        stacks[frames] = stacks.get(frames, 0) + int(count)
    return stacks


@functools.cache
def scratch():
    """A folder that lasts for the whole file, and that any user can read."""
    folder = tempfile.TemporaryDirectory(prefix="psample-built-")
    os.chmod(folder.name, 0o755)
    return folder


@functools.cache
def workload(name, *flags, compiler="cc"):
    """Builds tests/workloads/NAME.c, once for each set of flags; returns its path."""
    need(compiler)
    folder = Path(tempfile.mkdtemp(dir=scratch().name))
    folder.chmod(0o755)
    run(compiler, "-O1", "-g", "-D_GNU_SOURCE", "-pthread", f"-I{ROOT}", "-o", folder / name,
        ROOT / "tests/workloads" / f"{name}.c", *flags)
    return folder / name


def wait_until(condition, what, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def assert_likely(condition, what=""):
    """For a bound on a count of samples, or on a time.

    Not for a race: there, a wrong count now and then is the fault.
    """
    if not condition:
        raise Deviation(what)


def assert_near(got, want, share, what="", slack=0):
    assert_likely(abs(got - want) <= share * want + slack,
                  f"{what} {got} is not within {share:.0%} of {want}")


def stolen_ms():
    """The time so far in which a hypervisor ran something else.

    task-clock counts it, a process's CPU time does not, and it yields no samples.
    """
    return int(Path("/proc/stat").read_text().split()[8]) * 1000 / os.sysconf("SC_CLK_TCK")


def try_once(test):
    # A browser's helpers still write there after it has ended.
    with tempfile.TemporaryDirectory(prefix="psample-test-", ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        try:
            test()
        finally:
            os.chdir(ROOT)
            end_started()


def try_as_allowed(label, test):
    for _ in range(RETRIES):
        try:
            return try_once(test)
        except Deviation as deviation:
            place = [frame for frame in traceback.extract_tb(deviation.__traceback__)
                     if frame.filename != __file__][-1]
            print(f"RETRY {label}: line {place.lineno} of {Path(place.filename).name}: {deviation}"
                  .splitlines()[0][:300])
    try_once(test)


def run_test(label, test):
    began = time.monotonic()
    try:
        try_as_allowed(label, test)
        print(f"ok {label} ({time.monotonic() - began:.1f} s)")
    except Skip as why:
        print(f"SKIP {label}: {why}")
    except Exception:
        print(f"FAIL {label}")
        print("    " + traceback.format_exc().strip().replace("\n", "\n    "))
    sys.stdout.flush()


def main(path, only=""):
    sys.path.insert(0, str(Path(path).resolve().parent))
    sys.path.append(str(ROOT / "tests/board"))
    for name in ("MAKEFLAGS", "MAKELEVEL", "MFLAGS", "SANITIZE", "T"):
        os.environ.pop(name, None)
    # A shell starts its background jobs with Ctrl-C ignored, and the tests would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # A report is then a crash, whoever reads the command's stderr and whatever status is due.
    os.environ["ASAN_OPTIONS"] = os.environ["UBSAN_OPTIONS"] = "abort_on_error=1"
    spec = importlib.util.spec_from_file_location(Path(path).stem, Path(path).resolve())
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for name, test in list(vars(module).items()):
        if name.startswith("test_") and only in name:
            if not (SANITIZED and hasattr(test, "plain_only")):
                run_test(f"{path}: {name}", test)


if __name__ == "__main__":
    # The tests import this file by name; share one copy with them.
    import harness
    harness.main(*sys.argv[1:])
