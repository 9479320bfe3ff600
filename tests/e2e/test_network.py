"""A guest's network, against servers on loopback. test_network_tools.py has TLS, git and apt."""

import hashlib
import random
import socket
import subprocess

import pytest

from harness import wait_until
from outside import (
    FAR,
    NEAR,
    ROUTE_FAR,
    Resolver,
    Server,
    Site,
    digest,
    grant,
    greet_and_echo,
    pour,
    recorded,
    serving,
    swallow,
)
from soak import sized

OPENED, CLOSED, REFUSED = "CONNECTION_OPENED", "CONNECTION_CLOSED", "NETWORK_REFUSED"


@pytest.fixture(scope="module")
def resolver():
    with serving() as start:
        yield start(Resolver())


@pytest.fixture(scope="module")
def daemon(new_module_daemon, resolver):
    hosts = [f"--host=fixed.test={address}" for address in ("127.0.0.3", FAR, NEAR)]
    return new_module_daemon("--resolver", f"{NEAR}:{resolver.port}", *hosts)


@pytest.fixture
def start():
    with serving() as start_server:
        yield start_server


@pytest.fixture
def site(start, tmp_path):
    (tmp_path / "page").write_text("hello\n")
    return start(Site(tmp_path))


def fetch(site, name="a.test", path="page"):
    return f"wget -qO- http://{name}:{site.port}/{path}"


def pending(daemon):
    return daemon.ctl_json("approvals").get("approvals", [])


def test_a_new_session_has_loopback_and_nothing_else(daemon, session, site, resolver):
    local = "echo inside | nc -l -p 7000 & until nc localhost 7000 </dev/null; do sleep 0.1; done"
    assert daemon.sh(session, local).text == "inside"

    told = daemon.sh(session, fetch(site, "closed.test"), status=1, timeout=20).stderr.decode()
    assert f"snapctl policy allow {session} closed.test\n" in told
    (refusal,) = recorded(daemon, session, REFUSED)
    assert refusal.items() >= {"protocol": "DNS", "refusal": "NO_RULE", "steps": ["2"]}.items()
    assert site.connections == 0
    assert "closed.test" not in resolver.names


def test_a_connection_is_on_record_with_its_rule_step_and_bytes(daemon, session, start):
    echo = start(Server(greet_and_echo))
    grant(daemon, session, "*.example.test", echo)
    # It waits for the greeting before it says anything.
    talk = "sh -c 'read -r line; echo \"$line\" > /greeting; echo 12345; read -r line'"
    daemon.sh(session, f"env -i /bin/nc SSH.Example.Test. {echo.port} -e {talk}")
    assert daemon.ctl("exec", session, "--", "cat", "/greeting").text == "SSH-2.0-test"

    (opened,) = recorded(daemon, session, OPENED)
    (closed,) = wait_until(lambda: recorded(daemon, session, CLOSED))
    assert closed["id"] == opened["id"]
    assert "*.example.test" in closed["rule"]
    where = {"host": "ssh.example.test", "port": echo.port, "address": NEAR, "steps": ["3"]}
    assert closed.items() >= (where | {"sentBytes": "6", "receivedBytes": "19"}).items()
    assert not closed["detail"]


def test_only_a_name_that_is_connected_to_reaches_the_resolver(daemon, session, site, resolver):
    grant(daemon, session, "*.wild.test", site)
    daemon.sh(session, "nslookup looked-up.wild.test")
    for kind in ("a", "aaaa", "txt"):
        daemon.sh(session, f"nslookup -type={kind} secret.other.test", status=1, timeout=20)
    assert daemon.sh(session, fetch(site, "used.wild.test")).text == "hello"
    assert {name for name in resolver.names if "wild" in name or "other" in name} == {
        "used.wild.test"
    }
    assert len(recorded(daemon, session, REFUSED, host="secret.other.test")) >= 2


