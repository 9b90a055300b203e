"""What was released keeps working. Programs rely on all this, so lines are only ever added."""

import hashlib
import json
import re

from harness import ROOT, need, plain_only, psample, run

CAPTURE = ROOT / "tests/fixtures/version1.data"

# Each word is one flag's spellings; "=" marks those that take a value.
TARGET = "-p,--pid= -t,--tid= -a,--all-cpus -C,--cpu= --duration= -e,--event= --strict"
SAMPLING = f"{TARGET} -F,--freq= -c,--count= -g --call-graph= -m,--mmap-pages= --memory="
NAMES = "-d,--dsos= -S,--symbols= --symbol-dir= --no-demangle --format= --rows="
FLAGS = {
    "record": f"""{SAMPLING} -o,--output= --console --timeline --off-cpu --last= --background
                  --ptrace -r,--realtime= -q,--quiet""",
    "top": f"{SAMPLING} -d,--delay= -E,--entries= --stdio",
    "stat": f"{TARGET} -I,--interval-print= -x,--field-separator= -o,--output=",
    "report": f"""{NAMES} -i,--input= -o,--output= -s,--sort= --children --no-children --bottom-up
                  --callers= --callees= --percent-limit= -c,--comms= --pid= --tid= -C,--cpu=
                  --state= --time= --lines --addr2line= --capture= --save=""",
    "diff": f"{NAMES} --fail-above= --per-second -C,--comms=",
    "serial": "--baud= --via= --login= --dir=",
    "doctor": "-p,--pid= --format=",
}
UNLISTED_FLAGS = {
    **dict.fromkeys(("record", "top", "stat", "diff"), "-f,--force"),
    "report": "-f,--force --comm= --module= --function= -n,--show-nr-samples --stdio",
}

# test_library.py runs the examples; these sums leave out their comments and layout.
EXAMPLES = {
    "count.c": "df063534dd24d7e4",
    "daemon.c": "d3cd55067f4738e6",
    "deadline.c": "d7552a7b13cc1414",
    "primes.c": "ff4d6f117b930ccf",
    "self.c": "f80036995e1654e6",
    "stream.c": "8b47d0ef230320c5",
}


@plain_only
def test_the_api_has_its_offsets_types_and_values():
    pins = "-Wall", "-Werror", f"-I{ROOT}", ROOT / "tests/command/released_api.c"
    run("gcc", "-std=c99", "-DPSAMPLE_IMPLEMENTATION", "-xc", "-c", ROOT / "psample.h")
    for compiler in (["gcc", "-std=c99"], ["g++", "-std=c++17"]):
        run(*compiler, *pins, "psample.o")
        assert run("./a.out").stdout.split() == psample("--version").stdout.split()[1:]
    for compiler in ("arm-linux-gnueabihf-gcc", "mips-linux-gnu-gcc", "aarch64-linux-gnu-gcc"):
        need(compiler)
        run(compiler, *pins, "-fsyntax-only")


@plain_only
def test_the_examples_are_unchanged():
    for name, digest in EXAMPLES.items():
        code = re.sub(r"(?s)/\*.*?\*/|\s", "", (ROOT / "examples" / name).read_text())
        assert hashlib.sha256(code.encode()).hexdigest().startswith(digest), name


@plain_only
def test_every_flag_is_still_taken():
    for command, flags in FLAGS.items():
        listed = psample("help", command).stdout
        for flag in flags.split():
            assert f" {flag.rstrip('=').replace(',', ', ')} " in listed, (command, flag)
        for flag in f"{flags} {UNLISTED_FLAGS.get(command, '')}".split():
            for spelling in flag.rstrip("=").split(","):
                if flag.endswith("="):
                    assert "needs a value" in psample(command, spelling, status=2).stderr
                else:
                    assert psample(command, spelling, "--help").stdout == listed


@plain_only
def test_every_format_and_sort_key_is_still_taken():
    for name in ("text", "tree", "json", "folded", "svg", "pprof", "perf"):
        psample("report", "--format", name, "-o", name, CAPTURE)
    for key in ("comm", "pid", "tid", "cpu", "state", "dso", "symbol"):
        psample("report", "--sort", key, CAPTURE)


def assert_members(got, kind, names):
    assert all(isinstance(got.get(name), kind) for name in names.split()), got


def json_of(command, *arguments):
    return json.loads(psample(command, "--format", "json", *arguments, status=None).stdout)


def test_json_keeps_its_members():
    """test_report_real.py holds the rest of the report against version1.json."""
    group = json_of("report", "-s", "comm,pid,tid,cpu,state,dso,symbol", CAPTURE)["groups"][0]
    assert_members(group, int, "self total pid tid cpu running blocked preempted")
    assert_members(group, str, "comm state module name")

    diff = json_of("diff", CAPTURE, CAPTURE)
    assert (diff["unit"], diff["per_second"], diff["warnings"]) == ("nanoseconds", False, [])
    for side in (diff["old"], diff["new"]):
        assert_members(side, str, "event command")
        assert (side["samples"], side["seconds"]) == (22, 2.547)
    for row in (diff["total"], diff["functions"][0]):
        assert_members(row, str, "name module")
        assert_members(row, bool, "noise cost_noise fails")
        assert (row["old"], row["new"], row["share_change"]) == (22, 22, 0)
        assert row["old_cost"] == row["new_cost"] == 1157894716

    doctor = json_of("doctor", "/bin/sh")
    assert_members(doctor["checks"][0], str, "name status finding remedy")
    assert_members(doctor["modules"][0], str, "path names build_id stacks remedy")
    assert {check["name"] for check in doctor["checks"]} >= {
        "perf events", "privilege", "PMU", "timer", "highest rate", "locked memory",
        "stack copies", "kernel names", "this folder"}
