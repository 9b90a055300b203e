"""psample_begin(), psample_end() and the library's trigger."""

import json
import os
import re
from pathlib import Path

from harness import (ROOT, SANITIZED, assert_likely, need, need_perf_events, need_root, plain_only,
                     psample, report, run, workload)


def spanned(mode):
    """Its words on standard error; its capture is psample.data."""
    need_perf_events()
    with open("psample.data", "wb") as capture:
        return run(workload("spanned", "-O0"), mode, stdout=capture).stderr.split()


def spans():
    events = json.loads(psample("report", "--format", "trace").stdout)["traceEvents"]
    return [event for event in events if event.get("cat") == "span"]


def check_labels(data):
    """The flame graph and pprof give the span "erase" the share that the table does."""
    weights = {group["span"]: group["self_weight"] for group in data["groups"]}
    share = 100 * weights["erase"] / sum(weights.values())
    psample("report", "-o", "spans.svg")
    drawn = re.search(r"\[span erase\] [^<]*?([\d.]+)%", Path("spans.svg").read_text())
    assert abs(float(drawn[1]) - share) < 0.1, (drawn, share)
    need("go")
    psample("report", "-o", "spans.pb.gz")
    top = run("go", "tool", "pprof", "-top", "-nodefraction=0", "-tagfocus=span=erase",
              "spans.pb.gz", env={"PATH": os.environ["PATH"], "HOME": os.getcwd()}).stdout
    assert abs(float(re.search(r"([\d.]+)% of", top)[1]) - share) < 0.1 and "usleep" in top, top


def test_an_overrun_is_saved_and_explained():
    need_root()
    start, ms = map(float, spanned("overrun"))
    data = report("--stalls", "-s", "span")
    near = [it for it in data["stalls"]
            if it["span"] == "frame" and abs(it["start"] - start) < 0.001]
    assert_likely(near and abs(near[0]["ms"] - ms) < 1, f"{start} {ms} {data['stalls']}")
    part = near[0]["parts"][0]
    assert_likely(part["state"] == "blocked" and "usleep" in part["stack"], part)
    # A busy machine may have made an earlier frame overrun.
    overran = min(it["start"] for it in data["stalls"] if it["ms"] > 100) + 0.1
    assert_likely(data["monotonic_start"] + data["seconds"] > overran + 0.49, "a sequel")
    groups = {group["span"]: group for group in data["groups"]}
    assert_likely(groups["erase"]["blocked"] >= 148 and groups["frame"]["running"] > 0)
    if not SANITIZED:
        check_labels(data)


def test_every_span_is_kept_or_counted():
    [dropped] = spanned("flood")
    kept = spans()
    assert int(dropped) > 0 and {span["name"] for span in kept} == {"outer", "inner"}
    warnings = " ".join(report()["warnings"])
    assert "spans were dropped" in warnings
    # The capture's count also has those that a slice had no room for.
    missing = int(re.search(r"(\d+) waits or spans are missing", warnings)[1])
    assert int(dropped) <= missing
    # One that was open at a slice's end, and then given up, is in both.
    assert 160000 <= len(kept) + missing <= 160000 + 8 * (report()["seconds"] + 1)


def test_misuse_does_no_harm():
    assert spanned("misuse") == ["2"]
    assert sorted(span["name"] for span in spans()) == [""] + ["deep"] * 7


@plain_only
def test_they_compile_to_nothing():
    need("cc")
    Path("loop.c").write_text('#include "psample.h"\n'
                              'void loop(struct psample *ps) { (void)ps; BODY; }\n')
    code = [run("cc", "-O2", "-Wall", "-Wextra", "-Werror", "-S", "-o-", f"-I{ROOT}", "loop.c",
                "-DPSAMPLE_NO_SPANS", f"-DBODY={body}").stdout.replace(".LF", "")
            for body in ('psample_begin(ps, "frame"); psample_end(ps)', "")]
    assert code[0] == code[1]
