"""A board whose timers come late, as they do while interrupts are off."""
import re
import signal
import time

import emulator
import rig
from harness import assert_likely


def test_a_busy_cpu_is_not_called_idle():
    """While the emulator is stopped, the board's clock runs on and its ticks are lost."""
    rig.need_boards("armv7")
    with emulator.Board("armv7", [emulator.psample("armv7")], cpus=1) as board:
        pid = int(board.run("""while :; do :; done >/dev/null 2>&1 &
            psample record -a --background 2>/dev/null""").stdout)
        board.qemu.send_signal(signal.SIGSTOP)
        time.sleep(3)
        board.qemu.send_signal(signal.SIGCONT)
        text = board.run(f"""kill {pid}; while kill -0 {pid} 2>/dev/null; do sleep 0.1; done
            psample report --rows 1""").stdout
    assert_likely(float(re.search(r"^ +0 .* (\S+)%$", text, re.M)[1]) < 10, text)
    assert_likely(float(re.search(r"^unsampled: (\S+) ms", text, re.M)[1]) > 2800, text)
