"""What boards are like in the field: locked down, half mounted, and short of CPUs."""
import contextlib
import re
import shlex

import device_trees
import rig
from harness import assert_likely, assert_near
from rig import Profile

IN_THE_KERNEL = "dd if=/dev/zero of=/dev/null bs=64k count=1000"


@contextlib.contextmanager
def sysctl(board, **values):
    """Sets values under /proc/sys/kernel for a while."""
    def write(settings):
        board.run("".join(f"echo {value} >/proc/sys/kernel/{name}\n"
                          for name, value in settings.items()))

    before = {name: int(board.read(f"/proc/sys/kernel/{name}")) for name in values}
    write(values)
    try:
        yield
    finally:
        write(before)


def with_own_mounts(script):
    return f"unshare -m sh -ec {shlex.quote(script)}"


def kernel_functions(profile):
    return {function["name"] for function in profile.report["functions"]
            if function["module"] == "[kernel]"}


def paranoid_3_is_named(board):
    with sysctl(board, perf_event_paranoid=3):
        result = board.run("psample record -o user.data echo ran", status=1, user=True)
    assert re.search("perf_event_paranoid.* 3", result.stderr) and not result.stdout, result


def paranoid_2_gives_user_space(board):
    with sysctl(board, perf_event_paranoid=2):
        profile = Profile(board, "psample record -g chores spin 200", user=True)
        board.run("psample record --strict true", status=1, user=True)
    profile.assert_warns("perf_event_paranoid")
    assert profile.self_samples("inner") > 150 and not kernel_functions(profile), profile


def paranoid_1_gives_the_kernel_but_not_all_cpus(board):
    with sysctl(board, perf_event_paranoid=1):
        profile = Profile(board, f"psample record {IN_THE_KERNEL}", user=True)
        refusal = board.run("psample record -a true", status=1, user=True).stderr
    assert profile.report["cpus"][0]["kernel"] > profile.samples / 2, profile
    assert re.search("perf_event_paranoid.* 1", refusal), refusal


def paranoid_0_gives_all_cpus(board):
    with sysctl(board, perf_event_paranoid=0):
        profile = Profile(board, "psample record -a chores spin 200", user=True)
    assert profile.self_samples("inner") > 150, profile


def kptr_restrict_gives_one_kernel_entry(board):
    named = Profile(board, f"psample record -g {IN_THE_KERNEL}")
    assert "vfs_read" in kernel_functions(named), named
    with sysctl(board, kptr_restrict=2):
        hidden = Profile(board, f"psample record -g {IN_THE_KERNEL}")
    assert kernel_functions(hidden) == {"[kernel]"}, hidden
    hidden.assert_warns("kptr_restrict")


def low_locked_memory_gives_smaller_rings(board):
    with sysctl(board, perf_event_paranoid=1, perf_event_mlock_kb=20):
        profile = Profile(board, "ulimit -l 0; psample record -m 64 chores spin 200", user=True)
    profile.assert_warns("lock")
    assert profile.self_samples("inner") > 150 and not profile.report["lost"], profile


def no_locked_memory_is_named(board):
    with sysctl(board, perf_event_paranoid=1, perf_event_mlock_kb=0):
        result = board.run("ulimit -l 0; psample record -o user.data true", status=1, user=True)
    assert re.search("perf_event_mlock_kb|ulimit -l", result.stderr), result


def real_time_hog_needs_r(board):
    starved = Profile(board, "psample record -F 1000 -m 2 chores hog 800")
    assert starved.report["lost"] > 100 and re.search(r"-r\b", starved.stderr), starved
    assert_near(starved.samples + starved.report["lost"], int(starved.stdout), 0.05)
    drained = Profile(board, "psample record -F 1000 -m 2 -r 20 chores hog 800")
    assert_likely(drained.report["lost"] == 0, drained)
    assert_near(drained.samples, int(drained.stdout), 0.05)


def read_only_root_is_said_before_the_run(board):
    read_only = "mount -o remount,bind,ro /; cd /; "
    result = board.run(with_own_mounts(read_only + "psample record echo ran"), status=1)
    assert "-o" in result.stderr and not result.stdout, result
    piped = with_own_mounts(read_only + "psample record -g -o - chores cycle 100")
    assert Profile(board, piped + " >psample.data").self_samples("late")


def clock_at_1970_and_stepping(board):
    """The kernel refuses a time that is less than its uptime."""
    profile = Profile(board, """date -s 1970-01-02
        psample record -F 1000 sh -c 'chores spin 300; date -s 2037-01-01; chores spin 300
                                      date -s 1970-01-03; chores spin 300'""")
    assert "date:" not in profile.stderr, profile
    assert_near(profile.self_samples("inner"), 900, 0.1, "samples")
    assert 0.9 <= profile.report["seconds"] < 30 and not profile.warnings, profile


def without_sys(board):
    profile = Profile(board, with_own_mounts("umount -l /sys; psample record -ag chores spin 200"))
    assert profile.self_samples("inner") > 150, profile


def without_proc(board):
    unmount = "umount -l /proc /sys; exec "
    profile = Profile(board, with_own_mounts(unmount + "psample record -g chores spin 200"))
    assert profile.self_samples("inner") > 150, profile
    for target in "-p 1", "-a":
        result = board.run(with_own_mounts(unmount + f"psample record {target} chores spin 1"),
                           status=None)
        assert re.search("/proc.*mount|mount.*/proc", result.stderr), result


