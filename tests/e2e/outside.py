"""Servers on loopback that stand for the world outside a guest, and remember what reached them."""

import contextlib
import functools
import hashlib
import http.server
import json
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness import Daemon

# Two hosts. The resolver leads every name under .test to the first.
NEAR, FAR = "127.0.0.1", "127.0.0.2"

# Sends what a guest addresses to FAR out through its link, as root there may.
ROUTE_FAR = """
echo 1 > /proc/sys/net/ipv4/conf/eth0/route_localnet
ip address del 127.0.0.1/8 dev lo
ip address add 127.0.0.1/32 dev lo
"""


class Server(socketserver.ThreadingTCPServer):
    """Runs `serve` on each connection, and counts them."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, serve: Callable[[socket.socket], object], address: str = NEAR) -> None:
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, 0), socketserver.BaseRequestHandler)
        self.serve = serve
        self.port: int = self.socket.getsockname()[1]
        self.connections = 0
        self.ended = 0

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self.connections += 1
        return True

    def finish_request(self, request: Any, client_address: Any) -> None:
        with contextlib.suppress(OSError):
            self.serve(request)
        self.ended += 1


def greet_and_echo(client: socket.socket) -> None:
    client.sendall(b"SSH-2.0-test\n")
    while data := client.recv(1 << 16):
        client.sendall(data)


def swallow(client: socket.socket) -> None:
    while client.recv(1 << 16):
        pass


def digest(client: socket.socket) -> None:
    """Answers, once the client has finished, with the MD5 of all that it sent."""
    with client.makefile("rb") as stream:
        client.sendall(hashlib.md5(stream.read()).hexdigest().encode())


def pour(client: socket.socket) -> None:
    """Sends 4 GiB, which no test waits for."""
    for _ in range(1 << 16):
        client.sendall(bytes(1 << 16))


class Site(Server):
    """Serves a directory under any name, by HTTP or HTTPS."""

    def __init__(self, directory: Path, certificate: Path | None = None) -> None:
        super().__init__(self._serve)
        self.requests: list[tuple[str, str]] = []  # Of host and path.
        self.server_names: list[str | None] = []
        self._directory = directory
        self._tls = None
        if certificate is not None:
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
            self._tls.set_ecdh_curve("prime256v1")
            self._tls.set_servername_callback(lambda _, name, __: self.server_names.append(name))

    def _serve(self, client: socket.socket) -> None:
        requests = self.requests

        class Handler(http.server.SimpleHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def parse_request(self) -> bool:
                if parsed := super().parse_request():
                    requests.append((self.headers.get("Host", "").partition(":")[0], self.path))
                return parsed

            def log_message(self, *_: object) -> None:
                pass

        with self._tls.wrap_socket(client, server_side=True) if self._tls else client as stream:
            Handler(stream, (NEAR, 0), self, directory=str(self._directory))


class Datagrams(socketserver.UDPServer):
    """Keeps each datagram."""

    def __init__(self, address: str = NEAR) -> None:
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, 0), socketserver.BaseRequestHandler)
        self.port: int = self.socket.getsockname()[1]
        self.received: list[bytes] = []

    def finish_request(self, request: Any, client_address: Any) -> None:
        self.received.append(request[0])


class Resolver(Datagrams):
    """A DNS server that knows no name that begins with "missing", and all others."""

    def __init__(self) -> None:
        super().__init__()
        self.names: set[str] = set()

    def finish_request(self, request: Any, client_address: Any) -> None:
        query, end, labels = request[0], 12, []
        while size := query[end]:
            labels.append(query[end + 1 : end + 1 + size].decode().lower())
            end += 1 + size
        self.names.add(".".join(labels))
        missing = labels[0].startswith("missing")
        answered = not missing and query[end + 1 : end + 3] == b"\0\1"
        reply = query[:2] + struct.pack("!5H", 0x8183 if missing else 0x8180, 1, answered, 0, 0)
        reply += query[12 : end + 5]
        if answered:
            reply += struct.pack("!3HIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(NEAR)
        self.socket.sendto(reply, client_address)


@contextlib.contextmanager
def serving() -> Iterator[Callable[[Any], Any]]:
    """Gives a function that starts a server, and returns it. All are stopped at the end."""
    with contextlib.ExitStack() as stack:

        def start(server: socketserver.BaseServer) -> socketserver.BaseServer:
            stack.enter_context(server)
            threading.Thread(target=functools.partial(server.serve_forever, 0.05)).start()
            stack.callback(server.shutdown)
            return server

        yield start


def make_certificate(directory: Path, *names: str) -> Path:
    """A certificate that signs itself, with its key beside it."""
    path = directory / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    alternatives = "subjectAltName=" + ",".join(f"DNS:{name}" for name in names)
    files = ["-out", str(path), "-keyout", str(path.with_suffix(".key"))]
    subprocess.run(
        [*request.split(), "-addext", alternatives, *files], check=True, capture_output=True
    )
    return path


def grant(daemon: Daemon, session: str, name: str, *servers: Server, action: str = "allow") -> None:
    """Adds a rule for `name` on the servers' ports, and lets it lead to loopback there."""
    daemon.ctl("policy", "allow", session, *(f"{NEAR}:{server.port}" for server in servers))
    daemon.ctl("policy", action, session, *(f"{name}:{server.port}" for server in servers))


def recorded(daemon: Daemon, session: str, kind: str, **fields: object) -> list[dict[str, Any]]:
    """The connections of the session's events of this kind that have these fields."""
    events = map(json.loads, daemon.ctl("--json", "log", session).stdout.splitlines())
    found = [event["connection"] for event in events if event["kind"] == kind]
    return [each for each in found if fields.items() <= each.items()]
