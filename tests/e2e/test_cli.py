"""What snapctl adds to the API: usage, exit statuses, tables, JSON, signals and terminals."""

import fcntl
import json
import os
import re
import select
import signal
import termios
import time

import pytest

from harness import wait_until, waiver_flags
from snapctl import error_line, fields, running, start

HOSTILE = "\x1b]0;title\x07\x1b[2J\r\nsnapctl: forged\x9b\u202e"


@pytest.fixture
def absent(new_daemon):
    """A home that does not exist, and so has no daemon."""
    return new_daemon(image=None, start=False)


class Terminal:
    """snapctl on a terminal of its own."""

    def __init__(self, daemon, *args):
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.master, (30, 100))
        self.first_mode = termios.tcgetattr(self.slave)
        self.shown = b""
        self.client = daemon.popen(
            *args,
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
            env=daemon.env | {"TERM": "vt220", "NO_COLOR": ""},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.master)
        os.close(self.slave)

    def type(self, keys):
        wait_until(lambda: termios.tcgetattr(self.slave) != self.first_mode, "raw mode")
        os.write(self.master, keys)

    def expect(self, text):
        while text not in self.shown:
            assert select.select([self.master], [], [], 60)[0], f"no {text} in {self.shown}"
            self.shown += os.read(self.master, 1 << 16)
        self.shown = self.shown.partition(text)[2]

    def exit_status(self):
        status = self.client.wait(60)
        assert termios.tcgetattr(self.slave) == self.first_mode
        return status


@pytest.mark.parametrize(
    ("words", "status", "named"),
    [
        ("", 2, "--help"),
        ("frok", 2, "'frok'"),
        ("create", 2, "--image"),
        ("create --image i --memory lots", 2, "--memory: 'lots'"),
        ("create --image i --memory 0", 2, "--memory"),
        ("create --image i --disk 99999999999T", 2, "too large"),
        ("create --image i --cpus 4294967297", 2, "too large"),
        ("create --image i --idle -5m", 2, "--idle"),
        ("create --image i --snapshots often", 2, "on-request"),
        ("fork s -n 0", 2, "--count"),
        ("set s", 2, "nothing to change"),
        ("show s@first", 2, "'s@first'"),
        ("cp a b", 2, "SESSION:/path"),
        ("kill s 1 --signal PLEASE", 2, "'PLEASE'"),
        ("forward s 70000", 2, "65535"),
        ("forward s 0:80 --bind example.test", 2, "--bind"),
        ("file write s /f --mode rwx", 2, "octal"),
        ("exec s", 125, "ARGV"),
        ("exec s --bogus -- true", 125, "'--bogus'"),
        ("exec s --timeout soon -- true", 125, "'soon'"),
        ("exec s --env A -- true", 125, "NAME=VALUE"),
        ("exec s --label x -- true", 125, "KEY=VALUE"),
        ("attach s id more", 125, "'more'"),
    ],
)
def test_wrong_usage_is_one_line_and_needs_no_daemon(absent, words, status, named):
    assert named in error_line(absent.ctl(*words.split(), status=status))


@pytest.mark.parametrize(("words", "status"), [("ls", 1), ("rm a b", 1), ("exec s -- true", 125)])
def test_with_no_daemon_it_says_at_once_how_to_start_one(absent, words, status):
    line = error_line(absent.ctl(*words.split(), status=status, timeout=10))
    assert str(absent.socket_path) in line and "snapvmd --home" in line


def test_doctor_works_with_a_daemon_and_without(daemon, absent):
    for home, expected in ((daemon, "PASSED"), (absent, "WARNING")):
        report = home.ctl_json("doctor", "--allow-emulation", *waiver_flags())
        results = {check["name"]: check["result"] for check in report["checks"]}
        assert results["daemon"] == expected
        assert {"kvm", "busybox-static", "mmdebstrap", "skopeo"} <= results.keys()
    assert not absent.home.exists()


def test_doctor_fails_on_a_bare_host_and_says_how_to_mend_it(absent):
    text = absent.ctl("doctor", "--allow-emulation", env={"PATH": "/nonexistent"}, status=1).text
    assert re.search(r"^FAILED +qemu.*\n +to mend: ", text, re.MULTILINE)
    assert "apt-get install skopeo" in text


def test_hostile_text_stays_text(daemon, session):
    label = f"k{HOSTILE}={HOSTILE}"
    daemon.ctl(
        "exec", session, "--label", label, "--", "touch", f"/tmp/{HOSTILE}".encode() + b"\xff"
    )
    daemon.ctl("exec", session, "-d", "--", "sh", "-c", "sleep 99", HOSTILE)
    for words in (
        ["log", session],
        ["show", f"{session}@1"],
        ["ps", session],
        ["file", "ls", session, "/tmp"],
        ["file", "read", session, HOSTILE],
        ["exec", session, "--", HOSTILE],
        ["show", HOSTILE],
        [HOSTILE],
    ):
        result = daemon.ctl(*words, status=None)
        text = (result.stdout + result.stderr).decode()
        assert "title" in text and "\nsnapctl: forged" not in text, words
        assert text.replace("\n", "").isprintable(), words
    step = daemon.ctl("show", f"{session}@1", "--json").text
    assert step.isprintable() and json.loads(step)["labels"] == {f"k{HOSTILE}": HOSTILE}


def test_inspect_joins_the_terminal_to_a_shell_in_a_copy(daemon, session):
    with Terminal(daemon, "inspect", f"{session}@0") as terminal:
        terminal.expect(b"reach it as ")
        terminal.type(b"hostname; stty size\n")
        terminal.expect(f"copy-of-{session}\r\n30 100".encode())
        terminal.type(b"exit 3\n")
        assert terminal.exit_status() == 3
    assert daemon.ctl_json("show", session)["lastStep"] == "0"


