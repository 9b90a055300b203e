"""Names stay right while real programs load, lose and make their code."""

import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

from harness import (PSAMPLE, assert_likely, folded, need, need_perf_events, need_root, plain_only,
                     record, report, run, start, wait_until, workload)

ENOUGH = 20  # of the 100 samples that each "run" is due
NOBODY = "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"
LINKS = "-Wl,--build-id", "-Wl,--build-id=none"


def plugin(name, path=None, *flags):
    built = workload("plugin", "-shared", "-fpic", f"-DNAME={name}", *flags)
    return Path(shutil.copy(built, path or f"{name}.so")).resolve()


def loader():
    return workload("loader", "-ldl")


def hot():
    """Each (file name, function) that has enough samples in user space."""
    result, counts = report(), Counter()
    for function in result["functions"]:
        if not function["module"].startswith("[kernel"):
            counts[os.path.basename(function["module"]), function["name"]] += function["self"]
    return {key for key, count in counts.items() if count >= ENOUGH}


def assert_hot(wanted, what=""):
    """A stall can cost samples, or the name of code that has gone; it never gives another name."""
    found = hot()
    assert all("+0x" in name or name == "[unknown]" for _, name in found - wanted), (what, found)
    assert_likely(found == wanted, (what, found))


def record_later(script, meddle=lambda: None, under=(), program=PSAMPLE):
    """Starts the loader, meddles at its "wait", and only then attaches."""
    need_perf_events()
    process = start(*under, loader(), *script, stdin=subprocess.PIPE)
    wait_until(Path("waiting").exists, "the loader")
    meddle()
    flags = ["--call-graph", "dwarf,1024"]  # so that a ring holds the whole run
    recorder = start(*under, program, "record", *flags, "-p", process.pid, "--", "sh", "-c",
                     "touch attached; read line; true", stdin=subprocess.PIPE)
    wait_until(Path("attached").exists, "the recorder")
    process.communicate("\n")
    recorder.communicate("\n", timeout=60)
    assert (process.returncode, recorder.returncode) == (0, 0)
    os.remove("waiting")
    os.remove("attached")


def test_libraries_that_take_turns_at_one_address():
    script = [word for name in ("first", "second", "third")
              for word in ("load", plugin(name), "run", "close")]
    record(loader(), *script)
    for name in "first", "second", "third":
        os.remove(f"{name}.so")
    assert_hot({(f"{name}.so", name) for name in ("first", "second", "third")})


def test_a_library_replaced_between_two_loads():
    """cp overwrites the older one, so its names may be lost; they are never the newer one's."""
    for link in LINKS:
        for replace in "mv", "cp":
            path, newer = plugin("older", "lib.so", link), plugin("newer", None, link)
            record_later(["load", path, "wait", "run", "close", "shell",
                          f"{replace} {newer} {path}", "load", path, "run"])
            counts = Counter()
            for function in report()["functions"]:
                if function["module"] == str(path):
                    counts[function["name"].partition("+")[0]] += function["self"]
            earlier = counts["older"] + counts["lib.so"] * (replace == "cp")
            assert counts["newer"] < 150, (link, replace, counts)
            assert_likely(min(earlier, counts["newer"]) >= ENOUGH, (link, replace, counts))


def test_a_file_that_was_gone_before_the_run():
    need_root()
    for meddle in ("rm lib.so", "mv other.so lib.so", "rm lib.so; mkfifo lib.so",
                   "rm lib.so; mknod lib.so c 1 5"):
        plugin("other")
        record_later(["load", plugin("mapped", "lib.so"), "wait", "run"],
                     lambda: run("sh", "-ec", meddle))
        assert_hot({("lib.so", "mapped")}, meddle)
        Path("lib.so").unlink(missing_ok=True)


def test_an_ordinary_user_gets_no_name_rather_than_the_replacements():
    need_root()
    os.chmod(".", 0o777)
    plugin("other")
    record_later(["load", plugin("mapped", "lib.so"), "wait", "run"],
                 lambda: os.rename("other.so", "lib.so"), NOBODY, shutil.copy(PSAMPLE, "./psample"))
    names = [f["name"] for f in report()["functions"] if f["module"].endswith("lib.so")]
    assert names and all(name.startswith("lib.so+0x") for name in names), names


def test_a_deleted_program_is_named_for_any_user():
    need_root()
    os.chmod(".", 0o777)
    shutil.copy(workload("spin"), "app")
    process = start(*NOBODY, "./app", 60)
    wait_until(lambda: os.readlink(f"/proc/{process.pid}/exe").endswith("app"), "its exec")
    os.remove("app")
    need_perf_events()
    run(*NOBODY, shutil.copy(PSAMPLE, "./psample"), "record", "-p", process.pid,
        workload("spin"), 0.3)
    assert report()["functions"][0]["name"] == "spin"


