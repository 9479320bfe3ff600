"""Previews of servers in a real guest: who gets in, and what passes."""

import contextlib
import hashlib
import http.client
import os
import socket
import ssl
import threading
from pathlib import Path

import pytest

from authority import Authority
from gateway.previews import TOKEN_HEADER, Preview, start_servers
from gateway.rig import Gateway, new_key
from harness import MEMORY, wait_until

WEBSOCKET = {
    "Connection": "keep-alive, Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
}
TRUSTED_PAGE = "http://app.example"


@pytest.fixture(scope="module")
def gateway(daemon):
    with Gateway(daemon, new_key(daemon, "agent"), "--allow-origin", TRUSTED_PAGE) as running:
        yield running


@pytest.fixture(scope="module")
def guest(daemon, gateway):
    """The id of the agent's session."""
    name = daemon.ctl(
        "create", "--image", "busybox", "--memory", MEMORY, env={"SNAPVM_TOKEN": gateway.key}
    ).text
    start_servers(daemon, name, 3000, 3001)
    return daemon.ctl_json("show", name)["id"]


@pytest.fixture
def preview(gateway, guest):
    return Preview(gateway, guest, 3000)


def cookie_of(reply):
    return {"Cookie": reply.headers["Set-Cookie"].split(";")[0]}


def open_link(preview, *flags):
    """The Cookie header that a new link gives."""
    token = preview.new_link(*flags)["token"]
    return cookie_of(preview.request(f"/?snapvm_token={token}", token=""))


