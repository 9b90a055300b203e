"""Runs a command on a pseudo-terminal of its own, which has no size, like a serial console."""

import os
import pty
import re
import select
import signal
import time


class Terminal:
    def __init__(self, *command, **environment):
        self.output = ""
        self.pid, self.fd = pty.fork()
        if not self.pid:
            for number in (signal.SIGINT, signal.SIGHUP):
                signal.signal(number, signal.SIG_DFL)
            os.execve(command[0], [str(word) for word in command], {**os.environ, **environment})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        if self.fd is not None:
            os.close(self.fd)

    def read(self):
        """Returns False once the other side has closed."""
        assert select.select([self.fd], [], [], 60)[0], f"silence after {self.output!r}"
        try:
            self.output += os.read(self.fd, 4096).decode(errors="replace")
        except OSError:
            return False
        return True

    def expect(self, pattern):
        deadline = time.monotonic() + 60
        while not re.search(pattern, self.output):
            assert self.read() and time.monotonic() < deadline, self.output

    def send(self, text):
        os.write(self.fd, text.encode())

    def wait(self):
        pid, self.pid = self.pid, None
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def finish(self):
        while self.read():
            pass
        return self.wait()

    def hang_up(self):
        os.close(self.fd)
        self.fd = None
        return self.wait()

    def lines(self):
        """What is left on each line."""
        return [re.sub(r"\033\[.", "", line.split("\r")[-1])
                for line in self.output.split("\r\n") if line]
