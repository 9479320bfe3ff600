"""What snapctl adds to the API: addresses, units, JSON, tables and outlasting a restart."""

import base64
import json
import re

import pytest

from harness import wait_until
from snapctl import error_line, fields, running, start


@pytest.fixture
def absent(new_daemon):
    """A home that does not exist, and so has no daemon."""
    return new_daemon(image=None, start=False)


def test_the_flag_wins_over_the_address_and_that_over_the_home(daemon, absent, tmp_path):
    deep = tmp_path / ("odd %41?" * 20)
    deep.symlink_to(daemon.home)
    absent.ctl("ls", "--home", deep)
    absent.ctl("ls", env={"SNAPVM_ADDR": f"unix:{daemon.socket_path}\r\n"})
    absent.ctl("--home", daemon.home, "ls", env={"SNAPVM_ADDR": f"unix:{absent.socket_path}"})
    assert "unix:PATH" in error_line(daemon.ctl("ls", env={"SNAPVM_ADDR": "localhost"}, status=1))


def test_sizes_and_times_are_read_as_people_write_them(daemon, session):
    made = daemon.create("--disk", "4096 mib", "--idle", "1H30m", memory=" 0.25GiB\r")
    shown = fields(daemon.ctl("show", made))
    assert shown["machine"] == "1 CPU, 256 MiB memory, 4 GiB disk" and shown["idle"] == "1h30m"
    assert re.match("kvm|emulation", shown["runs under"])
    changed = daemon.ctl_json("set", session, "--idle=Never", "--snapshots", "On-Request")
    assert changed["settings"] == {
        "idleTimeout": "0s",
        "snapshotInterval": "60s",
        "snapshotMode": "SNAPSHOT_MODE_ON_REQUEST",
        "pushBucketId": "",
        "ttl": "0s",
        "environment": [],
    }
    assert "128 MiB" in error_line(
        daemon.ctl("create", "--image=busybox", "--memory=512", status=1)
    )


def test_every_command_prints_json(daemon, session, tmp_path):
    def ask(*words, **options):
        return daemon.ctl_json(*words, **options)

    lines = daemon.sh(session, r"printf '\377\0'; exit 3", "--json", status=3).stdout.splitlines()
    started, *output, ended = map(json.loads, lines)
    assert b"".join(base64.b64decode(each["output"]["data"]) for each in output) == b"\xff\0"
    assert ended["ended"]["command"]["exit"]["status"] == 3
    assert ask("show", f"{session}@1")["commandId"] == started["started"]["command"]["id"]

    sleeper = ask("exec", session, "-d", "--", "sleep", "99")["started"]["command"]["id"]
    assert sleeper in running(daemon, session)
    assert ask("kill", session, sleeper)["step"]["kind"] == "SIGNAL"
    assert ask("file", "mkdir", session, "/d")["step"]["kind"] == "MAKE_DIRECTORY"
    assert ask("file", "write", session, "/d/a", input=b"abc")["step"]["kind"] == "WRITE_FILE"
    assert ask("file", "mv", session, "/d/a", "/d/b")["step"]["kind"] == "MOVE_FILE"
    assert ask("file", "stat", session, "/d/b")["sizeBytes"] == "3"
    assert ask("file", "read", session, "/d/b", "--offset=1", "--limit=1") == {"data": "Yg=="}
    assert ask("cp", f"{session}:/d", tmp_path) == {}
    assert ask("file", "rm", session, "/d/b")["step"]["kind"] == "REMOVE_FILE"
    assert ask("file", "ls", session, "/d")["files"] == []

    snapshot = ask("snapshot", session)["id"]
    assert ask("show", snapshot[:12])["kept"]
    assert [each["id"] for each in ask("snapshot", "ls", session, "--kept")["snapshots"]] == [
        snapshot
    ]
    assert ask("rewind", session, f"{session}@0")["step"]["kind"] == "REWIND"
    assert ask("pause", session)["state"] == "PAUSED"
    assert ask("resume", session)["state"] == "RUNNING"
    assert ask("snapshot", "rm", snapshot) == {}
    fork = ask("fork", session)["sessions"][0]["name"]
    assert {session, fork} <= {each["name"] for each in ask("tree")["sessions"]}
    assert ask("rm", fork)["session"]["state"] == "REMOVED"


