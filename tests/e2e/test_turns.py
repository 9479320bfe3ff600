"""An agent's requests to its model as steps, on real guests."""

import json
import threading

import pytest

from harness import QUICK_DEBIAN, wait_until
from outside import recorded
from scripted_model import Answer, ScriptedModel
from shell_agent import HOST, agent_argv, agent_policy, url

pytest_plugins = ["web_fixtures"]

ASK = """curl -sS -H "x-api-key: $KEY" -d '{"model": "m", "messages": []%s}'"""


@pytest.fixture(scope="module")
def daemon(new_module_daemon, web_flags):
    return new_module_daemon(*web_flags, image=QUICK_DEBIAN)


@pytest.fixture
def model(start, authority):
    return start(ScriptedModel(authority.issue(HOST)))


@pytest.fixture
def session(daemon, model):
    name = daemon.create(*agent_policy(daemon, model))
    yield name
    daemon.ctl("rm", name)


def events(daemon, session, *flags):
    return [
        json.loads(line) for line in daemon.ctl("--json", "log", session, *flags).text.splitlines()
    ]


def steps(daemon, session):
    """As they stand now, by number."""
    found = [event["step"] for event in events(daemon, session, "--kind", "step")]
    return {int(step.get("number", 0)): step for step in found}


def kinds(daemon, session):
    return [step["kind"] for _, step in sorted(steps(daemon, session).items())]


def await_hold(daemon, session):
    wait_until(lambda: events(daemon, session, "--kind", "turn-held"), "a held request")


def await_end(daemon, session):
    def ended():
        return events(daemon, session, "--kind", "command-ended")

    return wait_until(ended, "the agent's end")


def test_each_request_is_a_step_and_a_restored_agent_waits_for_its_user(daemon, model, session):
    model.script = [
        Answer("Writing.", run="mkdir /w; echo good > /w/file"),
        Answer("Cleaning up.", run="rm -rf /w"),
        Answer("Done."),
    ]
    done = daemon.ctl("exec", session, "--request-id", "r", "--", *agent_argv(model), status=7)
    assert done.text.splitlines() == [
        "ran: mkdir /w; echo good > /w/file",
        "ran: rm -rf /w",
        "finished",
    ]

    found = steps(daemon, session)
    assert kinds(daemon, session) == ["CREATE", "EXEC", "TURN", "TURN", "TURN"]
    assert (found[1]["exitStatus"], found[1]["requestId"]) == (7, "r")
    assert {found[n]["turn"]["commandStep"] for n in (2, 3, 4)} == {"1"}
    assert [found[n]["snapshot"] for n in (2, 3, 4)] == [
        found[3]["snapshotBefore"],
        found[4]["snapshotBefore"],
        found[1]["snapshot"],
    ]
    assert "rm -rf /w" in found[3]["turn"]["answer"]
    assert daemon.ctl("cat", f"{session}@3^", "/w/file").text == "good"
    daemon.ctl("cat", f"{session}@3", "/w/file", status=1)
    daemon.ctl("cat", f"{session}@2^", "/w/file", status=1)
    history = daemon.ctl("--json", "log", session, "--path", "/w").text.splitlines()
    assert [json.loads(line)["steps"][0]["number"] for line in history] == ["2", "3"]
    assert not any(json.loads(line).get("otherSteps") for line in history)

    # The agent comes back with its conversation, and nothing reaches the model until it is let go.
    daemon.ctl("rewind", session, f"{session}@3^")
    forks = daemon.ctl("fork", f"{session}@2", "-n", "2").text.splitlines()
    for name in (session, *forks):
        await_hold(daemon, name)
    assert model.answered == [0, 1, 2]
    assert daemon.sh(session, "cat /w/file").text == "good"
    daemon.ctl("pause", forks[1])
    daemon.restart()
    assert daemon.ctl_json("show", session)["turnsHeld"]
    daemon.ctl("resume", forks[1])
    assert daemon.ctl_json("show", forks[1])["turnsHeld"]
    for attempt, name in enumerate((session, *forks)):
        model.script[1] = Answer("Trying.", run=f"echo {attempt} >> /w/file")
        daemon.ctl("resume", name)
        await_end(daemon, name)
        assert daemon.ctl("cat", name, "/w/file").text.splitlines() == ["good", str(attempt)]
        daemon.ctl("audit", "verify", name)
    assert model.answered == [0, 1, 2, *3 * [1, 2]]
    assert kinds(daemon, forks[0]) == ["FORK", "TURN", "TURN"]
    daemon.ctl("rm", *forks)

    # Where the agent has ended, there is nothing to hold.
    daemon.ctl("rewind", session, f"{session}@1")
    assert not daemon.ctl_json("show", session).get("turnsHeld")


