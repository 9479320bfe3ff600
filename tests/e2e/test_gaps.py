"""What the snapshots' disks do not show is named, and never reads as unchanged."""

import json
import re

import pytest

import snapvm
from gaps import STOP_FILE_SYSTEM, catch_up, crash
from mcp.clients import bare_client

pytest_plugins = ["python_fixtures"]


def gaps(daemon, *args, **options):
    found = daemon.ctl_json("diff", *args, **options)["gaps"]
    return [(gap["cause"], gap.get("firstStep"), gap.get("lastStep")) for gap in found]


def unsynced(daemon, session, script):
    """Runs a script, and tells whether its step says that the disk was not synced."""
    return b"did not sync its disk" in daemon.sh(session, script).stderr


@pytest.fixture(scope="module")
def stopped(daemon):
    """A session whose step 2 stopped its file system, and that step's result."""
    daemon.create("--name", "stopped")
    daemon.sh("stopped", "echo before > /old")
    return daemon.sh("stopped", f"{STOP_FILE_SYSTEM}; exit 3", status=3)


def test_a_step_says_that_its_disk_was_not_synced(daemon, stopped):
    assert b"did not sync its disk after step 2" in stopped.stderr
    assert [daemon.ctl_json("show", f"stopped@{n}")["diskUnsynced"] for n in (1, 2)] == [
        False,
        True,
    ]
    assert re.search(r"disk +not synced", daemon.ctl("show", "stopped@2").text)
    assert re.search(r"disk +not synced", daemon.ctl("show", "stopped").text)
    marked = [line for line in daemon.ctl("log", "stopped").text.splitlines() if "SYNCED" in line]
    assert marked[0].split()[2] == "2"

    fork = daemon.ctl("fork", "stopped@2").text
    assert daemon.ctl_json("show", f"{fork}@0")["diskUnsynced"]
    assert b"did not sync" in daemon.ctl("file", "write", fork, "/run/x", input=b"x").stderr
    assert b"did not sync" in daemon.sh(fork, "true", "-d").stderr
    assert b"sync" not in daemon.ctl("rewind", fork, "stopped@1").stderr
    assert not unsynced(daemon, fork, "touch /fine")
    assert b"did not sync" in daemon.ctl("rewind", fork, "stopped@2").stderr
    daemon.ctl("rm", fork)


def test_readers_refuse_an_unsynced_disk_unless_told_to_go_on(daemon, stopped):
    for args in [
        ("cat", "stopped@2", "/old"),
        ("files", "stopped@2"),
        ("diff", "stopped@1", "stopped@2"),
        ("diff", "stopped@2", "stopped@1", "--name-status"),
        ("--json", "diff", "stopped@0", "stopped@2"),
    ]:
        refusal = daemon.ctl(*args, status=1)
        assert b"was not synced" in refusal.stderr and b"inspect stopped@2" in refusal.stderr
        daemon.ctl(*args, "--allow-unsynced")
    assert daemon.ctl("inspect", "stopped@2", "--", "cat", "/new").text == "x"
    allowed = daemon.ctl("diff", "stopped@1", "stopped@2", "--allow-unsynced")
    assert b"was not synced" in allowed.stderr and b"was not synced" in allowed.stdout

    shown = daemon.ctl("log", "stopped", "--path", "/new")
    assert "step 2 of 'stopped' is not captured in full" in shown.text
    assert b"not all that it did is captured" in shown.stderr
    replayed = daemon.ctl("replay", "stopped", "--from", 2, "--to", 2).text
    assert "not comparable" in replayed and "was not synced" in replayed


def test_files_are_restored_neither_from_an_unsynced_disk_nor_onto_one(daemon, stopped):
    for start, source, cause in [
        ("stopped@1", "stopped@2", b"the disk of 'stopped@2' was not synced"),
        ("stopped@2", "stopped@0", b"the session's present disk was not synced"),
    ]:
        fork = daemon.ctl("fork", start).text
        refusal = daemon.ctl("rewind", fork, source, "--files", "--path", "/old", status=1)
        assert cause in refusal.stderr
        assert daemon.sh(fork, "cat /old").text == "before"
        daemon.ctl("rm", fork)


def test_the_python_sdk_and_the_mcp_tools_name_an_unsynced_disk(daemon, client, stopped):
    session = snapvm.Session.connect("stopped", client=client)
    for call in (
        lambda **told: session.disk(2, **told).read("/old"),
        lambda **told: list(session.disk(2, **told).list()),
        lambda **told: session.diff(1, 2, **told).text,
        lambda **told: session.patch(1, 2, **told),
    ):
        with pytest.raises(snapvm.FailedPreconditionError) as caught:
            call()
        assert caught.value.reason == "DISK_NOT_SYNCED"
        assert call(allow_unsynced=True)
    assert session.commands.run("true").disk_unsynced

    mcp = bare_client(daemon, "stopped")

    def tool(name, **arguments):
        result = mcp.ask("tools/call", name=name, arguments=arguments)["result"]
        return result.get("isError", False), result["content"][0]["text"]

    mcp.ask("initialize", protocolVersion="2025-06-18")
    for failed, text in (tool("run", command="true"), tool("write", path="/run/x", content="")):
        assert not failed and "did not sync its disk" in text
    failed, text = tool("diff")
    assert failed and "allow_unsynced" in text and "snapctl" not in text
    failed, text = tool("diff", allow_unsynced=True)
    assert not failed and "was not synced" in text
    assert "disk not synced" in tool("history")[1]


