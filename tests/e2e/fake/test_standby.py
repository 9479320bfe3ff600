"""Sessions that pause at the end of their ttl, and that wake after their owner's pause."""

import time

import pytest

from callers import agent_of
from harness import MEMORY, SLOWDOWN, wait_until
from snapctl import fields
from snapvm import Client, Session, v1

pytest_plugins = ["python_fixtures"]

PAUSES = ("--at-ttl", "pause")
WAKES = ("--auto-resume", "on")


def state(daemon, name):
    """Its state or the reason for its pause, and whether its ttl is running."""
    info = daemon.ctl_json("show", name)
    reason = info.get("pauseReason") if info["state"] == "PAUSED" else info["state"]
    return reason, "expireTime" in info


def test_the_ttl_pauses_it_promptly_and_begins_again_when_it_starts(new_daemon):
    daemon = new_daemon()
    start = time.monotonic()
    held = daemon.create("--ttl", "1s", *PAUSES)
    waking = daemon.ctl("fork", held, *WAKES).text
    removed = daemon.ctl("fork", held, "--at-ttl", "remove").text
    idle = daemon.create("--ttl", "3s", "--idle", "1s", *PAUSES)
    wait_until(lambda: state(daemon, held) == ("REQUESTED", False), "a pause")
    wait_until(lambda: state(daemon, waking) == ("STANDBY", False), "a standby")
    wait_until(lambda: removed not in daemon.sessions(), "a removal")
    assert time.monotonic() - start < 15 * SLOWDOWN, "it waited for the grace after a start"
    assert "paused (standby)" in daemon.ctl("ls").text
    assert "lifetime" in daemon.ctl("log", held).text.splitlines()[-1]
    shown = fields(daemon.ctl("show", waking))
    assert shown["auto-resume"] == "on" and shown["at ttl"].startswith("pause")

    assert b"is paused" in daemon.sh(held, "true", status=125).stderr
    daemon.sh(waking, "true")
    wait_until(lambda: state(daemon, waking) == ("STANDBY", False), "a second standby")
    daemon.ctl("set", held, "--ttl", "1h")
    assert state(daemon, held) == ("REQUESTED", False)
    daemon.ctl("resume", held)
    assert state(daemon, held) == ("RUNNING", True)
    wait_until(lambda: state(daemon, idle) == ("REQUESTED", False), "an idle session's ttl")
    for name in (held, waking, idle):
        daemon.ctl("audit", "verify", name)


def test_a_ttl_from_before_a_restart_waits_for_its_client(new_daemon):
    daemon = new_daemon("--lease-grace", "1h")
    old = daemon.create("--ttl", "1h")
    daemon.ctl("set", old, "--ttl", "2s")
    daemon.restart()
    new = daemon.create("--ttl", "2s")
    wait_until(lambda: new not in daemon.sessions(), "the new session to go")
    assert daemon.sessions() == [old]


def test_only_its_owners_pause_lets_it_wake(daemon):
    agent = agent_of(daemon, "ci")
    name = agent.create("--ttl", "1h", *PAUSES, *WAKES)
    agent.ctl("pause", name)
    assert state(daemon, name) == ("STANDBY", False)
    agent.sh(name, "true")
    assert state(daemon, name) == ("RUNNING", True)

    for first in ([], [agent]):
        for caller in [*first, daemon, agent]:
            caller.ctl("pause", name)
        assert state(daemon, name) == ("REQUESTED", False)
        assert b"paused by the admin" in agent.sh(name, "true", status=125).stderr
        daemon.ctl("resume", name)

    agent.ctl("pause", name)
    agent.ctl("set", name, "--auto-resume", "off", "--at-ttl", "remove")
    assert state(daemon, name) == ("REQUESTED", True)
    daemon.ctl("audit", "verify", name)


@pytest.mark.parametrize("option", ["--at-ttl", "--auto-resume"])
def test_a_wrong_word_is_refused(daemon, option):
    assert b"'yes' is neither" in daemon.ctl("set", "any", option, "yes", status=2).stderr


def test_python_sets_both(daemon):
    with Client(f"unix:{daemon.socket_path}") as client:
        options = {"memory": MEMORY, "pause_at_ttl": True, "auto_resume": True, "client": client}
        with Session.create("busybox", **options) as session:
            session.pause()
            assert session.refresh().pause_reason == v1.Session.PauseReason.STANDBY
            session.update(pause_at_ttl=False)
            assert session.info.settings.auto_resume and not session.info.settings.pause_at_ttl
