"""Commands and files on one lasting connection, for many clients at once and for timing them."""

import http.client
import io
from typing import Any

from gateway.envd import envelope, messages_of, output_in
from gateway.rig import Gateway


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
        body = envelope({"process": {"cmd": argv[0], "args": argv[1:]}, "stdin": False})
        return self._call("POST", "/process.Process/Start", "application/connect+json", body)

    def run(self, *argv: str) -> tuple[int, bytes]:
        return outcome(self.start(*argv))

    def write(self, path: str, content: bytes) -> None:
        self._call("POST", f"/files?path={path}", "application/octet-stream", content).read()

    def read(self, path: str) -> bytes:
        return self._call("GET", f"/files?path={path}", "text/plain", b"").read()


def outcome(response: http.client.HTTPResponse) -> tuple[int, bytes]:
    """A command's exit status and stdout."""
    # Read to its end, so that the connection can take another request.
    messages = list(messages_of(io.BytesIO(response.read())))
    assert messages[-1] == {}, messages
    return messages[-2]["event"]["end"]["exitCode"], output_in(messages)