@pytest.mark.parametrize(
    ("before", "fault"),
    [
        ("true", "echo x > /new; mount -o remount,abort /"),
        # The disk then looks idle.
        ("echo 0 > /sys/block/vda/queue/iostats", STOP_FILE_SYSTEM),
        # Another process hears of the error first.
        ("true", f"{STOP_FILE_SYSTEM}; sync /new; sync -f /; sync"),
    ],
    ids=["aborted", "uncounted", "consumed"],
)
def test_a_stopped_file_system_is_reported_at_every_later_step(daemon, session, before, fault):
    assert not unsynced(daemon, session, before)
    assert not unsynced(daemon, session, "true")
    assert [unsynced(daemon, session, each) for each in (fault, "true", "sync")] == [True] * 3


@pytest.mark.parametrize("how", ["mount -o remount,ro /", "fsfreeze --freeze /"])
def test_a_read_only_or_frozen_file_system_has_all_its_files_on_the_disk(daemon, session, how):
    assert not unsynced(daemon, session, f"echo x > /new; {how}")
    assert daemon.ctl("cat", session, "/new").text == "x"


def test_steps_with_no_snapshot_are_named_and_share_the_blame(daemon, session):
    daemon.sh(session, "true")
    daemon.ctl("set", session, "--snapshots", "on-request")
    for script in ("touch /brief /lasting", "rm /brief"):
        daemon.sh(session, script)
    catch_up(daemon, session)
    daemon.sh(session, "true")
    fork = daemon.ctl("fork", session).text
    daemon.sh(fork, "true")

    named = f"steps 3 to 4 of '{session}' are not captured".encode()
    assert named in daemon.ctl("diff", f"{session}@1", session, "--name-status").stderr
    assert named in daemon.ctl("diff", f"{session}@1", fork).stdout
    assert named in daemon.ctl("diff", f"{session}@1", session, "/brief", status=1).stderr
    assert b"not captured" in daemon.ctl("diff", f"{session}@1", f"{session}@3", status=1).stderr
    assert gaps(daemon, fork, f"{session}@0") == [("NO_SNAPSHOT", "3", "4")]
    assert gaps(daemon, f"{session}@6", fork) == gaps(daemon, f"{session}@0", f"{session}@1") == []

    assert named in daemon.ctl("log", session, "--path", "/brief").stdout
    _, row, change, _ = daemon.ctl("log", session, "--path", "/lasting").text.splitlines()
    assert row.split()[2] == "3..4" and change.split() == ["A", "/lasting"]

    daemon.ctl("snapshot", "rm", f"{session}@1")
    assert gaps(daemon, f"{session}@0", f"{session}@6")[0] == ("SNAPSHOT_GONE", "1", "1")


def test_work_that_died_with_its_machine_is_named(daemon, session):
    daemon.sh(session, "true")
    crash(daemon, session, "touch /lost")
    daemon.ctl("rm", session)
    lost = [("INTERRUPTED", "2", "2"), ("NO_LAST_SNAPSHOT", None, None)]
    assert gaps(daemon, f"{session}@1", session) == lost
    assert gaps(daemon, f"{session}@0", f"{session}@1") == []
    tail = daemon.ctl_json("log", session, "--path", "/lost")
    assert tail["otherSteps"] == ["2"] and "machine failed" in tail["gaps"][1]["message"]


def test_a_change_that_only_a_pause_captured_is_shown(daemon, session):
    daemon.ctl("set", session, "--snapshots", "on-request")
    daemon.sh(session, "touch /quiet")
    daemon.ctl("pause", session)
    daemon.ctl("rm", session)
    assert daemon.ctl("diff", f"{session}@0", session, "--name-status").text == "A\t/quiet"
    assert gaps(daemon, f"{session}@0", session) == [("NO_SNAPSHOT", "2", "2")]
    (line,) = daemon.ctl("log", session, "--path", "/quiet", "--json").stdout.splitlines()
    assert json.loads(line)["changes"][0]["kind"] == "ADDED"


def test_an_auditor_is_told_that_a_running_session_has_moved_on(daemon, session):
    auditor = {"SNAPVM_TOKEN": daemon.ctl("token", "create", "eye", "--role", "auditor").text}
    assert gaps(daemon, f"{session}@0", session, env=auditor) == [("STILL_RUNNING", None, None)]
    assert gaps(daemon, f"{session}@0", session) == []
