"""snapctl forward, between sockets on this host's loopback address and servers in a guest."""

import hashlib
import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until

ECHO = 7000
HASH = 7001
GREET = 7002
CLOSED = 7009


@pytest.fixture(scope="module")
def servers(daemon):
    """A session with a server on each of the ports above but the last."""
    session = daemon.create()
    for port, program in {ECHO: "cat", HASH: "sha256sum", GREET: "echo hello"}.items():
        daemon.sh(session, f"nc -ll -p {port} -e {program} >/dev/null 2>&1 &")
        wait_until(lambda port=port: f":{port} " in daemon.sh(session, "netstat -ltn").text)
    return session


def forward(daemon, session, port, *flags):
    process = daemon.popen("forward", session, f"0:{port}", *flags)
    host, local = process.stdout.readline().decode().rsplit(":", 1)
    return process, (host, int(local))


def connect(address):
    return socket.create_connection(address, timeout=60)


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def echoes(connection):
    connection.sendall(b"!")
    return connection.recv(1) == b"!"


def is_served(address):
    try:
        with connect(address) as connection:
            return echoes(connection)
    except ConnectionError:
        return False


def test_bytes_pass_unchanged_both_ways_at_once(daemon, servers):
    _, address = forward(daemon, servers, ECHO)
    data = os.urandom(6 << 20)
    with connect(address) as connection, ThreadPoolExecutor() as pool:
        received = pool.submit(read_to_end, connection)
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        assert hashlib.sha256(received.result()).digest() == hashlib.sha256(data).digest()


def test_the_guest_can_answer_after_the_peer_has_finished(daemon, servers):
    _, address = forward(daemon, servers, HASH)
    with connect(address) as connection:
        connection.sendall(b"question")
        connection.shutdown(socket.SHUT_WR)
        assert (
            read_to_end(connection).split()[0].decode() == hashlib.sha256(b"question").hexdigest()
        )


def test_the_peer_sees_the_guest_finish_first(daemon, servers):
    _, address = forward(daemon, servers, GREET)
    with connect(address) as connection:
        assert read_to_end(connection) == b"hello\n"


def test_it_listens_on_one_loopback_address_until_it_is_interrupted(daemon, servers):
    process, (host, port) = forward(daemon, servers, ECHO)
    assert host == "127.0.0.1" and is_served((host, port))
    # The port is free on another address, which it would not be after a bind to all.
    other = daemon.popen("--json", "forward", servers, f"{port}:{ECHO}", "--bind", "127.0.0.2")
    assert json.loads(other.stdout.readline()) == {"address": f"127.0.0.2:{port}"}
    assert b"0:PORT" in daemon.ctl("forward", servers, f"{port}:{ECHO}", status=1).stderr
    process.terminate()
    assert process.wait(10) == -signal.SIGTERM


def test_a_closed_port_resets_the_peer_and_is_remarked_on(daemon, servers):
    process, address = forward(daemon, servers, CLOSED)
    for _ in range(2):
        with pytest.raises(ConnectionResetError), connect(address) as connection:
            connection.recv(1)
        assert str(CLOSED).encode() in process.stderr.readline()


def test_connections_past_the_limit_are_refused_until_one_ends(daemon, servers):
    process, address = forward(daemon, servers, ECHO, "--max-connections", 2)
    with connect(address) as first, connect(address) as second:
        assert echoes(first) and echoes(second)
        assert not is_served(address)
        assert b"--max-connections" in process.stderr.readline()
        first.close()
        wait_until(lambda: is_served(address), "room for a connection")
        assert echoes(second)


def test_a_pause_resets_connections_and_the_forward_outlives_it_and_a_restart(daemon, servers):
    _, address = forward(daemon, servers, ECHO)
    with connect(address) as connection:
        assert echoes(connection)
        daemon.ctl("pause", servers)
        with pytest.raises(ConnectionResetError):
            connection.recv(1)
    daemon.restart()
    daemon.ctl("resume", servers)
    assert is_served(address)


def test_an_unknown_session_is_refused_before_an_address_is_printed(daemon):
    result = daemon.ctl("forward", "no-such", "0:80", status=1)
    assert result.stdout == b"" and b"no-such" in result.stderr


def test_stdio_relays_one_connection_and_listens_nowhere(daemon, session):
    daemon.ctl("exec", session, "-d", "--", "nc", "-ll", "-p", "7007", "-e", "md5sum")
    daemon.sh(session, "until netstat -ltn | grep -q 7007; do :; done", "--timeout", "60s")
    data = bytes(range(256)) * 4096
    relayed = daemon.ctl("forward", session, "7007", "--stdio", input=data)
    assert relayed.text.split()[0] == hashlib.md5(data).hexdigest()
    assert b"7008" in daemon.ctl("forward", session, "7008", "--stdio", status=1).stderr
    daemon.ctl("forward", session, "1:7007", "--stdio", status=2)
