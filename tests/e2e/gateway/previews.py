"""A guest that serves on two ports, and requests to its previews."""

import http.client
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gateway.rig import Gateway, Reply
from harness import Daemon

TOKEN_HEADER = "E2B-Traffic-Access-Token"
SERVER = Path(__file__).with_name("preview_server.sh")


def start_servers(daemon: Daemon, session: str, *ports: int) -> None:
    """Runs preview_server.sh on each of `ports`, and busybox's httpd on port 80."""
    script = (
        "cat > /server.sh; mkfifo /gate; mkdir /www; echo home > /www/index.html; httpd -h /www"
    )
    for port in ports:
        script += f"\nsetsid nc -ll -p {port} -e sh /server.sh > /dev/null 2>&1 &"
        script += f"\nuntil netstat -ltn | grep -q :{port}; do sleep 0.1; done"
    daemon.sh(session, script, "-i", input=SERVER.read_bytes())


class Preview:
    """One port's address at a gateway with no TLS."""

    def __init__(
        self, gateway: Gateway, session_id: str, port: int, domain: str = "localhost"
    ) -> None:
        self.gateway = gateway
        self.session_id = session_id
        self.port = port
        self.domain = f"{domain}:{gateway.port}"
        self.host = f"{port}-{session_id}.{self.domain}"
        self.origin = f"http://{self.host}"

    def new_link(self, *flags: str) -> Any:
        """What `snapctl --json preview` prints."""
        return self.gateway.daemon.ctl_json(
            "preview", self.session_id, self.port, "--domain", self.domain, *flags
        )

    def request(
        self,
        target: str = "/",
        headers: Mapping[str, str] | None = None,
        method: str = "GET",
        body: bytes | Iterable[bytes] | None = None,
        token: str | None = None,
    ) -> Reply:
        """By default with the gateway's key as its token. With the `token` "", it has none."""
        return self.gateway.request(method, target, body, self._fields(headers, token), key="")

    def begin(
        self, target: str, headers: Mapping[str, str] | None = None, method: str = "GET"
    ) -> http.client.HTTPConnection:
        """Sends only the head of a request."""
        connection = self.gateway.connect()
        connection.putrequest(method, target, skip_host=True)
        for name, value in self._fields(headers, None).items():
            connection.putheader(name, value)
        connection.endheaders()
        return connection

    def _fields(self, headers: Mapping[str, str] | None, token: str | None) -> dict[str, str]:
        login = {TOKEN_HEADER: token or self.gateway.key} if token != "" else {}
        return {"Host": self.host} | login | dict(headers or {})
