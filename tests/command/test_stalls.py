"""report --stalls and --time, on captures whose every wait is chosen."""

from pathlib import Path

from captures import BLOCKED, CLOCK, ODD_NAMES, OFF_CPU, STACKS, TIMELINE, Capture, Count, numbers
from harness import psample, report
from histories import (FLIGHT, INTERRUPT, INTERVALS, LOCK, SLEEP, WAKERS, Thread, capture_of,
                       lock_story)


def stalls_of(*threads, **options):
    capture_of(*threads, **options).save()
    return report("--stalls")["stalls"]


def lengths(stalls):
    return [stall["ms"] for stall in stalls]


def text(*flags):
    return psample("report", "--stalls", *flags).stdout


def test_a_lock_and_its_chain_of_wakers():
    [stall] = stalls_of(*lock_story())
    assert [stall[key] for key in ("pid", "tid", "comm", "span", "start", "ms", "usual_ms")] == [
        81, 81, "control", None, 80.998, 51.8, 2.05]
    blocked, running = stall["parts"]
    assert (blocked["state"], blocked["ms"], blocked["kernel"]) == ("blocked", 49.8, ["futex_wait"])
    assert blocked["stack"][:4] == ["main", "loop", "read_setpoint", "pthread_mutex_lock"]
    by = blocked["by"]
    assert (by["pid"], by["tid"], by["comm"]) == (81, 82, "config")
    assert by["stack"] == ["serve", "reload", "flush_config", "fsync"]
    assert by["by"]["comm"] == "[interrupt]"
    assert (running["state"], running["ms"], running["by"]) == ("running", 2, None)
    assert """
control: 149 cycles, usually 2.1 ms; 1 stall
  every 10.0 ms; wake-up latency: median 0.050, 99% 0.050, worst 0.050 ms

80.998 s   51.8 ms
    49.8 ms  blocked in loop > read_setpoint > pthread_mutex_lock
             woken by config (82), which was blocked in reload > flush_config > fsync
             woken by an interrupt
     2.0 ms  running in main > loop > step
""" in text(), text()
    assert report("--stalls", "--tid", 81)["stalls"] == [stall]
    assert report("--stalls", "-c", "config")["stalls"] == []
    assert "stalls" not in report()


def test_work_preemption_and_faults():
    control, hog = Thread("control", 81), Thread("gzip", 90, pid=90)
    control.idle_along(30).block(8)
    for leaf in range(60):
        control.run(1, f"main;loop;crunch;leaf{leaf % 20}")
    control.idle_along(30).block(8, latency=50, holder=hog).run(2)
    control.idle_along(30).block(8).run(1).lose_cpu(40, hog).run(1).idle_along(30).block(8)
    for inner in range(30):
        control.run(1, f"main;loop;fill;[kernel]:do_page_fault;[kernel]:helper{inner}")
    burst, late, preempted, faults = stalls_of(control.idle_along(30))
    assert [(part["ms"], part["stack"][-1]) for part in burst["parts"]] == [(60, "crunch")]
    for stall, ms in ((late, 50), (preempted, 40)):
        part = stall["parts"][0]
        assert (part["state"], part["ms"], part["by"]["pid"]) == ("preempted", ms, 90)
    assert faults["parts"][0]["stack"][-2:] == ["fill", "do_page_fault"]
    assert "30.0 ms  running in main > loop > fill > a page fault" in text()
    assert "the CPU went to gzip (90)" in text()
    [loop] = report("--stalls")["cycles"]
    assert loop["latency_ms"] == {"median": 0.05, "p99": 0.05, "worst": 50}
    assert "and 3 shorter" in text("--rows", 1)
    assert lengths(report("--deadline", 45)["stalls"]) == [60, 52]


def test_idle_threads_have_no_stalls():
    worker, rare, joiner, reader = (Thread(name, 81 + i) for i, name in enumerate("abcd"))
    for pause in (1, 3, 900, 2, 40, 1500) * 4:
        worker.block(pause).run(0.1)
    rare.idle_along(5).block(8).block(900, LOCK).idle_along(3)
    joiner.idle_along(20).block(5000, "main;libc.so:pthread_join")
    for _ in range(40):
        for _ in range(8):
            reader.block(0.2, "main;libc.so:read", INTERRUPT).run(0.05)
        reader.block(8)
    assert stalls_of(worker, rare, joiner, reader) == []
    assert [(loop["comm"], loop["period_ms"]) for loop in report("--stalls")["cycles"]] == [
        ("a", None), ("c", 10), ("d", 10)]
    capture_of(rare).save()
    assert "no thread went through 10 cycles" in text()


def test_a_cycle_that_never_ends():
    """Unless a flight recorder or a deadline says otherwise, a thread may just be done."""
    for ending in (lambda it: it.block(900, LOCK), lambda it: it.run(900, "main;loop;retry")):
        control = ending(Thread("control", 81).idle_along(50).block(8))
        assert stalls_of(control) == []
        [late] = report("--stalls", "--deadline", 30)["stalls"]
        assert stalls_of(control, flags=INTERVALS | WAKERS | FLIGHT) == [late]
        assert (late["start"], round(late["ms"]), late["finished"]) == (80.508, 900, False)
        assert "900.0 ms, and not over yet" in text()
    gone = Thread("gone", 82).idle_along(50).block(8).run(400)
    assert [it["tid"] for it in stalls_of(control, gone, flags=INTERVALS | FLIGHT)] == [81]


