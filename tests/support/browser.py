"""Headless Chromium, driven through its DevTools pipe. It can reach no host."""

import json
import os
import platform
import select
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count

import pytest

from tests.support import tools
from tests.support.command import TIMEOUT_S

CHROMIUM = tools.find("chromium-headless-shell") or tools.find("chromium")
# The set-up installs it only on Debian, since Ubuntu has it only as a snap.
needed = pytest.mark.skipif(
    not CHROMIUM and platform.freedesktop_os_release()["ID"] != "debian",
    reason="needs chromium-headless-shell",
)

_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    # Chromium does not start as root with its sandbox.
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
)
_NO_DBUS = {"DBUS_SYSTEM_BUS_ADDRESS": "disabled:", "DBUS_SESSION_BUS_ADDRESS": "disabled:"}


@contextmanager
def chromium():
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
        subprocess.Popen(
            # The protocol is read from descriptor 3 and written to 4.
            [
                "sh",
                "-c",
                'exec "$@" 3<&0 4>&1 >&2',
                "sh",
                CHROMIUM or tools.require("chromium-headless-shell"),
                *_FLAGS,
                f"--user-data-dir={profile}",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | _NO_DBUS,
        ) as process,
    ):
        yield Browser(process)  # It exits when the pipe closes.


class Browser:
    def __init__(self, process):
        self._process = process
        self._ids = count(1)
        self._unread = b""
        self.events = []

    def open(self, path, width=1100):
        return Tab(self, path.as_uri(), width)

    def call(self, method, session=None, **params):
        request = {"id": next(self._ids), "method": method, "params": params}
        if session:
            request["sessionId"] = session
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self.receive()).get("id") != request["id"]:
            pass
        assert "error" not in message, message
        return message["result"]

    def receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], TIMEOUT_S)[0], "Chromium hangs"
            data = self._process.stdout.read(1 << 20)
            assert data, "Chromium exited"
            self._unread += data
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message


class Tab:
    """A loaded page, with the `requests` that it made and how many `scripts` it ran meanwhile."""

    def __init__(self, browser, url, width):
        self._browser = browser
        target = browser.call("Target.createTarget", url="about:blank")["targetId"]
        attached = browser.call("Target.attachToTarget", targetId=target, flatten=True)
        self._session = attached["sessionId"]
        for domain in ("Page", "Network", "Debugger"):
            self.call(f"{domain}.enable")
        # The page must be harmless without its Content-Security-Policy, too.
        self.call("Page.setBypassCSP", enabled=True)
        self.resize(width)
        browser.events.clear()
        assert "errorText" not in self.call("Page.navigate", url=url)
        while not self._events("Page.loadEventFired"):
            browser.receive()
        urls = (each["request"]["url"] for each in self._events("Network.requestWillBeSent"))
        self.requests = [each for each in urls if each != url and not each.startswith("data:")]
        self.scripts = len(self._events("Debugger.scriptParsed"))

    def call(self, method, **params):
        return self._browser.call(method, self._session, **params)

    def resize(self, width):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression):
        """`expression` for each element `e` that matches."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{elements}.map(e => {expression})")

    def texts(self, selector):
        """As rendered, so nothing for what is hidden."""
        return self.each(selector, "e.checkVisibility() ? e.innerText.trim() : ''")

    def _events(self, method):
        return [
            event["params"]
            for event in self._browser.events
            if event["method"] == method and event.get("sessionId") == self._session
        ]
