"""snapctl log: its filters, and following with them."""

import json
import re

import grpc
import pytest

from api import Api, reason_of


@pytest.fixture(scope="module")
def work(daemon):
    daemon.create("--name", "work")
    daemon.sh("work", "echo Ärger > /file", "--label", "turn=First")
    daemon.ctl("file", "mkdir", "work", "/directory")
    daemon.sh("work", "nslookup refused.test", status=None)
    daemon.ctl("pause", "work")
    return "work"


def log(daemon, session, *flags):
    lines = daemon.ctl("--json", "log", session, *flags).stdout.splitlines()
    return [json.loads(line) for line in lines]


def steps(events):
    return sorted({int(event["step"]["number"]) for event in events if "step" in event})


def test_kinds_are_groups_or_single_kinds_of_step_or_event(daemon, work):
    assert steps(log(daemon, work, "--kind", "exec")) == [1, 3]
    assert steps(log(daemon, work, "-k", "Make-Directory, create")) == [0, 2]
    events = log(daemon, work, "-k", "state", "-k", "STEP_ENDED")
    assert [event["kind"] for event in events] == ["STEP_ENDED"] * 4 + ["PAUSED"]


def test_text_is_found_in_any_case_and_not_in_ids_by_chance(daemon, work):
    assert steps(log(daemon, work, "--grep", "äRGER")) == [1]
    assert steps(log(daemon, work, "--grep", "TURN=first")) == [1]
    snapshot = daemon.ctl_json("show", "work@2")["snapshot"]
    assert steps(log(daemon, work, "--grep", snapshot[:12])) == [2]
    assert log(daemon, work, "--grep", snapshot[3:12]) == []


def test_since_includes_its_instant_and_until_does_not(daemon, work):
    events = log(daemon, work)
    middle = next(i for i, event in enumerate(events) if steps([event]) == [2])
    assert log(daemon, work, "--since", events[middle]["time"]) == events[middle:]
    assert log(daemon, work, "--until", events[middle]["time"], "-f") == events[:middle]
    assert log(daemon, work, "--since", "1h") == events
    assert log(daemon, work, "--until", "1h") == []


def test_a_refusal_stands_out_with_its_step_and_each_step_has_its_caller(daemon, work):
    refusals = daemon.ctl("log", work, "--kind", "refused").text.splitlines()[1:]
    assert re.search(r" 3 +look-up +REFUSED +dns refused\.test", refusals[0])
    assert re.search(r" 2 +make directory +done .* local +/directory", daemon.ctl("log", work).text)
    assert "refused.test" in daemon.ctl("show", "work@3").text


def test_path_lists_the_steps_that_changed_a_file(daemon, work):
    shown = daemon.ctl("log", work, "--path", "/file").text
    assert "Ärger" in shown and "nslookup" not in shown


@pytest.mark.parametrize(
    ("flags", "status", "named"),
    [
        (["--kind", "gossip"], 2, "'gossip'"),
        (["--since", "2026-02-30"], 2, "--since"),
        (["--since", "0001-01-01T00:00:00+23:59"], 2, "--since"),
        (["--since", "1m", "--until", "1h"], 2, "swap"),
        (["--path", "/file", "-f"], 2, "--follow"),
        (["--grep", "x" * 2000], 1, "limit of 1024"),
    ],
)
def test_a_bad_filter_is_named(daemon, work, flags, status, named):
    assert named in daemon.ctl("log", work, *flags, status=status).stderr.decode()


def test_a_page_says_how_far_it_looked_even_if_it_found_nothing(daemon, work):
    with Api(daemon) as api:
        page = api.ListEvents(session=work, text="no such text")
        assert not page.events and page.last_sequence == len(log(daemon, work))
        with pytest.raises(grpc.RpcError) as refusal:
            api.ListEvents(session=work, start_time={"seconds": 2}, end_time={"seconds": 1})
    assert reason_of(refusal.value) == "INVALID_REQUEST"


def test_following_with_a_filter_ends_when_the_session_is_removed(daemon, session):
    daemon.sh(session, "echo wanted")
    follower = daemon.popen("log", session, "-f", "--json", "--grep", "wanted", "-k", "step-ended")
    assert steps([json.loads(follower.stdout.readline())]) == [1]
    daemon.sh(session, "echo other")
    daemon.sh(session, "echo wanted too")
    daemon.ctl("rm", session)
    assert steps(map(json.loads, follower.communicate(timeout=60)[0].splitlines())) == [3]
    assert follower.returncode == 0
