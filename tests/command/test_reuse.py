"""However soon an address, a path, an inode or a pid is used again: the true name, or none."""

import os
import shutil

from harness import assert_likely, folded, need_root, plain_only, record, report, run, workload

WITH_ID, WITHOUT_ID = "-Wl,--build-id", "-Wl,--build-id=none"


def build_pair(source, *flags):
    """./one and ./two, which differ in the name of one function."""
    for name in ("one", "two"):
        shutil.copy(workload(source, f"-DNAME={name}", f"-Dspin={name}", *flags), name)


def named_truly(what, clues):
    """Returns how many samples were named; none may be under the clue of the other."""
    stacks = folded()
    for name, other in (("one", "two"), ("two", "one")):
        wrong = {stack: count for stack, count in stacks.items()
                 if clues + other in stack and name in stack[1:]}
        assert not wrong, (what, wrong)
    return sum(count for stack, count in stacks.items() if stack[-1] in ("one", "two"))


def take_turns(*flags, rounds=20, microseconds=4000, **options):
    named = {}
    for build_id in (WITH_ID, WITHOUT_ID):
        build_pair("plugin", "-shared", "-fPIC", "-fno-omit-frame-pointer", build_id)
        for how in ("address", "path", "inode"):
            record(*flags, workload("turns", "-fno-omit-frame-pointer"), how, rounds, microseconds,
                   **options)
            named[how, build_id] = named_truly((how, build_id), "from_")
    return named


def test_libraries_take_turns():
    named = take_turns("-g", "-F", 2000)
    assert_likely(named["address", WITH_ID] > 100 and named["address", WITHOUT_ID] > 100, named)


def test_libraries_take_turns_while_records_are_lost():
    """The ring holds the first swap however late it is read, but not the stall."""
    named = take_turns("--call-graph", "fp", "-F", 4000, "-m", 8, env={**os.environ, "STALL": "1"})
    # Only the samples before the first loss are sure of a name.
    assert_likely(report()["lost"] and named["address", WITH_ID] > 0, named)


def test_libraries_take_turns_under_ptrace():
    named = take_turns("--ptrace", "-g", "-F", 500, rounds=6, microseconds=15000)
    assert_likely(named["address", WITH_ID] > 20, named)


def run_in_turn(step, *flags):
    """Each program runs by a link whose name says which it is."""
    for build_id in (WITH_ID, WITHOUT_ID):
        build_pair("spin", "-no-pie", build_id)
        record(*flags, "sh", "-c", f"for i in 1 2 3 4; do for n in one two; do {step}; done; done")
        yield named_truly((step, build_id), "is_")


def test_programs_take_turns_at_one_path():
    for name in ("one", "two"):
        os.symlink("shared", f"is_{name}")
    for step in ("cat $n >shared; chmod +x shared", "cp $n new; mv new shared"):
        assert len(list(run_in_turn(f"{step}; ./is_$n 0.01", "-F", 4000))) == 2


@plain_only
def test_programs_take_turns_at_one_pid():
    need_root()
    for name in ("one", "two"):
        os.symlink(name, f"is_{name}")
    pid = int(run("sh", "-c", "echo $$").stdout)  # free, and the last to be given out again
    step = f"{workload('crowd')} as {pid} ./is_$n 0.02"
    assert_likely(min(run_in_turn(step, "-F", 2000)) > 200)
    stall = f"[ $i$n != 2one ] || kill -STOP $PPID; [ $i$n != 4two ] || kill -CONT $PPID; {step}"
    assert_likely(min(run_in_turn(stall, "-F", 2000, "-m", 1)) > 20 and report()["lost"])


def test_a_program_that_was_just_written_is_named_from_its_start():
    shutil.copy(workload("spin", WITHOUT_ID), "one")
    record("sh", "-c", "cp one new; exec ./new 0.5")
    assert not [stack for stack in folded() if stack[0] == "new" and "[unknown]" in stack], folded()
