"""Commands: their output, input, settings, ends, and life apart from a client."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from api import Api, reason_of
from harness import wait_until
from soak import sized

MIB = 1024 * 1024


def updates_of(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def exit_of(daemon, session, *words):
    result = daemon.ctl("--json", "exec", session, *words, status=None)
    ending = updates_of(result)[-1]["ended"]["command"]["exit"]
    assert ending["status"] == result.status
    return ending


def detach(daemon, session, script, *flags):
    return daemon.sh(session, script, "-d", *flags).text


def count_processes(daemon, session, pattern):
    return int(daemon.sh(session, f"ps -o args | grep -c '{pattern}' || true").text)


def test_the_streams_are_separate_and_the_status_is_the_commands(daemon, session):
    result = daemon.sh(session, "echo out; echo err >&2; echo more > /dev/stdout; exit 7", status=7)
    assert (result.stdout, result.stderr) == (b"out\nmore\n", b"err\n")


def test_every_byte_value_and_a_split_emoji_come_through_live_and_played_back(daemon, session):
    emoji = "\N{ROCKET}".encode()
    script = "printf '" + "".join(f"\\{byte:03o}" for byte in range(256)) + "'"
    script += "".join(f"; sleep 0.05; printf '\\{byte:03o}'" for byte in emoji)
    expected = bytes(range(256)) + emoji
    assert daemon.sh(session, script).stdout == expected

    updates = updates_of(daemon.ctl("--json", "exec", session, "--", "sh", "-c", script))
    pieces = [update["output"] for update in updates if "output" in update]
    assert b"".join(base64.b64decode(piece["data"]) for piece in pieces) == expected
    command = updates[0]["started"]["command"]["id"]
    assert daemon.ctl("attach", session, command).stdout == expected


def test_input_is_passed_byte_for_byte_and_is_otherwise_empty(daemon, session):
    data = bytes(range(256)) * (3 * MIB // 256) + b"no newline"
    assert daemon.ctl("exec", session, "-i", "--", "cat", input=data).stdout == data
    assert daemon.ctl("exec", session, "--", "cat", input=b"unasked").stdout == b""
    assert daemon.ctl("exec", session, "-i", "--", "head", "-c3", input=data).stdout == data[:3]


def test_input_that_is_sent_twice_is_taken_once(daemon, session):
    with Api(daemon) as api:
        updates = api.Exec(session=session, spec={"argv": [b"cat"], "open_input": True})
        target = {"session": session, "command_id": next(updates).started.command.id}
        api.WriteInput(**target, data=b"abc", offset=0)
        api.WriteInput(**target, data=b"abc", offset=0)
        with pytest.raises(grpc.RpcError, match="has had 3 bytes"):
            api.WriteInput(**target, data=b"gap", offset=4)
        api.WriteInput(**target, data=b"bcde", offset=1, close=True)
        assert b"".join(update.output.data for update in updates) == b"abcde"


def test_a_blocked_write_holds_up_neither_a_signal_nor_other_commands(daemon, session):
    with Api(daemon) as api, ThreadPoolExecutor() as pool:
        spec = {"argv": [b"sh", b"-c", b"head -c1; exec sleep 600"], "open_input": True}
        updates = api.Exec(session=session, spec=spec)
        target = {"session": session, "command_id": next(updates).started.command.id}
        write = pool.submit(api.WriteInput, **target, data=b"x" * MIB)
        assert next(updates).output.data == b"x"
        assert daemon.sh(session, "echo beside").text == "beside"
        assert not write.done()
        api.SignalCommand(**target, signal=15)
        assert list(updates)[-1].ended.command.exit.status == 143
        assert reason_of(write.exception()) == "COMMAND_CLOSED"


def test_environment_directory_and_user(daemon, session):
    daemon.sh(
        session,
        "mkdir -p /home/ann/src; printf 'ann:x:1234:1234::/home/ann:/bin/sh\\r\\n' >> /etc/passwd;"
        "printf 'ann:x:1234:\\ncrew:x:77:bob,ann\\r\\n' >> /etc/group",
    )
    script = 'echo "$USER $HOME $(pwd) $(id -u) $(id -G) $A" > /dev/stdout'
    for flags, expected in [
        (["-u", "ann", "-e", "A=1", "-e", "A=a b=c"], "ann /home/ann /home/ann 1234 1234 77 a b=c"),
        (["-u", "1234:crew", "-w", "src"], "ann /home/ann /home/ann/src 1234 77"),
        (["-u", "4242", "-w", "/tmp", "-e", "HOME=/x"], "4242 /x /tmp 4242 0"),
    ]:
        assert daemon.sh(session, script, *flags).text == expected


def test_a_command_inherits_nothing_of_the_agents(daemon, session):
    status = daemon.ctl("exec", session, "--", "cat", "/proc/self/status").text
    assert "SigBlk:\t0000000000000000" in status and "SigIgn:\t0000000000000000" in status
    assert daemon.ctl("exec", session, "--", "ls", "/proc/self/fd").text.split() == list("0123")
    assert daemon.sh(session, "cut -d' ' -f19,41 /proc/self/stat").text == "0 0"  # Nice, policy.


def test_a_fifo_in_place_of_the_user_database_hangs_nothing(daemon, session):
    daemon.sh(session, "rm /etc/passwd; mkfifo /etc/passwd")
    assert daemon.sh(session, "echo $USER").text == "root"


def test_its_own_name_and_localhost_resolve_in_a_fork(daemon, session):
    daemon.sh(session, "echo '127.0.0.9 mine.test' >> /etc/hosts")
    child = daemon.ctl("fork", session).text
    for name in (child, "localhost", "mine.test"):
        daemon.ctl("exec", child, "--", "ping", "-4", "-c1", name)
    assert session not in daemon.sh(child, "cat /etc/hosts").text.split()


def test_long_argument_lists_arrive_whole(daemon, session):
    words = [f"{number:099}" for number in range(MIB // 100)]
    result = daemon.ctl("exec", session, "--", "sh", "-c", 'echo "$@"', "sh", *words)
    assert result.text.split() == words
    # With their pointers, these are more than the usual stack limit allows.
    with Api(daemon) as api:
        argv = [b"sh", b"-c", b"echo $#", b"sh"] + [b"123456789"] * 200_000
        updates = api.Exec(session=session, spec={"argv": argv})
        assert b"".join(update.output.data for update in updates) == b"200000\n"
        ending = list(api.Exec(session=session, spec={"argv": [b"echo", b"x" * MIB]}))[-1]
        assert ending.ended.command.exit.status == 126
        assert "under 128 KiB" in ending.ended.command.exit.detail


def test_a_command_that_cannot_run_says_why(daemon, session):
    daemon.sh(
        session,
        "cd /tmp; echo true > plain; echo true > bare; printf '#!/bin/sh\\r\\ntrue\\r\\n' > crlf;"
        "echo '#!/no/perl -w' > perl; chmod +x bare crlf perl",
    )
    for words, status, cause, detail in [
        (["--", "nowhere"], 127, "NOT_FOUND", "'nowhere' was not found"),
        (["--", "ls -l"], 127, "NOT_FOUND", "sh -c"),
        (["--", "/tmp/plain"], 126, "NOT_EXECUTABLE", "permission denied"),
        (["--", "/tmp/bare"], 126, "NOT_EXECUTABLE", "#!"),
        (["--", "/tmp/crlf"], 126, "NOT_EXECUTABLE", "CRLF"),
        (["-w", "/tmp", "--", "./perl"], 126, "NOT_EXECUTABLE", "'/no/perl' is not in the guest"),
        (["-w", "/nowhere", "--", "true"], 125, "NOT_STARTED", "directory '/nowhere'"),
        (["-u", "nobody2", "--", "true"], 125, "NOT_STARTED", "no user 'nobody2'"),
        (["-u", "root:nogroup2", "--", "true"], 125, "NOT_STARTED", "no group 'nogroup2'"),
        (["--", "sh", "-c", "kill -USR1 $$"], 138, "SIGNALED", "SIGUSR1"),
    ]:
        ending = exit_of(daemon, session, *words)
        assert (ending["status"], ending["cause"]) == (status, cause), words
        assert detail in ending["detail"]


def test_a_timeout_ends_all_that_the_command_started_and_keeps_its_output(daemon, session):
    daemon.sh(session, "sleep 900 &")
    script = """
        sleep 601 &
        (setsid sleep 602 >/dev/null 2>&1 &)
        (trap '' TERM HUP; sleep 603) &
        until [ "$(ps -o args | grep -c '^sleep 60[123]')" = 3 ]; do :; done
        echo they run; wait
    """
    result = daemon.sh(session, script, "--timeout", "6s", status=124)
    assert result.stdout == b"they run\n"
    assert b"timed out after 6s" in result.stderr
    assert count_processes(daemon, session, "^sleep 60") == 0
    assert count_processes(daemon, session, "^sleep 900") == 1


def test_a_timeout_holds_while_nobody_reads_the_output(daemon, session):
    client = daemon.popen("exec", session, "--timeout", "3s", "--", "cat", "/dev/zero")
    assert client.stdout.read(1) == b"\0"
    wait_until(lambda: count_processes(daemon, session, "^cat /dev/zero") == 0, "the timeout")
    client.communicate(timeout=60)
    assert client.returncode == 124


def test_a_chatty_server_started_with_an_ampersand_lives_on_and_is_not_waited_for(daemon, session):
    server = "(n=0; while seq 9000 && seq 9000 >&2; do echo $((n += 1)) >> /run/rounds; done) &"
    assert b"started\n" in daemon.sh(session, f"{server} echo started").stdout
    # Far more than any pipe or buffer on the way holds.
    wait_until(lambda: int(daemon.sh(session, "cat /run/rounds | wc -l").text) > 20, "the server")


def test_a_signal_reaches_the_group_and_kill_reaches_everything(daemon, session):
    script = "trap 'echo term' TERM; setsid sleep 601 & sleep 602; echo next; sleep 603"
    command = detach(daemon, session, script)
    wait_until(lambda: count_processes(daemon, session, "^sleep 60[12]") == 2, "the children")
    daemon.ctl("kill", session, command)
    wait_until(lambda: count_processes(daemon, session, "^sleep 60[13]") == 2, "the next line")
    daemon.ctl("kill", session, command, "--signal", "KILL")
    assert daemon.ctl("attach", session, command, status=137).stdout == b"term\nnext\n"
    assert count_processes(daemon, session, "^sleep 60") == 0


def test_every_line_comes_once_across_a_dropped_client_a_pause_and_a_fork(daemon, session):
    script = "n=0; until [ -e /run/stop ]; do echo $((n += 1)); sleep 0.02; done; echo end; exit 7"
    client = daemon.popen("exec", session, "--", "sh", "-c", script)
    seen = b"".join(client.stdout.readline() for _ in range(5))
    client.kill()
    (listed,) = daemon.ctl_json("ps", session)["commands"]
    daemon.ctl("pause", session)
    daemon.ctl("resume", session)
    child = daemon.ctl("fork", session).text

    for each in (session, child):
        daemon.sh(each, "touch /run/stop")
        whole = (
            seen + daemon.ctl("attach", each, listed["id"], "--offset", len(seen), status=7).stdout
        )
        *numbers, last = whole.split()
        assert [int(number) for number in numbers] == list(range(1, len(numbers) + 1))
        assert last == b"end"
        assert daemon.ctl("attach", each, listed["id"], status=7).stdout == whole


def test_many_commands_run_at_once_up_to_the_limit(daemon):
    session = daemon.create("--snapshots", "on-request")
    with Api(daemon) as api, ThreadPoolExecutor(16) as pool:

        def start(number):
            spec = {"argv": [b"sh", b"-c", b"read -r line; echo $line %d" % number]}
            (update,) = api.Exec(session=session, spec=spec | {"open_input": True}, detach=True)
            return update.started.command.id

        def finish(command):
            api.WriteInput(session=session, command_id=command, data=b"number\n")
            return b"".join(u.output.data for u in api.Attach(session=session, command_id=command))

        commands = list(pool.map(start, range(256)))
        with pytest.raises(grpc.RpcError, match="256") as refusal:
            start(256)
        assert reason_of(refusal.value) == "NO_CAPACITY"
        assert list(pool.map(finish, commands)) == [b"number %d\n" % n for n in range(256)]
    assert int(daemon.sh(session, "ls -d /sys/fs/cgroup/*/ | wc -l").text) <= 3
    daemon.ctl("rm", session)


def test_an_idle_agent_never_wakes(daemon, session):
    # Nothing is printed until both are read, since output would wake it.
    switches = "$(cat /proc/1/task/*/status | grep ctxt)"
    script = f'sleep 1; a={switches}; sleep 2; b={switches}; echo "$a"; echo; echo "$b"'
    before, after = daemon.sh(session, script).text.split("\n\n")
    assert before.count("nonvoluntary_ctxt_switches:") > 1
    assert after == before


def test_a_slow_reader_of_much_output_loses_nothing_and_the_record_marks_its_cap(new_daemon):
    daemon = new_daemon("--output-cap", "4M")
    session = daemon.create()

    def heap_bytes():
        status = Path(f"/proc/{daemon.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) * 1024

    before, size = heap_bytes(), sized(200, 500) * MIB
    script = f"dd if=/dev/zero bs=64k count={size >> 16} 2>/dev/null; echo last >&2"
    client = daemon.popen("exec", session, "--", "sh", "-c", script)
    received = peak = 0
    while piece := client.stdout.read(MIB):
        assert piece.count(0) == len(piece)
        received += len(piece)
        if received in (MIB, 100 * MIB):
            time.sleep(4)
        peak = max(peak, heap_bytes())
    assert (received, client.stderr.read(), client.wait(60)) == (size, b"last\n", 0)
    assert peak - before < 64 * MIB

    command = daemon.ctl_json("show", f"{session}@1")["commandId"]
    with Api(daemon) as api:
        updates = list(api.Attach(session=session, command_id=command))
    kept = sum(len(update.output.data) for update in updates)
    (gap,) = [update.gap.size_bytes for update in updates if update.HasField("gap")]
    assert kept < 8 * MIB and kept + gap == size + len("last\n")
    assert updates[-2].output.data == b"last\n"
    assert updates[-1].ended.command.dropped_output_bytes == gap