def test_a_burst_of_waits_is_not_the_usual_wait():
    control = Thread("control", 81).idle_along(50).block(8)
    for _ in range(400):
        control.block(0.2, "main;loop;libc.so:fsync", INTERRUPT).run(0.05)
    [stall] = stalls_of(control.idle_along(50))
    assert [(part["state"], part["ms"]) for part in stall["parts"]] == [
        ("blocked", 80), ("running", 20)]


def test_spans_replace_guessed_cycles():
    control = Thread("control", 81)
    for frame in range(150):
        control.block(8).run(90 if frame == 9 else 0)
        with control.span("frame"):
            control.run(1)
            with control.span("erase"):
                control.block(1200 if frame == 70 else 1, LOCK, INTERRUPT)
    stalls = stalls_of(control)
    assert [(stall["span"], stall["ms"], stall["usual_ms"]) for stall in stalls] == [
        ("frame", 1201, 2), ("erase", 1200, 1)]
    assert "control, span erase: 150 cycles" in text()


def test_gaps_and_losses_make_no_stalls():
    assert stalls_of(Thread("control", 81).idle_along(400), left_out=[1]) == []
    control = Thread("control", 81).idle_along(50)
    control.advance(70)
    control.idle_along(50).run(30).idle_along(10).block(8, "[incomplete];" + SLEEP[10:])
    assert lengths(stalls_of(control.run(2).idle_along(5), figures={5: 1})) == [32.05]
    assert "records were lost" in text()


def test_without_stacks_or_wakers_a_period_still_tells():
    control = Thread("control", 81)
    for cycle in range(100):
        control.block(8, "[other]").run(1)
        if cycle == 40:
            control.block(45, "[other]")
        control.run(1)
    assert lengths(stalls_of(control, flags=INTERVALS)) == [47]
    assert "wake-ups were not traced" in text()


def test_overlapping_saves_are_joined_and_other_runs_refused():
    whole = stalls_of(*lock_story())
    capture_of(*lock_story(), left_out=[1]).save("early")
    assert report("--stalls", "early", "psample.data")["stalls"] == whole
    Capture(header={2: 5}).slice({"main": 1}).save("other")
    assert "one at a time" in psample("report", "--stalls", "other", "early", status=1).stderr


def test_refusals_name_the_command():
    Capture().slice({"main": 1}).save()
    for flags in (["--stalls"], ["--format", "trace"], ["--format", "timeline"]):
        assert "record --off-cpu --timeline" in psample("report", *flags, "-o", "out",
                                                        status=1).stderr
        assert not Path("out").exists()
    assert "goes with" in psample("report", "--stalls", "--format", "folded", status=2).stderr
    assert "give milliseconds" in psample("report", "--deadline", "0", status=2).stderr


def test_malformed_intervals_are_damage():
    for tail in ((0,), (1, 0, 2, 2), (1, 129, 1, 1, 0, 2, 2), (1, 1, 1, 1, 0, 2, 9),
                 (1, 1, 1, 1, 6, 1, 0, 8, 4, 6)):
        capture_of(*lock_story()).chunk("I", numbers(0, 10, *tail)).save()
        data = report("--stalls")
        assert data["damaged"] and lengths(data["stalls"]) == [51.8]


def test_odd_names_stay_text():
    for name in ODD_NAMES:
        control = Thread(name, 81)
        for ms in [1] * 10 + [30]:
            with control.span(name):
                control.block(ms, ["main", name], Thread(name, 5))
        assert lengths(stalls_of(control)) == [30]
        assert "\x1b" not in text()


def test_time_cuts_waits():
    capture_of(Thread("app", 81).run(10).block(626, latency=20).run(900)).save()
    assert [report("--time", window)[key] for window in ("0.55,0.65", ",0.1", "0.7,")
            for key in ("blocked", "preempted")] == [86, 14, 90, 0, 0, 0]
    Capture(flags=STACKS | CLOCK | TIMELINE | OFF_CPU).slice(
        [Count("main", 626, state=BLOCKED, time=636000)]).save()
    for window, periods in (("0.55,0.65", 86), ("0.1,0.2", 100), ("0,1", 626)):
        data = report("--time", window)
        assert (data["blocked"], data["damaged"]) == (periods, False)


def test_time_takes_the_boards_clock():
    capture_of(*lock_story()).save()
    wanted = report("--stalls", "--time", "1.01,1.02")
    assert lengths(wanted["stalls"]) == [51.8] and wanted["blocked"] == 20
    for window in ("81.01,81.02", "@81.010000,81.020000"):
        assert report("--stalls", "--time", window) == wanted
    assert report("--stalls", "--time", "81.1,")["stalls"] == []
    assert report("--time", ",80.5")["seconds"] == 0.5
    with open("psample.data") as stdin:
        assert "@FROM,TO" in psample("report", "--time", "81,82", "-", stdin=stdin, status=2).stderr
    Capture(header={12: 1000}).slice({"main": 1}, 5000000).save()
    assert "@FROM,TO" in report("--time", "2,3")["warnings"][0]
