"""Each PSAMPLE_NO_* switch, set alone, takes its own part away and leaves the rest working."""

import re

from harness import ROOT, need_perf_events, plain_only, run

# What switches.c then finds missing. On x86-64 any one way to unwind can be spared.
MISSING = {
    "DWARF": "", "EXIDX": "", "DECODE": "", "UNWIND": "unwind", "SYMBOLS": "names",
    "OFF_CPU": "off_cpu", "CONSOLE": "console", "CAPTURE": "write console last_ms",
    "PROFILE": "walk print unwind fp off_cpu write console last_ms spans", "MESSAGES": "messages",
    "SPANS": "spans",
}


@plain_only
def test_each_switch_alone():
    need_perf_events()
    offered = re.findall(r"^ \*\tPSAMPLE_NO_(\w+)", (ROOT / "psample.h").read_text(), re.M)
    assert set(offered) == set(MISSING)
    missing = {}
    for switch in MISSING:
        run("cc", "-Wall", "-Wextra", "-Werror", "-pthread", f"-DPSAMPLE_NO_{switch}", f"-I{ROOT}",
            ROOT / "tests/command/switches.c")
        missing[switch] = " ".join(run("./a.out", status=None).stdout.split())
    assert missing == MISSING, missing
