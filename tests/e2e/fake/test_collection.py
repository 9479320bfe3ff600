"""Limits on what is kept, and scheduled collections."""

import contextlib

import pytest

from guests import state
from harness import wait_until

MIB = 1 << 20


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    return new_module_daemon("--gc-interval", "never", "--store-memory", "32M")


def steps_with_snapshots(daemon, session):
    snapshots = daemon.ctl_json("snapshot", "ls", session)["snapshots"]
    return [int(snapshot["step"]) for snapshot in snapshots]


def count_steps(daemon, session, count):
    for number in range(1, count + 1):
        daemon.sh(session, f"echo {number} > /count; echo printed {number}")


def test_an_empty_store_is_left_of_one_whose_sessions_and_images_have_gone(new_daemon):
    daemon = new_daemon()
    daemon.sh(daemon.create(), "seq 100000")
    daemon.ctl("rm", *daemon.sessions())
    removed = daemon.ctl_json("ls", "--removed")["sessions"]
    daemon.ctl("purge", *(session["id"] for session in removed))
    daemon.ctl("image", "rm", "busybox")
    assert daemon.ctl_json("gc", "--thorough")["abandonedSnapshots"] == "1"
    stats = daemon.ctl_json("stats")
    assert (stats["snapshots"], stats["uniqueBytes"], stats["indexBytes"]) == ("0", "0", "0")
    wait_until(lambda: int(daemon.ctl_json("stats")["diskBytes"]) < MIB, "the files to shrink")


def test_the_daemon_collects_by_its_own_limits(new_daemon, tmp_path):
    config = tmp_path / "snapvmd.toml"
    config.write_text('max-snapshots = 2\ngc-interval = "1s"\n')
    daemon = new_daemon("--config", config)
    session = daemon.create()
    count_steps(daemon, session, 5)
    wait_until(lambda: steps_with_snapshots(daemon, session) == [4, 5], "a collection")

    # A store that outgrows its size does not wait for the interval.
    for _ in range(2):
        daemon.sh(session, "head -c 20000000 /dev/urandom > /data")
    daemon.flags = ["--max-store", "1M"]
    daemon.restart()
    wait_until(lambda: "what must be kept is more than" in daemon.log(), "a collection")
    assert steps_with_snapshots(daemon, session) == [7]
    assert state(daemon, session) == "PAUSED"
    assert b"what must be kept" in daemon.ctl("gc").stderr
    assert daemon.ctl("gc", "--max-store", "0").stderr == b""


@pytest.mark.parametrize(
    ("flag", "value"), [("--expire-after", "soon"), ("--max-snapshots", "-1"), ("--max-store", "x")]
)
def test_a_wrong_limit_is_refused_by_name(daemon, flag, value):
    assert flag.encode() in daemon.ctl("gc", f"{flag}={value}", status=2).stderr


def test_what_is_purged_leaves_the_files_at_the_next_scheduled_collection(new_daemon):
    daemon = new_daemon()
    keeper, session = daemon.create(), daemon.create()
    daemon.sh(session, "head -c 8192 /dev/urandom > /leaked")
    page = daemon.ctl("file", "read", session, "/leaked").stdout[:4096]
    daemon.sh(keeper, "head -c 60000000 /dev/urandom > /dev/shm/ballast")
    daemon.ctl("rm", session)
    daemon.ctl("gc")

    def traces():
        with contextlib.suppress(FileNotFoundError):
            return [path for path in daemon.home.glob("store/*") if page in path.read_bytes()]
        return ["a file went meanwhile"]

    assert traces()
    daemon.ctl("purge", session)
    daemon.kill()
    daemon.start("--gc-interval", "1s")
    wait_until(lambda: not traces(), "the page to leave the store's files")
    daemon.ctl("fsck", "--read-data")


def test_a_request_id_expires(new_daemon):
    daemon = new_daemon()
    session = daemon.create()

    def append():
        return daemon.sh(session, "echo >> /runs; wc -l < /runs", "--request-id", "same").text

    assert append() == "1"
    daemon.restart()
    assert append() == "1"
    daemon.restart("--keep-request-ids", "1s")
    assert wait_until(lambda: (runs := append()) != "1" and runs, "the id to expire") == "2"
