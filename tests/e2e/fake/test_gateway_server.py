"""`snapctl serve` as an HTTP server: whom it answers, its limits, and its lack of rights."""

import contextlib
import http.client
import select
import signal
import socket
import ssl
import time

import pytest

from callers import certify
from gateway.guest_api import GuestApi, outcome
from gateway.rig import Gateway, new_key
from harness import SLOWDOWN, wait_until

LIST = "/v2/sandboxes"


@pytest.fixture(scope="module")
def key(daemon):
    return new_key(daemon, "agent")


@pytest.fixture(scope="module")
def gateway(daemon, key):
    with Gateway(daemon, key, "--allow-origin", " HTTPS://App.test:443/") as started:
        yield started


def dial(gateway):
    return socket.create_connection(("127.0.0.1", gateway.port), 30)


def exchange(gateway, request):
    with dial(gateway) as client, client.makefile("rb") as answer:
        client.sendall(request)
        return answer.read()


def head(gateway, *lines, start=f"POST {LIST}"):
    fields = ["Host: localhost", f"X-API-Key: {gateway.key}", *lines]
    return "\r\n".join([f"{start} HTTP/1.1", *fields, "", ""]).encode()


def test_no_request_borrows_the_gateways_own_rights(daemon):
    gateway = Gateway(daemon, "")
    gateway.env |= {"SNAPVM_TOKEN": new_key(daemon, "boss", "--role", "admin")}
    session = daemon.create()
    calls = [
        ("GET", LIST),
        ("DELETE", f"/sandboxes/{session}"),
        ("GET", "/files?path=/x"),
        ("POST", "/snapvm.v1.SessionService/ListSessions"),
        ("GET", "/templates"),
    ]
    with gateway:
        for method, path in calls:
            for login in (
                {},
                {"X-API-Key": " "},
                {"Authorization": "Bearer "},
                {"X-API-Key": "a b"},
            ):
                headers = {"Content-Type": "application/json", "E2b-Sandbox-Id": session, **login}
                assert gateway.request(method, path, headers=headers).status == 401, (path, login)
    daemon.ctl("rm", session)


def test_a_web_page_cannot_reach_it(gateway):
    def status(**headers):
        return gateway.request("GET", LIST, headers=headers).status

    for host in ("localhost", f"LocalHost:{gateway.port}", "127.0.0.1:1", "[::1]:80"):
        assert status(Host=host) == 200, host
    for host in ("rebound.test", "localhost.test", "x.localhost", "localhost@x.test", ""):
        assert status(Host=host) == 421, host
    assert status(Origin=gateway.url) == 200
    preview = f"http://80-{'a' * 32}.localhost:{gateway.port}"
    for origin in (
        "http://evil.test",
        "null",
        "http://127.0.0.1:1",
        "http://app.test",
        preview,
        "",
    ):
        assert status(Origin=origin) == 403, origin

    asks = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-api-key"}
    for origin, allowed in (("https://app.test", "https://app.test"), ("https://evil.test", None)):
        reply = gateway.request("OPTIONS", LIST, headers={"Origin": origin, **asks}, key="")
        assert reply.headers["Access-Control-Allow-Origin"] == allowed


