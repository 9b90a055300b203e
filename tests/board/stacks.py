"""What the tests of call stacks share, between this machine and the emulated boards.

STACK_SECONDS=10 make test T=test_stacks runs each program longer, and prints its figures.
"""
import collections
import os
import re
from pathlib import Path

import callgraph
from harness import ROOT, assert_likely, folded, need, report, run, scratch

SECONDS = int(os.environ.get("STACK_SECONDS", 1))
# Each of Debian's programs runs until it is stopped.
PROGRAMS = {
    "lua5.4": """/usr/bin/lua5.4 -e '
        local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
        while true do
            local t = {}
            for i = 1, 300 do t[i] = string.format("%d:%.3f", i * 7919 % 1009, math.sin(i)) end
            table.sort(t, function(a, b) return a < b end)
            pcall(error, table.concat(t, " "):gsub("%d+", string.reverse))
            coroutine.wrap(fib)(15)
        end'""",
    "sqlite3": """/usr/bin/sqlite3 :memory: "
        create table t(a integer primary key, b text, c real); create index i on t(b);
        with recursive n(x) as (select 1 union all select x + 1 from n)
        insert or replace into t select x % 5000, printf('%x-%s', x * 7919, hex(randomblob(6))),
            (select avg(c) + x from (select c from t where b > x % 97 order by b limit 5)) from n"
        """.strip(),
    "xz": "/usr/bin/xz -1 -T1 -c >/dev/null </dev/urandom",
}
START_UP = r"ld[.-]|_dl_|_+start$|__libc_start_main"
# The frames that must appear, in this order, among the samples of each detour.
DETOURS = {
    "leaf": "main;repeat;in_leaf;leaf$",
    "signal": "main;repeat;in_signal;.*;handler;leaf$",
    "nested_signal": "main;repeat;in_nested_signal;.*;info_handler;.*;handler;leaf$",
    "vdso": "main;repeat;in_vdso;.*clock_gettime.*;.*",
    "plt": "main;repeat;in_plt;",
    "syscall": r"main;repeat;in_syscall;.*getppid.*_\[k\]$",
    "libc": "main;repeat;in_libc;.*qsort.*;.+",
    "thread": "in_thread;repeat;in_leaf;leaf$",
}
# How a sample behind each obstacle is known, and what its callers must be.
OBSTACLES = {
    "jit": (r"(\[anon\]|;0x)[^;]*(;spin)?$", r";main;(repeat;(in_jit;)?)?\[gap\];[^;]+(;spin)?$"),
    "alloca": ("with_alloca;.*getppid", r";main;(repeat;(in_alloca;)?)?(\[gap\];)?with_alloca;"),
    "float": ("halve$", ";main;repeat;in_float;([^;]+;)?halve$"),
    "fiber": ("in_fiber;spin$", "^[^;]+;([^;]+;)?in_fiber;spin$"),
}


def for_a_while(command):
    """Counts CPU time, so that a busy machine does not leave start-up as the whole run.

    A board counts the time that its host takes from it too, unless its clock is the steady one.
    """
    return ["sh", "-c", f"ulimit -t {SECONDS}; exec {command}"]


def share(stacks, condition):
    return sum(n for stack, n in stacks.items() if condition(stack)) / sum(stacks.values())


def listing(stacks, condition):
    found = sorted((n, ";".join(stack)) for stack, n in stacks.items() if condition(stack))
    return "".join(f"\n    {n} {stack[:200]}" for n, stack in found[:-9:-1])


def is_incomplete(stack):
    return "[incomplete]" in stack


def check_rare(label, stacks, condition, most):
    """Allows two samples more, which in a short run are a large share and prove nothing."""
    total, found = sum(stacks.values()), share(stacks, condition)
    summary = f"    {label}: {found:.2%} of {total}" + listing(stacks, condition)
    assert_likely(found <= most + 2 / total, summary)
    if "STACK_SECONDS" in os.environ:
        print(summary)


def user_stacks(capture):
    """Leaves out the shell that sets a limit, and exec, which runs between two programs.

    A short run also leaves out the loader, whose share of it depends on how busy this machine is.
    If that made psample lose records, code can no longer be placed, which is no fault of the walk.
    """
    lost = report(capture)["lost"]

    def is_loading(stack):
        return "STACK_SECONDS" not in os.environ and any(re.match("ld[.-]", f) for f in stack)

    return {stack: n for stack, n in folded(capture).items()
            if stack[0] != "sh" and "load_elf_binary_[k]" not in stack and not is_loading(stack)
            and not (lost and "[unknown]" in stack)}


def check_whole(label, capture):
    """Returns the capture's stacks, of which enough must be whole."""
    stacks = user_stacks(capture)
    assert_likely(sum(stacks.values()) >= 10, stacks)
    check_rare(f"{label}, incomplete", stacks, is_incomplete, 0.03)
    assert not any(re.search(r"\[vdso\]\+\w+;(info_)?handler", ";".join(stack))
                   for stack in stacks if "mips" in label), f"{label}: a trampoline has no name"
    return stacks