def test_a_mapped_file_that_is_truncated():
    for size in 0, 5000:
        path = plugin("mapped", "lib.so")
        record("-g", loader(), "load", path, "run", "shell", f"truncate -s {size} {path}",
               "load", plugin("later"), "run")
        functions = report()["functions"]
        names = {f["name"] for f in functions if f["module"] == str(path) and f["self"]}
        assert names and all(name in ("mapped", "work") or "+0x" in name for name in names), names
        assert_likely(("later.so", "later") in hot())


def test_odd_characters_in_paths():
    for name in "a b;c.so", "line\nbreak.so", "é\"\\\x1b.so":
        script = ["load", plugin("odd", name), "wait", "run"]
        record(loader(), *script, stdin=subprocess.DEVNULL)
        os.remove("waiting")
        assert_hot({(name, "odd")})
        record_later(script)
        assert_hot({(name, "odd")})


def record_jit(*script):
    try:
        return record(loader(), "shell", "echo $PPID >pid; rm -f /tmp/perf-$PPID.map", *script)
    finally:
        Path(f"/tmp/perf-{int(Path('pid').read_text())}.map").unlink(missing_ok=True)


def test_jit_code():
    record_jit("jit", "JS:*first app.js:1", "run", "jit", "second", "run")
    assert_hot({("[anon]", "JS:*first app.js:1"), ("[anon]", "second")})


@plain_only
def test_a_jit_map_that_is_written_long_after_its_code_ran():
    record_jit("jit", "late", "shell", "mv /tmp/perf-$PPID.map map", "run",
               "shell", "sleep 6; mv map /tmp/perf-$PPID.map")
    assert_hot({("[anon]", "late")})


def test_a_jit_map_that_is_not_the_processs_own():
    need_root()
    for meddle in ("chown 65534 $map", "mv $map list; ln -s $PWD/list $map",
                   "rm $map; mkfifo $map"):
        result = record_jit("jit", "planted", "shell", f"map=/tmp/perf-$PPID.map; {meddle}", "run")
        assert "planted" not in str(report()["functions"])
        assert ".map is ignored" in result.stderr, (meddle, result.stderr)


def test_a_container_with_an_overlay_and_pids_of_its_own():
    need_root()
    need("unshare")
    for folder in "lower", "layers", "root":
        os.mkdir(folder)
    shutil.copy(loader(), "loader")
    for link in LINKS:
        plugin("inside", "lower/lib.so", link)
        plugin("outside", "root/lib.so", link)
        record("unshare", "--mount", "--pid", "--fork", "sh", "-ec", """
            mount -t tmpfs none layers; mkdir layers/upper layers/work
            mount -t overlay -o lowerdir=lower,upperdir=layers/upper,workdir=layers/work none root
            ./loader load root/lib.so run shell 'sleep 0.5'""")  # its files go when it does
        assert_hot({("lib.so", "inside")}, link)


def test_jit_code_in_a_container():
    need_root()
    need_perf_events()
    shutil.copy(loader(), "loader")
    container = start("unshare", "--mount", "--pid", "--kill-child", "sh", "-ec",
                      "mount -t tmpfs none /tmp; exec ./loader jit contained wait run "
                      "shell '/bin/mv waiting done' wait", stdin=subprocess.PIPE)
    wait_until(Path("waiting").exists, "the loader")
    pid = int(Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text())
    record("-p", pid, "sh", "-c", "echo; until [ -e done ]; do sleep 0.02; done",
           stdout=container.stdin)
    assert_hot({("[anon]", "contained")})


def test_the_vdso():
    record("-g", workload("clocks"))
    assert any(function["module"] == "[vdso]" and "clock_gettime" in function["name"]
               for function in report()["functions"])


def test_a_stub():
    record("-g", "-e", "page-faults", "-c", 1, workload("clocks"), "fault")
    assert any(stack[-2:] == ("main", "clock_gettime@plt") for stack in folded())


def test_kernel_names_are_those_of_kallsyms():
    need_root()
    record("dd", "if=/dev/zero", "of=/dev/null", "bs=512", "count=300000")
    listed = {line.split()[2] for line in Path("/proc/kallsyms").read_text().splitlines()}
    names = {f["name"] for f in report()["functions"] if f["module"] == "[kernel]"}
    assert len(names) > 3 and names <= listed, names - listed
