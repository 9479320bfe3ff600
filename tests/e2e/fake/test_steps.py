"""Steps: overlaps, interruptions, retries, and their log."""

import json
import uuid

import grpc
import pytest

from api import Api, reason_of
from harness import wait_until


def steps_of(daemon, session):
    with Api(daemon) as api:
        return list(api.ListSteps(session=session).steps)


def test_a_rewind_interrupts_a_running_step_and_tells_its_caller(daemon, session):
    client = daemon.popen("exec", session, "--", "sh", "-c", "echo up; sleep 600")
    assert client.stdout.readline() == b"up\n"
    daemon.ctl("rewind", session, f"{session}@0")
    assert client.wait(60) == 125
    assert b"was rewound" in client.stderr.read()
    step = daemon.ctl_json("show", f"{session}@1")
    assert step["state"] == "INTERRUPTED"
    assert daemon.ctl("attach", session, step["commandId"], status=125).stdout == b"up\n"


def test_overlapping_steps_are_on_record_as_such(daemon, session):
    daemon.sh(session, "true")
    slow = daemon.popen("exec", session, "--", "sh", "-c", "echo up; await /run/go; cat /run/go")
    assert slow.stdout.readline() == b"up\n"
    daemon.sh(session, "true")
    daemon.sh(session, "echo > /run/go")
    assert slow.wait(60) == 0
    daemon.sh(session, "true")
    overlaps = [list(step.overlapping_steps) for step in steps_of(daemon, session)]
    assert overlaps == [[], [], [3, 4], [2], [2], []]


def test_a_retried_call_does_not_run_twice_even_after_a_restart(new_daemon):
    daemon = new_daemon()
    calls = [
        ("create", "--image", "busybox", "--memory", "256M", "--name", "work"),
        ("exec", "work", "--", "sh", "-c", "echo x >> /count; cat /count; exit 4"),
        ("exec", "work", "-d", "--", "sleep", "600"),
        ("file", "mv", "work", "/count", "/moved"),
        ("snapshot", "work", "--name", "mark"),
        ("fork", "work", "-n", "2"),
        ("rewind", "work", "mark"),
        ("pause", "work"),
    ]

    def run_all():
        results = []
        for number, call in enumerate(calls):
            at = call.index("work") if call[0] != "create" else 1
            words = (*call[:at], "--request-id", f"request-{number}", *call[at:])
            result = daemon.ctl(*words, status=4 if number == 1 else 0)
            results.append(result.stdout)
        return results

    first = run_all()
    daemon.ctl("resume", "work")
    assert run_all() == first
    daemon.kill()
    daemon.start()
    assert run_all() == first

    assert len(daemon.sessions()) == 3
    assert len(steps_of(daemon, "work")) == 5
    assert daemon.sh("work", "cat /moved").text == "x"
    reused = daemon.sh("work", "true", "--request-id", "request-1", status=125)
    assert b"used for a different call" in reused.stderr


def test_a_retry_during_the_first_call_follows_the_same_command(daemon, session):
    words = ("exec", session, "--request-id", str(uuid.uuid4()), "--", "sh", "-c")
    clients = [daemon.popen(*words, "echo $$; await /run/go; cat /run/go") for _ in range(2)]
    (pid,) = {client.stdout.readline() for client in clients}
    assert int(pid) > 0
    daemon.sh(session, "echo done > /run/go")
    assert [(client.stdout.read(), client.wait(60)) for client in clients] == [(b"done\n", 0)] * 2


def test_a_step_that_a_crash_cut_short_is_not_run_again_by_its_retry(new_daemon):
    daemon = new_daemon()
    session = daemon.create()
    argv = [b"sh", b"-c", b"echo x >> /count; echo up; sleep 600"]
    request = {"session": session, "spec": {"argv": argv}, "request_id": "once"}
    with Api(daemon) as api:
        updates = api.Exec(**request)
        assert any(update.output.data == b"up\n" for update in updates)
        daemon.kill()
    daemon.start()
    with Api(daemon) as api, pytest.raises(grpc.RpcError) as failure:
        list(api.Exec(**request))
    assert reason_of(failure.value) == "STEP_INTERRUPTED"
    daemon.sh(session, "test ! -e /count")


def test_a_session_can_take_snapshots_only_on_request(new_daemon):
    daemon = new_daemon()
    session = daemon.create("--snapshots", "on-request")
    daemon.sh(session, "echo kept > /file")
    assert b"only on request" in daemon.ctl("fork", f"{session}@1", status=1).stderr
    daemon.ctl("snapshot", session)
    daemon.sh(session, "echo lost > /file")
    assert len(daemon.ctl_json("snapshot", "ls", session)["snapshots"]) == 1
    daemon.kill()
    daemon.start()
    assert daemon.sh(session, "cat /file").text == "kept"
    assert len(steps_of(daemon, session)) == 4


def test_the_log_has_every_event_once_and_in_order(daemon, session):
    daemon.sh(session, "true")
    daemon.ctl("snapshot", session)
    daemon.ctl("pause", session)
    daemon.ctl("resume", session)
    events = [json.loads(line) for line in daemon.ctl("--json", "log", session).stdout.splitlines()]
    assert [event["sequence"] for event in events] == [str(n) for n in range(1, 8)]
    assert [event["kind"] for event in events] == [
        "STEP_ENDED",
        "POLICY_SET",
        "STEP_STARTED",
        "STEP_ENDED",
        "SNAPSHOT_TAKEN",
        "PAUSED",
        "RESUMED",
    ]


def test_a_retry_gets_its_own_result_after_a_rewind_has_revived_the_command(daemon, session):
    daemon.sh(session, "true")
    words = ("exec", session, "--request-id", str(uuid.uuid4()), "--", "sh", "-c")
    client = daemon.popen(*words, "echo up; await /run/go; cat /run/go")
    assert client.stdout.readline() == b"up\n"
    middle = daemon.ctl("snapshot", session).text
    daemon.sh(session, "echo first > /run/go")
    assert client.wait(60) == 0

    daemon.ctl("rewind", session, middle)
    daemon.sh(session, "echo second > /run/go")
    command = daemon.ctl_json("show", f"{session}@2")["commandId"]
    assert daemon.ctl("attach", session, command).stdout == b"up\nsecond\n"
    assert daemon.ctl(*words, "echo up; await /run/go; cat /run/go").stdout == b"up\nfirst\n"


def test_a_rewind_of_a_paused_session_keeps_its_commands_output(daemon, session):
    command = daemon.sh(session, "echo hello; sleep 600", "-d").text
    wait_until(lambda: daemon.ctl("attach", session, command, "--no-wait").stdout, "the output")
    daemon.ctl("pause", session)
    daemon.ctl("rewind", session, f"{session}@0")
    assert daemon.ctl("attach", session, command, status=125).stdout == b"hello\n"
