"""Persistent shells, with each of the shells that images usually have."""

import io
import re
import subprocess
import tarfile

import grpc
import pytest

from api import Api, reason_of
from harness import wait_until

AFRESH = b"starts it afresh"


def host_program(path, name):
    """A tar file that puts one of this host's programs, with its libraries, first in the PATH."""
    listing = subprocess.run(["ldd", path], capture_output=True, text=True, check=True).stdout
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        tar.add(path, f"usr/local/bin/{name}")
        for library in re.findall(r"/\S+", listing):
            tar.add(library)
    return archive.getvalue()


@pytest.fixture(scope="module", params=["busybox", "dash", "bash"])
def prepared(request, daemon):
    """A snapshot in which the shell of this kind is the one that is found."""
    session = daemon.create()
    if request.param != "busybox":
        name = "bash" if request.param == "bash" else "sh"
        archive = host_program(f"/bin/{request.param}", name)
        daemon.ctl("exec", session, "-i", "--", "tar", "-xC/", input=archive)
    program = daemon.ctl("exec", session, "--shell", "probe", "--", "readlink /proc/$$/exe; exit")
    assert ("/usr/local/" in program.text) == (request.param != "busybox")
    snapshot = daemon.ctl("snapshot", session).text
    daemon.ctl("rm", session)
    return snapshot


class Shell:
    def __init__(self, daemon, session):
        self.daemon = daemon
        self.session = session

    def __call__(self, script, *flags, name="main", **options):
        return self.daemon.ctl(
            "exec", self.session, "--shell", name, *flags, "--", script, **options
        )


@pytest.fixture
def shell(daemon, prepared):
    session = daemon.ctl("fork", prepared).text
    yield Shell(daemon, session)
    daemon.ctl("rm", session)


def test_it_keeps_its_state_and_each_command_has_its_own_streams_and_status(shell):
    shell("cd /tmp; A=1; greet() { echo hello $1; }")
    result = shell("greet $A; pwd; printf oops >&2; (exit 5)", status=5)
    assert (result.stdout, result.stderr) == (b"hello 1\n/tmp\n", b"oops")
    assert shell("cat", "-i", input=b"\0typed").stdout == b"\0typed"
    assert shell("cat; exec >/dev/null 2>&1; command() { :; }").stdout == b""
    assert shell("echo $A", name="other").text == ""
    assert shell("echo $A").text == "1"


def test_a_directory_and_variables_that_are_given_stay(shell):
    shell("true", "--cwd", "/etc", "--env", 'A=it\'s $(a) "b"\nc')
    assert b"directory '/nowhere'" in shell("echo no", "--cwd", "/nowhere", status=125).stderr
    assert b"'A-B'" in shell("echo no", "--env", "A-B=1", status=125).stderr
    assert shell("pwd; sh -c 'echo \"$A\"'").text == '/etc\nit\'s $(a) "b"\nc'


def test_a_syntax_error_fails_only_its_own_command(shell):
    shell("A=kept")
    for script in ('echo "unclosed', "if then", "echo $(", "echo $((1 / 0))"):
        result = shell(script, status=None)
        assert result.status in (1, 2) and result.stderr and AFRESH not in result.stderr
    for _ in range(2):
        shell("true", "--cwd", "/nowhere", status=125)
        assert shell("echo $A", "--cwd", "/etc", "--env", "B='").text == "kept"


def test_a_shell_that_ends_says_so_and_starts_afresh(shell):
    for script, flags, status in [
        ("exit 3", [], 3),
        ("set -e; false; echo no", [], 1),
        ("while :; do :; done", ["--timeout", "1s"], 124),
    ]:
        result = shell(f'echo "[$A]"; A=1; {script}', *flags, status=status)
        assert result.stdout == b"[]\n" and AFRESH in result.stderr
    pid = shell("A=1; echo $$").text
    shell(f"kill -9 {pid}", name="other")
    result = shell('echo "[$A]"')
    assert result.stdout == b"[]\n" and b"was started afresh" in result.stderr


def test_earlier_background_jobs_are_unheard_and_outlive_a_timeout_and_a_signal(daemon, shell):
    job = shell("(while echo noise >&2; do sleep 0.05; done) & echo $!").text
    result = shell("sleep 0.5; echo quiet")
    assert (result.stdout, result.stderr) == (b"quiet\n", b"")

    command = shell("echo up; sleep 601; echo no", "-d").text
    wait_until(lambda: daemon.ctl("attach", shell.session, command, "--no-wait").stdout)
    daemon.ctl("kill", shell.session, command)
    assert daemon.ctl("attach", shell.session, command, status=143).stdout == b"up\n"

    second = shell("sleep 900 & echo $!").text
    shell("sleep 602 & sleep 603", "--timeout", "1s", status=124)
    assert shell(f"kill -0 {job} && kill -0 {second} && ! ps | grep 'slee[p] 60[23]'").text == ""


def test_a_busy_shell_refuses_a_second_command(daemon, session):
    Shell(daemon, session)("sleep 600", "-d")
    with Api(daemon) as api, pytest.raises(grpc.RpcError, match="'main'") as refusal:
        list(api.Exec(session=session, spec={"argv": [b"true"], "shell": "main"}))
    assert reason_of(refusal.value) == "SHELL_BUSY"


def test_a_shell_keeps_its_user_and_goes_on_in_a_fork(daemon, session):
    Shell(daemon, session)("A=1", "--user", "4242")
    child = daemon.ctl("fork", session).text
    assert Shell(daemon, child)("echo $((A += 1)) $(id -u) > /dev/stdout").text == "2 4242"
    assert Shell(daemon, session)("echo $A").text == "1"
