"""The recording of a session, and showing it again."""

import base64
import json
import time

import pytest

from api import Api
from harness import wait_until

MIB = 1024 * 1024
EMOJI = "\N{ROCKET}".encode()


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    return new_module_daemon("--output-cap", "1M")


@pytest.fixture(scope="module")
def work(daemon):
    return daemon.create()


@pytest.fixture
def api(daemon):
    with Api(daemon) as connection:
        yield connection


def last_step(daemon, session):
    return int(daemon.ctl_json("show", session)["lastStep"])


def play(daemon, session, first, *flags):
    return daemon.ctl("play", session, "--from", first, "--speed", "max", *flags)


def cast(daemon, session, first, *flags):
    text = daemon.ctl("play", session, "--from", first, "--cast", "-", *flags).stdout
    header, *events = (json.loads(line) for line in text.decode("ascii").splitlines())
    return header, events


def screen(events):
    return "".join(data for _, code, data in events if code == "o")


def test_steps_are_shown_with_their_output_and_how_they_ended(daemon, work):
    daemon.sh(work, "echo one; printf '[9] exec: forged'; exit 3", status=3)
    n = last_step(daemon, work)
    daemon.ctl("file", "write", work, "/note", input=b"hello")
    daemon.ctl("file", "rm", work, "/missing", status=1)
    lines = play(daemon, work, n).text.splitlines()
    assert lines[0].startswith(f"[{n}] exec: sh -c 'echo one;")
    assert lines[1:6] == [
        "    one",
        "    [9] exec: forged",
        f"[{n}] exit 3",
        f"[{n + 1}] write file: /note (5 B)",
        f"[{n + 2}] remove file: /missing",
    ]
    assert lines[6].startswith(f"[{n + 2}] ") and "/missing" in lines[6]
    assert len(play(daemon, work, n + 1, "--to", n + 1).text.splitlines()) == 1


def test_every_byte_and_a_split_emoji_come_back_and_json_stays_valid(daemon, work):
    script = "printf '" + "".join(f"\\{byte:03o}" for byte in range(256)) + "'"
    script += "".join(f"; sleep 0.05; printf '\\{byte:03o}'" for byte in EMOJI)
    live = daemon.sh(work, script + "; echo oops >&2")
    assert live.stdout == bytes(range(256)) + EMOJI
    n = last_step(daemon, work)
    assert play(daemon, work, n, "--raw", "--quiet") == live

    parts = [json.loads(line) for line in play(daemon, work, n, "--json").stdout.splitlines()]
    pieces = [part["output"] for part in parts if part.get("output", {}).get("stream") == "STDOUT"]
    assert b"".join(base64.b64decode(piece["data"]) for piece in pieces) == live.stdout

    assert EMOJI.decode() in play(daemon, work, n).text
    assert EMOJI.decode() in screen(cast(daemon, work, n)[1])
    raw = screen(cast(daemon, work, n, "--raw", "--quiet")[1])
    assert raw.startswith("\0\1\2") and "\x7f\N{REPLACEMENT CHARACTER}" in raw
    assert EMOJI.decode() in raw


def test_only_colours_act_unless_raw_is_asked_for(daemon, work):
    printed = daemon.sh(work, r"printf '\033]0;title\007\033[2J\033[31mred\033[0m\rover\n'").stdout
    n = last_step(daemon, work)
    assert play(daemon, work, n, "-q").stdout == b"\\x1b]0;title\\x07red\nover\n"
    coloured = screen(cast(daemon, work, n, "-q")[1])
    assert coloured == "\\x1b]0;title\\x07\x1b[31mred\x1b[0m\r\nover\r\n"
    assert printed in play(daemon, work, n, "--raw").stdout


