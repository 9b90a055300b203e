"""report and diff on captures that psample itself wrote, today and in the past."""

import json
import re
from pathlib import Path

from harness import ROOT, folded, need_root, plain_only, psample, record, report, run, workload
from test_export import perf, perf_rows, pprof

FIXTURES = ROOT / "tests/fixtures"


def holds(got, want):
    """Whether the JSON has all that it once had; it may have gained members."""
    if isinstance(want, dict):
        return all(holds(got.get(key), want[key]) for key in want)
    if isinstance(want, list):
        return len(got) == len(want) and all(map(holds, got, want))
    return got == want


def test_version_1_still_gives_its_report():
    capture = FIXTURES / "version1.data"
    assert holds(report(capture), json.loads((FIXTURES / "version1.json").read_text()))


def test_every_version_1_capture_gives_its_released_stacks():
    captures = [*FIXTURES.glob("version1*.data"), *FIXTURES.glob("version1*.log")]
    assert len(captures) >= 8
    for capture in captures:
        assert psample("report", "--format", "folded", capture).stdout == (
            capture.with_suffix(".folded").read_text()), capture
        assert not report(capture)["damaged"], capture


def test_other_readers_agree():
    for flags in (["-pie", "-fPIE"], ["-no-pie"], ["-s"]):
        program = workload("spin", *flags)
        record("-g", program, 0.2)
        got = report()
        top = got["functions"][0]
        rows = perf_rows("--sort", "dso,sym")
        assert rows[0] == [str(top["self"]), "spin", "[.]", top["name"]]
        assert sum(int(row[0]) for row in rows) == got["samples"]
        # With its symbols at hand, perf is sent to the program itself.
        assert (bytes(program) in Path("perf.data").read_bytes()) == (flags != ["-s"])
        listing = pprof("-top", "-sample_index=0")
        assert f"Total samples = {got['samples']}" in listing
        assert listing.split("cum%\n")[1].split()[0:6:5] == [str(top["self"]), top["name"]]


def test_perf_script_has_the_kernel_names_of_the_capture():
    need_root()
    record("-g", "dd", "if=/dev/zero", "of=/dev/null", "count=200k")
    ours = {frame[:-4] for stack in folded() for frame in stack if frame.endswith("_[k]")}
    assert len(ours) > 2 and set(re.findall(r"\tffff\w+ (\S+)\+0x", perf("script"))) == ours


def test_a_log_with_two_captures():
    logs = [record("--console", "-g", workload("spin"), 0.2) for _ in range(2)]
    Path("first").write_text(logs[0].stdout)
    Path("last").write_text(logs[1].stdout)
    Path("log").write_text("login: root\n" * 10000 + "# again\n".join(log.stdout for log in logs))
    assert report("log") == report("last") != report("first") == report("log", "--capture", "1")
    assert "--capture" in psample("report", "log").stderr
    assert "from 1 to 2" in psample("report", "log", "--capture=3", status=1).stderr
    psample("report", "log", "--save", "saved")
    assert Path("saved").read_bytes()[:3] == b"\x89PS" and folded("saved") == folded("last")
    assert "replaced" in psample("report", "log", "--save", "log", status=2).stderr


@plain_only
def test_diff_of_two_builds():
    run("cp", workload("spin", "-O2"), "faster")
    record("-o", "old", workload("spin"), 1.2)
    record("-o", "new", "./faster", 0.25)
    assert "spin grew" in psample("diff", "--fail-above=50", "new", "old", status=3).stderr
    got = json.loads(psample("diff", "--format=json", "old", "new").stdout)
    spin = [function for function in got["functions"] if function["name"] == "spin"]
    assert len(spin) == 1 and spin[0]["old"] > 2 * spin[0]["new"] > 0
