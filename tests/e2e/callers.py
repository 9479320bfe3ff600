"""Daemons that listen on a loopback port, and callers who carry tokens.

For example:

    port = Port(new_daemon, tmp_path)
    agent = port.caller("ci", "--max-sessions", "2")
    agent.ctl("ls")
    assert agent.call("GetStats").reason == "NOT_PERMITTED"
"""

import re
import secrets
import subprocess
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from api import _CHANNEL_OPTIONS, _schema, reason_of
from harness import MEMORY, TIMEOUT_SECONDS, Argument, Daemon, Result, wait_until


def certify(
    directory: Path, name: str, issuer: str | None = None, hosts: str = "", days: int = 2
) -> None:
    """Writes NAME.pem and NAME.key: a daemon's for `hosts`, or without them an authority's."""

    def openssl(words: str) -> None:
        subprocess.run(["openssl", *words.split()], cwd=directory, capture_output=True, check=True)

    extension = f"subjectAltName={hosts}" if hosts else "basicConstraints=critical,CA:true"
    (directory / f"{name}.ext").write_text(extension)
    openssl(f"genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out {name}.key")
    openssl(f"req -new -key {name}.key -subj /CN={name} -out {name}.csr")
    signer = f"-CA {issuer}.pem -CAkey {issuer}.key" if issuer else f"-key {name}.key"
    openssl(f"x509 -req -in {name}.csr {signer} -days {days} -extfile {name}.ext -out {name}.pem")


def tls_flags(directory: Path, name: str = "daemon") -> list[Argument]:
    files = [directory / f"{name}.pem", directory / f"{name}.key"]
    return ["--listen", "127.0.0.1:0", "--tls-cert", files[0], "--tls-key", files[1]]


def logged(daemon: Daemon, pattern: str) -> str:
    """The group in the latest match of `pattern` in the daemon's log."""
    return str(wait_until(lambda: re.findall(pattern, daemon.log()), pattern)[-1])


def scrape(daemon: Daemon) -> dict[str, float]:
    """Its metrics."""
    url = logged(daemon, r"metrics are at (http://127\.0\.0\.1:\d+/metrics)")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    lines = opener.open(url, timeout=60).read().decode().splitlines()
    pairs = [line.rsplit(" ", 1) for line in lines if not line.startswith("#")]
    return {name: float(value) for name, value in pairs}


def method_names() -> list[str]:
    """Every method in the API's service descriptors."""
    return sorted(_schema()[1])


def request_type(method: str) -> Any:
    messages, methods = _schema()
    return messages[methods[method][1].input_type.lstrip(".")]


@dataclass(frozen=True)
class Answer:
    """A call's first response or, if it has none, its end."""

    code: str
    reason: str = ""
    message: str = ""
    data: bytes = b""


class Caller:
    """Somebody with a secret, or with none. On the TCP port if a `ca_file` is given."""

    def __init__(
        self, daemon: Daemon, address: str, secret: str | None, ca_file: Path | None = None
    ) -> None:
        self.daemon = daemon
        self.secret = secret
        self.env = {"SNAPVM_ADDR": address}
        if secret is not None:
            self.env["SNAPVM_TOKEN"] = secret
        if ca_file is None:
            self.channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        else:
            self.env["SNAPVM_CA_FILE"] = str(ca_file)
            trust = grpc.ssl_channel_credentials(ca_file.read_bytes())
            self.channel = grpc.secure_channel(address, trust, _CHANNEL_OPTIONS)

    def ctl(self, *args: Argument, env: Mapping[str, str] | None = None, **options: Any) -> Result:
        return self.daemon.ctl(*args, env={**self.env, **(env or {})}, **options)

    def ctl_json(self, *args: Argument) -> Any:
        return self.daemon.ctl_json(*args, env=self.env)

    def popen(self, *args: Argument) -> subprocess.Popen[bytes]:
        return self.daemon.popen(*args, env={**self.daemon.env, **self.env})

    def error(self, *args: Argument, status: int = 1, **options: Any) -> str:
        """The one line with which snapctl fails."""
        (line,) = self.ctl(*args, status=status, **options).stderr.decode().splitlines()
        return line

    def sh(self, session: str, script: str, *flags: Argument, **options: Any) -> Result:
        return self.ctl("exec", session, *flags, "--", "sh", "-c", script, **options)

    def create(self, *flags: Argument) -> str:
        return self.ctl("create", "--image", "busybox", "--memory", MEMORY, *flags).text

    def open(self, path: str, request: bytes, timeout: float = TIMEOUT_SECONDS) -> Any:
        """Begins a call of any shape: on the wire, each is a stream both ways."""
        metadata = [] if self.secret is None else [("authorization", f"Bearer {self.secret}")]
        requests: Iterator[bytes] = iter([request])
        return self.channel.stream_stream(path)(requests, metadata=metadata, timeout=timeout)

    def call_path(self, path: str, request: bytes = b"") -> Answer:
        stream = self.open(path, request)
        try:
            return Answer("OK", data=next(stream, b""))
        except grpc.RpcError as error:
            return Answer(stream.code().name, reason_of(error), stream.details())
        finally:
            stream.cancel()

    def call(self, method: str, **fields: Any) -> Answer:
        return self.call_path(path_of(method), request_type(method)(**fields).SerializeToString())


def agent_of(daemon: Daemon, name: str, *flags: Argument) -> Caller:
    """Makes a token, which calls through the socket. `flags` are those of `token create`."""
    secret = daemon.ctl("token", "create", name, *flags).text
    return Caller(daemon, f"unix:{daemon.socket_path}", secret)


def stored(caller: Caller) -> int:
    """The bytes that count against its quota."""
    return int(caller.ctl_json("whoami")["usage"]["storedBytes"])


def path_of(method: str) -> str:
    return f"/{_schema()[1][method][0]}/{method}"


class Port:
    """A daemon with TLS for 127.0.0.1, signed by `directory`/ca.pem, and an operator's token."""

    def __init__(
        self, new_daemon: Callable[..., Daemon], directory: Path, *flags: Argument, **options: Any
    ) -> None:
        self.directory = directory
        certify(directory, "ca")
        certify(directory, "daemon", "ca", "IP:127.0.0.1")
        secret = secrets.token_hex(32)
        token_file = directory / "token"
        token_file.touch(0o600)
        token_file.write_text(f"\ufeff{secret}\r\n")
        self.daemon = new_daemon(
            *tls_flags(directory), "--admin-token-file", token_file, *flags, **options
        )
        self.operator = self.bearer(secret)

    @property
    def address(self) -> str:
        return logged(self.daemon, r"listening with TLS on ([\d.:]+)")

    def bearer(self, secret: str | None) -> Caller:
        return Caller(self.daemon, self.address, secret, self.directory / "ca.pem")

    def on_socket(self, secret: str | None) -> Caller:
        return Caller(self.daemon, f"unix:{self.daemon.socket_path}", secret)

    def caller(self, name: str, *flags: Argument) -> Caller:
        """Makes a token. `flags` are those of `snapctl token create`."""
        return self.bearer(self.operator.ctl("token", "create", name, *flags).text)
