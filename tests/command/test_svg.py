"""The flame graph: as XML, and under a real mouse and keyboard in headless Chromium."""

import re
from pathlib import Path
from xml.etree import ElementTree

from browser import Browser
from captures import BLOCKED, CLOCK, ODD_NAMES, OFF_CPU, STACKS, Capture, Count
from harness import plain_only, psample

SVG = "{http://www.w3.org/2000/svg}"
CALLS = {"main;parse;scan": 500, "main;draw;scan": 250, "main;draw;[kernel]:fault": 240,
         "main;draw;a_long_name_in_a_narrow_frame": 10}


def draw(*command):
    """The picture's root, and its frames as (title, rectangle, label)."""
    psample(*command or ["report"], "-o", "flame.svg")
    root = ElementTree.parse("flame.svg").getroot()
    return root, [(title.text, rect.attrib, text.text or "")
                  for title, rect, text in root.find(f"{SVG}g")]


def frame(name, part="rect"):
    return (f"[...document.querySelectorAll('#frames g')].find(g => "
            f"g.firstChild.textContent.startsWith('{name}')).querySelector('{part}')")


def test_readable_without_scripts():
    Capture().chunk("W", b"beware " * 40).slice(CALLS).save()
    root, frames = draw()
    boxes = {title: (float(rect["x"]), float(rect["width"]), label)
             for title, rect, label in frames}
    assert boxes["all (1000 samples, 1000.0 ms, 100.00%)"] == (10, 1180, "all")
    assert boxes["parse (500 samples, 500.0 ms, 50.00%)"] == (600, 590, "parse")
    assert boxes["a_long_name_in_a_narrow_frame (10 samples, 10.0 ms, 1.00%)"] == (10, 11.8, "")
    greenish = [title for title, rect, _ in frames if rect["fill"][3:5] > rect["fill"][1:3]]
    assert greenish == ["fault (240 samples, 240.0 ms, 24.00%)"]
    heading = root.findall(f"{SVG}text")
    assert heading[0].text.startswith("warning: beware") and heading[1].text.startswith("beware")
    assert max(int(text.get("y")) for text in heading[:4]) < min(int(f[1]["y"]) for f in frames)
    assert not re.search("href|src=|url\\(|@import", Path("flame.svg").read_text())


def test_waiting_empty_and_tiny():
    Capture(flags=STACKS | CLOCK | OFF_CPU).slice(
        [Count("work", 25000), Count("nap", 74999, state=BLOCKED), Count("tiny")]).save()
    root, frames = draw()
    assert [label for _, _, label in frames] == ["all", "app", "nap", "[blocked]", "work"]
    assert "74999.0 ms blocked" in frames[2][0] and "not drawn" in "".join(root.itertext())
    Capture().slice({}).save()
    root, frames = draw()
    assert not frames and "no samples" in "".join(root.itertext())


def test_a_tall_graph_hangs_from_the_top():
    for depth, hangs in ((40, False), (60, True)):
        Capture().slice([Count(["f"] * depth)]).save()
        root, frames = draw()
        tops = [int(rect["y"]) for _, rect, _ in frames]
        assert tops == sorted(tops, reverse=not hangs) and max(tops) + 16 < int(root.get("height"))


def odd_capture():
    capture = Capture(header={7: ODD_NAMES[0]}).chunk("W", ODD_NAMES[0].encode())
    return capture.slice([Count([f'm"<:{name}'], 100, name) for name in ODD_NAMES])


def test_any_name_stays_text():
    odd_capture().save()
    root, frames = draw()
    assert len(frames) == 1 + 2 * len(ODD_NAMES) and len(list(root.iter(f"{SVG}script"))) == 1
    assert sum(title.startswith(ODD_NAMES[0]) for title, _, _ in frames) == 2


@plain_only
def test_in_a_browser():
    odd_capture().slice(CALLS).save()
    draw()
    browser = Browser("flame.svg")
    browser.point(frame("fault"))
    assert browser.text("details") == "fault (240 samples, 240.0 ms, 12.00%) [kernel]"

    span = browser.value("innerWidth") - 20
    browser.click(frame("draw"))
    widths = [round(browser.box(frame(name))["width"]) for name in ("main", "fault", "parse")]
    assert span > 1200 and widths == [span, round(span * 0.48), 0]
    browser.click(frame("a_long"))
    assert browser.value(frame("a_long", "text") + ".textContent").endswith("narrow_frame")
    browser.click("document.getElementById('reset')")
    assert round(browser.box(frame("parse"))["width"]) == round(span / 4)
    assert not browser.text("reset")

    plain = browser.value(f"getComputedStyle({frame('scan')}).fill")
    browser.press("f", modifiers=2)
    browser.call("Input.insertText", text="scan|parse")
    assert browser.text("found") == "37.50% match"
    assert browser.value(f"getComputedStyle({frame('scan')}).fill") != plain
    browser.call("Input.insertText", text="(")
    assert browser.text("found") == "0.00% match"
    browser.press("Escape")
    assert not browser.text("found")

    browser.click(frame("</title>"))
    assert browser.value(frame("</title>", "text") + ".textContent") == ODD_NAMES[0]
    assert not browser.value("window.broken") and "Runtime.exceptionThrown" not in browser.events
    browser.close()


def colours(frames):
    return {title.partition(" (")[0]: bytes.fromhex(rect["fill"][1:]) for title, rect, _ in frames}


def test_colours_and_labels():
    name = "a_rather_long_namespace::Parser<int>::parse(char const*)"
    Capture().slice([Count(["main", f"app:{name}"], 10), Count("main;libc.so.6:read", 90)]).save()
    root, frames = draw()
    assert (f"{name} (10 samples, 10.0 ms, 10.00%)", "..Parser::parse") in [f[::2] for f in frames]
    paint = colours(frames)
    assert paint["read"][1] > 200 > max(paint["main"][1], paint[name][1])
    assert [text.text for text in root.findall(f"{SVG}text")][-3:-1] == ["program", "library"]


def test_differential():
    Capture().slice({"main;up.isra.0": 200, "main;down": 600, "main;same": 100,
                     "main;gone": 100}).save("old")
    Capture().slice([Count(stack, count, "renamed") for stack, count in (
        ("main;up.isra.1", 600), ("main;down", 200), ("main;same", 104), ("born", 96))]).save("new")
    root, frames = draw("diff", "old", "new")
    paint = colours(frames)
    assert [name for name, (red, _, blue) in paint.items() if red > blue] == ["born", "up.isra.1"]
    assert [name for name, (red, _, blue) in paint.items() if red < blue] == ["down"]
    assert frames[-1][0].endswith("60.00%; was 200.0 ms, 20.00%; +200.0%)")
    assert "10.00% of old is in calls that are gone" in "".join(root.itertext())
