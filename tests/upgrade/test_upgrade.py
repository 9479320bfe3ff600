"""A home that a release wrote, with real memory, under today's build. See scripts/test-upgrade."""

import contextlib
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

import harness
from guests import ADDER, add, state
from harness import MEMORY, Daemon, wait_until

RELEASE = Path(os.environ["SNAPVM_RELEASE_BUILD_DIR"])


def as_token(secret):
    return {"env": {"SNAPVM_TOKEN": secret}}


def tell_story(daemon):
    """Leaves sessions that were paused, were running, and were removed."""
    daemon.ctl("image", "build", "busybox", "--preset", "busybox")
    story = SimpleNamespace(pids={})
    for name in ("paused", "running", "removed"):
        daemon.create("--name", name, image="busybox")
        daemon.sh(name, ADDER)
        daemon.sh(name, "head -c 3000000 /dev/urandom | tee /run/noise > /noise")
        story.pids[name], _ = add(daemon, name, 5)
    daemon.ctl("snapshot", "running", "--name", "kept")
    add(daemon, "running", 10)
    waiter = "echo before; until [ -e /go ]; do sleep 0.1; done; echo after"
    story.command = daemon.sh("running", waiter, "-d").text
    daemon.ctl("pause", "paused")
    daemon.ctl("rm", "removed")

    daemon.ctl("image", "commit", "paused", "prepared")
    story.secret = daemon.ctl("token", "create", "ci").text
    create = ("create", "--image", "busybox", "--memory", MEMORY, "--name", "tenant")
    daemon.ctl(*create, **as_token(story.secret))
    daemon.sh("tenant", "head -c 30000000 /dev/urandom > /noise", **as_token(story.secret))
    daemon.sh("tenant", "echo once >> /log", "--request-id", "once", **as_token(story.secret))
    story.key = daemon.ctl("audit", "key").text
    story.heads = {name: daemon.ctl_json("show", name)["recordHead"] for name in story.pids}
    return story


@pytest.fixture(scope="module", params=["stop", "kill"])
def upgraded(request):
    """Today's daemon, on a home whose last daemon was the release's and was stopped or killed."""
    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as stack:
        patch.setattr(harness, "SNAPVMD", RELEASE / "bin/snapvmd")
        patch.setattr(harness, "SNAPCTL", RELEASE / "bin/snapctl")
        daemon = stack.enter_context(Daemon(image=None))
        story = tell_story(daemon)
        getattr(daemon, request.param)()
        patch.undo()
        daemon.start()
        yield daemon, story
        print(daemon.log()[-8000:])


def test_the_store_is_whole_and_each_record_verifies(upgraded):
    daemon, story = upgraded
    daemon.ctl("fsck", "--read-data")
    for name, head in story.heads.items():
        daemon.ctl("audit", "verify", name, "--key", story.key, "--head", head)


def test_sessions_resume_with_their_processes_memory_and_files(upgraded):
    daemon, story = upgraded
    assert state(daemon, "paused") == "PAUSED"
    daemon.ctl("resume", "paused")
    assert add(daemon, "paused", 1) == (story.pids["paused"], 6)
    assert add(daemon, "running", 1) == (story.pids["running"], 16)
    daemon.sh("paused", "echo 3 > /proc/sys/vm/drop_caches; cmp /run/noise /noise")


def test_a_command_goes_on_with_each_byte_of_its_output_once(upgraded):
    daemon, story = upgraded
    daemon.sh("running", "touch /go")
    assert daemon.ctl("attach", "running", story.command).stdout == b"before\nafter\n"


def test_old_snapshots_fork_rewind_and_compare(upgraded):
    daemon, story = upgraded
    for ref, name in (("kept", "running"), ("removed", "removed"), ("paused@3", "paused")):
        for fork in daemon.ctl("fork", ref, "-n", 2).text.split():
            assert add(daemon, fork, 2) == (story.pids[name], 7)
            daemon.ctl("rm", fork)
    daemon.ctl("rewind", "running", "running@1")
    assert add(daemon, "running", 3) == (story.pids["running"], 3)
    assert "/noise" in daemon.ctl("diff", "paused@1", "paused@2", "--name-status").text


def test_a_token_goes_on_and_its_retry_does_not_run_twice(upgraded):
    daemon, story = upgraded
    daemon.sh("tenant", "echo once >> /log", "--request-id", "once", **as_token(story.secret))
    assert daemon.sh("tenant", "cat /log", **as_token(story.secret)).text == "once"


def test_a_token_gets_a_quota_above_what_it_has_stored(upgraded):
    daemon, story = upgraded

    def counted():
        token = daemon.ctl_json("whoami", **as_token(story.secret))
        return int(token["usage"]["storedBytes"]) > 30_000_000 and token

    token = wait_until(counted, "the token's use to be counted")
    assert int(token["quota"]["storedBytes"]) > int(token["usage"]["storedBytes"]) + (60 << 20)


def test_a_committed_image_is_for_admins_until_it_is_committed_again(upgraded):
    daemon, story = upgraded
    create = ("create", "--image", "prepared")
    assert (
        b"holds a session's memory"
        in daemon.ctl(*create, status=1, **as_token(story.secret)).stderr
    )
    assert add(daemon, daemon.ctl(*create).text, 1) == (story.pids["paused"], 6)

    images = daemon.ctl_json("image", "ls")["images"]
    [snapshot] = [image["snapshot"] for image in images if image["name"] == "prepared"]
    daemon.ctl("image", "commit", snapshot, "prepared.old", "--with-memory")
    daemon.ctl("image", "rm", "prepared")
    daemon.ctl("image", "commit", snapshot, "prepared")
    daemon.ctl("image", "rm", "prepared.old")
    session = daemon.ctl(*create, **as_token(story.secret)).text
    assert daemon.sh(session, "test ! -e /run/noise && wc -c < /noise").text == "3000000"


def test_a_collection_keeps_all_that_is_needed(upgraded):
    daemon, story = upgraded
    daemon.ctl("purge", "removed")
    assert int(daemon.ctl_json("gc", "--max-snapshots", 1)["deletedBytes"]) > 0
    daemon.restart()
    daemon.ctl("fsck", "--read-data")
    assert add(daemon, daemon.ctl("fork", "kept").text, 1) == (story.pids["running"], 6)
    daemon.ctl("resume", "paused", "--cold")
    assert daemon.sh("paused", "wc -c < /noise").text == "3000000"
    daemon.ctl("audit", "verify", "paused", "--key", story.key, "--head", story.heads["paused"])


def test_a_selector_removes_no_other_session_of_a_daemon_that_still_runs_the_release(monkeypatch):
    monkeypatch.setattr(harness, "SNAPVMD", RELEASE / "bin/snapvmd")
    with Daemon(image=None) as daemon:
        with monkeypatch.context() as patch:
            patch.setattr(harness, "SNAPCTL", RELEASE / "bin/snapctl")
            daemon.ctl("image", "build", "busybox", "--preset", "busybox")
        session = daemon.create(image="busybox")
        daemon.ctl("rm", "--selector", "run=42")
        assert daemon.sessions() == [session]
