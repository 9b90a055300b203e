"""--format trace and --format timeline, as data and in Chromium."""

import json
from pathlib import Path
from xml.etree import ElementTree

from browser import Browser
from captures import CLOCK, ODD_NAMES, STACKS, TIMELINE, Capture, Count
from harness import need, plain_only, psample, run
from histories import Thread, capture_of, lock_story

SVG = "{http://www.w3.org/2000/svg}"


def story():
    control, config = lock_story()
    for name in ODD_NAMES:
        with config.span(name):
            config.run(1, ["serve", name])
    return capture_of(control, config, Thread(ODD_NAMES[0], 83).idle_along(2)).save()


def trace(*flags):
    """All its events, and its slices as {lane: [(name, start, length)]}."""
    psample("report", "-o", "run.trace", *flags)
    events = json.loads(Path("run.trace").read_text())["traceEvents"]
    names = {it["tid"]: it["args"]["name"] for it in events if it["name"] == "thread_name"}
    return events, {name: [(it["name"], it["ts"], it["dur"]) for it in events
                           if it["ph"] == "X" and it["tid"] == tid] for tid, name in names.items()}


def test_trace_has_states_stacks_spans_arrows_and_stalls():
    story()
    events, lanes = trace()
    assert ("blocked", 80998000, 49800) in lanes["control"]
    assert all(a[1] + a[2] == b[1] for a, b in zip(lanes["control"], lanes["control"][1:]))
    assert lanes["control stalls"] == [("stall", 80998000, 51800)]
    assert ("read_setpoint", 80998000, 49800) in lanes["control stacks"]
    assert ("reload", 80990000, 58000) in lanes["config stacks"]
    assert len(lanes["config spans"]) == len(ODD_NAMES)
    assert [(it["ph"], it["tid"], it["ts"]) for it in events if it["ph"] in "sf"] == [
        ("s", 82, 81047800), ("f", 81, 81047800)]
    _, lanes = trace("--time", "1,1.01", "--tid", 81)
    assert lanes["control"] == [("blocked", 81000000, 10000)] and "config" not in lanes


def test_without_waits_only_samples_are_drawn():
    Capture(flags=STACKS | CLOCK | TIMELINE).slice(
        [Count("main;work", time=time) for time in (5000, 6000, 7000, 50000)]).save()
    _, lanes = trace()
    assert [(start // 100, length // 100) for _, start, length in lanes["app"]] == [
        (39, 30), (489, 10)]
    assert [name for name, *_ in lanes["app stacks"]] == ["main", "work"] * 2


@plain_only
def test_chromes_viewer_loads_the_trace():
    story()
    _, lanes = trace()
    need("go")
    # The viewer behind chrome://tracing, which Go's package carries as one page.
    folder = Path(run("go", "env", "GOROOT").stdout.strip(), "src/cmd/trace/static")
    Path("viewer.html").write_text(f'<script src="{folder}/webcomponents.min.js"></script>'
                                   + (folder / "trace_viewer_full.html").read_text())
    browser = Browser("viewer.html")
    loaded = browser.value(f"""(() => {{
        const model = new tr.Model();
        new tr.importer.Import(model).importTraces([{json.dumps(Path("run.trace").read_text())}]);
        return [model.importWarnings,
            model.flowEvents.map(it => it.startSlice.parentContainer.name),
            Object.fromEntries(model.getAllThreads().map(it => [it.name, it.sliceGroup.length]))];
    }})()""")
    assert loaded == [[], ["config"], {name: len(bars) for name, bars in lanes.items()}], loaded
    browser.close()


def test_timeline_is_readable_without_scripts():
    story()
    psample("report", "-o", "run.timeline.svg")
    root = ElementTree.parse("run.timeline.svg").getroot()
    assert {"control (81)", "config (82)"} <= {text.text for text in root.findall(f"{SVG}text")}
    [stall] = root.findall(f"{SVG}svg/{SVG}rect[@class='stall']")
    assert abs(float(stall.get("x")) - 998 / 1.558) < 1
    assert "49.800 ms blocked in" in stall[0].text and "config (82)" in stall[0].text


@plain_only
def test_timeline_hover_and_zoom():
    story()
    psample("report", "--format", "timeline", "-o", "run.svg")
    browser = Browser("run.svg")
    stall = "document.querySelector('#plot .stall')"
    browser.point(stall)
    assert "stall: 51.800 ms from 80.998000 s" in browser.text("tip")
    narrow = browser.box(stall)
    browser.click(stall)
    assert abs(browser.box(stall)["width"] - 500) < 2
    browser.point("[...document.querySelectorAll('#plot .blocked')].find(it => "
                  "it.getBBox().width > 400)")
    assert all(word in browser.text("tip") for word in ("49.800", "config (82)", "read_setpoint"))
    browser.press("-")
    assert abs(browser.box(stall)["width"] - 250) < 2
    browser.press("Escape")
    assert browser.box(stall) == narrow
    for action, x in (("mousePressed", narrow["left"]), ("mouseReleased", narrow["right"])):
        browser.call("Input.dispatchMouseEvent", type=action, x=x, y=narrow["y"], button="left")
    assert browser.box(stall)["width"] > 950
    assert not browser.value("window.broken") and "Runtime.exceptionThrown" not in browser.events
    browser.close()
