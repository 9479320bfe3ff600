"""Commands and writes that wait for an approver. ../test_policy_network.py has connections."""

import pytest

from harness import wait_until
from policies import (
    HELD,
    await_requests,
    exists,
    outcomes,
    pending,
    set_policy,
    token,
    touch,
)


@pytest.fixture
def session(daemon, session):
    set_policy(daemon, session, HELD)
    return session


def test_a_write_waits(daemon, session):
    writer = daemon.popen("file", "write", session, "/held")
    writer.stdin.write(b"text")
    writer.stdin.close()
    (request,) = await_requests(daemon)
    assert (request["kind"], request["subject"]) == ("WRITE", "write /held")
    assert not exists(daemon, session, "/held")
    daemon.ctl("approve", request["id"])
    assert writer.wait(60) == 0
    assert daemon.ctl("file", "read", session, "/held").text == "text"


def test_no_answer_is_a_no(daemon, session):
    set_policy(daemon, session, "ask_timeout = 1\n" + HELD)
    told = daemon.ctl("exec", session, "--", "touch", "/made", status=125).stderr
    assert b"nobody answered" in told
    assert not exists(daemon, session)
    assert outcomes(daemon, session) == ["EXPIRED"]


def test_a_request_ends_with_its_caller_its_rule_or_its_session(daemon, session):
    client = touch(daemon, session)
    await_requests(daemon)
    client.kill()
    await_requests(daemon, 0)

    client = touch(daemon, session)
    await_requests(daemon)
    daemon.ctl("policy", "deny", session, "--command", "touch /made")
    assert client.wait(60) == 125
    assert outcomes(daemon, session) == ["WITHDRAWN", "WITHDRAWN"]
    assert not exists(daemon, session)

    client = touch(daemon, session, "/other")
    await_requests(daemon)
    daemon.ctl("rm", session)
    assert client.wait(60) == 125
    assert pending(daemon) == []


def test_a_decision_for_the_session_outlives_a_restart_and_is_not_inherited(daemon, session):
    clients = [touch(daemon, session), touch(daemon, session)]
    daemon.ctl("approve", await_requests(daemon, 2)[0]["id"], "--session")
    assert [client.wait(60) for client in clients] == [0, 0]
    waiting = touch(daemon, session, "/other")
    (before,) = await_requests(daemon)

    daemon.restart()
    daemon.ctl("exec", session, "--", "touch", "/made")
    (again,) = await_requests(daemon)
    assert again["id"] != before["id"]
    daemon.ctl("reject", again["id"], "--session")
    assert waiting.wait(60) == 125
    told = daemon.ctl("exec", session, "--", "touch", "/other", status=125).stderr
    assert b"for the rest of the session" in told
    assert "approved by local: touch /made" in daemon.ctl("policy", "show", session).text

    touch(daemon, daemon.ctl("fork", session).text)
    daemon.popen("exec", session, "--env", "LD_PRELOAD=/x", "--", "touch", "/made")
    await_requests(daemon, 2)
    assert "variable: LD_PRELOAD=/x" in daemon.ctl("approvals", session).text
    set_policy(daemon, session, HELD)
    assert daemon.ctl_json("policy", "show", session)["decisions"] == []


def test_an_agent_sees_only_its_own_requests_and_decides_none(daemon, session):
    agent, approver = token(daemon, "worker"), token(daemon, "judge", "--role", "approver")
    own = daemon.ctl("create", "--image", "busybox", "--memory", "256M", env=agent).text
    daemon.ctl("policy", "ask", own, "--command", "touch *", env=agent)
    touch(daemon, session)
    client = touch(daemon, own, env=daemon.env | agent)
    await_requests(daemon, 2)
    (request,) = pending(daemon, env=agent)
    assert (request["requester"], request["sessionName"]) == ("worker", own)

    assert b"may not" in daemon.ctl("approve", request["id"], env=agent, status=1).stderr
    daemon.ctl("policy", "allow", own, "--command", "touch /made", env=agent, status=1)
    assert client.poll() is None
    assert daemon.ctl_json("approve", request["id"], env=approver)["decider"] == "judge"
    assert client.wait(60) == 0


def test_the_requests_of_a_session_are_bounded(daemon, session):
    for number in range(32):
        touch(daemon, session, f"/{number}")
    await_requests(daemon, 32)
    told = daemon.ctl("exec", session, "--", "touch", "/one-more", status=125).stderr
    assert b"32 such requests" in told
    assert not exists(daemon, session, "/0")
    daemon.kill_clients()
    wait_until(lambda: not pending(daemon), "the requests to be withdrawn")


def test_an_approver_is_shown_a_session_by_its_name(daemon, session):
    approver = token(daemon, "onlooker", "--role", "approver")
    assert "running" in daemon.ctl("show", session, env=approver).text
    daemon.ctl("rm", session)
    assert "removed" in daemon.ctl("show", session, env=approver).text
    assert b"'no-such'" in daemon.ctl("show", "no-such", env=approver, status=1).stderr
    daemon.ctl("show", f"{session}@0", env=approver, status=1)
