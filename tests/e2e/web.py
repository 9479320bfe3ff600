"""A web server on loopback with an API, git and WebSocket, which remembers each request.

/echo           the request, as JSON        /redirect?to=URL  a redirect
/bytes/N        so many bytes, in chunks    /digest           the MD5 of the body
/count          how often it was asked      /events           two events; `proceed` frees the second
/socket         echoes WebSocket frames     /cut              a body that breaks off
/once           closes after its answer     /gzip             /echo, compressed whatever is asked
/git/...        the repositories there      any other path    the file there
"""

import base64
import gzip
import hashlib
import http.server
import json
import os
import socket
import ssl
import subprocess
import threading
import urllib.parse
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import Daemon
from outside import NEAR, Server

_WEBSOCKET_SALT = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_MAX_KEPT_BYTES = 1 << 20


@dataclass(frozen=True)
class Seen:
    method: str
    target: str
    headers: dict[str, str]  # By their names in lower case.
    body: bytes  # Its start.


class Web(Server):
    def __init__(self, directory: Path, certificate: Path | None = None) -> None:
        super().__init__(self._serve)
        self.directory = directory
        self.seen: list[Seen] = []
        self.proceed = threading.Event()
        self.tls = None
        if certificate is not None:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.set_ciphers("DEFAULT:@SECLEVEL=0")
            self.tls.load_cert_chain(certificate, certificate.with_suffix(".key"))

    def at(self, name: str) -> str:
        """For a rule."""
        return f"{name}:{self.port}"

    def url(self, name: str) -> str:
        return f"{'https' if self.tls else 'http'}://{self.at(name)}"

    @property
    def lines(self) -> list[str]:
        return [f"{each.method} {each.target}" for each in self.seen]

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def _serve(self, client: socket.socket) -> None:
        with self.tls.wrap_socket(client, server_side=True) if self.tls else client as stream:
            _Handler(stream, (NEAR, 0), self)


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Web

    def answer(self) -> None:
        digest, body = hashlib.md5(), b""
        for piece in self.pieces():
            digest.update(piece)
            body += piece[: _MAX_KEPT_BYTES - len(body)]
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.seen.append(Seen(self.command, self.path, headers, body))
        path, _, query = self.path.partition("?")
        echo = json.dumps({"target": self.path, "body": body.decode("latin-1"), **headers}).encode()
        match path.split("/")[1:]:
            case ["echo", *_]:
                # In two pieces, which part in the middle of the credential.
                middle = max(echo.find(b"Bearer "), 0) + 14
                self.stream(
                    [echo[:middle], echo[middle:]], {"Echo": headers.get("authorization", "")}
                )
            case ["gzip"]:
                self.reply(gzip.compress(echo), {"Content-Encoding": "gzip"})
            case ["redirect"]:
                self.reply(b"", {"Location": urllib.parse.parse_qs(query)["to"][0]}, 307)
            case ["bytes", count]:
                self.stream(bytes(min(1 << 16, left)) for left in range(int(count), 0, -1 << 16))
            case ["digest"]:
                self.reply(digest.hexdigest().encode())
            case ["count"]:
                self.reply(b"%d\n" % sum(each.target == self.path for each in self.server.seen))
            case ["events"]:
                self.stream(self.events(), {"Content-Type": "text/event-stream"})
            case ["socket"]:
                self.echo_frames(headers)
            case ["cut"]:
                self.wfile.write(
                    b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n"
                )
                self.close_connection = True
            case ["once"]:
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nuntil the end\n")
                self.close_connection = True
            case ["git", *_]:
                self.run_git(path, query, headers, body)
            case _ if (file := self.server.directory / path.lstrip("/")).is_file():
                self.reply(file.read_bytes())
            case _:
                self.reply(b"no such page\n", status=404)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def pieces(self) -> Iterator[bytes]:
        if self.headers["Transfer-Encoding"]:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        for left in range(int(self.headers["Content-Length"] or 0), 0, -1 << 16):
            yield self.rfile.read(min(left, 1 << 16))

    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body: bytes, headers: dict[str, str] | None = None, status: int = 200) -> None:
        self.begin(status, {**(headers or {}), "Content-Length": str(len(body))})
        if self.command != "HEAD":
            self.wfile.write(body)

    def stream(self, pieces: Iterable[bytes], headers: dict[str, str] | None = None) -> None:
        self.begin(200, {**(headers or {}), "Transfer-Encoding": "chunked"})
        if self.command != "HEAD":
            for piece in filter(None, pieces):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            self.wfile.write(b"0\r\n\r\n")

    def events(self) -> Iterator[bytes]:
        yield b"data: first\n\n"
        self.server.proceed.wait(120)
        yield b"data: second\n\n"

    def echo_frames(self, headers: dict[str, str]) -> None:
        """Short frames only. Each answer ends in the request's Authorization."""
        proof = hashlib.sha1((headers["sec-websocket-key"] + _WEBSOCKET_SALT).encode()).digest()
        accept = {"Sec-WebSocket-Accept": base64.b64encode(proof).decode()}
        self.begin(101, {"Upgrade": "websocket", "Connection": "Upgrade", **accept})
        self.close_connection = True
        while start := self.rfile.read(6):
            masked = self.rfile.read(start[1] & 0x7F)
            text = bytes(byte ^ start[2 + i % 4] for i, byte in enumerate(masked))
            text += headers.get("authorization", "").encode()
            self.wfile.write(bytes([0x81, len(text)]) + text)

    def run_git(self, path: str, query: str, headers: dict[str, str], body: bytes) -> None:
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.directory),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "anyone",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": headers.get("content-encoding", ""),
            "HTTP_GIT_PROTOCOL": headers.get("git-protocol", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], input=body, env=variables, capture_output=True, check=False
        )
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        self.reply(content, fields, int(fields.pop("Status", "200").split()[0]))

    def log_message(self, *_: object) -> None:
        pass


def allow(daemon: Daemon, session: str, server: Web, *rules: str) -> None:
    """Adds the rules, and lets names lead to loopback on the server's port."""
    daemon.ctl("policy", "allow", session, server.at(NEAR), *rules)


def git(directory: Path, *words: str) -> str:
    argv = ["git", "-c", "user.name=t", "-c", "user.email=t@a.test", *words]
    return subprocess.run(argv, cwd=directory, check=True, capture_output=True, text=True).stdout


def make_repository(directory: Path, name: str) -> Path:
    """Web serves it as /git/NAME.git. Its one file says its name."""
    work = directory / "work" / name
    work.mkdir(parents=True)
    (work / "file").write_text(name)
    git(work, "init", "--initial-branch", "main")
    git(work, "add", "file")
    git(work, "commit", "-m", "Add")
    git(directory, "clone", "--bare", str(work), f"git/{name}.git")
    return directory / f"git/{name}.git"
