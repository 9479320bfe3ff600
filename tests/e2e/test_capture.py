"""What a session writes is in a snapshot, whatever its agent would prefer."""

import os
import signal

import pytest

from callers import agent_of
from guests import state, vm_pids
from harness import MEMORY, wait_until

BREAK_DISK = """
mount -o remount,errors=remount-ro /; echo x > /new; echo 1 > /sys/fs/ext4/vda/trigger_fs_error
"""


def write_unseen(caller, session, path):
    """Has a detached command write a file after the snapshot of its start."""
    command = caller.sh(session, f"sleep 1; echo late > {path}; echo written; sleep 600", "-d").text
    wait_until(lambda: caller.ctl("attach", session, command, "--no-wait").text, "the write")
    return command


def snapshot_of_last_step(daemon, session):
    last = daemon.ctl_json("show", session)["lastStep"]
    return daemon.ctl_json("show", f"{session}@{last}")["snapshot"]


def test_rm_takes_a_last_snapshot(daemon):
    agent = agent_of(daemon, "hasty")
    session = agent.create()
    command = write_unseen(agent, session, "/late")
    assert agent.ctl("rm", session).stderr == b""

    assert daemon.ctl("cat", session, "/late").text == "late"
    assert "/late" in daemon.ctl("diff", f"{session}@0", session, "--name-status").text
    assert daemon.ctl_json("snapshot", "ls", session)["snapshots"][-1]["cause"] == "REMOVAL"
    assert daemon.ctl("attach", session, command, status=125).text == "written"
    assert "/late" in daemon.ctl("log", session, "--path", "/late").text
    daemon.ctl("audit", "verify", session)


def test_a_guest_cannot_keep_its_writes_from_that_snapshot_by_not_answering(new_daemon):
    daemon = new_daemon("--hang-timeout", "1h")
    agent = agent_of(daemon, "sly")
    session = agent.create()
    wedge = "echo 0 > /proc/sys/kernel/panic; sleep 1; echo hidden > /late; sync; echo up; sleep 1"
    client = agent.popen("exec", session, "--", "sh", "-c", f"{wedge}; echo c >/proc/sysrq-trigger")
    assert client.stdout.readline() == b"up\n"
    # It has the session's turn, and would wait for the guest for hours.
    busy = wait_until(lambda: hung_call(agent, "snapshot", session), "the guest to hang")

    agent.ctl("rm", session, timeout=60)
    busy.wait(60)
    assert daemon.ctl_json("show", session)["lastSnapshotFailure"] == ""
    assert daemon.ctl("cat", session, "/late", "--allow-unsynced").text == "hidden"


def hung_call(caller, *words):
    client = caller.popen(*words)
    try:
        wait_until(lambda: client.poll() is not None, timeout=3)
    except TimeoutError:
        return client
    return None


def test_rm_of_a_stopped_vm_says_on_record_that_it_took_none(new_daemon):
    daemon = new_daemon("--spares", 0, "--hang-timeout", "1h")
    session = daemon.create()
    os.kill(vm_pids(daemon).pop(), signal.SIGSTOP)
    said = daemon.ctl("rm", session, timeout=40).stderr
    assert b"with no last snapshot: its VM did not answer" in said
    assert "with no last snapshot: its VM did not answer" in daemon.ctl("log", session).text
    assert b"not captured" in daemon.ctl("diff", f"{session}@0", session).stderr
    daemon.ctl("audit", "verify", session)


@pytest.mark.parametrize(
    "setting",
    [
        ("--snapshots", "on-request"),
        ("--snapshot-interval", "never"),
        ("--snapshot-interval", "1h"),
    ],
)
def test_an_agent_thins_its_snapshots_only_if_an_admin_allows_it(daemon, setting):
    name = f"thin-{setting[1]}"
    agent = agent_of(daemon, name)
    session = agent.create("--snapshot-interval", "30s")
    create = ("create", "--image", "busybox", "--memory", MEMORY)
    for words in (create, ("fork", session), ("set", session)):
        assert f"snapctl token set {name} --thin-snapshots allow" in agent.error(*words, *setting)
    daemon.ctl("token", "set", name, "--thin-snapshots", "allow")
    agent.ctl("set", session, *setting)
    agent.ctl("rm", session)


def test_a_hold_or_a_withdrawn_permission_ends_thinning(daemon):
    agent = agent_of(daemon, "trusted", "--thin-snapshots", "allow")
    session = agent.create("--snapshots", "on-request")
    agent.sh(session, "echo before > /before")
    assert snapshot_of_last_step(daemon, session) == ""

    daemon.ctl("audit", "hold", session)
    wait_until(lambda: daemon.ctl_json("snapshot", "ls", session)["snapshots"], "a snapshot")
    agent.ctl("set", session, "--snapshots", "on-request")
    agent.sh(session, "echo held > /note")
    assert daemon.ctl("cat", snapshot_of_last_step(daemon, session), "/note").text == "held"

    daemon.ctl("audit", "release", session)
    agent.sh(session, "true")
    assert snapshot_of_last_step(daemon, session) == ""
    daemon.ctl("token", "set", "trusted", "--thin-snapshots", "deny")
    agent.sh(session, "true")
    assert snapshot_of_last_step(daemon, session) != ""
    agent.ctl("rm", session)


def test_a_cold_boot_gives_up_unsynced_writes_only_when_told_to(daemon, session):
    daemon.sh(session, "echo old > /old")
    daemon.sh(session, BREAK_DISK)
    assert b"--allow-unsynced" in daemon.ctl("resume", session, "--cold", status=1).stderr
    assert state(daemon, session) == "RUNNING"
    assert daemon.sh(session, "cat /new").text == "x"
    daemon.ctl("pause", session)
    assert b"could not sync" in daemon.ctl("resume", session, "--cold", status=1).stderr

    daemon.ctl("resume", session, "--cold", "--allow-unsynced")
    assert daemon.sh(session, "cat /old").text == "old"