def test_stats_tells_the_savings_apart(daemon, session):
    stats = daemon.ctl_json("stats")
    shown = fields(daemon.ctl("stats"))
    for name, expected in {
        "zero pages save": int(stats["zeroBytes"]),
        "sharing saves": int(stats["sharedBytes"]),
        "compression saves": int(stats["uniqueBytes"]) - int(stats["compressedBytes"]),
    }.items():
        number, unit = shown[name].split()
        size = float(number) * 1024 ** ["B", "KiB", "MiB", "GiB", "TiB"].index(unit)
        assert expected > 0 and size == pytest.approx(expected, rel=0.06)


def test_signals_reach_the_command_and_a_second_ctrl_c_leaves_it(daemon, session):
    names = ["TERM", "HUP", "QUIT", "INT"]
    traps = "".join(f"trap 'echo {name}' {name}; " for name in names)
    client = start(daemon, session, f"{traps} echo ready; while :; do sleep 0.2; done 2>/dev/null")
    for name in names:
        client.send_signal(signal.Signals[f"SIG{name}"])
        assert client.stdout.readline() == f"{name}\n".encode()
    time.sleep(0.2)
    client.send_signal(signal.SIGINT)
    assert client.wait(10) == 130
    (command,) = running(daemon, session)
    assert f"attach {session} {command}".encode() in client.stderr.read()

    watcher = daemon.popen("attach", session, command)
    assert watcher.stdout.readline() == b"ready\n"
    watcher.send_signal(signal.SIGINT)
    assert watcher.wait(10) == 130
    daemon.ctl("kill", session, command, "-s", "sigkill")
    assert daemon.ctl("attach", session, command, status=137).text.split() == ["ready", *names]


@pytest.mark.parametrize("prelude", ["", "trap '' PIPE;"])
def test_a_closed_output_ends_the_command(daemon, session, prelude):
    client = start(daemon, session, f"{prelude} while :; do echo ready; sleep 0.1; done")
    client.stdout.close()
    assert client.wait(60) == 141 and client.stderr.read() == b""
    assert running(daemon, session) == []


def test_a_standard_input_that_is_closed_reads_as_empty(daemon, session):
    client = daemon.popen("exec", session, "-i", "--", "wc", "-c", preexec_fn=lambda: os.close(0))
    assert client.wait(30) == 0 and client.stdout.read() == b"0\n"


def test_a_shell_follows_the_terminal_and_can_be_left_and_joined_again(daemon, session):
    with Terminal(daemon, "shell", session) as terminal:
        terminal.type(b"kept=yes; echo $TERM $(stty size)\r")
        terminal.expect(b"vt220 30 100")
        termios.tcsetwinsize(terminal.master, (40, 120))
        terminal.type(b"until [ $(stty size | cut -c1) = 4 ]; do :; done; stty size\r")
        terminal.expect(b"40 120")
        terminal.type(b"~.")
        assert terminal.exit_status() == 0
    with Terminal(daemon, "attach", session, *running(daemon, session)) as terminal:
        terminal.type(b"echo $kept-$kept; exit 5\r")
        terminal.expect(b"yes-yes")
        assert terminal.exit_status() == 5


@pytest.mark.parametrize(("way_out", "status"), [("signal", 129), ("pause", 125)])
def test_the_terminal_is_restored_on_every_way_out(daemon, session, way_out, status):
    with Terminal(daemon, "shell", session) as terminal:
        terminal.type(b"echo $((6 * 7))!\r")
        terminal.expect(b"42!")
        if way_out == "signal":
            terminal.client.terminate()
        else:
            daemon.ctl("pause", session)
        assert terminal.exit_status() == status


def test_a_shell_ends_with_its_piped_input(daemon, session):
    assert b"42!" in daemon.ctl("shell", session, input=b"echo $((6 * 7))!\n", timeout=30).stdout


def test_colour_is_only_for_a_terminal(daemon, session):
    piped = daemon.ctl("ls").stdout
    assert b"running" in piped and b"\x1b" not in piped
    with Terminal(daemon, "ls") as terminal:
        terminal.expect(b"\x1b[32mrunning")


def test_cp_places_things_as_cp_does(daemon, session, tmp_path):
    (tmp_path / "a:b").mkdir()
    (tmp_path / "a:b/f").write_text("x")
    for source, destination in [
        ("./a:b", "/t/new"),
        ("./a:b/", "/t/new"),
        ("./a:b/.", "/t"),
        ("./a:b/f", "/t/made/"),
        (f"{session}:/t/made", "/t/again"),
        ("-", "/t/piped"),
    ]:
        daemon.ctl("cp", source, f"{session}:{destination}", cwd=tmp_path, input=b"y")
    daemon.ctl("cp", f"{session}:/t/.", tmp_path / "back")
    files = {str(path.relative_to(tmp_path / "back")) for path in tmp_path.glob("back/**/f")}
    assert files == {"new/f", "new/a:b/f", "f", "made/f", "again/f"}
    assert daemon.ctl("cp", f"{session}:/t/piped", "-").stdout == b"y"
    steps = daemon.ctl_json("show", session)["lastStep"]
    assert "itself" in error_line(daemon.ctl("cp", f"{session}:/t", f"{session}:/t/in", status=1))
    assert "missing" in error_line(daemon.ctl("cp", tmp_path / "missing", f"{session}:/", status=1))
    assert daemon.ctl_json("show", session)["lastStep"] == steps
