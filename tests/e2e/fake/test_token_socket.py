"""The Unix socket on which every call needs a token."""

import contextlib
import os
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from callers import Caller, method_names
from conda import cannot_run
from gateway.rig import Gateway, new_key
from harness import SNAPCTL, die_with_parent
from scopes import scoped, signed

REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
NOBODY = 65534


@pytest.fixture
def path():
    """Short, and where any user can reach it."""
    with tempfile.TemporaryDirectory(prefix="snapvm-run-", dir="/tmp") as directory:
        os.chmod(directory, 0o755)
        yield Path(directory) / "token.sock"


def test_a_call_with_no_token_is_refused_there(new_daemon, path):
    daemon = new_daemon("--token-socket", path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o666
    for secret in (None, "", "wrong"):
        stranger = Caller(daemon, f"unix:{path}", secret)
        assert {stranger.call(method).code for method in method_names()} == {"UNAUTHENTICATED"}
        assert stranger.call_path(REFLECTION).code == "UNAUTHENTICATED"
    stranger = Caller(daemon, f"unix:{path}", None)
    assert "needs a token" in stranger.error("ls")
    assert stranger.call_path("/grpc.health.v1.Health/Check").code == "OK"

    agent = Caller(daemon, f"unix:{path}", new_key(daemon, "ci"))
    session = agent.create()
    assert agent.call_path(REFLECTION).code == "OK"
    assert agent.call("GetStats").reason == "NOT_PERMITTED"
    late = Caller(
        daemon, f"unix:{path}", signed(scoped(agent, session, guest=True), b"/a", expiry=1)
    )
    assert "signature is already expired" in late.error("whoami")
    assert daemon.ctl_json("whoami")["name"] == "local"

    visitor = Caller(daemon, f"unix:{path}", scoped(agent, session, 60, published=True, port=80))
    agent.ctl("rm", session)
    assert "has been removed" in visitor.error("whoami")


def test_a_stale_socket_is_replaced_and_nothing_else_is(new_daemon, path):
    daemon = new_daemon("--token-socket", path)
    key = new_key(daemon, "ci")
    other = new_daemon(image=None, start=False)

    def refusal(place):
        assert other.launch("--token-socket", place).wait(60) == 1
        other.process = None
        return other.log().splitlines()[-1]

    assert "is in use" in refusal(path)
    file, link = path.with_name("file"), path.with_name("link")
    file.write_text("kept")
    link.symlink_to(path)
    for place in (file, link, path.parent):
        assert "is not a socket" in refusal(place)
    assert file.read_text() == "kept" and link.is_symlink()
    assert "No such file or directory" in refusal(path.parent / "missing/token.sock")
    assert "more than 107 bytes" in refusal(path.with_name("x" * 108))

    daemon.kill()
    assert path.is_socket()
    daemon.start()
    assert Caller(daemon, f"unix:{path}", key).ctl_json("whoami")["name"] == "ci"
    daemon.stop()
    assert not path.exists()


def test_idle_connections_there_keep_nobody_out(new_daemon, path):
    daemon = new_daemon("--token-socket", path, wrapper=["prlimit", "--nofile=1024"])
    key = new_key(daemon, "ci")
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(200)]
        for number, each in enumerate(idle):
            # A client may give its own end a name, which the daemon is then told.
            if number % 2 == 1:
                each.bind(f"\0{path}:%zz \n{number}".ljust(107, "?"))
            each.connect(str(path))
        assert Caller(daemon, f"unix:{path}", key).ctl_json("whoami")["name"] == "ci"
        assert daemon.ctl_json("whoami")["name"] == "local"
        for oldest in idle[:2]:
            oldest.settimeout(20)
            while oldest.recv(4096):
                pass


def test_a_gateway_that_has_only_that_socket_serves_callers_with_tokens(new_daemon, path):
    if os.geteuid() != 0:
        cannot_run("only root can run a program as another user")
    daemon = new_daemon("--token-socket", path)
    for directory in (daemon.home.parent, daemon.home):
        directory.chmod(0o711)
    gateway = Gateway(daemon, new_key(daemon, "ci"))

    # That user may be unable to reach the build directory by its path.
    with SNAPCTL.open("rb") as program:

        def as_nobody(address, *words):
            return subprocess.Popen(
                [f"/proc/self/fd/{program.fileno()}", *words],
                pass_fds=[program.fileno()],
                user=NOBODY,
                group=NOBODY,
                extra_groups=[],
                cwd="/",
                env={"SNAPVM_ADDR": f"unix:{address}"},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                preexec_fn=die_with_parent,
            )

        assert b"may not open" in as_nobody(daemon.socket_path, "ls").communicate()[0]
        assert b"needs a token" in as_nobody(path, "ls").communicate()[0]
        with as_nobody(path, "serve", "--listen", "127.0.0.1:0") as server:
            try:
                gateway.url = server.stdout.readline().decode().strip()
                assert gateway.request("GET", "/v2/sandboxes").json() == []
                for key in ("", "wrong"):
                    assert gateway.request("GET", "/v2/sandboxes", key=key).status == 401
            finally:
                server.kill()