def check_reaches_libc(label, capture):
    """Whole stacks must truly begin in start-up code: the C library's or the loader's."""
    stacks = check_whole(label, capture)
    entries = {stack[1] for stack in stacks
               if any(re.match(START_UP, frame) for frame in stack[1:4])}

    def begins_elsewhere(stack):
        return not (is_incomplete(stack) or stack[1].endswith("_[k]") or stack[1] in entries)

    check_rare(f"{label}, false end", stacks, begins_elsewhere, 0.002)


def check_detours(label, record, leave_out=()):
    """record() takes the workload's arguments, and returns the capture."""
    unseen = {name: frames for name, frames in DETOURS.items() if name not in leave_out}
    stacks = collections.Counter()
    # On a busy machine, a detour may pass without a sample.
    for attempt in range(4):
        stacks.update(user_stacks(record(100 * SECONDS << attempt, *unseen)))
        unseen = {name: frames for name, frames in unseen.items()
                  if not any(re.search(frames, ";".join(stack)) for stack in stacks)}
        if not unseen:
            break
    assert not unseen, f"{label}: {unseen}" + listing(
        stacks, lambda stack: any(f"in_{name}" in stack for name in unseen))
    check_rare(f"{label}, incomplete", stacks, is_incomplete, 0.03)
    return stacks


def write_generated(seed):
    source, _ = callgraph.generate(seed, jit=True)
    Path("generated.c").write_text(source)
    return Path("generated.c").resolve()


def check_no_invented_callers(label, capture, seed, unstripped):
    """The program ran stripped; its names come from the symbols of its twin."""
    source, graph = callgraph.generate(seed, jit=True)
    check_whole(label, capture)
    Path("symbols").mkdir(exist_ok=True)
    run("cp", unstripped, "symbols")

    def can_call(caller, callee, over_gap):
        # A function that ends in a jump leaves no frame.
        return callee in graph[caller] or any(
            (over_gap or callgraph.may_jump(source, middle)) and can_call(middle, callee, over_gap)
            for middle in graph[caller])

    def is_invented(stack):
        names = [frame.split(".")[0] for frame in stack]
        ours = [i for i, name in enumerate(names) if name in graph]
        return (ours and "main" not in names and not {"[incomplete]", "[gap]"} & {*names[:ours[0]]}
                or not all(can_call(names[i], names[k], "[gap]" in names[i:k])
                           for i, k in zip(ours, ours[1:])))

    stacks = folded("--symbol-dir", "symbols", capture)
    assert_likely(share(stacks, lambda stack: "main" in stack) > 0.5, label + listing(stacks, bool))
    gaps = share(stacks, lambda stack: "[gap]" in stack)
    assert_likely(gaps, label + listing(stacks, bool))
    check_rare(f"{label} ({gaps:.0%} with a gap), invented call", stacks, is_invented, 0.001)


def check_obstacles(label, capture, names):
    """Behind each obstacle, stacks are whole and hold nothing but its true callers."""
    stacks = collections.Counter()
    for stack, count in user_stacks(capture).items():
        stacks[";".join(frame for frame in stack if not frame.endswith("_[k]"))] += count
    for name in names:
        sign, truth = OBSTACLES[name]
        behind = {tuple(text.split(";")): n for text, n in stacks.items() if re.search(sign, text)}
        assert_likely(behind, f"{label}: no sample of {name}")
        check_rare(f"{label}, {name}", behind,
                   lambda stack: is_incomplete(stack) or not re.search(truth, ";".join(stack)),
                   0.03)


def check_deep(label, capture):
    """A stack that has changed since its sample is left incomplete; about a tenth have."""
    deep = {stack: n for stack, n in user_stacks(capture).items()
            if stack[-2:] == ("descend", "spin")}
    truth = ("main", "repeat", "in_deep", "dive", *["descend"] * 101, "spin")
    check_rare(f"{label}, false", deep,
               lambda stack: not is_incomplete(stack) and stack[-len(truth):] != truth, 0)
    assert_likely(share(deep, is_incomplete) < 0.8, label + listing(deep, bool))


def check_short_lived(label, capture):
    """The callers of a large frame lie in a process that may end before the walk; exec has none."""
    found = folded(capture)
    large = {stack: n for stack, n in found.items() if stack[-3:-1] == ("in_large", "descend")}
    check_rare(f"{label}, false", large,
               lambda stack: not is_incomplete(stack) and stack[-5:-3] != ("main", "repeat"), 0)
    check_rare(f"{label}, large frames", large, is_incomplete, 0.3)
    check_rare(f"{label}, exec", found,
               lambda stack: is_incomplete(stack) and "begin_new_exec_[k]" in stack, 0)


def build_go(**target):
    need("go")
    run("go", "build", "-o", "garbage", ROOT / "tests/workloads/garbage.go",
        env=os.environ | target | {"CGO_ENABLED": "0", "GOCACHE": scratch().name})
    return Path("garbage").resolve()


def check_go(label, capture):
    found = {stack: n for stack, n in folded(capture).items() if stack[-1] == "main.leaf"}
    assert_likely(sum(found.values()) >= 10, found)
    check_rare(label, found, lambda stack: stack[1:] != (
        "runtime.main", "main.main", "main.outer", "main.leaf"), 0.03)
    check_rare(f"{label}, on the scheduler's stack", folded(capture),
               lambda stack: stack[1:3] == ("[incomplete]", "runtime.systemstack"), 0)
