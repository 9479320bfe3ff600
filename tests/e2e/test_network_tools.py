"""Real programs in the Debian image on a guest's network, against servers on loopback."""

import json
import subprocess

import pytest

from harness import wait_until
from outside import (
    NEAR,
    Datagrams,
    Server,
    Site,
    grant,
    make_certificate,
    recorded,
    swallow,
)
from packages import apt_script, make_apt_repository

pytest_plugins = ["web_fixtures"]

CLOSED, REFUSED = "CONNECTION_CLOSED", "NETWORK_REFUSED"


@pytest.fixture(scope="module")
def daemon(new_module_daemon, resolver):
    return new_module_daemon("--resolver", f"{NEAR}:{resolver.port}", image="debian")


@pytest.fixture
def site(daemon, session, start, tmp_path):
    (tmp_path / "page").write_text("hello\n")
    site = start(Site(tmp_path))
    grant(daemon, session, "a.test", site)
    return site


@pytest.fixture
def secure_site(daemon, session, start, site, tmp_path):
    """The same files. The guest has its certificate in /ca.pem."""
    certificate = make_certificate(tmp_path, "a.test", "b.test")
    daemon.ctl("cp", certificate, f"{session}:/ca.pem")
    secure = start(Site(tmp_path, certificate))
    grant(daemon, session, "a.test", secure)
    return secure


def run(*argv, cwd):
    subprocess.run(argv, cwd=cwd, check=True, capture_output=True)


def python(daemon, session, program):
    return daemon.ctl("exec", session, "--", "env", "-i", "/usr/bin/python3", "-S", "-c", program)


def test_curl_git_and_a_socket_need_no_settings(daemon, session, site, secure_site, tmp_path):
    run("git", "init", "repo", cwd=tmp_path)
    repo = tmp_path / "repo"
    (repo / "file").write_text("cloned\n")
    run("git", "add", "file", cwd=repo)
    run("git", "-c", "user.name=t", "-c", "user.email=t@a.test", "commit", "-m", "Add", cwd=repo)
    run("git", "update-server-info", cwd=repo)

    url = f"https://a.test:{secure_site.port}"
    curl = f"env -i /usr/bin/curl -sS --cacert /ca.pem {url}/page"
    clone = f"env -i /usr/bin/git -c http.sslCAInfo=/ca.pem clone -q {url}/repo/.git /clone"
    assert daemon.sh(session, curl).text == "hello"
    assert daemon.sh(session, f"{clone} && cat /clone/file").text == "cloned"
    raw = f"""
import socket
server = socket.create_connection(("a.test", {site.port}))
server.sendall(b"GET /page HTTP/1.0\\r\\nHost: a.test\\r\\n\\r\\n")
print(server.makefile().read())"""
    assert python(daemon, session, raw).text.endswith("hello")

    def by_step():
        closed = recorded(daemon, session, CLOSED, host="a.test")
        return {each["steps"][0]: each["protocol"] for each in closed}

    wait_until(lambda: len(by_step()) >= 3, "the last connection's end to be on record")
    assert list(by_step().values()) == ["TLS", "TLS", "HTTP"]
    assert not recorded(daemon, session, REFUSED)


def test_apt_installs_a_package(daemon, session, site, tmp_path):
    make_apt_repository(tmp_path)
    done = daemon.sh(session, apt_script(f"http://a.test:{site.port}"), timeout=300)
    assert done.text.endswith("installed")
    assert b"blocked" not in done.stderr
    assert ("a.test", "/greeting.deb") in site.requests


def test_another_name_on_the_same_server_is_refused(daemon, session, site, secure_site):
    for request in (
        f"--cacert /ca.pem --connect-to ::a.test: https://b.test:{secure_site.port}/page",
        f"-H 'Host: b.test' http://a.test:{site.port}/page",
    ):
        done = daemon.sh(session, f"curl -sS {request}", status=None)
        assert done.status != 0
        assert b"'b.test'" in done.stderr
    assert (secure_site.server_names, secure_site.requests, site.requests) == ([], [], [])
    refusals = recorded(daemon, session, REFUSED, refusal="WRONG_NAME", host="a.test")
    assert [each["protocol"] for each in refusals] == ["TLS", "HTTP"]


