"""Commands on a terminal, as the guest provides it. test_cli.py has snapctl's side."""

import grpc
import pytest

from api import Api, reason_of
from terminals import Terminal


@pytest.fixture
def api(daemon):
    with Api(daemon) as connection:
        yield connection


def test_it_is_the_controlling_terminal_and_belongs_to_the_user(api, session):
    script = "stty size; echo $TERM >&2; stat -c %u $(tty) > /dev/tty"
    terminal = Terminal(api, session, "sh", "-c", script, user="4242")
    assert terminal.finish() == (b"24 80\r\nxterm\r\n4242\r\n", 0)


def test_a_resize_is_signalled(api, session):
    script = "trap 'stty size; exit 3' WINCH; echo ready; while :; do sleep 0.1; done"
    terminal = Terminal(api, session, "sh", "-c", script)
    terminal.expect(b"ready\r\n")
    api.ResizeTerminal(**terminal.target, size={"rows": 50, "columns": 132})
    assert terminal.finish() == (b"50 132\r\n", 3)


def test_a_command_without_one_cannot_be_resized(daemon, api, session):
    command = daemon.sh(session, "sleep 600", "-d").text
    with pytest.raises(grpc.RpcError, match="terminal") as refusal:
        api.ResizeTerminal(session=session, command_id=command, size={"rows": 1, "columns": 1})
    assert reason_of(refusal.value) in ("INVALID_REQUEST", "COMMAND_CLOSED")


def test_ctrl_c_ends_the_foreground_job_and_not_the_shell(api, session):
    terminal = Terminal(api, session, "sh", environment=[b"PS1=prompt>"])
    terminal.expect(b"prompt>")
    terminal.type(b"sh -c 'echo $((6 * 7)); exec sleep 600'\n")
    terminal.expect(b"42\r\n")
    terminal.type(b"\x03")
    terminal.expect(b"prompt>")
    terminal.type(b"exit $?\n")
    assert terminal.finish()[1] == 130


def test_closing_the_input_ends_it_even_in_the_middle_of_a_line(api, session):
    terminal = Terminal(api, session, "wc", "-c")
    terminal.type(b"abc", close=True)
    assert terminal.finish() == (b"abc3\r\n", 0)


def test_all_output_arrives_though_a_background_process_keeps_the_terminal(api, session):
    terminal = Terminal(api, session, "sh", "-c", "trap '' HUP; sleep 600 & seq 20000")
    assert terminal.finish() == (b"".join(b"%d\r\n" % n for n in range(1, 20001)), 0)


def test_a_fork_has_the_open_terminal(daemon, api, session):
    terminal = Terminal(api, session, "sh", "-c", "read -r a; echo got; read -r b; echo $a$b")
    terminal.type(b"one\n")
    terminal.expect(b"got")
    child = daemon.ctl("fork", session).text
    for each in (session, child):
        target = terminal.target | {"session": each}
        api.WriteInput(**target, data=f"-{each}\n".encode())
        output = b"".join(update.output.data for update in api.Attach(**target))
        assert output.endswith(f"one-{each}\r\n".encode())
