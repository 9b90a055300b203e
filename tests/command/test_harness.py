"""The tests' own machinery hides no fault."""

from pathlib import Path

from harness import PYTHON, ROOT, plain_only, run

SPECIMENS = '''
from harness import assert_near, run, start
CRASH = "sh", "-c", "ulimit -c 0; kill -SEGV $$"

def at_first(fault):
    faults = [fault]
    return lambda: faults and faults.pop()()

def deviate():
    assert_near(1, 2, 0.1)

def time_out():
    raise TimeoutError

test_deviation = at_first(deviate)
test_plain_assertion = at_first(lambda: exec("assert 1 == 2"))
test_steady_deviation = deviate
test_status = at_first(lambda: run("false"))
test_crash = at_first(lambda: run(*CRASH, status=None))
test_crash_behind_a_deviation = at_first(lambda: (start(*CRASH).wait(), deviate()))
test_report = at_first(lambda: run("sh", "-c", "echo ThreadSanitizer >&2"))
test_time_out = at_first(time_out)
'''


@plain_only
def test_only_a_deviation_is_retried():
    Path("specimens.py").write_text(SPECIMENS)
    output = run(PYTHON, "-B", ROOT / "tests/harness.py", "specimens.py").stdout
    verdicts = {}
    for line in output.splitlines():
        if not line.startswith(" "):
            verdict, _, name = line.split()[:3]
            verdicts.setdefault(name.rstrip(":"), []).append(verdict)
    assert verdicts.pop("test_deviation") == ["RETRY", "ok"]
    assert verdicts.pop("test_steady_deviation") == ["RETRY", "RETRY", "FAIL"]
    assert list(verdicts.values()) == [["FAIL"]] * 6, output