def test_tls_works_with_one_hello_or_two(daemon, session, secure_site):
    # The server asks for a second hello unless the first has a key for P-256.
    for flags, hellos in (
        ("--curves P-256", 1),
        ("--curves X25519:P-256", 2),
        ("--tls-max 1.2", 1),
    ):
        secure_site.server_names.clear()
        curl = f"curl -sS --cacert /ca.pem {flags} https://a.test:{secure_site.port}/page"
        assert daemon.sh(session, curl).text == "hello"
        assert secure_site.server_names == ["a.test"] * hellos


def test_udp_and_ipv6_go_nowhere(daemon, session, start):
    udp, udp6, tcp6 = start(Datagrams()), start(Datagrams("::1")), start(Server(swallow, "::1"))
    daemon.ctl("policy", "allow", session, "a.test:*", f"{NEAR}:*")
    # The guest has no route for IPv6, so it makes the frames itself.
    program = f"""
import socket, struct
print({{line.split()[-1] for line in open("/proc/net/ipv6_route")}})
link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
link.bind(("eth0", 0))
for protocol, body in (
    (17, struct.pack("!4H", 9, {udp6.port}, 8, 0)),
    (6, struct.pack("!2H2I2B3H", 9, {tcp6.port}, 0, 0, 0x50, 2, 999, 0, 0)),
):
    header = struct.pack("!IH2B", 6 << 28, len(body), protocol, 64) + 2 * (bytes(15) + b"\\1")
    link.send(12 * b"\\xff" + b"\\x86\\xdd" + header + body)
server = socket.socket(type=socket.SOCK_DGRAM)
server.connect(("a.test", {udp.port}))
server.send(b"leak")
try:
    server.recv(1)
except ConnectionRefusedError:
    print("refused")"""
    assert python(daemon, session, program).text.split() == ["{'lo'}", "refused"]
    assert (udp.received, udp6.received, tcp6.connections) == ([], [], 0)
    refusals = recorded(daemon, session, REFUSED, refusal="NOT_CARRIED")
    assert {(each["protocol"], each["host"]) for each in refusals} == {
        ("OTHER", "::1"),
        ("UDP", "a.test"),
    }


def test_names_resolve_over_tcp_too(daemon, session, site):
    script = "export RES_OPTIONS=use-vc; getent hosts a.test && ! getent hosts b.test"
    assert daemon.sh(session, script, timeout=20).text.startswith("198.18.")
    assert site.connections == 0


def test_floods_are_bounded_and_leave_another_session_working(
    daemon, session, site, start, resolver
):
    noisy, sink = daemon.create(), start(Server(swallow))
    grant(daemon, noisy, "a.test", sink)
    flood = f"""
import os, socket
address, kept = socket.gethostbyname("a.test"), []
for _ in range(600):
    kept.append(socket.socket())
    if kept[-1].connect_ex((address, {sink.port})):
        kept.pop()
print(len(kept), flush=True)
dns = socket.socket(type=socket.SOCK_DGRAM)
dns.connect((open("/etc/resolv.conf").read().split()[1], 53))
for i in range(1_000_000):
    dns.send(b"id\\1\\0\\0\\1" + bytes(6) + b"\\7%07d\\5flood\\4test\\0\\0\\1\\0\\1" % i)
    if i >= 3000 and os.path.exists("/stop"):
        break"""
    client = daemon.popen("--json", "exec", noisy, "--", "python3", "-S", "-c", flood)
    wait_until(lambda: recorded(daemon, noisy, REFUSED, protocol="DNS"), "the flood", timeout=120)
    assert 0 < sink.connections <= 512
    for _ in range(2):
        fetched = daemon.sh(session, f"curl -sS http://a.test:{site.port}/page", timeout=60)
        assert fetched.text == "hello"
    assert client.poll() is None, "the flood ended too soon to show anything"
    daemon.sh(noisy, "touch /stop")

    ended = json.loads(client.communicate(timeout=120)[0].splitlines()[-1])["ended"]
    use = ended["step"]["network"]
    assert int(use["connections"]) == sink.connections
    assert use["refusals"][0]["refusal"] == "OVER_LIMIT"
    refusals = recorded(daemon, noisy, REFUSED)
    assert len(refusals) < 1000
    assert sum(1 + int(each["repeats"]) for each in refusals) >= int(use["refused"]) > 1000
    assert "a.test" in resolver.names
    assert not any("flood" in name for name in resolver.names)
    wait_until(lambda: sink.ended == sink.connections, "the connections to end")