@pytest.mark.parametrize(
    ("lines", "body", "status", "cause"),
    [
        ([f"X: {'x' * 70_000}"], b"", 431, "64 KiB"),
        (["X: x"] * 300, b"", 431, "256 fields"),
        (["Host: other"], b"", 400, "one Host"),
        (["Content-Length: 1", "Transfer-Encoding: chunked"], b"", 400, "malformed"),
        (["Transfer-Encoding: gzip"], b"", 400, "chunked"),
        (["Transfer-Encoding: chunked"], b"z\r\n", 400, "malformed"),
        # Refused before any of the body is sent.
        (["Content-Length: 7000000", "Expect: 100-continue"], b"", 413, "6 MiB"),
        (["Transfer-Encoding: chunked"], b"700000\r\n" + b" " * 0x700000, 413, "6 MiB"),
        (["Content-Length: 9000", "Connection: close"], b"[" * 9000, 400, "64 levels"),
        (["Content-Length: 2", "Connection: close"], b"{\xff", 400, "malformed at byte 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_request_past_a_limit_is_refused_with_its_cause(gateway, lines, body, status, cause):
    answer = exchange(gateway, head(gateway, *lines) + body).decode()
    assert answer.startswith(f"HTTP/1.1 {status} ") and cause in answer, answer


def test_an_unread_body_is_never_taken_for_a_request(gateway):
    inner = head(gateway, start=f"GET {LIST}")
    refused = exchange(
        gateway, head(gateway, f"Content-Length: {len(inner)}", start="POST /none") + inner
    )
    assert refused.count(b"HTTP/1.1 ") == 1 and b"does not implement POST /none" in refused
    last = head(gateway, "Connection: close", start=f"GET {LIST}")
    assert exchange(gateway, inner + inner + last).count(b"HTTP/1.1 200 ") == 3


def test_strangers_cannot_keep_its_connections_and_callers_meet_a_limit(daemon, key):
    with Gateway(daemon, key, "--max-connections", 4) as gateway, contextlib.ExitStack() as stack:
        for _ in range(12):
            stack.enter_context(dial(gateway)).sendall(b"GET / HT")
        sandbox = gateway.request("POST", LIST, {"templateID": "busybox"}).json()
        clients = [GuestApi(gateway, sandbox) for _ in range(4)]
        for client in clients:
            stack.enter_context(client.start("sleep", "600"))
        assert b"limit of 4 connections" in exchange(gateway, b"")

        # A client that leaves gives its place back, though its command is silent and goes on.
        clients[0].connection.close()
        wait_until(lambda: _answers(gateway), "a free connection")
        assert len(daemon.ctl_json("ps", sandbox["sandboxID"])["commands"]) == 4
        gateway.process.send_signal(signal.SIGTERM)
        assert gateway.process.wait(20) == 0
        gateway.kill()
    daemon.ctl("rm", sandbox["sandboxID"])


def test_a_public_sandboxs_id_is_no_key(gateway):
    """With one, any visitor could keep connections and memory, and learn the owner's name."""
    body = {"templateID": "busybox", "network": {"allowPublicTraffic": True}}
    sandbox = gateway.request("POST", LIST, body).json()["sandboxID"]
    for prefix in ("snapvm", "e2b"):
        key = f"{prefix}_public_{sandbox}"
        assert (
            gateway.request("POST", "/snapvm.v1.TokenService/GetCaller", {}, key=key).status == 401
        )
    gateway.daemon.ctl("rm", sandbox)


def test_one_token_cannot_fill_its_memory(gateway, daemon):
    mebibyte, other = b" " * 2**20, new_key(daemon, "other")
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(dial(gateway)) for _ in range(26)]
        for client in clients:
            client.sendall(head(gateway, "Content-Length: 6000000") + 5 * mebibyte)
        refused = select.select(clients, [], [], 30)[0]
        assert b"limit of 128 MiB" in refused[0].recv(4096)
        assert gateway.request("POST", LIST, 5 * mebibyte + b"{}", key=other).status == 400
    wait_until(lambda: gateway.request("POST", LIST, 5 * mebibyte + b"{}").status == 400)


def _answers(gateway):
    with contextlib.suppress(OSError, http.client.HTTPException):
        return gateway.request("GET", LIST).status == 200


def test_200_clients_at_once_get_their_own_answers(gateway):
    sandbox = gateway.request("POST", LIST, {"templateID": "busybox"}).json()
    clients = [GuestApi(gateway, sandbox) for _ in range(200)]
    started = [
        each.start("sh", "-c", f"await /go; echo {n}; exit {n}") for n, each in enumerate(clients)
    ]
    gateway.daemon.sh(sandbox["sandboxID"], "touch /go")
    assert [outcome(each) for each in started] == [(n, b"%d\n" % n) for n in range(200)]
    gateway.daemon.ctl("rm", sandbox["sandboxID"])


def test_a_sandbox_that_it_remembers_is_still_the_daemons_to_judge(daemon):
    with Gateway(daemon, new_key(daemon, "brief")) as gateway:
        for end, cause in [
            (lambda sandbox: daemon.ctl("pause", sandbox), "was not found running"),
            (lambda sandbox: daemon.ctl("rm", sandbox), "was not found running"),
            (lambda _: daemon.ctl("token", "revoke", "brief"), "unauthenticated"),
        ]:
            sandbox = gateway.request("POST", LIST, {"templateID": "busybox"}).json()
            guest = GuestApi(gateway, sandbox)
            assert guest.run("true") == (0, b"")
            end(sandbox["sandboxID"])
            assert cause in guest.start("true").read().decode(errors="replace")
    daemon.ctl("rm", *daemon.sessions())


def test_it_outlives_the_daemon(new_daemon):
    daemon = new_daemon()
    with Gateway(daemon, new_key(daemon, "agent")) as gateway:
        sandbox = gateway.request("POST", LIST, {"templateID": "busybox"}).json()
        daemon.stop()
        assert gateway.request("GET", LIST).status == 503
        daemon.start()
        assert [each["state"] for each in gateway.request("GET", LIST).json()] == ["running"]
        assert GuestApi(gateway, sandbox).run("echo", "back") == (0, b"back\n")


def test_requests_share_one_wait_for_a_daemon_that_is_silent(daemon, key):
    gateway = Gateway(daemon, key)
    with socket.create_server(("127.0.0.1", 0)) as silent, contextlib.ExitStack() as stack:
        gateway.env = daemon.env | {"SNAPVM_ADDR": f"127.0.0.1:{silent.getsockname()[1]}"}
        stack.enter_context(gateway)
        clients = [stack.enter_context(dial(gateway)) for _ in range(8)]
        for client in clients:
            client.sendall(head(gateway))
        with silent.accept()[0]:
            time.sleep(SLOWDOWN)  # Until each request has joined this attempt.
        for client in clients:
            client.settimeout(10)  # Less than a second attempt would wait.
            assert client.recv(12).startswith(b"HTTP/1.1 ")


def test_tls(daemon, key, tmp_path):
    certify(tmp_path, "ca")
    certify(tmp_path, "own", "ca", "DNS:own.test,IP:127.0.0.1")
    flags = ["--tls-cert", tmp_path / "own.pem", "--tls-key", tmp_path / "own.key"]
    trust = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    with Gateway(daemon, key, *flags) as gateway:
        assert gateway.url.startswith("https://")
        connection = http.client.HTTPSConnection("127.0.0.1", gateway.port, context=trust)
        for host, status in (("own.test", 200), ("other.test", 421), ("own.test", 200)):
            connection.request("GET", LIST, headers={"Host": host, "X-API-Key": key})
            with connection.getresponse() as response:
                assert (response.status, bool(response.read())) == (status, True)
        assert not _answers(gateway)

    wrong_key = daemon.ctl("serve", *flags[:3], tmp_path / "ca.key", status=1)
    assert b"as the certificate's PEM key" in wrong_key.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--listen 0.0.0.0:0", "is not loopback"),
        ("--listen [::]:0", "is not loopback"),
        ("--listen 7480", "is not HOST:PORT"),
        ("--tls-cert a.pem", "give both"),
        ("--url own.test", "is not an origin"),
        ("--url https://own.test --preview-domain p.own.test", "could set cookies"),
        ("--url https://api.own.test --preview-domain p.own.test", "could set cookies"),
    ],
)
def test_an_unsafe_start_is_refused(daemon, flags, cause):
    assert cause in daemon.ctl("serve", *flags.split(), status=2).stderr.decode()