def test_other_addresses_and_ports_receive_nothing(daemon, session, site, start):
    other_port, other_host = start(Server(swallow)), start(Server(greet_and_echo, FAR))
    grant(daemon, session, "a.test", site)
    daemon.sh(session, ROUTE_FAR)
    for host, server in (("a.test", other_port), (FAR, other_host)):
        told = daemon.sh(session, f"echo leak | nc {host} {server.port}", status=1, timeout=20)
        assert b"Connection refused" in told.stderr
        assert recorded(daemon, session, REFUSED, host=host, port=server.port, refusal="NO_RULE")
    daemon.sh(session, "ping -c 1 -W 1 a.test", status=1)
    assert recorded(daemon, session, REFUSED, host="a.test", refusal="NOT_CARRIED")
    assert (other_port.connections, other_host.connections, site.connections) == (0, 0, 0)

    daemon.ctl("policy", "allow", session, f"{FAR}:{other_host.port}")
    assert daemon.sh(session, f"echo hi | nc {FAR} {other_host.port}").text.endswith("\nhi")


def test_a_name_leads_only_to_the_loopback_address_that_a_rule_names(daemon, session, site):
    with socket.create_server(("127.0.0.3", site.port)) as unnamed:
        daemon.ctl("policy", "allow", session, f"fixed.test:{site.port}")
        assert b"loopback" in daemon.sh(session, fetch(site, "fixed.test"), status=1).stderr
        assert recorded(daemon, session, REFUSED, refusal="GUARDED_ADDRESS", address="127.0.0.3")
        assert site.connections == 0

        # Nothing listens on the second address.
        daemon.ctl("policy", "allow", session, f"{FAR}:{site.port}", f"{NEAR}:{site.port}")
        assert daemon.sh(session, fetch(site, "fixed.test")).text == "hello"
        assert recorded(daemon, session, OPENED, address=NEAR)
        unnamed.setblocking(False)
        pytest.raises(BlockingIOError, unnamed.accept)


def test_a_server_that_cannot_be_reached_fails_the_connect(daemon, session):
    with socket.socket() as deaf:
        deaf.bind((NEAR, 0))
        port = deaf.getsockname()[1]
        daemon.ctl("policy", "allow", session, f"*.test:{port}", f"{NEAR}:{port}")
        for name, cause in (("deaf.test", "refused"), ("missing.test", "look it up")):
            assert b"refused" in daemon.sh(session, f"nc {name} {port}", status=1).stderr
            (closed,) = recorded(daemon, session, CLOSED, host=name)
            assert cause in closed["detail"]


def test_each_request_must_be_for_the_name_that_was_connected_to(daemon, session, site):
    grant(daemon, session, "a.test", site)
    good = r"GET /page HTTP/1.1\r\nHost: a.test\r\n\r\n"
    for bad in (
        r"GET /page HTTP/1.1\r\nHost: b.test\r\n\r\n",
        r"GET http://b.test/page HTTP/1.1\r\nHost: a.test\r\n\r\n",
        r"CONNECT b.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n",
    ):
        talk = f"printf '{good}'; until grep -q hello /out; do sleep 0.05; done; printf '{bad}'"
        script = f": > /out; ({talk}) | nc a.test {site.port} > /out"
        assert b"b.test" in daemon.sh(session, script, status=None).stderr
    assert site.requests == [("a.test", "/page")] * 3
    assert len(recorded(daemon, session, REFUSED, refusal="WRONG_NAME", protocol="HTTP")) == 3


def test_transfers_stay_whole_while_snapshots_are_taken(daemon, session, site, start, tmp_path):
    content = random.randbytes(24 << 20)
    (tmp_path / "big").write_bytes(content)
    sink = start(Server(digest))
    grant(daemon, session, "a.test", site, sink)
    # The zero keeps it from being taken for any protocol.
    script = f"(printf '\\0'; {fetch(site, path='big')}) | nc a.test {sink.port}"
    client = daemon.popen("exec", session, "--", "sh", "-c", script, stdin=subprocess.DEVNULL)
    wait_until(lambda: sink.connections and site.requests)
    for _ in range(5):
        daemon.ctl("snapshot", session)
    assert client.communicate(timeout=120)[0].decode() == hashlib.md5(b"\0" + content).hexdigest()


