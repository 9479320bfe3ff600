"""A command that waits for an approver. fake/test_approvals.py has the rest."""

import json

import pytest

from policies import HELD, await_requests, events, exists, outcomes, set_policy, touch


@pytest.fixture
def session(daemon, session):
    set_policy(daemon, session, HELD)
    return session


def test_a_command_waits_and_says_so_and_one_yes_runs_one_command(daemon, session):
    watcher = daemon.popen("--json", "approvals", "-f")
    assert json.loads(watcher.stdout.readline()) == {"caughtUp": True}
    first = touch(daemon, session)
    (request,) = await_requests(daemon)
    assert f"snapctl approve {request['id']}" in first.stderr.readline().decode()
    assert request.items() >= {"subject": "touch /made", "rule": "ask touch *"}.items()
    assert not exists(daemon, session)

    second = touch(daemon, session)
    other = await_requests(daemon, 2)[1]
    daemon.ctl("approve", request["id"])
    assert first.wait(60) == 0
    assert exists(daemon, session)
    daemon.ctl("reject", other["id"], "-m", "once is \x1b[2Jenough")
    assert second.wait(60) == 125
    assert b"rejected by local: once is \\x1b[2Jenough" in second.stderr.read()
    assert b"no request" in daemon.ctl("approve", other["id"], status=1).stderr

    seen = [json.loads(watcher.stdout.readline())["approval"]["state"] for _ in range(4)]
    assert seen == ["PENDING", "PENDING", "APPROVED", "REJECTED"]
    assert outcomes(daemon, session) == ["APPROVED", "REJECTED"]
    assert len(events(daemon, session, "APPROVAL_REQUESTED")) == 2