# A copy of the root in /mnt/root, in which alone /service exists.
OVERLAY = """mount -t tmpfs tmpfs /mnt; cd /mnt; mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root
mount -t proc proc root/proc; cp /usr/local/bin/chores root/service
"""


def overlay_root(board):
    profile = Profile(board, with_own_mounts(
        OVERLAY + "chroot root psample record -g -o - sh -c 'chores cycle 100; /service cycle 100'"
        " >/tmp/psample.data"))
    named = {function["module"] for function in profile.report["functions"]
             if function["name"] == "late"}
    assert named == {"/service", "/usr/local/bin/chores"}, profile


def target_in_a_container(board):
    container = with_own_mounts(OVERLAY + "exec chroot root /service threads")
    profile = Profile(board, f"""rm -f tid; mkfifo tid; {container} >tid & read tid <tid
        psample record -p $! --duration 0.2; kill $!""")
    assert profile.self_samples("second_thread") > 20, profile


def periodic_task_gets_its_share(board):
    profile = Profile(board, "psample record chores cycle 9000", timeout=300)
    early, late = map(profile.self_samples, ("early", "late"))
    assert_near(early / (early + late), 0.25, 0.16, "the share")


def throttling_is_counted(board):
    with sysctl(board, perf_event_max_sample_rate=500):
        clamped = Profile(board, "psample record -F 4000 chores spin 200")
        throttled = Profile(board, "psample record -c 250000 chores spin 200")
    clamped.assert_warns("perf_event_max_sample_rate")
    assert clamped.report["frequency"] == 500, clamped
    assert throttled.report["throttled"] > 10, throttled
    throttled.assert_warns("throttl")


rig.add_tests(globals(), "armv7", lambda: rig.boot("armv7", modules=["overlay"], memory=96), [
    paranoid_3_is_named, paranoid_2_gives_user_space, paranoid_1_gives_the_kernel_but_not_all_cpus,
    paranoid_0_gives_all_cpus, kptr_restrict_gives_one_kernel_entry,
    low_locked_memory_gives_smaller_rings, no_locked_memory_is_named, real_time_hog_needs_r,
    read_only_root_is_said_before_the_run, clock_at_1970_and_stepping, without_sys, without_proc,
    overlay_root, target_in_a_container, periodic_task_gets_its_share, throttling_is_counted])


def switch(cpu, online):
    return f"echo {online:d} >/sys/devices/system/cpu/cpu{cpu}/online"


def spin_on(cpu, milliseconds):
    return f"taskset {1 << cpu} chores spin {milliseconds}"


def assert_sampled(profile, cpu, due):
    """A CPU is looked for once a second, and what that misses must be said."""
    samples = sum(each["user"] for each in profile.report["cpus"] if each["cpu"] == cpu)
    assert_likely(due - 1050 < samples < 1.15 * due, profile.report["cpus"])
    if samples < 0.9 * due:
        profile.assert_warns(rf"CPUs? {cpu}\b")


def offline_cpu_leaves_the_rest(board):
    board.run(switch(1, False))
    for target in "", "-a":
        assert Profile(board, f"psample record {target} chores spin 200").busy_cpus() == [0]
    assert "offline" in board.run("psample record -C 1 true").stderr


def cpu_that_arrives_is_sampled(board):
    for target in "", "-a":
        board.run(switch(1, False))
        profile = Profile(board, f"psample record {target} sh -c "
                          f"'{switch(1, True)}; {spin_on(1, 1500)}; {spin_on(0, 100)}'")
        assert 0 in profile.busy_cpus(), profile
        assert_sampled(profile, 1, due=1500)


def cpu_that_returns_is_sampled(board):
    for target in "", "-a":
        board.run(switch(1, True))
        profile = Profile(board, f"psample record {target} sh -c '{spin_on(1, 100)}; "
                          f"{switch(1, False)}; {spin_on(0, 100)}; {switch(1, True)}; "
                          f"{spin_on(1, 1500)}'")
        assert profile.busy_cpus() == [0, 1], profile
        assert_sampled(profile, 1, due=1600)


def second_cpu_is_found_without_sys_or_proc(board):
    board.run(switch(1, True))
    profile = Profile(board, with_own_mounts(
        f"umount -l /sys /proc; exec psample record /bin/{spin_on(1, 200)}"))
    assert profile.self_samples("inner") > 150, profile


rig.add_tests(globals(), "aarch64", lambda: rig.boot("aarch64", cpus=2), [
    offline_cpu_leaves_the_rest, cpu_that_arrives_is_sampled,
    cpu_that_returns_is_sampled, second_cpu_is_found_without_sys_or_proc])


def boot_faulty_board():
    """Its timers go by the tick, and its device tree gives the PMU the wrong interrupt."""
    return rig.boot("aarch64", append="highres=off nohz=off", qemu=device_trees.silent(cpus=1))


def silent_pmu_gives_way_to_the_clock(board):
    assert int(board.run("psample stat -x, -e cycles true").stderr.split(",")[0]) > 0
    profile = Profile(board, "psample record -F 100 -e cycles chores spin 3000")
    profile.assert_warns("interrupt.*cpu-clock")
    assert profile.self_samples("inner") > 100, profile


def tick_bound_timer_is_warned_of(board):
    profile = Profile(board, "psample record chores spin 1000")
    profile.assert_warns("HIGH_RES_TIMERS")
    assert_near(profile.samples, 250, 0.1, "samples")


rig.add_tests(globals(), "faulty_aarch64", boot_faulty_board,
              [silent_pmu_gives_way_to_the_clock, tick_bound_timer_is_warned_of])
