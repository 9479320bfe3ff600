"""A gateway in front of a test's daemon, and ways to call it.

with Gateway(daemon, new_key(daemon, "agent")) as gateway:
    gateway.run_tests("commands.test.mjs")  # node:test, with the SDKs pointed at it
    assert gateway.request("GET", "/v2/sandboxes").json() == []
"""

import http.client
import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness import SLOWDOWN, SNAPCTL, TIMEOUT_SECONDS, Argument, Daemon, die_with_parent
from npm import node_22, node_modules

HERE = Path(__file__).parent
SCRIPT_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)


class Gateway:
    """`snapctl serve` on a free port of loopback. `key` is the token that its callers use."""

    def __init__(self, daemon: Daemon, key: str, *flags: Argument) -> None:
        self.daemon = daemon
        self.key = key
        self.flags = [str(flag) for flag in flags]
        self.env = daemon.env
        self.url = ""
        self.process: subprocess.Popen[bytes] | None = None
        self._scratch = tempfile.TemporaryDirectory(prefix="snapvm-gateway-")
        self._log = Path(self._scratch.name) / "log"

    def __enter__(self) -> "Gateway":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        crashed = self.process is not None and self.process.poll() is not None
        log = self.log()
        self.kill()
        self._scratch.cleanup()
        assert not crashed, f"the gateway has died:\n{log[-4000:]}"

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or 0

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def start(self) -> None:
        """A second start takes the same port."""
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [SNAPCTL, "serve", "--verbose", "--listen", f"127.0.0.1:{self.port}", *self.flags],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                env=self.env,
                preexec_fn=die_with_parent,
            )
        assert self.process.stdout is not None
        with self.process.stdout as output:
            self.url = output.readline().decode().strip()
        assert self.url, f"the gateway did not start:\n{self.log()}"

    def kill(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.wait()
            self.process = None

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, TIMEOUT_SECONDS * SLOWDOWN)

    def request(
        self,
        method: str,
        path: str,
        body: bytes | Iterable[bytes] | dict[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        key: str | None = None,
    ) -> Reply:
        """A dict is sent as JSON. With the `key` "", the request has none."""
        fields = {"X-API-Key": self.key if key is None else key} if key != "" else {}
        if isinstance(body, dict):
            body, fields["Content-Type"] = json.dumps(body).encode(), "application/json"
        connection = self.connect()
        try:
            connection.request(method, path, body, fields | dict(headers or {}))
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def node(self, *args: Argument, env: Mapping[str, str] | None = None) -> Any:
        """The arguments of a subprocess that runs Node.js beside this directory's JavaScript.

        It has E2B's three variables, and none of the user's.
        """
        directory = Path(self._scratch.name) / "js"
        if not directory.exists():
            shutil.copytree(HERE, directory, ignore=shutil.ignore_patterns("*.py"))
            (directory / "node_modules").symlink_to(node_modules(HERE, node_22()))
        variables = {
            "E2B_API_URL": self.url,
            "E2B_SANDBOX_URL": self.url,
            "E2B_API_KEY": self.key,
            "HOME": str(directory),
            "NODE_OPTIONS": f"--require={directory / 'loopback.cjs'}",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
        }
        return {
            "args": [node_22() / "node", *map(str, args)],
            "cwd": directory,
            "env": variables | dict(env or {}),
            "text": True,
            "preexec_fn": die_with_parent,
        }

    def run_node(self, *args: Argument, env: Mapping[str, str] | None = None) -> str:
        """Checks that it succeeds, and returns its stdout."""
        done = subprocess.run(
            **self.node(*args, env=env),
            capture_output=True,
            timeout=SCRIPT_TIMEOUT_SECONDS * SLOWDOWN,
        )
        assert done.returncode == 0, (
            f"{done.stdout[-12000:]}\n{done.stderr[-4000:]}\ngateway:\n{self.log()[-3000:]}"
        )
        return str(done.stdout)

    def run_tests(self, file: str, env: Mapping[str, str] | None = None) -> None:
        """Runs a file of node:test, in which every test must pass."""
        report = self.run_node("--test-reporter=spec", file, env=env)
        print(report)
        counts = dict(re.findall(r"^. (tests|pass) (\d+)$", report, re.MULTILINE))
        assert counts["tests"] == counts["pass"] != "0", report


def new_key(daemon: Daemon, name: str, *flags: Argument) -> str:
    """The secret of a new token, by default an agent's with no network."""
    return str(daemon.ctl_json("token", "create", name, *flags)["secret"])