def peak_memory_kib(gateway):
    status = Path(f"/proc/{gateway.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0])


def switch(connection):
    """Reads the answer to a WebSocket's request, up to the server's greeting."""
    reader = connection.sock.makefile("rb")
    assert reader.readline().startswith(b"HTTP/1.1 101")
    fields = http.client.parse_headers(reader)
    assert fields["Sec-WebSocket-Accept"] == "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="
    assert (fields["Connection"], fields["Upgrade"]) == ("Upgrade", "websocket")
    assert reader.read(7) == b"\x81\x05hello"
    return reader


def test_a_page_comes_as_the_guest_sent_it(gateway, guest):
    site = Preview(gateway, guest, 80)
    reply = site.request()
    assert (reply.status, reply.body, reply.headers["Content-Length"]) == (200, b"home\n", "5")
    assert not {"Content-Security-Policy", "Cache-Control", "Connection"} & set(reply.headers)
    head = site.request(method="HEAD")
    assert (head.body, head.headers["Content-Length"]) == (b"", "5")
    assert site.request(headers={"If-None-Match": reply.headers["ETag"]}).status == 304
    assert site.request("/missing").status == 404


def test_one_connection_serves_many_requests_and_each_needs_a_token(gateway, preview):
    with contextlib.closing(gateway.connect()) as connection:
        connection.connect()
        first = connection.sock
        for token, status in ((gateway.key, 200), ("", 403), (gateway.key, 200)):
            connection.request("GET", "/", headers={"Host": preview.host, TOKEN_HEADER: token})
            response = connection.getresponse()
            response.read()
            assert (response.status, connection.sock) == (status, first)


def test_a_stranger_cannot_tell_whether_a_session_exists(daemon, gateway, guest, preview):
    def answers(session_id):
        tokens = ("", "snapvm_" + "0" * 64, "not a token", other_port, other_agent)
        replies = [Preview(gateway, session_id, 3000).request(token=each) for each in tokens]
        replies.append(Preview(gateway, session_id, 3000).request(link, token=""))
        return [(each.status, each.body.replace(session_id.encode(), b"")) for each in replies]

    other_port = Preview(gateway, guest, 3001).new_link()["token"]
    other_agent = new_key(daemon, "other")
    link = f"/?snapvm_token={other_port}"
    assert answers(guest) == answers("f" * 32)
    assert [status for status, _ in answers(guest)] == [403, 403, 403, 403, 502, 403]


def test_a_visitor_who_shows_the_published_token_is_a_stranger_still(gateway, guest):
    def publish(lifetime):
        request = {"scope": {"session": guest, "port": 80}, "lifetime": lifetime, "published": True}
        path = "/snapvm.v1.TokenService/CreateScopedToken"
        return gateway.request("POST", path, request).json()["secret"]

    site = Preview(gateway, guest, 80)
    # Only the answers to a visitor with a credential gain a Vary.
    reply = site.request(token=publish("600s"))
    assert (reply.status, reply.headers["Vary"]) == (200, None)
    assert site.request().headers["Vary"]
    publish("1s")
    wait_until(lambda: site.request(token="").status == 403, "the end of the publishing")


def test_a_closed_port_is_reported_as_e2b_does(gateway, guest):
    closed = Preview(gateway, guest, 3999)
    expected = {"code": 502, "message": "The sandbox is running but port is not open"}
    assert (
        closed.request().json().items() >= (expected | {"sandboxId": guest, "port": 3999}).items()
    )
    page = closed.request(headers={"User-Agent": "Mozilla/5.0"})
    assert page.status == 502 and b"<title>Closed Port Error</title>" in page.body


def test_a_link_is_traded_for_a_cookie(gateway, guest, preview):
    link = preview.new_link()
    assert link["link"] == f"{preview.origin}/?snapvm_token={link['token']}"
    reply = preview.request(f"//example.org/a?b=%zz&snapvm_token={link['token']}&c", token="")
    assert (reply.status, reply.headers["Location"]) == (
        303,
        f"{preview.origin}//example.org/a?b=%zz&c",
    )
    _, *attributes, age = reply.headers["Set-Cookie"].split("; ")
    assert attributes == ["Path=/", "HttpOnly", "SameSite=Lax"]
    assert 3000 < int(age.removeprefix("Max-Age=")) <= 3601
    assert preview.request(headers=cookie_of(reply), token="").status == 200
    assert Preview(gateway, guest, 3001).request(headers=cookie_of(reply), token="").status == 403
    assert gateway.request("GET", "/v2/sandboxes", key=link["token"]).status == 403
    wide = preview.request(f"/?snapvm_token={gateway.key}", token="")
    assert wide.status == 400 and "Set-Cookie" not in wide.headers


def test_a_link_ends_with_its_cookie_and_its_websocket(preview):
    cookie = open_link(preview, "--expires", "3s")
    with contextlib.closing(
        preview.begin("/socket", WEBSOCKET | cookie | {TOKEN_HEADER: ""})
    ) as ws:
        assert switch(ws).read() == b""
    assert preview.request(headers=cookie, token="").status == 403


def test_the_guest_sees_its_own_credentials_and_none_of_ours(gateway, preview):
    ours = open_link(preview)["Cookie"]
    theirs = {"Cookie": f"a=1; {ours}; b=2", "Authorization": "Basic dTpw", "X-API-Key": "app"}
    seen = preview.request(headers=theirs | {"X-Forwarded-Host": "lie"}).body.decode()
    assert sorted(seen.splitlines()) == [
        "Accept-Encoding: identity",
        "Authorization: Basic dTpw",
        "Connection: close",
        "Cookie: a=1; b=2",
        "GET /",
        f"Host: {preview.host}",
        "X-API-Key: app",
        f"X-Forwarded-Host: {preview.host}",
        f"X-Forwarded-Port: {gateway.port}",
        "X-Forwarded-Proto: http",
    ]
    keys = {"Authorization": f"Bearer {gateway.key}", "X-API-Key": gateway.key}
    assert b"snapvm_" not in preview.request(headers=keys | {"Referer": "/?snapvm_token=a"}).body
    assert preview.request("/cookies").headers.get_all("Set-Cookie") == ["theme=dark; Path=/"]


def test_an_answer_at_the_gateways_origin_is_inert(gateway, guest, preview):
    routed = {"E2b-Sandbox-Id": guest, "E2b-Sandbox-Port": "3000"}
    login = routed | {TOKEN_HEADER: gateway.key}
    reply = gateway.request("GET", "/cookies", headers=login)
    assert reply.status == 200 and "Set-Cookie" not in reply.headers
    assert reply.headers["Content-Security-Policy"].endswith("sandbox")
    assert reply.headers["Cache-Control"] == "no-store"
    reply = gateway.request("GET", "/", headers=login | {"Cookie": "sso=1"})
    assert b"snapvm_" not in reply.body and b"sso" not in reply.body
    assert "Access-Control-Allow-Origin" not in reply.headers
    assert gateway.request("GET", "/", headers=routed | open_link(preview), key="").status == 403


def test_only_a_trusted_page_may_send_a_token(preview):
    asks = {"Access-Control-Request-Method": "GET", "Access-Control-Request-Headers": TOKEN_HEADER}
    trusted = preview.request("/", asks | {"Origin": TRUSTED_PAGE}, "OPTIONS", token="")
    assert (trusted.status, trusted.headers["Access-Control-Allow-Origin"]) == (204, TRUSTED_PAGE)
    other = preview.request("/", asks | {"Origin": "http://other.example"}, "OPTIONS", token="")
    assert other.status == 403 and "Access-Control-Allow-Origin" not in other.headers


def test_events_arrive_as_they_are_sent(daemon, guest, preview):
    with contextlib.closing(preview.begin("/events")) as connection:
        response = connection.getresponse()
        assert response.readline() == b"data: 1\n"
        daemon.sh(guest, "echo > /gate")
        assert response.read() == b"data: 2\n"


def test_large_bodies_pass_both_ways_at_once_in_bounded_memory(gateway, preview):
    piece, count = os.urandom(1 << 20), 16
    before = peak_memory_kib(gateway)
    length = {"Content-Length": str(count * len(piece))}
    with contextlib.closing(preview.begin("/echo", length, "POST")) as connection:
        duplex = connection.sock.dup()
        response = connection.getresponse()
        duplex.setblocking(True)
        sender = threading.Thread(target=duplex.sendall, args=[piece * count], daemon=True)
        sender.start()
        for _ in range(count):
            assert response.read(len(piece)) == piece
        assert response.read() == b""
        sender.join()
        duplex.close()
    assert peak_memory_kib(gateway) - before < 8 << 10


def test_an_upload_waits_for_leave_to_continue(preview):
    fields = {"Content-Length": "5", "Expect": "100-continue"}
    with contextlib.closing(preview.begin("/digest", fields, "PUT")) as connection:
        assert connection.sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.send(b"hello")
        assert connection.getresponse().read().startswith(b"5d41402abc4b2a76")


def test_an_answer_may_come_before_the_upload_ends(daemon, guest, preview):
    with contextlib.closing(preview.begin("/refuse", {"Content-Length": "9999999"}, "PUT")) as put:
        put.send(b"x" * 300_000)
        response = put.getresponse()
        assert (response.status, response.read()) == (413, b"no")
    body = os.urandom(300_000)
    with contextlib.closing(preview.begin("/accept", {"Content-Length": "300000"}, "PUT")) as put:
        put.send(body)
        assert put.sock.recv(100).startswith(b"HTTP/1.1 200")
        digest = wait_until(lambda: daemon.sh(guest, "cat /accepted", status=None).text, "a file")
    assert digest.startswith(hashlib.md5(body).hexdigest())


def test_a_broken_answer_is_never_taken_for_a_whole_one(preview):
    with pytest.raises(http.client.IncompleteRead):
        preview.request("/short")
    reply = preview.request("/endless-head")
    assert reply.status == 502 and "past the limit" in reply.json()["message"]


def test_a_visitor_who_leaves_frees_the_guest(daemon, guest, preview):
    with contextlib.closing(preview.begin("/endless")) as visit, visit.getresponse() as response:
        assert response.read(1000) == bytes(1000)
    wait_until(lambda: daemon.sh(guest, "pidof cat", status=None).status == 1, "the end of cat")


def test_a_websocket_carries_bytes_both_ways(preview):
    with contextlib.closing(preview.begin("/socket", WEBSOCKET)) as connection:
        reader = switch(connection)
        for data in (b"GET / HTTP/1.1\r\n\r\n", os.urandom(100_000)):
            connection.send(data)
            assert reader.read(len(data)) == data
        connection.send(b"last")
        connection.sock.shutdown(socket.SHUT_WR)
        assert reader.read() == b"last"


def test_visitors_leave_room_for_the_owner(gateway, preview):
    with contextlib.ExitStack() as visits:
        for _ in range(256):
            connection = visits.enter_context(contextlib.closing(preview.begin("/hold")))
            visits.enter_context(connection.getresponse())
        refused = preview.request()
        assert refused.status == 429 and "limit of 256" in refused.json()["message"]
        assert gateway.request("GET", "/v2/sandboxes").status == 200
    wait_until(lambda: preview.request().status == 200, "room")


def test_under_tls_the_cookie_is_bound_to_its_host(daemon, gateway, guest, tmp_path):
    authority = Authority(tmp_path)
    certificate = authority.issue("vms.example.org", "*.example.net")
    flags = ["--tls-cert", certificate, "--tls-key", certificate.with_suffix(".key")]
    flags += ["--url", "https://vms.example.org", "--preview-domain", "example.net"]
    host = f"3000-{guest}.example.net"
    link = daemon.ctl("preview", guest, 3000, env={"SNAPVM_PREVIEW_DOMAIN": "example.net"}).text
    assert link.startswith(f"https://{host}/?snapvm_token=")

    with (
        Gateway(daemon, gateway.key, *flags) as secure,
        contextlib.closing(secure.connect()) as tls,
    ):
        tls.connect()
        context = ssl.create_default_context(cafile=authority.path)
        tls.sock = context.wrap_socket(tls.sock, server_hostname=host)

        def get(target, headers):
            tls.request("GET", target, headers={"Host": host} | headers)
            response = tls.getresponse()
            return response, response.read()

        traded, _ = get(link.removeprefix(f"https://{host}"), {})
        assert traded.headers["Location"] == f"https://{host}/"
        assert "; Secure" in traded.headers["Set-Cookie"]
        cookie = cookie_of(traded)
        assert cookie["Cookie"].startswith("__Host-")
        assert b"X-Forwarded-Port: 443\nX-Forwarded-Proto: https" in get("/", cookie)[1]
        assert get("/", {"Cookie": cookie["Cookie"].removeprefix("__Host-")})[0].status == 403
        fields = WEBSOCKET | cookie | {"Host": host, "Origin": f"https://{host}"}
        sibling = {"Origin": f"https://3001-{guest}.example.net"}
        assert get("/socket", fields | sibling)[0].status == 403
        tls.request("GET", "/socket", headers=fields)
        reader = switch(tls)
        tls.send(b"ping")
        assert reader.read(4) == b"ping"


def test_a_visit_wakes_an_idle_session_but_not_a_paused_one(daemon, guest, preview):
    daemon.ctl("set", guest, "--idle", "1s")
    wait_until(lambda: daemon.ctl_json("show", guest)["state"] == "PAUSED", "an idle pause")
    daemon.ctl("set", guest, "--idle", "never")
    assert preview.request(token="").status == 403
    assert daemon.ctl_json("show", guest)["state"] == "PAUSED"
    assert preview.request().status == 200
    daemon.ctl("pause", guest)
    reply = preview.request()
    daemon.ctl("resume", guest)
    assert (reply.status, reply.json()["message"]) == (502, "The sandbox was not found")


def test_e2bs_sdk_reaches_private_and_public_sandboxes(gateway):
    gateway.run_tests("previews.test.mjs")
