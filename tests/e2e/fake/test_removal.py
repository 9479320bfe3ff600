"""What stays of a removed session, and how it goes."""

import json
import uuid

from api import Api
from harness import wait_until


def log(daemon, session, *flags):
    lines = daemon.ctl("--json", "log", session, *flags).stdout.splitlines()
    return [json.loads(line) for line in lines]


def removed(daemon, **options):
    return daemon.ctl("ls", "--removed", "-q", **options).text.split()


def snapshots(daemon, *session):
    return {each["id"] for each in daemon.ctl_json("snapshot", "ls", *session)["snapshots"]}


def daemon_events(daemon, kind):
    with Api(daemon) as api:
        events = api.ListDaemonEvents(page_size=1000).events
    kinds = events[0].DESCRIPTOR.enum_values_by_name
    return [event for event in events if event.kind == kinds[kind].number]


def test_a_name_means_what_holds_it_or_else_the_latest_that_did(daemon, session):
    ids = []
    for _ in range(2):
        daemon.create("--name", "again")
        ids.append(daemon.ctl_json("show", "again")["id"])
        daemon.ctl("rm", "again")
    assert ids[0] != ids[1] == daemon.ctl_json("show", "again")["id"]
    with Api(daemon) as api:
        first = api.ListSessions(removed=True, page_size=1)
        second = api.ListSessions(removed=True, page_size=1, page_token=first.next_page_token)
    assert [first.sessions[0].id, second.sessions[0].id] == ids[::-1]
    daemon.ctl("purge", "again")
    assert daemon.ctl_json("show", "again")["id"] == ids[0]

    snapshot = daemon.ctl("snapshot", session, "--name", "again").text
    assert daemon.ctl_json("show", "again")["id"] == snapshot
    fork = daemon.ctl_json("fork", "again")["sessions"][0]
    assert fork["origin"]["snapshot"] == snapshot


def test_no_name_can_stand_in_the_way_of_an_id(daemon, session):
    snapshot = daemon.ctl("snapshot", session).text
    for name in (snapshot, snapshot[:12], snapshot[:8].upper()):
        result = daemon.ctl("snapshot", session, "--name", name, status=1)
        assert b"could be taken for" in result.stderr
    daemon.ctl("snapshot", session, "--name", uuid.uuid4().hex[:12])


def test_an_agent_finds_only_its_own_removed_sessions_and_cannot_purge_them(daemon):
    agent = {"SNAPVM_TOKEN": daemon.ctl("token", "create", "bot").text}
    words = ("create", "--image", "busybox", "--memory", "256M", "--name", "shared")
    ids = []
    for env in (agent, None):
        ids.append(daemon.ctl_json(*words, env=env)["id"])
        daemon.ctl("rm", "shared", env=env)
    assert removed(daemon, env=agent) == [ids[0]]
    assert daemon.ctl_json("show", "shared", env=agent)["id"] == ids[0]
    daemon.ctl("show", ids[1], env=agent, status=1)
    assert b"may not call" in daemon.ctl("purge", "shared", env=agent, status=1).stderr


def test_a_purge_is_on_record_and_spares_what_others_name(daemon, session):
    for number in range(1, 5):
        daemon.sh(session, f"echo {number} > /file")
    info = daemon.ctl_json("show", session)
    steps = [daemon.ctl_json("show", f"{session}@{n}")["snapshot"] for n in range(4)]
    fork = daemon.ctl("fork", f"{session}@1").text
    daemon.ctl("rewind", fork, f"{session}@2")
    daemon.ctl("image", "commit", f"{session}@3", "third", "--with-memory")
    daemon.ctl("snapshot", session, "--name", "named")
    assert b"has not been removed" in daemon.ctl("purge", session, status=1).stderr
    daemon.ctl("rm", session)
    too_long = daemon.ctl("purge", session, "--reason", "x" * 2000, status=1)
    assert b"reason" in too_long.stderr

    words = ("purge", session, "--reason", "asked for", "--request-id", "purge-1")
    assert b"3 of the snapshots" in daemon.ctl(*words).stderr
    daemon.ctl(*words)
    (event,) = [e for e in daemon_events(daemon, "SESSION_PURGED") if info["id"] in e.detail]
    assert event.caller == "local" and event.detail.endswith("asked for")
    for ref in (session, info["id"], "named"):
        daemon.ctl("show", ref, status=1)
    assert snapshots(daemon, info["id"]) == set(steps[1:])
    for number in (0, 1):
        shown = daemon.ctl("inspect", f"{fork}@{number}", "--", "cat", "/file")
        assert shown.text == str(number + 1)
    daemon.ctl("audit", "verify", fork)
    assert daemon.sh(daemon.create(image="third"), "cat /file").text == "3"

    # What was spared for the fork goes with it. What images stand on stays.
    daemon.ctl("rm", fork)
    daemon.ctl("purge", fork)
    assert snapshots(daemon) & set(steps) == {steps[0], steps[3]}


