"""The exports, as go tool pprof, perf and FlameGraph read them."""

import gzip
import os
import re
from collections import Counter
from pathlib import Path

from captures import BLOCKED, CLOCK, KERNEL, ODD_NAMES, OFF_CPU, STACKS, TIMELINE, Capture, Count
from harness import need, psample, run

BOARD = [Count("main;parse;libc.so:memcpy", 50), Count("main;libc.so:0x1230", 7, "helper", 10, 11),
         Count("main;[kernel]:sys_write;[wifi]:transmit", 20, cpu=1, state=KERNEL),
         Count("[incomplete];parse", 3, "other", 12, 12)]
WAITING = [Count("main;work", 25), Count("main;nap", 75, state=BLOCKED)]


def pprof(*arguments):
    need("go")
    psample("report", "-o", "out.pb.gz")
    result = run("go", "tool", "pprof", *arguments, "out.pb.gz",
                 env={"PATH": os.environ["PATH"], "HOME": os.getcwd()})
    return result.stdout


def perf(*arguments):
    need("perf")
    psample("report", "-o", "perf.data")
    result = run("perf", *arguments, "-i", "perf.data",
                 env={"PATH": os.environ["PATH"], "HOME": os.getcwd()})
    assert not result.stderr, result.stderr
    return result.stdout


def perf_rows(*arguments):
    lines = perf("report", "--stdio", "--no-children", "-g", "none", "-n", *arguments).splitlines()
    return [line.split()[1:] for line in lines if line.strip() and line[0] != "#"]


def test_folded_in_flamegraph():
    script = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
    need("perl", script)
    Capture().slice(BOARD + [Count([f"app:{name}"], 2) for name in ODD_NAMES]).save()
    result = run("perl", script, input=psample("report", "--format", "folded").stdout)
    assert "all (100 samples" in result.stdout and "memcpy (50 samples" in result.stdout
    assert "Ignored" not in result.stderr


def test_pprof():
    Capture().chunk("W", b"a warning").slice(BOARD).save()
    top = pprof("-top", "-sample_index=0")
    assert "Total samples = 80" in top and "File: app" in top and "a warning" in top
    assert re.search(r"cum%\n +50 62.50% .* memcpy\n", top)
    assert re.search(r" 77 96.25%  main\n", top)
    raw = pprof("-raw")
    assert "samples/count cpu/nanoseconds" in raw and " 50   50000000: " in raw
    assert f"/firmware/libc.so {b'libc.so'.hex()}" in raw
    assert re.search(r"comm:\[helper\]\s+pid:\[10\] tid:\[11\]", raw)


def test_pprof_of_waiting_and_of_other_events():
    Capture(flags=STACKS | CLOCK | OFF_CPU).slice(WAITING).save()
    assert "Total samples = 25" in pprof("-top", "-sample_index=0")
    assert re.search(r"Type: wall(?s:.*)75ms 75.00% .* nap\n", pprof("-top"))
    Capture("page-faults", flags=0).slice([Count("f", 4, weight=400)]).save()
    assert re.search(r"Type: page-faults(?s:.*)400   100% .* f\n", pprof("-top"))


def test_pprof_of_many_and_odd_names():
    names = [f"app:{name}" for name in (*ODD_NAMES, *(f"f{i}" * 30 for i in range(2000)))]
    Capture().slice([Count([name]) for name in names]).save()
    assert f"Total samples = {len(names)}" in pprof("-top", "-sample_index=0")
    assert b"bad\\xff" in gzip.decompress(Path("out.pb.gz").read_bytes())


def test_perf_with_no_file_of_the_board():
    Capture().slice(BOARD).save()
    assert perf_rows() == [
        ["50", "app", "libc.so", "[.]", "memcpy"], ["20", "app", "[wifi]", "[k]", "transmit"],
        ["7", "helper", "libc.so", "[.]", "libc.so+0x1230"], ["3", "other", "app", "[.]", "parse"]]
    samples = Counter(" ".join(re.sub(r"\t *\w+ ", "", sample).split()[:3]) + ":" +
                      ";".join(re.findall(r"\t *\w+ (\S+)", sample))
                      for sample in perf("script", "-F", "comm,tid,cpu,ip,sym").split("\n\n")[:-1])
    assert samples == {"app 10 [000]:memcpy;parse;main": 50,
                       "helper 11 [000]:libc.so+0x1230;main": 7,
                       "app 10 [001]:transmit;sys_write;main": 20,
                       "other 12 [000]:parse;[incomplete]": 3}


def test_perf_keeps_waiting_apart():
    Capture(flags=STACKS | CLOCK | OFF_CPU).slice(WAITING).save()
    assert Counter(perf("script", "-F", "event").split()) == {"cpu-clock:": 25, "off-cpu:": 75}


def test_perf_keeps_times_and_renamed_threads():
    Capture(flags=CLOCK | TIMELINE).slice([
        Count("f", comm="sh", time=250000), Count("g", comm="ls", time=500000),
        Count("f", comm="sh", time=100000)]).save()
    assert perf("script", "-F", "comm,time").split() == [
        "sh", "0.100000:", "sh", "0.250000:", "ls", "0.500000:"]


def test_perf_to_a_pipe_and_past_a_planted_link():
    Capture().slice(BOARD).save()
    result = psample("report", "--format", "perf", text=False)
    assert result.stdout.startswith(b"PERFILE2") and b"-o FILE" in result.stderr
    Path("elsewhere").mkdir()
    Path("perf.data.names").symlink_to("elsewhere")
    assert "not a folder" in psample("report", "-o", "perf.data", status=1).stderr
    assert not list(Path("elsewhere").iterdir())
