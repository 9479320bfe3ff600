"""Calls on one sandbox's commands and files, as E2B's Python SDK makes them."""

import base64
import http.client
import io
import json
import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

from gateway.rig import Gateway, Reply
from harness import Daemon

END_OF_STREAM = 2


def envelope(message: Mapping[str, Any]) -> bytes:
    data = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(data)) + data


def messages_of(response: io.BufferedIOBase) -> Iterator[Any]:
    """The messages of a stream, and last its trailer."""
    with response:
        flags = 0
        while flags != END_OF_STREAM:
            flags, length = struct.unpack(">BI", response.read(5))
            yield json.loads(response.read(length))


def output_in(messages: Iterable[Any], stream: str = "stdout") -> bytes:
    pieces = (each.get("event", {}).get("data", {}).get(stream, "") for each in messages)
    return b"".join(map(base64.b64decode, pieces))


def logged_steps(daemon: Daemon, session: str) -> list[Any]:
    """The steps that `snapctl log` shows as ended."""
    events = map(json.loads, daemon.ctl("--json", "log", session).stdout.splitlines())
    return [event["step"] for event in events if event["kind"] == "STEP_ENDED"]


class Envd:
    """Creates a sandbox from `template`, and calls it with its own token."""

    def __init__(self, gateway: Gateway, template: str, **options: Any) -> None:
        body = {"templateID": template, "timeout": 3600, **options}
        reply = gateway.request("POST", "/sandboxes", body)
        assert reply.status == 201, reply.body
        self.gateway = gateway
        self.id: str = reply.json()["sandboxID"]
        self.headers = {
            "E2b-Sandbox-Id": self.id,
            "E2b-Sandbox-Port": "49983",
            "X-Access-Token": reply.json()["envdAccessToken"],
        }

    def request(
        self,
        method: str,
        path: str,
        body: bytes | Iterable[bytes] | dict[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        return self.gateway.request(method, path, body, self.headers | dict(headers or {}), key="")

    def open(
        self, method: str, path: str, body: bytes | None, headers: Mapping[str, str]
    ) -> http.client.HTTPResponse:
        """Returns once the answer has begun. Closing it closes the connection."""
        connection = self.gateway.connect()
        connection.request(method, path, body, {**self.headers, **headers, "Connection": "close"})
        return connection.getresponse()

    def process(self, method: str, **message: Any) -> Reply:
        return self.request("POST", f"/process.Process/{method}", message)

    def filesystem(self, method: str, **message: Any) -> Reply:
        return self.request("POST", f"/filesystem.Filesystem/{method}", message)

    def stream(
        self, path: str, message: Mapping[str, Any], headers: Mapping[str, str] | None = None
    ) -> Iterator[Any]:
        fields = {"Content-Type": "application/connect+json", **(headers or {})}
        return messages_of(self.open("POST", path, envelope(message), fields))

    def start(
        self, script: str, headers: Mapping[str, str] | None = None
    ) -> tuple[int, Iterator[Any]]:
        """The pid, and the messages that follow."""
        request = {"process": {"cmd": "sh", "args": ["-c", script]}}
        messages = self.stream("/process.Process/Start", request, headers)
        first = next(messages)
        assert "event" in first, first
        return first["event"]["start"]["pid"], messages

    def run(self, script: str) -> bytes:
        """Checks that it succeeds, and returns its stdout."""
        messages = list(self.start(script)[1])
        assert messages[-1] == {} and messages[-2]["event"]["end"]["exitCode"] == 0, messages[-3:]
        return output_in(messages)

    def follow(self, pid: int, headers: Mapping[str, str] | None = None) -> Iterator[Any]:
        return self.stream("/process.Process/Connect", {"process": {"pid": pid}}, headers)

    def write(
        self, path: str, body: bytes | Iterable[bytes], headers: Mapping[str, str] | None = None
    ) -> Reply:
        fields = {"Content-Type": "application/octet-stream", **(headers or {})}
        return self.request("POST", "/files?" + urlencode({"path": path}), body, fields)

    def read(self, path: str, headers: Mapping[str, str] | None = None) -> Reply:
        return self.request("GET", "/files?" + urlencode({"path": path}), None, headers)
