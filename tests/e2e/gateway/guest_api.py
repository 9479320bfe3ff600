"""A bare client of a sandbox's commands and files, for many calls at once and for timing them."""

import base64
import http.client
import json
import struct
from typing import Any

from gateway.rig import Gateway

PREFIX = struct.Struct(">BI")


class GuestApi:
    """One connection. `sandbox` is the answer to a create."""

    def __init__(self, gateway: Gateway, sandbox: Any) -> None:
        self.connection = gateway.connect()
        self._headers = {
            "E2b-Sandbox-Id": sandbox["sandboxID"],
            "X-Access-Token": sandbox["envdAccessToken"],
        }

    def _call(self, method: str, path: str, kind: str, body: bytes) -> http.client.HTTPResponse:
        self.connection.request(method, path, body, {"Content-Type": kind, **self._headers})
        response = self.connection.getresponse()
        assert response.status == 200, (response.status, response.read())
        return response

    def start(self, *argv: str) -> http.client.HTTPResponse:
        """Returns once the command has started."""
        process = {"cmd": argv[0], "args": argv[1:]}
        message = json.dumps({"process": process, "stdin": False}).encode()
        body = PREFIX.pack(0, len(message)) + message
        return self._call("POST", "/process.Process/Start", "application/connect+json", body)

    def run(self, *argv: str) -> tuple[int, bytes]:
        return outcome(self.start(*argv))

    def write(self, path: str, content: bytes) -> None:
        self._call("POST", f"/files?path={path}", "application/octet-stream", content).read()

    def read(self, path: str) -> bytes:
        return self._call("GET", f"/files?path={path}", "text/plain", b"").read()


def outcome(response: http.client.HTTPResponse) -> tuple[int, bytes]:
    """A command's exit status and stdout."""
    stream, messages = response.read(), []
    while stream:
        end = PREFIX.size + PREFIX.unpack_from(stream)[1]
        messages.append(json.loads(stream[PREFIX.size : end]))
        stream = stream[end:]
    assert messages[-1] == {}, messages
    events = [message["event"] for message in messages[:-1]]
    pieces = (event.get("data", {}).get("stdout", "") for event in events)
    return events[-1]["end"].get("exitCode", 0), b"".join(map(base64.b64decode, pieces))