def test_it_keeps_the_pace_as_far_as_asked(daemon, work, tmp_path):
    daemon.sh(work, "echo before; sleep 2; echo after")
    n = last_step(daemon, work)

    def seconds(*flags):
        start = time.monotonic()
        daemon.ctl("play", work, "--from", n, *flags)
        return time.monotonic() - start

    slow = seconds("--speed", "0.5", "--max-idle", "never")
    assert slow > 3
    assert seconds("--speed", "0.5", "--max-idle", "10ms") < slow - 1.5
    assert seconds("--speed", "100x") < slow - 1.5

    daemon.ctl("play", work, "--from", n, "--cast", tmp_path / "a.cast")
    header, *events = map(json.loads, (tmp_path / "a.cast").read_text().splitlines())
    assert (header["version"], header["width"], header["height"]) == (2, 80, 24)
    assert abs(header["timestamp"] - time.time()) < 600
    times = {data.strip(): at for at, code, data in events if code == "o"}
    assert times["after"] - times["before"] > 1.5
    assert [at for at, _, _ in events] == sorted(at for at, _, _ in events)


def test_a_detached_terminal_shows_among_later_steps_with_all_it_was_sent(daemon, api, work):
    spec = {"argv": [b"cat"], "terminal": {"rows": 30, "columns": 100}}
    started = next(api.Exec(session=work, spec=spec, detach=True)).started
    n, target = started.step.number, {"session": work, "command_id": started.command.id}
    daemon.sh(work, "echo between")
    for _ in range(2):  # The second is a retry.
        api.WriteInput(**target, data=b"typed\n", offset=0)
    api.ResizeTerminal(**target, size={"rows": 50, "columns": 132})
    wait_until(lambda: play(daemon, work, n).text.count("typed") == 2, "the echo and the output")
    assert f"[{n}] still running" in play(daemon, work, n).text
    daemon.ctl("pause", work)
    daemon.ctl("resume", work)
    api.SignalCommand(**target, signal=15)
    wait_until(lambda: f"[{n}] exit 143" in play(daemon, work, n).text, "its end")

    text = play(daemon, work, n, "--input").text
    wanted = ["    between", "local sent: typed\\n", "    typed", "sent signal 15", "exit 143"]
    places = [text.index(line) for line in wanted]
    assert places == sorted(places)
    assert text.count("sent: typed") == 1 and "local sent the size 132x50" in text
    events = cast(daemon, work, n)[1]
    assert [data for _, code, data in events if code == "r"] == ["100x30", "132x50"]
    assert "sent" not in screen(events)


def test_what_is_past_the_cap_or_the_requests_limits_is_marked(daemon, api, work):
    data = bytes(range(256)) * (5 * MIB // 256)
    assert daemon.ctl("exec", work, "-i", "--", "cat", input=data).stdout == data
    n = last_step(daemon, work)
    daemon.ctl("file", "write", work, "/large", input=data)

    parts = list(api.ReadRecording(session=work, from_step=n, with_input=True))
    command, upload = (part.begun for part in parts if part.HasField("begun"))
    assert (upload.input_bytes, upload.dropped_input_bytes) == (5 * MIB, 4 * MIB)
    assert command.input_bytes == 5 * MIB
    for kind, dropped in (
        ("input", command.dropped_input_bytes),
        ("output", command.command.dropped_output_bytes),
    ):
        (gap,) = (p.gap for p in parts if p.HasField("gap") and p.gap.input == (kind == "input"))
        assert gap.size_bytes == dropped > 0 and gap.offset >= MIB and not gap.by_request
        kept = b"".join(getattr(part, kind).data for part in parts)
        assert kept == data[: gap.offset] + data[gap.offset + dropped :]
    assert b"bytes of output are not on record" in play(daemon, work, n).stdout

    _, head, gap, tail, _ = api.ReadRecording(
        session=work, from_step=n, to_step=n, head_bytes=1, tail_bytes=1
    )
    assert (head.output.data, tail.output.data) == (b"\0", b"\xff")
    assert (gap.gap.offset, gap.gap.size_bytes, gap.gap.by_request) == (1, 5 * MIB - 2, True)


def test_wrong_usage_is_named_and_leaves_the_file_alone(daemon, work, tmp_path):
    assert b"--speed" in daemon.ctl("play", work, "--speed", "nan", status=2).stderr
    assert b"--to comes" in daemon.ctl("play", work, "--from", 2, "--to", 1, status=2).stderr
    kept = tmp_path / "kept"
    kept.write_text("old")
    refusal = daemon.ctl("play", work, "--from", 999, "--cast", kept, status=1)
    assert b"no step 999" in refusal.stderr
    assert kept.read_text() == "old"
