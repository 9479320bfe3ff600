"""Two MCP clients: the official SDK's, from npm, and a bare one for what that would never send."""

import contextlib
import json
import os
import select
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import SLOWDOWN, SNAPCTL, TIMEOUT_SECONDS, Argument, Daemon
from npm import node_modules

HERE = Path(__file__).parent


class Peer:
    """A process that takes and gives lines of JSON."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin is not None and process.stdout is not None
        self.process = process
        self._input, self._output = process.stdin, process.stdout.fileno()
        self._unread = b""
        self._replies: dict[int, Any] = {}
        self._last_id = 0

    def send(self, message: object) -> None:
        self._input.write(message if isinstance(message, bytes) else json.dumps(message).encode())
        self._input.write(b"\n")
        self._input.flush()

    def receive(self) -> Any:
        deadline = time.monotonic() + TIMEOUT_SECONDS * SLOWDOWN
        while b"\n" not in self._unread:
            left = max(0, deadline - time.monotonic())
            assert select.select([self._output], [], [], left)[0], "no answer came"
            piece = os.read(self._output, 1 << 20)
            assert piece, "the output has ended"
            self._unread += piece
        line, _, self._unread = self._unread.partition(b"\n")
        return json.loads(line.decode())

    def begin(self, method: str, **params: object) -> int:
        self._last_id += 1
        self.send({"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params})
        return self._last_id

    def reply(self, request: int) -> Any:
        while request not in self._replies:
            message = self.receive()
            self._replies[message["id"]] = message
        return self._replies.pop(request)

    def ask(self, method: str, **params: object) -> Any:
        return self.reply(self.begin(method, **params))

    def close(self) -> int:
        self._input.close()
        return self.process.wait(TIMEOUT_SECONDS * SLOWDOWN)


class SdkClient(Peer):
    """Its methods are those of bridge.cjs."""

    def start(self, tool: str, /, **arguments: object) -> int:
        return self.begin("callTool", name=tool, arguments=arguments)

    def text(self, request: int, is_error: bool = False) -> str:
        reply = self.reply(request)
        assert "result" in reply and reply["result"].get("isError", False) == is_error, reply
        return "\n".join(block["text"] for block in reply["result"]["content"])

    def call(self, tool: str, /, **arguments: object) -> str:
        return self.text(self.start(tool, **arguments))

    def fail(self, tool: str, /, **arguments: object) -> str:
        return self.text(self.start(tool, **arguments), is_error=True)

    def cancel(self, request: int) -> None:
        self.send({"cancel": request})
        assert "error" in self.reply(request)


@contextlib.contextmanager
def sdk_client(
    daemon: Daemon, *args: Argument, env: dict[str, str] | None = None
) -> Iterator[SdkClient]:
    """Connects to `snapctl mcp ARGS`. Checks at the end that the SDK found no fault with it."""
    with subprocess.Popen(
        ["node", HERE / "bridge.cjs", SNAPCTL, "mcp", *map(str, args)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=daemon.env | {"NODE_PATH": str(node_modules(HERE))} | (env or {}),
    ) as process:
        client = SdkClient(process)
        assert client.ask("ping")["result"] == {}
        yield client
        assert client.ask("describe")["result"]["faults"] == []
        assert client.close() == 0


def bare_client(daemon: Daemon, *args: Argument) -> Peer:
    return Peer(daemon.popen("mcp", *args))