def test_a_snapshot_in_use_outlasts_a_purge_only_until_its_user_is_gone(daemon, session):
    daemon.sh(session, "echo here > /file")
    snapshot = daemon.ctl_json("rm", session)["session"]["headSnapshot"]
    client = daemon.popen("inspect", session, "-i", "--", "sh", "-c", "echo up; read x; cat /file")
    assert client.stdout.readline() == b"up\n"
    daemon.ctl("purge", session)
    assert snapshot in snapshots(daemon)
    assert client.communicate(b"\n", timeout=60)[0] == b"here\n"
    daemon.restart()
    wait_until(lambda: snapshot not in snapshots(daemon), "the purge to be finished")


def test_removing_a_snapshot_shows_in_every_record_that_names_it(daemon, session):
    daemon.sh(session, "true")
    (snapshot,) = snapshots(daemon, session)
    fork = daemon.ctl("fork", snapshot).text
    daemon.sh(fork, "true")
    daemon.ctl("rm", session)
    daemon.ctl("snapshot", "rm", snapshot)
    for each in (session, fork):
        (event,) = log(daemon, each, "--kind", "snapshot-removed")
        assert (event["snapshot"], event["caller"]) == (snapshot, "local")
        daemon.ctl("audit", "verify", each)
    assert snapshot in [event.snapshot for event in daemon_events(daemon, "SNAPSHOT_REMOVED")]


def test_a_removed_session_expires_unless_it_has_a_kept_snapshot(new_daemon):
    daemon = new_daemon(start=False)
    daemon.start("--keep-removed", "0")
    held, plain, live = (daemon.create("--name", name) for name in ("held", "plain", "live"))
    daemon.ctl("snapshot", held, "--name", "golden")
    daemon.sh(plain, "true")
    gone = snapshots(daemon, plain)
    assert gone
    daemon.ctl("rm", held, plain)
    daemon.restart("--keep-removed", "1h")
    assert [daemon.ctl_json("show", name)["state"] for name in (held, plain)] == ["REMOVED"] * 2

    daemon.restart("--keep-removed", "1s")
    held_id = daemon.ctl_json("show", held)["id"]
    wait_until(lambda: removed(daemon) == [held_id] and not snapshots(daemon) & gone, "the purge")
    assert "more than 1s ago" in daemon_events(daemon, "SESSION_PURGED")[-1].detail
    daemon.ctl("snapshot", "rm", "golden")
    wait_until(lambda: not removed(daemon), "the second purge")
    daemon.sh(live, "true")


def test_an_imported_session_is_listed_read_and_forked_but_never_changed(
    daemon, session, new_daemon, tmp_path
):
    daemon.sh(session, "echo evidence > /file")
    daemon.sh(session, "true")
    daemon.ctl("audit", "export", session, "-o", tmp_path / "bundle")
    other = new_daemon(image=None)
    other.ctl("audit", "import", tmp_path / "bundle")
    assert other.ctl_json("show", session)["state"] == "IMPORTED"
    assert log(other, session, "-f") == log(daemon, session) != []
    for words in (["exec", session, "--", "true"], ["resume", session], ["rm", session]):
        assert b"was imported" in other.ctl(*words, status=None).stderr
    for step in (0, 1):
        assert b"imported" in other.ctl("snapshot", "rm", f"{session}@{step}", status=1).stderr

    fork = other.ctl("fork", f"{session}@1", "--name", "zz").text
    assert other.sh(fork, "cat /file").text == "evidence"
    with Api(other) as api:
        first = api.ListSessions(page_size=1)
        second = api.ListSessions(page_size=1, page_token=first.next_page_token)
    assert [each.name for each in (*first.sessions, *second.sessions)] == [fork, session]
    other.ctl("rm", fork)
    other.ctl("purge", session, fork)
    assert not other.sessions() and not removed(other) and not snapshots(other)
