"""Running a session's steps again, and comparing them with the record."""

import base64
import contextlib
import os
import time
from pathlib import Path

import pytest

from api import Api
from harness import wait_until
from outside import NEAR, Site, grant, serving
from replays import replay, verdicts

MIB = 1024 * 1024
RANDOM = "od -An -N16 -tx1 /dev/urandom | tr -d ' '"


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    return new_module_daemon("--output-cap", "1M", "--max-running", "3", f"--host=a.test={NEAR}")


@pytest.fixture
def api(daemon):
    with Api(daemon) as connection:
        yield connection


def paths(result):
    return [base64.b64decode(change["path"]).decode() for change in result["files"]]


def copies(daemon):
    """How many there are, going by the scratch file that each holds until its VM has ended."""
    count = 0
    for descriptor in Path(f"/proc/{daemon.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += descriptor.readlink().parent == daemon.home / "scratch"
    return count


def test_steps_of_every_kind_are_the_same_and_nothing_is_left(daemon, session, tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/data").write_bytes(os.urandom(600_000))
    (tmp_path / "tree/link").symlink_to("data")
    daemon.sh(session, "hostname | tee /name; cat /run/snapvm/session >&2; exit 3", status=3)
    daemon.sh(session, "sha256sum > /sum", "-i", input=os.urandom(600_000))
    daemon.ctl("file", "write", session, "/a/file", input=os.urandom(300_001))
    daemon.ctl("cp", tmp_path / "tree", f"{session}:/a")
    daemon.ctl("file", "mkdir", session, "/b")
    daemon.ctl("file", "mv", session, "/a/file", "/b/file")
    daemon.ctl("file", "rm", session, "/a", status=1)
    daemon.ctl("exec", session, "--shell", "main", "--", "cd /b; kept=yes")
    daemon.ctl("exec", session, "--shell", "main", "--", "echo $kept $PWD | tee here")
    daemon.ctl("pause", session)

    def state():
        stats = daemon.ctl_json("stats")
        log = daemon.ctl("--json", "log", session).stdout
        return stats["snapshots"], stats["compressedBytes"], stats["indexBytes"], log

    before = state()
    assert verdicts(replay(daemon, session)) == ["SAME"] * 9
    assert verdicts(replay(daemon, session, "--chain")) == ["SAME"] * 9
    assert state() == before
    assert copies(daemon) == 0


def test_a_difference_is_shown_and_can_be_ignored(daemon, session):
    daemon.sh(session, "echo steady")
    daemon.sh(session, f"echo first; echo id=$({RANDOM}) made")
    daemon.sh(session, f"mkdir -p /x/cache; {RANDOM} > /x/cache/a; touch /x/$({RANDOM}).tmp")
    daemon.sh(session, "cat /x/cache/a")
    daemon.sh(session, "touch /later")

    text = daemon.ctl("replay", session, "--to", 4, status=1).text
    assert text.endswith("2 same, 2 different, 0 not comparable; the first difference is at step 2")
    for wanted in ("stdout, line 2:", "recorded: 'id=", "/x/cache/a: content", "only on record"):
        assert wanted in text

    # A chain carries a difference on, but counts a file only against the step that changed it.
    chain = replay(daemon, session, "--chain", "--from", 3, status=1)
    assert verdicts(chain) == ["DIFFERENT", "DIFFERENT", "SAME"]
    assert "/x/cache/a" in paths(chain[3]) and not paths(chain[4]) and chain[4]["outputs"]

    noise = ["--ignore-output=[0-9a-f]{32}", "--ignore-path=cache", "--ignore-path=/x/*.tmp"]
    assert verdicts(replay(daemon, session, "--from", 2, "--to", 3, *noise)) == ["SAME"] * 2


def test_the_copy_has_the_recorded_time_and_a_limit_on_its_own(daemon, session):
    start = int(time.time())
    daemon.sh(session, f"now=$(date +%s); [ $now -ge {start} -a $now -lt {start + 8} ]")
    daemon.sh(session, "sleep 3")
    (step,) = replay(daemon, session, "--from", 2, "--timeout", "500ms", status=1).values()
    assert step["result"] == {"recorded": "exit 0", "replayed": "still running after 500ms"}
    time.sleep(max(0, start + 8 - time.time()))
    assert verdicts(replay(daemon, session, "--to", 1)) == ["SAME"]


def test_a_terminal_gets_its_keys_its_size_and_its_signal_again(daemon, api, session):
    script = b"echo name?; read a; stty size > /$a; trap 'echo bye; exit 5' TERM; echo set; "
    spec = {"argv": [b"sh", b"-c", script + b"while :; do read b; done"]}
    updates = api.Exec(session=session, spec=spec | {"terminal": {"rows": 24, "columns": 80}})
    target = {"session": session, "command_id": next(updates).started.command.id}

    def expect(text):
        seen = b""
        while text not in seen:
            seen += next(updates).output.data

    expect(b"name?\r\n")
    api.ResizeTerminal(**target, size={"rows": 50, "columns": 132})
    api.WriteInput(**target, data=b"size\n")
    expect(b"set\r\n")
    api.SignalCommand(**target, signal=15)
    assert list(updates)[-1].ended.command.exit.status == 5
    assert verdicts(replay(daemon, session)) == ["SAME", "OVERLAPPED"]


def test_detached_commands_and_what_depends_on_them(daemon, api, session):
    def run_to_end(script):
        command = daemon.sh(session, script, "-d").text
        daemon.ctl("attach", session, command)

    run_to_end("sleep 1; echo done | tee /done")
    run_to_end(f"sleep 1; {RANDOM} > /random")
    spec = {"argv": [b"sh", b"-c", b"echo up; read a; sleep 2; echo $a > /said; sleep 600"]}
    started = next(api.Exec(session=session, spec=spec | {"open_input": True}, detach=True)).started
    target = {"session": session, "command_id": started.command.id}
    api.WriteInput(**target, data=b"hello\n")
    wait_until(lambda: daemon.ctl("file", "read", session, "/said", status=None).stdout, "the file")
    time.sleep(1)
    assert daemon.sh(session, "cat /said").stdout == b"hello\n"
    api.SignalCommand(**target, signal=9)

    results = replay(daemon, session, status=1)
    assert verdicts(results) == ["SAME", "DIFFERENT", "SAME", "SAME", "SAME"]
    assert paths(results[2]) == ["/random"]
    assert "ran on" in results[3]["notes"][0]


def test_a_step_that_cannot_be_compared_says_why(daemon, session):
    waiting = daemon.popen("exec", session, "-i", "--", "sh", "-c", "echo up; cat")
    assert waiting.stdout.readline() == b"up\n"
    daemon.sh(session, "true")
    assert verdicts(replay(daemon, session)) == ["UNFINISHED", "OVERLAPPED"]
    waiting.communicate()
    daemon.ctl("file", "write", session, "/large", input=bytes(2 * MIB))
    daemon.sh(session, "touch /four")
    daemon.ctl("rewind", session, f"{session}@0")
    daemon.sh(session, "touch /six")
    daemon.sh(session, "ls /six")
    daemon.ctl("set", session, "--snapshots", "on-request")
    daemon.sh(session, "touch /nine")
    daemon.sh(session, "ls /nine")
    daemon.ctl("snapshot", "rm", f"{session}@3")

    results = replay(daemon, session)
    assert verdicts(results) == [
        *("OVERLAPPED", "OVERLAPPED", "INPUT_NOT_ON_RECORD", "NO_SNAPSHOT", "NOTHING_TO_RUN"),
        *("SAME", "SAME", "NOTHING_TO_RUN", "NO_SNAPSHOT", "NO_SNAPSHOT"),
    ]
    assert results[1]["notes"] == ["it overlapped step 2"]
    assert "try --chain" in results[10]["notes"][0]
    chain = replay(daemon, session, "--chain", "--from", 5)
    assert verdicts(chain)[1:3] == ["SAME", "SAME"]
    assert "the rest is the same" in chain[10]["notes"][0]


def test_what_could_be_compared_only_in_part_is_not_called_the_same(daemon, session):
    daemon.sh(session, "yes 0123456789abcdef0123456789abcdef | head -c 3000000")
    ext4_magic = 1080
    spoil = f"printf xx | dd of=/dev/vda bs=1 seek={ext4_magic} conv=fsync 2>/dev/null"
    daemon.sh(session, f"{RANDOM} > /random; sync; {spoil}")
    assert verdicts(replay(daemon, session)) == ["OUTPUT_NOT_ON_RECORD", "FILES_UNREADABLE"]


def test_no_effect_on_the_outside_is_repeated(daemon, session, tmp_path):
    (tmp_path / "page").write_text("hello\n")
    with serving() as start:
        site = start(Site(tmp_path))
        grant(daemon, session, "a.test", site)
        daemon.sh(session, f"wget -qO /page http://a.test:{site.port}/page")
        daemon.sh(session, f"wget -qO- http://refused.test:{site.port}/page", status=1)
        daemon.sh(session, "cat /page")
        for flags in ([], ["--chain"]):
            results = replay(daemon, session, "--from", 3, *flags)
            assert verdicts(results) == ["NEEDED_NETWORK", "SAME", "SAME"]
            assert "tried the network" in results[4]["notes"][0]
        assert site.connections == 1


def test_an_auditor_replays_a_removed_fork_within_its_quota(daemon, session):
    daemon.sh(session, "echo parent > /from")
    fork = daemon.ctl("fork", session).text
    for _ in range(3):
        daemon.sh(fork, "hostname; cat /from")
    fork_id = daemon.ctl_json("show", fork)["id"]
    daemon.ctl("rm", fork)

    def token(name, *flags):
        return {"SNAPVM_TOKEN": daemon.ctl("token", "create", name, *flags).text}

    auditor = token("one", "--role", "auditor", "--max-sessions", 1)
    assert verdicts(replay(daemon, fork_id, "--jobs", 3, env=auditor)) == ["SAME"] * 3
    assert fork.encode() in daemon.ctl("play", fork_id, "--speed", "max", env=auditor).stdout
    small = token("small", "--role", "auditor", "--max-memory", "128M")
    assert b"quota" in daemon.ctl("replay", fork_id, env=small, status=1).stderr
    stranger = token("stranger")
    for command in ("play", "replay"):
        assert b"no session" in daemon.ctl(command, fork_id, env=stranger, status=1).stderr


def test_an_imported_session_plays_and_replays_elsewhere(daemon, session, new_daemon, tmp_path):
    daemon.sh(session, "hostname; tee /typed", "-i", input=b"input\n" * 100)
    daemon.ctl("file", "write", session, "/file", input=os.urandom(10_000))
    daemon.sh(session, RANDOM)
    daemon.ctl("audit", "export", session, "-o", tmp_path / "bundle")
    other = new_daemon(image=None)
    imported = other.ctl("audit", "import", tmp_path / "bundle").text.splitlines()[0]
    assert verdicts(replay(other, imported, status=1)) == ["SAME", "SAME", "DIFFERENT"]
    shown = ("--speed", "max", "--input")
    played = daemon.ctl("play", session, *shown)
    assert "tee /typed" in played.text and other.ctl("play", imported, *shown) == played


def test_a_copy_ends_when_its_client_goes_away(daemon, session):
    daemon.sh(session, "sleep 600", "--timeout", "6s", status=124)
    daemon.ctl("pause", session)
    client = daemon.popen("replay", session)
    wait_until(lambda: copies(daemon) == 1, "a copy")
    client.kill()
    wait_until(lambda: copies(daemon) == 0, "its end", timeout=5)


def test_wrong_requests_are_refused_by_name(daemon, session):
    def refusal(*flags, status=1):
        return daemon.ctl("replay", session, *flags, status=status).stderr

    assert daemon.ctl("replay", session).text == "0 same, 0 different, 0 not comparable"
    assert b"no step 5" in refusal("--from", 5)
    assert b"'(a' is not a regular expression" in refusal("--ignore-output", "(a")
    assert b"is empty" in refusal("--ignore-path", "")
    assert b"--jobs" in refusal("--jobs", 17, status=2)
    assert b"timeout" in refusal("--timeout", "2d")