def test_a_restored_guest_works_at_once_and_its_old_connections_fail(daemon, session, site, start):
    source, sink = start(Server(pour)), start(Server(swallow))
    grant(daemon, session, "a.test", site, source, sink)
    # A download, an upload, and a reader that would never send anything by itself.
    transfers = f"""
        (nc a.test {source.port} -e sh -c 'exec cat >/dev/null' & nc a.test {sink.port} </dev/zero &
         nc a.test {sink.port} -e cat & wait; touch /run/ended) >/dev/null 2>&1 &"""
    check = f"{fetch(site)} && timeout 10 sh -c 'until rm /run/ended; do sleep 0.02; done' 2>&-"
    turns = sized(2, 5)
    for turn in range(1, turns + 1):
        daemon.sh(session, transfers)
        wait_until(lambda n=turn: (source.connections, sink.connections) == (n, 2 * n))
        middle = daemon.ctl("snapshot", session).text
        for _ in range(sized(5, 10)):
            daemon.ctl("rewind", session, middle)
            assert daemon.sh(session, check).text == "hello"
    wait_until(lambda: (source.ended, sink.ended) == (turns, 2 * turns), "the servers to be let go")


def test_the_latest_policy_holds_after_a_restart_and_in_a_fork(new_daemon, site, resolver):
    daemon = new_daemon("--resolver", f"{NEAR}:{resolver.port}")
    session = daemon.create()
    grant(daemon, session, "old.test", site)
    grant(daemon, session, "new.test", site)
    # Each loop keeps the address that it was first given.
    loop = f"""
        address=$(nslookup -type=a $0 | sed -n 's/^Address: \\(198[0-9.]*\\)$/\\1/p')
        while :; do
          wget -qO- --header "Host: $0" http://$address:{site.port}/page >> /run/$0; sleep 0.1
        done"""
    for name in ("old.test", "new.test"):
        daemon.ctl("exec", session, "-d", "--", "sh", "-c", loop, name)
    wait_until(lambda: {host for host, _ in site.requests} == {"old.test", "new.test"})
    daemon.ctl("policy", "deny", session, "old.test")
    daemon.ctl("pause", session)
    daemon.restart()
    site.requests.clear()
    daemon.ctl("resume", session)

    for each in (session, daemon.ctl("fork", session).text):
        daemon.sh(each, "rm /run/new.test; until [ -s /run/new.test ]; do sleep 0.1; done")
        wait_until(lambda s=each: recorded(daemon, s, REFUSED, host="old.test", refusal="DENIED"))
    assert {host for host, _ in site.requests} == {"new.test"}
    opened = recorded(daemon, session, OPENED, host="new.test")
    assert len({each["id"] for each in opened}) == len(opened) > 1
    assert all("6" in each["steps"] for each in opened), "the step of the detached command"


def test_a_change_of_policy_cuts_only_what_it_no_longer_allows(daemon, session, start):
    echo = start(Server(greet_and_echo))
    grant(daemon, session, "*.test", echo)
    kept, cut = (
        daemon.popen("exec", session, "-i", "--", "nc", name, echo.port)
        for name in ("kept.test", "cut.test")
    )
    assert kept.stdout.readline() == cut.stdout.readline() == b"SSH-2.0-test\n"
    daemon.ctl("policy", "deny", session, "cut.test")
    cut.wait(30)
    assert b"cut off cut.test" in cut.stderr.read()
    assert recorded(daemon, session, REFUSED, refusal="POLICY_CHANGED", receivedBytes="13")
    assert kept.communicate(b"still here\n", timeout=30)[0] == b"still here\n"


def test_a_connection_waits_for_an_approver(daemon, session, site):
    grant(daemon, session, "a.test", site, action="ask")
    for verb, status, requests in (("reject", 1, 0), ("approve", 0, 1)):
        client = daemon.popen("exec", session, "--", "sh", "-c", fetch(site))
        (question,) = wait_until(lambda: pending(daemon), "a question")
        assert question["subject"] == f"a.test:{site.port}"
        assert site.connections == 0
        daemon.ctl(verb, question["id"])
        assert (client.wait(30), len(site.requests)) == (status, requests)
        assert recorded(daemon, session, REFUSED if status else OPENED, approvalId=question["id"])

    daemon.sh(session, f"timeout 0.5 {fetch(site)}", status=None)
    wait_until(lambda: not pending(daemon), "the question to be withdrawn")
    assert site.connections == 1


def test_a_throw_away_copy_has_no_network(daemon, session, site):
    grant(daemon, session, "a.test", site)
    told = daemon.ctl("inspect", session, "--", "sh", "-c", fetch(site), status=1, timeout=30)
    assert b"has no network" in told.stderr
    assert site.connections == 0
