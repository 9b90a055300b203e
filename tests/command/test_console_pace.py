"""record -g --console keeps up with 115200 baud, and still gives true shares."""
from pathlib import Path

from harness import assert_near, folded, plain_only, record, workload
from sampling import agreed_report
from wire import BYTES_A_SECOND


@plain_only
def test_new_stacks_are_thinned_evenly():
    done = record("-g", "--console", "-F", 2000, workload("maze", "-O0"), 4)
    Path("log").write_text(done.stdout)
    assert "to keep up with 115200 baud" in done.stderr, done.stderr
    data = agreed_report(done.stderr, "log")
    assert len(done.stdout) < (data["seconds"] + 0.5) * BYTES_A_SECOND, len(done.stdout)
    assert_near(data["samples"], 8000, 0.1, "samples")
    assert_near(sum(count for stack, count in folded("log").items() if "deep" in stack),
                0.75 * data["samples"], 0.1, "samples under deep()")
