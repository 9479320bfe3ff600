"""Headless Chromium, driven through the DevTools protocol on a pair of pipes."""

import base64
import json
import os
import select
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from harness import TIMEOUT_SECONDS, die_with_parent, wait_until

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Chromium reads commands on descriptor 3, and answers on 4.
WITH_PIPES = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh"]


class Browser:
    """One tab. `events` has what has happened in it since its page was opened."""

    def __init__(self) -> None:
        program = shutil.which("chromium")
        assert program is not None, "chromium is not on PATH; run: scripts/setup test"
        self.events: list[dict[str, Any]] = []
        self._profile = tempfile.TemporaryDirectory(prefix="chromium-", ignore_cleanup_errors=True)
        self._log = Path(self._profile.name) / "log"
        self._unread = b""
        self._calls = 0
        self._tab: dict[str, str] = {}
        # As root it does not start with its sandbox.
        flags = FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else [])
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*WITH_PIPES, program, *flags, f"--user-data-dir={self._profile.name}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                preexec_fn=die_with_parent,
            )
        target = self.call("Target.createTarget", url="about:blank")
        self._tab = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.resize(1400, 900)

    def __enter__(self) -> "Browser":
        return self

    def __exit__(self, *_: object) -> None:
        # It exits when its pipe is closed.
        try:
            self._process.communicate(timeout=30)
        finally:
            self._process.kill()
            self._profile.cleanup()

    def call(self, method: str, **params: Any) -> Any:
        assert self._process.stdin is not None
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": params, **self._tab}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self._receive()).get("id") != self._calls:
            self.events.append(answer)
        assert "error" not in answer, f"{method}: {answer['error']}"
        return answer["result"]

    def open(self, path: Path, anchor: str = "") -> None:
        """Returns once the page has loaded."""
        for url in ("about:blank", path.as_uri() + anchor):
            self.events.clear()
            self.call("Page.navigate", url=url)
            wait_until(lambda: self.run("true") and self.seen("Page.loadEventFired"), url)

    def seen(self, method: str) -> list[Any]:
        """The parameters of the events of this name."""
        return [event["params"] for event in self.events if event.get("method") == method]

    def run(self, expression: str) -> Any:
        """The value of a JavaScript expression in the page."""
        done = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in done, f"{expression}: {done['result']}"
        return done["result"].get("value")

    def texts(self, selector: str) -> list[str]:
        """What a reader sees of each element that matches."""
        return list(self.run(f"{_all(selector)}.map((each) => each.innerText)"))

    def text(self, selector: str) -> str:
        """The same for the one that matches, with each run of white space as one space."""
        (found,) = self.texts(selector)
        return " ".join(found.split())

    def click(self, selector: str, containing: str = "") -> None:
        """Clicks with the mouse on the first element that matches and has this text."""
        has_text = f"(each) => each.innerText.includes({json.dumps(containing)})"
        find = f"{_all(selector)}.find({has_text})"
        self.run(f"{find}.scrollIntoView({{block: 'nearest'}})")
        self.next_frame()
        box = self.run(f"{find}.getBoundingClientRect().toJSON()")
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)
        self.next_frame()

    def type(self, selector: str, text: str) -> None:
        """Replaces what is in a text field."""
        self.run(f"{_all(selector)}.forEach((each) => {{ each.focus(); each.select(); }})")
        self.call("Input.insertText", text=text)
        self.next_frame()

    def press(self, key: str) -> None:
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key)
        self.next_frame()

    def next_frame(self) -> None:
        self.run("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def resize(self, width: int, height: int) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def screenshot(self, path: Path) -> None:
        """Writes what is in sight as a PNG file."""
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def _receive(self) -> Any:
        pipe = self._process.stdout
        assert pipe is not None
        while b"\0" not in self._unread:
            ready = select.select([pipe], [], [], TIMEOUT_SECONDS)[0]
            data = pipe.read(1 << 20) if ready else b""
            assert data, f"Chromium does not answer:\n{self._log.read_text()[-4000:]}"
            self._unread += data
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


def _all(selector: str) -> str:
    return f"[...document.querySelectorAll({json.dumps(selector)})]"