def test_retries_and_parallel_requests_share_a_turn(daemon, model, session):
    respond, together, failures = model.respond, threading.Barrier(3), [529, 500]

    def fail_twice_or_gather(request):
        if b"together" in request.body:
            together.wait(60)
        elif failures:
            return failures.pop(), "application/json", "{}"
        return respond(request)

    model.respond = fail_twice_or_gather
    once, parallel = ASK % "", ASK % ", \"together\": '$n'"
    daemon.sh(
        session,
        f"""until {once} -f {url(model)}; do :; done
            for n in 1 2 3; do {parallel} {url(model)} & done; wait""",
    )
    assert kinds(daemon, session) == ["CREATE", "EXEC", "TURN", "TURN"]
    ended = [each["request"] for each in recorded(daemon, session, "REQUEST_ENDED")]
    assert [(each["turnStep"], each["status"]) for each in ended] == [
        *[("2", 500), ("2", 529), ("2", 200)],
        *3 * [("3", 200)],
    ]


def test_the_request_goes_out_at_once_and_its_answer_waits_for_the_capture(daemon, model, session):
    # Much that is not yet on disk makes the snapshot slow, and the model answers in no time.
    script = f"head -c 30M /dev/urandom > /big; {ASK % ''} {url(model)}; touch /answered"
    daemon.sh(session, script)
    before = daemon.ctl("files", f"{session}@2^", "/").text.split()
    assert "big" in before
    assert "answered" not in before
    order = [each["kind"] for each in events(daemon, session)]
    assert order.index("REQUEST_SENT") < order.index("SNAPSHOT_TAKEN")


def test_a_models_host_takes_no_other_credential(daemon, model, session):
    ours = '-H "x-api-key: $KEY"'
    tries = [
        '-H "x-api-key: stolen"',
        "",
        f'{ours} -H "Authorization: Bearer stolen"',
        f"{ours} --url-query key=stolen",
        f'{ours} -H "X-Agent-Session-Id: 1"',
    ]
    ask = """curl -s -o /dev/null -w '%{http_code} ' -d '{"model": "m", "messages": []}'"""
    script = "\n".join(f"{ask} {flags} {url(model)}" for flags in tries)
    assert daemon.sh(session, script).text.split() == [*4 * ["403"], "200"]
    assert [each.headers["x-api-key"] for each in model.requests] == ["a-dummy-key-for-the-model"]
    assert recorded(daemon, session, "NETWORK_REFUSED", refusal="OTHER_CREDENTIAL")

    # Without the secret, its hosts are not known, and must not be open to any key.
    daemon.ctl("secret", "rm", "KEY")
    refused = daemon.sh(session, f"{ask} {tries[0]} {url(model)}", status=None)
    assert b"the exclusive secret KEY is not set" in refused.stderr
    assert len(model.requests) == 1


def test_work_after_a_restore_of_files_is_not_lost_from_the_transcript(daemon, model, session):
    script = (
        f"{ASK % ''} {url(model)}; touch /w/a; until test -e /go; do sleep .1; done; touch /w/b"
    )
    daemon.sh(session, "mkdir /w")
    daemon.sh(session, script, "-d")
    daemon.sh(session, "until test -e /w/a; do sleep .1; done")
    daemon.ctl("rewind", session, f"{session}@1", "--files", "--path", "/w")
    daemon.sh(session, "touch /go; until test -e /w/b; do sleep .1; done")
    turn, restore = daemon.ctl("transcript", session).text.split("\n\n")
    assert "A /w/a" in turn
    assert "/w/b" not in turn
    assert "after it" in restore
    assert "A /w/b" in restore


def test_a_request_past_the_limit_is_refused_at_once(daemon, model, session):
    long = f"{ASK % ''} -H 'Content-Length: {(64 << 20) + 1}' {url(model)}"
    assert "at most 64 MiB" in daemon.sh(session, long).text
    assert not model.requests
    assert kinds(daemon, session) == ["CREATE", "EXEC"]


def test_a_hook_marks_a_step_at_a_limited_rate(daemon, session):
    mark = "http://snapvm.internal/mark"
    script = rf"echo 1 > /f; printf 'edited \033[2J' | curl -sS -d @- {mark}; echo 2 > /f"
    assert daemon.sh(session, script).text == "snapvm: marked as step 2"
    assert daemon.ctl("cat", f"{session}@2", "/f").text == "1"
    assert "\033" not in steps(daemon, session)[2]["summary"]
    assert "(the guest's word)" in daemon.ctl("log", session, "--kind", "mark").text

    flood = f"curl -s -o /dev/null -w '%{{http_code}}\n' -Z -d x '{mark}?[1-60]'"
    statuses = [line[-3:] for line in daemon.sh(session, flood).text.splitlines()]
    assert "429" in statuses
    assert kinds(daemon, session).count("MARK") == 1 + statuses.count("200") < 40

    plain = daemon.create()
    daemon.sh(plain, f"curl -sS -d x {mark}", status=6)
