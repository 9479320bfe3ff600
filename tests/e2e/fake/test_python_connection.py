"""The Python SDK: finding the daemon, TLS and tokens, and a crash."""

import gc
import os
import signal
import socket
import threading

import pytest

import snapvm
from callers import Port, certify
from harness import MEMORY, wait_until
from outside import Server
from snapvm import Client, Session

pytest_plugins = ["python_fixtures"]
pytestmark = pytest.mark.usefixtures("no_variables")


def test_the_daemon_is_found_as_snapctl_finds_it(monkeypatch):
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    for name, value, address in [
        ("HOME", "/h", "unix:/h/.local/share/snapvm/snapvmd.sock"),
        ("XDG_DATA_HOME", "/x", "unix:/x/snapvm/snapvmd.sock"),
        ("SNAPVM_HOME", "rel", f"unix:{os.getcwd()}/rel/snapvmd.sock"),
        ("SNAPVM_ADDR", "unix:///s", "unix:/s"),
        ("SNAPVM_ADDR", " [::1]:7443\r\n", "[::1]:7443"),
    ]:
        monkeypatch.setenv(name, value)
        assert Client().address == address
    assert Client(home="/given").address == "unix:/given/snapvmd.sock"

    for name, value, words in [
        ("SNAPVM_ADDR", "https://host:1", "SNAPVM_ADDR 'https://host:1' is not of the form"),
        ("SNAPVM_ADDR", "host:0", "HOST:PORT or unix:PATH"),
        ("SNAPVM_RETRY_TIME", "soon", "SNAPVM_RETRY_TIME: 'soon' is not a time"),
        ("SNAPVM_TOKEN", "", "SNAPVM_TOKEN is empty"),
        ("SNAPVM_TOKEN", "Bearer hunter2", "not one word"),
    ]:
        with monkeypatch.context() as changed, pytest.raises(snapvm.SnapvmError) as caught:
            changed.setenv(name, value)
            Client()
        assert words in str(caught.value) and "hunter2" not in str(caught.value)


def test_an_absent_daemon_is_named_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("SNAPVM_HOME", str(tmp_path))
    with pytest.raises(ConnectionError, match=f"^no daemon .* snapvmd --home '{tmp_path}'$"):
        Session.create("busybox")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(snapvm.DaemonUnavailableError, match="^no daemon answers .*--listen"):
            Client(f"127.0.0.1:{unused.getsockname()[1]}").whoami()


def test_nothing_is_sent_to_a_server_without_tls():
    heard = []

    def serve(connection):
        heard.append(connection.recv(1 << 16))
        connection.sendall(b"HTTP/1.0 400 Bad Request\r\n\r\n")

    with Server(serve) as server, pytest.raises(snapvm.SnapvmError, match="did not answer in TLS"):
        threading.Thread(target=server.handle_request, daemon=True).start()
        Client(f"127.0.0.1:{server.port}", token="hunter2").whoami()
    assert len(heard) == 1 and b"hunter2" not in heard[0]


def test_tls_and_tokens(new_daemon, tmp_path, monkeypatch):
    port = Port(new_daemon, tmp_path)
    agent = port.caller("ci", "--max-sessions", "1")
    saved = tmp_path / "saved.pem"
    saved.write_text("\ufeff" + (tmp_path / "ca.pem").read_text(), newline="\r\n")
    monkeypatch.setenv("SNAPVM_ADDR", port.address)
    monkeypatch.setenv("SNAPVM_TOKEN", f"\ufeff{agent.secret}\r\n")

    with pytest.raises(snapvm.FailedPreconditionError, match="this system's authorities"):
        Client().whoami()
    with monkeypatch.context() as changed:
        changed.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert Client().whoami().name == "ci"
    certify(tmp_path, "stranger")
    for name, words in [
        ("stranger.pem", "is not vouched for by .*stranger.pem"),
        ("ca.key", "holds no certificate"),
        ("missing", "cannot read the CA file"),
    ]:
        with pytest.raises(snapvm.SnapvmError, match=words):
            Client(ca_file=tmp_path / name).whoami()

    monkeypatch.setenv("SNAPVM_CA_FILE", str(saved))
    with pytest.raises(snapvm.FailedPreconditionError, match="not for the name 'localhost'"):
        Client(port.address.replace("127.0.0.1", "localhost")).whoami()
    with pytest.raises(snapvm.AuthenticationError):
        Client(token="snapvm_wrong").whoami()
    assert Client(home=port.daemon.home).whoami().role == "AGENT"

    session = Session.create("busybox", memory=MEMORY)
    with pytest.raises(snapvm.ResourceExhaustedError) as caught:
        session.fork()
    assert caught.value.reason == "QUOTA_EXCEEDED"
    with pytest.raises(snapvm.NotPermittedError):
        session.audit.hold("mine")

    def revoke(_):
        port.operator.ctl("token", "revoke", "ci")

    with pytest.raises(snapvm.AuthenticationError) as caught, session:
        session.commands.run("echo; sleep 600", on_stdout=revoke)
    assert "was not removed" in caught.value.__notes__[0]


def test_a_crash_interrupts_a_step_rather_than_run_it_twice(new_daemon):
    daemon = new_daemon()
    session = Session.create("busybox", memory=MEMORY, client=Client(home=daemon.home))

    def crash(_):
        daemon.kill()
        daemon.start()

    with pytest.raises(snapvm.StepInterruptedError):
        session.commands.run("echo; sleep 600", on_stdout=crash)
    assert [step.state for step in session.steps()] == ["DONE", "INTERRUPTED"]


def test_odd_homes_are_reached_waits_end_and_nothing_leaks(new_daemon, tmp_path):
    daemon = new_daemon(image=None)
    odd = tmp_path / ("a ?%" * 30)
    odd.symlink_to(daemon.home)

    def held():
        gc.collect()
        return len(os.listdir("/proc/self/fd")) + threading.active_count()

    kept = Client(home=daemon.home, query_timeout=1)
    kept.whoami()
    before = held()
    for _ in range(20):
        assert Client(home=odd).whoami().name == "local"
    wait_until(lambda: held() < before + 10, "dropped clients to let go", timeout=10)

    os.kill(daemon.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.pid, os.WSTOPPED)  # Its threads answer until each has stopped.
    with pytest.raises(TimeoutError, match="did not answer GetCaller within 1 s"):
        kept.whoami()
