"""psample doctor on an emulated board, whose kernel settings a test may change."""

import json

import device_trees
from rig import boot


def doctor(board, before="", **options):
    text = board.run(f"{before} psample doctor", **options).stdout
    assert max(map(len, text.splitlines())) <= 80 and text.count("\n") <= 23, text
    checks = json.loads(board.run(f"{before} psample doctor --format json", **options).stdout)
    return {check["name"]: check for check in checks["checks"] if check["status"] != "ok"}


def sysctl(board, changes):
    """Ends with the kernel's own lowering of the rate off: emulated interrupts are slow."""
    board.run("sysctl -w kernel.perf_cpu_time_max_percent=25 "
              f"{changes} kernel.perf_cpu_time_max_percent=0")


def test_each_remedy_cures_its_complaint():
    with boot("aarch64") as board:
        sysctl(board, "")
        assert not (faults := doctor(board)), faults
        assert "paranoid is 3" in doctor(board, user=True, status=1)["perf events"]["finding"]
        sysctl(board, "kernel.perf_event_paranoid=2 kernel.perf_event_mlock_kb=32 "
                      "kernel.perf_event_max_sample_rate=500 kernel.kptr_restrict=2")
        faults = doctor(board, "ulimit -l 0;", user=True)
        assert set(faults) == {"privilege", "locked memory", "highest rate", "stack copies",
                               "kernel names"}, faults
        assert faults["highest rate"]["finding"] == "500 Hz"
        for fault in faults.values():
            sysctl(board, fault["remedy"].split("sysctl ")[1])
        assert set(doctor(board, "ulimit -l 0;", user=True)) == {"kernel names"}
        assert not (faults := doctor(board)), faults


def test_a_silent_pmu_and_a_coarse_timer():
    with boot("aarch64", cpus=2, append="highres=off", qemu=device_trees.silent(cpus=2)) as board:
        faults = doctor(board)
    assert set(faults) == {"PMU", "timer", "highest rate"}, faults
    assert "no interrupt on 2 of 2" in faults["PMU"]["finding"]
    assert "pmu node" in faults["PMU"]["remedy"]
    assert "CONFIG_HIGH_RES_TIMERS" in faults["timer"]["remedy"]
    assert faults["highest rate"]["finding"] == "250 Hz"
