"""Headless Chromium, with a real mouse and keyboard."""

import json
import os
import select
import subprocess
from pathlib import Path

from harness import need, start


class Browser:
    """Speaks the DevTools protocol through two pipes. It can look up no host."""

    def __init__(self, path):
        need("chromium")
        self.process = start(
            "sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", "chromium", "--headless",
            "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe", "--window-size=1300,800",
            "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
            "--disable-dev-shm-usage", f"--user-data-dir={os.getcwd()}/browser",
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=False,
            env={"PATH": os.environ["PATH"], "HOME": os.getcwd()})
        self.pending, self.session, self.events = b"", {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Page.enable")
        self.call("Runtime.enable")
        self.call("Page.navigate", url=Path(path).resolve().as_uri())
        while self.value("location.protocol + document.readyState") != "file:complete":
            pass

    def call(self, method, **params):
        message = dict(id=1, method=method, params=params, **self.session)
        os.write(self.process.stdin.fileno(), json.dumps(message).encode() + b"\0")
        while True:
            while b"\0" not in self.pending:
                assert select.select([self.process.stdout], [], [], 120)[0], "no answer"
                data = os.read(self.process.stdout.fileno(), 65536)
                assert data, "the browser has gone"
                self.pending += data
            line, self.pending = self.pending.split(b"\0", 1)
            reply = json.loads(line)
            if "id" in reply:
                return reply["result"]
            self.events.append(reply["method"])

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression,
                         returnByValue=True)["result"].get("value")

    def text(self, name):
        return self.value(f"document.getElementById('{name}').textContent")

    def box(self, element):
        return self.value(f"{element}.getBoundingClientRect().toJSON()")

    def point(self, element, *actions):
        box = self.box(element)
        for action in ("mouseMoved", *actions):
            self.call("Input.dispatchMouseEvent", type=action, x=box["x"] + box["width"] / 2,
                      y=box["y"] + box["height"] / 2, button="left" if actions else "none",
                      clickCount=1)

    def click(self, element):
        self.point(element, "mousePressed", "mouseReleased")

    def press(self, key, modifiers=0):
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key, modifiers=modifiers)

    def close(self):
        self.session = {}
        self.call("Browser.close")
        self.process.wait(60)
