"""A session's own labels, and choosing sessions by them."""

from callers import agent_of
from harness import MEMORY
from snapctl import error_line
from snapvm import Session

pytest_plugins = ["python_fixtures"]


def selected(caller, *labels):
    return caller.ctl("ls", "-q", *(f"--selector={label}" for label in labels)).text.split()


def test_labels_change_are_inherited_and_select(daemon, session):
    daemon.create("--name", "a", "--label", "run=1", "--label", "draft=yes")
    daemon.ctl("label", "a", "team=x-", "draft-", "absent-")
    daemon.ctl("fork", "a", "--name", "b", "--label", "run=2")
    daemon.sh("a", "true", "--label", "run=step")
    daemon.ctl("set", "a", "--idle", "1h", "--label", "run=step")
    assert daemon.ctl_json("show", "a")["labels"] == {"run": "1", "team": "x-"}
    assert "draft" in daemon.ctl_json("show", "a@1")["summary"]
    assert selected(daemon, "team=x-") == ["a", "b"]
    assert selected(daemon, "team=x-", "run=2") == ["b"]
    assert selected(daemon, "run=step") == selected(agent_of(daemon, "ci"), "run=1") == []
    daemon.ctl("audit", "verify", "a")

    assert daemon.ctl("rm", "--selector", "team=x-").text.split() == ["a", "b"]
    assert daemon.sessions() == [session]
    assert "no session" in error_line(daemon.ctl("rm", "--selector", "team=x-"))


def test_a_malformed_change_or_selector_is_refused(daemon, session):
    for words in (
        ["rm"],
        ["rm", session, "--selector", "a=b"],
        ["rm", "--selector", ""],
        ["ls", "--selector", "a"],
        ["label", session, "a"],
    ):
        error_line(daemon.ctl(*words, status=2))
    assert "limit" in error_line(
        daemon.ctl("label", session, *(f"k{n}=v" for n in range(999)), status=1)
    )
    assert daemon.ctl_json("show", session)["labels"] == {}


def test_python_labels_selects_and_changes_settings(client):
    options = {"labels": {"run": "p", "old": ""}, "env": {"A": "1", "B": ""}, "ttl": 3600}
    with Session.create("busybox", memory=MEMORY, client=client, **options) as session:
        session.label({"new": "1", "old": None})
        session.update(env={"A": None, "C": "3"}, memory="512M", labels={"of": "step"})
        assert session.info.labels == {"run": "p", "new": "1"}
        assert session.info.settings.environment == ["B=", "C=3"]
        assert session.info.pending_machine.memory_bytes == 512 << 20
        with session.fork(ttl=0) as (fork,):
            assert session.info.expire_time and not fork.info.expire_time
            assert {each.id for each in Session.list(selector={"new": "1"}, client=client)} == {
                session.id,
                fork.id,
            }
