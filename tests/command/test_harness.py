"""The tests' own machinery hides no fault."""

from pathlib import Path

from harness import PYTHON, ROOT, plain_only, run

SPECIMENS = '''
from harness import assert_near, noisy, run, start
CRASH = "sh", "-c", "ulimit -c 0; kill -SEGV $$"

def at_first(fault):
    faults = [fault]
    return lambda: faults and faults.pop()()

def deviate():
    assert_near(1, 2, 0.1)

def time_out():
    raise TimeoutError

test_deviation = noisy(at_first(deviate))
test_unmarked_deviation = at_first(deviate)
test_steady_deviation = noisy(lambda: deviate())
test_status = noisy(at_first(lambda: run("false")))
test_crash = noisy(at_first(lambda: run(*CRASH, status=None)))
test_crash_behind_a_deviation = noisy(at_first(lambda: (start(*CRASH).wait(), deviate())))
test_report = noisy(at_first(lambda: run("sh", "-c", "echo ThreadSanitizer >&2")))
test_time_out = noisy(at_first(time_out))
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