def test_text_that_is_not_utf8_is_refused_by_name(daemon, session):
    for words in (
        [b"caf\xe9"],
        [session, "--user", b"caf\xe9"],
        [session, "--label", b"k=caf\xe9"],
    ):
        line = error_line(daemon.ctl("exec", *words, "--", "true", status=125))
        assert r"'caf\xe9' is not UTF-8" in line
    assert daemon.ctl_json("show", session)["lastStep"] == "0"


def test_tree_keeps_a_removed_parent_and_rm_goes_on_past_a_failure(daemon, session):
    daemon.sh(session, "true")
    daemon.ctl("snapshot", session, "--name", "mark")
    daemon.ctl("fork", f"{session}@0", "--name", "child")
    daemon.ctl("fork", "child", "--name", "grandchild")
    assert "no-such" in error_line(daemon.ctl("rm", "no-such", "child", status=1))
    rows = [re.split(r"(?<=\w)  +", line) for line in daemon.ctl("tree").text.splitlines()]
    first = [row[0] for row in rows].index(session)
    assert [row[:2] for row in rows[first : first + 4]] == [
        [session, "running"],
        ["├─ @0 child", "removed"],
        ["│  └─ @0 grandchild", "running"],
        ["└─ @1 mark", "snapshot"],
    ]


def test_log_follows_across_a_restart_until_the_session_is_removed(daemon, session):
    as_text = daemon.popen("log", session, "-f")
    as_json = daemon.popen("log", session, "-f", "--json")
    assert as_text.stdout.readline().startswith(b"TIME")
    events = [json.loads(as_json.stdout.readline())]
    daemon.restart()
    outer = start(daemon, session, "echo ready; cat", "-i")
    daemon.sh(session, "exit 3", "--label", "turn=7", status=3)
    outer.communicate(timeout=60)
    daemon.ctl("rm", session)
    assert as_text.wait(60) == 0 and as_json.wait(60) == 0
    events += map(json.loads, as_json.stdout)
    assert [int(event["sequence"]) for event in events] == list(range(1, len(events) + 1))
    assert events[-1]["kind"] == "REMOVED"
    assert re.search(rb" 2 +exec +exit 3 .*\[turn=7\]  \(overlaps 1\)", as_text.stdout.read())


def test_exec_rides_out_a_restart_but_does_not_wait_for_ever(daemon, session):
    client = start(daemon, session, "echo ready; cat; exit 7", "-i")
    client.stdin.write(b"before\n")
    client.stdin.flush()
    assert client.stdout.readline() == b"before\n"
    hasty = daemon.popen(
        "attach",
        session,
        *running(daemon, session),
        env=daemon.env | {"SNAPVM_RETRY_TIME": "200ms"},
    )
    assert hasty.stdout.read(13) == b"ready\nbefore\n"
    daemon.stop()
    assert hasty.wait(20) == 125 and b"--offset 13" in hasty.stderr.read()
    client.stdin.write(b"meanwhile\n")
    client.stdin.flush()
    daemon.start()
    assert client.communicate(b"after\n", timeout=60) == (b"meanwhile\nafter\n", b"")
    assert client.returncode == 7


def test_attach_counts_the_output_that_is_not_on_record(new_daemon):
    daemon = new_daemon("--output-cap", "1M")
    session = daemon.create()
    command = daemon.sh(session, "head -c 4000000 /dev/zero", "-d").text
    wait_until(lambda: not running(daemon, session), "the command's end")
    result = daemon.ctl("attach", session, command)
    missing = [int(count) for count in re.findall(rb"(\d+) bytes of output", result.stderr)]
    assert missing and len(result.stdout) + sum(missing) == 4000000
