"""A real S3 server on loopback, and a wire to it that a test can watch and cut.

For example:

    with Minio() as server, Wire(server) as wire:
        add_remote(daemon, wire.url("some-prefix"))
        wire.fault = lambda request: Fault.REFUSE if request.method == "PUT" else None
"""

import contextlib
import enum
import http.client
import http.server
import os
import re
import secrets
import socket
import ssl
import subprocess
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from conda import conda_environment
from harness import TIMEOUT_SECONDS, Argument, Daemon, Result, die_with_parent, wait_until

BUCKET = "bucket"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}


def add_remote(
    daemon: Daemon, url: str, *flags: Argument, name: str = "team", **options: Any
) -> Result:
    env = {**CREDENTIALS, "AWS_SESSION_TOKEN": "", "AWS_REGION": "us-east-1"}
    env |= options.pop("env", {})
    return daemon.ctl("remote", "add", name, url, *flags, env=env, **options)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Minio:
    """One server with one bucket. It keeps its files and its port over `kill` and `start`."""

    def __init__(self) -> None:
        self._program = conda_environment("minio", "minio-server") / "bin/minio"
        self._scratch = tempfile.TemporaryDirectory(prefix="snapvm-s3-")
        self._directory = Path(self._scratch.name)
        (self._directory / "data" / BUCKET).mkdir(parents=True)
        self._process: subprocess.Popen[bytes] | None = None
        self.port = _free_port()

    def __enter__(self) -> "Minio":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._scratch.cleanup()

    def url(self, prefix: str) -> str:
        return f"http://127.0.0.1:{self.port}/{BUCKET}/{prefix}"

    def start(self) -> None:
        env = {
            "PATH": os.defpath,
            "HOME": str(self._directory),
            "MINIO_ROOT_USER": CREDENTIALS["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": CREDENTIALS["AWS_SECRET_ACCESS_KEY"],
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
        }
        address = ["--address", f"127.0.0.1:{self.port}"]
        with (self._directory / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [str(self._program), "server", "--quiet", *address, str(self._directory / "data")],
                env=env,
                stdout=log,
                stderr=log,
                preexec_fn=die_with_parent,
            )
        wait_until(self._serves, "the S3 server to start")

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def files(self, prefix: str) -> list[str]:
        """The first thousand under `prefix`, with it."""
        listing = self._curl(f"?list-type=2&prefix={prefix.replace('/', '%2F')}").stdout.decode()
        return re.findall("<Key>(.*?)</Key>", listing)

    def read(self, path: str) -> bytes:
        return self._curl(path).stdout

    def write(self, path: str, content: bytes) -> None:
        self._curl(path, "-X", "PUT", "--data-binary", "@-", content=content)

    def delete(self, path: str) -> None:
        self._curl(path, "-X", "DELETE")

    def _serves(self) -> bool:
        assert self._process is not None
        assert self._process.poll() is None, (self._directory / "log").read_text()
        return self._curl("?list-type=2", check=False).returncode == 0

    def _curl(
        self, path: str, *flags: str, content: bytes = b"", check: bool = True
    ) -> subprocess.CompletedProcess[bytes]:
        signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", ":".join(CREDENTIALS.values())]
        unsigned = ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        return subprocess.run(
            ["curl", "-fsS", "--noproxy", "*", *signing, *unsigned, *flags, self.url(path)],
            input=content,
            capture_output=True,
            check=check,
            timeout=TIMEOUT_SECONDS,
        )


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    sent_bytes: int
    # How many bytes its Range asks for, or 0.
    wanted_bytes: int

    def is_of(self, directory: str) -> bool:
        return f"/{directory}/" in self.path


class Fault(enum.Enum):
    REFUSE = enum.auto()  # Answers 503, and passes nothing on.
    LOSE_ANSWER = enum.auto()  # Passes it on, and hangs up.
    IGNORE_CONDITION = enum.auto()  # Answers 200 to a write that the server has refused with 412.


class Wire:
    """Passes requests on to a server. `fault` is asked about each one first, and may take its time.

    With `tls`, a certificate's and a key's file, its own end is HTTPS.
    """

    def __init__(self, server: Minio, tls: tuple[Path, Path] | None = None) -> None:
        self.requests: list[Request] = []
        self.fault: Callable[[Request], Fault | None] = lambda _: None
        self._upstream_port = server.port
        self._listener = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _handler_for(self))
        self._scheme = "https" if tls else "http"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self._listener.socket = context.wrap_socket(self._listener.socket, server_side=True)

    def __enter__(self) -> "Wire":
        threading.Thread(target=self._listener.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown()
        self._listener.server_close()

    def url(self, prefix: str) -> str:
        return f"{self._scheme}://127.0.0.1:{self._listener.server_port}/{BUCKET}/{prefix}"

    def mend(self) -> None:
        self.fault = lambda _: None

    def sent_bytes(self) -> int:
        return sum(request.sent_bytes for request in self.requests)

    def relay(self, client: http.server.BaseHTTPRequestHandler) -> None:
        body = client.rfile.read(int(client.headers.get("content-length", 0)))
        first, _, last = (
            client.headers.get("range", "bytes=1-0").removeprefix("bytes=").partition("-")
        )
        request = Request(client.command, client.path, len(body), int(last) - int(first) + 1)
        fault = self.fault(request)
        status, answer = 503, b""
        if fault != Fault.REFUSE:
            self.requests.append(request)
            headers = {k: v for k, v in client.headers.items() if k.lower() != "expect"}
            upstream = http.client.HTTPConnection("127.0.0.1", self._upstream_port, TIMEOUT_SECONDS)
            with contextlib.closing(upstream):
                upstream.request(client.command, client.path, body or None, headers)
                response = upstream.getresponse()
                status, answer = response.status, response.read()
        if fault == Fault.LOSE_ANSWER:
            client.close_connection = True
            return
        if fault == Fault.IGNORE_CONDITION and status == 412:
            status, answer = 200, b""
        client.send_response(status)
        client.send_header("content-length", str(len(answer)))
        client.end_headers()
        client.wfile.write(answer)


def _handler_for(wire: Wire) -> type[http.server.BaseHTTPRequestHandler]:
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            # To the client, a server that is gone looks like a connection that broke.
            try:
                wire.relay(self)
            except (OSError, http.client.HTTPException):
                self.close_connection = True

        do_PUT = do_GET

        def log_message(self, *_: Any) -> None:
            pass

    return Handler
