"""Persistent shells, with each of the shells that images usually have."""

import io
import re
import subprocess
import tarfile

import grpc
import pytest

from api import Api, reason_of
from harness import wait_until
from terminals import Terminal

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
    program = daemon.ctl("exec", session, "--shell", "probe", "--", "readlink /proc/$$/exe")
    daemon.ctl("exec", session, "--shell", "probe", "--", "exit")
    assert ("/usr/local/" in program.text) == (request.param != "busybox")
    snapshot = daemon.ctl("snapshot", session).text
    daemon.ctl("rm", session)
    return snapshot


class Shell:
    def __init__(self, daemon, session):
        self.daemon = daemon
        self.session = session

    @property
    def is_bash(self):
        return self("echo ${BASH_VERSION-}", name="probe").text != ""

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
        assert result.status in (1, 2, 127) and result.stderr and AFRESH not in result.stderr
    for _ in range(2):
        shell("true", "--cwd", "/nowhere", status=125)
        assert shell("echo $A", "--cwd", "/etc", "--env", "B='").text == "kept"


def test_it_keeps_its_directory_and_variables_whatever_a_command_does(shell):
    mishaps = [
        ("set -eu; grep -q absent /etc/passwd; echo no", [], 1),
        ("(exit 7); echo no", [], 7),
        ("echo $UNSET; echo no", [], None),
        ("set +eu; exit 3", [], 3),
        ("while :; do :; done; echo no", ["--timeout", "1s"], 124),
        ("sleep 600; echo no", ["--timeout", "1s"], 124),
        ("read -r line; echo no", ["--timeout", "1s", "-t"], 124),
        ("kill -INT $$; sleep 5; echo no", [], None),
    ]
    for turn, (script, flags, status) in enumerate(mishaps):
        result = shell(
            f"mkdir /{turn}; cd /{turn}; export A={turn}; B='b\n{turn}'; {script}",
            *flags,
            status=status,
        )
        assert result.status != 0 and b"no" not in result.stdout, script
        assert b"snapvm" not in result.stderr and AFRESH not in result.stderr, script
        assert shell("pwd; sh -c 'echo $A'; echo \"$B\"").text == f"/{turn}\n{turn}\nb\n{turn}", (
            script
        )


def test_a_failed_expansion_stops_a_script_of_many_lines(shell):
    for script in (': "${UNSET:?}"\necho no', "set -u\necho $UNSET\necho no\n"):
        result = shell(script, status=None)
        assert result.status != 0 and result.stdout == b"" and b"UNSET" in result.stderr
    assert shell("A=1\ncat <<END # a note\n$A\nEND").text == "1"
    assert shell("# only\n# notes\n").stdout == b""
    assert shell("echo one\n}\necho no", status=None).text == "one"
    if shell.is_bash:
        assert shell("shopt -s extglob\necho /et@(c|x)").text == "/etc"


def test_no_part_of_a_failed_command_is_run_again(shell):
    shell("set -e; cd /etc; export A=1; sh -c 'exit 1\ntouch /again\n:'", status=1)
    assert shell("test ! -e /again && sh -c 'echo $A $PWD'").text == "1 /etc"


def test_it_outlives_its_process(shell):
    shell("cd /etc; export A=1; unset USER; umask 077; greet() { echo hello; }")
    for script, status in [("exec true", 0), ("kill -9 $$", 137), ("trap - EXIT; exit 2", 2)]:
        assert b"as it was before this one" in shell(script, status=status).stderr
        assert shell("echo $PWD $A ${USER-none}").text == "/etc 1 none"
    shell(f"kill -9 {shell('A=2; echo $$').text}", name="other")
    assert shell("pwd; echo $A; umask").text == "/etc\n2\n0077"
    if shell.is_bash:
        assert shell("greet").text == "hello"


def test_a_bare_exit_closes_it(shell):
    shell("cd /etc; A=1")
    assert AFRESH in shell("exit").stderr
    assert shell('echo "$PWD [$A]"').text == "/root []"


def test_an_interrupt_ends_the_command_and_not_the_shell(daemon, shell):
    pid = shell("greet() { echo hello; }; echo $$").text
    for signal, status in [("INT", 130), ("TERM", 143), ("KILL", 137)]:
        command = shell(f"A={signal}; echo up; sleep 600; echo no", "-d").text
        wait_until(lambda c=command: daemon.ctl("attach", shell.session, c, "--no-wait").stdout)
        daemon.ctl("kill", shell.session, command, "--signal", signal)
        assert daemon.ctl("attach", shell.session, command, status=status).text == "up"
        assert shell("greet; echo $A $$").text == f"hello\n{signal} {pid}"


def test_nothing_of_its_set_up_shows_or_can_be_broken(shell):
    result = shell("set; env; alias; history 2>/dev/null; ls -l /proc/$$/fd/ | wc -l >/dev/null")
    assert b"snapvm" not in result.stdout.replace(b"OPENSSL_CONF", b"").replace(
        b"/run/snapvm/openssl", b""
    )
    shell("A=1; set -x")
    traced = shell("echo $A")
    assert traced.stdout == b"1\n" and b"snapvm" not in traced.stderr and b"echo 1" in traced.stderr
    shell("set +x; PS1=a PS2=b IFS=x PATH=/none; set -aCf; alias echo=: .=: set=:; cd() { :; }")
    result = shell("\\echo $A; \\pwd", "--cwd", "/etc")
    assert (result.stdout, result.stderr) == (b"1\n/etc\n", b"")


def test_a_command_can_have_a_terminal(daemon, shell):
    shell("A=kept")
    with Api(daemon) as api:
        script = "stty size > /dev/tty; read -r B; echo got $A $B; sleep 600; echo no"
        terminal = Terminal(api, shell.session, script, shell="main")
        terminal.expect(b"24 80")
        terminal.type(b"typed\n")
        terminal.expect(b"got kept typed")
        wait_until(lambda: "sleep 600" in daemon.sh(shell.session, "ps").text, "the sleep")
        terminal.type(b"\x03")
        rest, status = terminal.finish()
    assert status == 130 and b"no" not in rest
    assert shell("echo $B; test -t 0 || echo no terminal").text == "typed\nno terminal"
    assert shell("tty", "-t").text.startswith("/dev/pts/")


def test_a_terminals_signals_spare_earlier_jobs(daemon, shell):
    job = shell("A=kept; sleep 900 & echo $!").text
    with Api(daemon) as api:
        script = "echo $A $TERM; read -r B; exit 3"
        terminal = Terminal(api, shell.session, script, shell="main")
        terminal.expect(b"kept xterm")
        terminal.type(b"\n")
        assert terminal.finish()[1] == 3
    assert "S (sleeping)" in shell(f"cat /proc/{job}/status").text


def test_it_follows_the_sessions_variables_and_keeps_its_own_values(daemon, shell):
    daemon.ctl("set", shell.session, "--env", "A=1", "--env", "B=1", "--env", "C=1")
    assert shell("echo $A $B $C; A=mine").text == "1 1 1"
    daemon.ctl("set", shell.session, "--env", "B=2", "--unset", "C")
    assert shell("echo $A $B ${C-none}").text == "mine 2 none"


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
