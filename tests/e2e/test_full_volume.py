"""The volume that holds the home fills up."""

import os
import shutil
from pathlib import Path

import pytest

from callers import agent_of
from guests import ADDER, add, state
from harness import wait_until

MIB = 1 << 20


@pytest.fixture
def daemon(new_daemon, small_volume):
    daemon = new_daemon(start=False)
    daemon.home = Path(shutil.copytree(daemon.home, small_volume / "home"))
    daemon.start()
    return daemon


def fill(volume, free_bytes):
    filler = volume / f"filler-{len(list(volume.iterdir()))}"
    with filler.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(volume).free - free_bytes)
    return filler


def test_a_full_volume_fails_the_call_and_loses_nothing(daemon, small_volume):
    session, other = daemon.create(), daemon.create()
    filler = fill(small_volume, 10 * MIB)

    # More than an overlay keeps in memory before it spills.
    write = "yes data | head -c 20000000 > /file; md5sum < /file"
    written = daemon.sh(session, write, status=125)
    assert b"is full" in written.stderr
    assert b"is full" in daemon.ctl("pause", session, status=1).stderr
    assert state(daemon, session) == "RUNNING"
    assert daemon.ctl_json("snapshot", "ls", session)["snapshots"] == []
    daemon.ctl("rm", other)

    filler.unlink()
    daemon.ctl("pause", session)
    assert daemon.ctl_json("show", f"{session}@1")["state"] == "DONE"
    daemon.restart()
    daemon.ctl("resume", session)
    read = "echo 3 > /proc/sys/vm/drop_caches; md5sum < /file"
    assert daemon.sh(session, read).stdout == written.stdout


def test_rm_and_gc_work_on_a_volume_that_others_have_filled_to_its_last_block(daemon, small_volume):
    session, large = daemon.create(), daemon.create()
    daemon.sh(session, ADDER)
    pid, _ = add(daemon, session, 1)
    # Step by step, so that the pages of the two lie in the same files.
    for number in range(4):
        daemon.sh(large, f"dd if=/dev/urandom of=/data{number} bs=1M count=45")
        daemon.sh(session, "dd if=/dev/urandom of=/data bs=1M count=1")
    fill(small_volume, 0)

    assert b"is full" in daemon.sh(session, "true", status=125).stderr
    assert b"is full" in daemon.ctl("pause", session, status=1).stderr
    daemon.ctl("fsck")
    daemon.ctl("snapshot", "rm", f"{large}@1")
    daemon.ctl("rm", large)
    fill(small_volume, 0)  # Whoever filled it goes on.
    daemon.ctl("purge", large)
    collected = daemon.ctl_json("gc")
    assert int(collected["deletedBytes"]) > 180 * MIB > 10 * int(collected["wasteBytes"])
    assert add(daemon, session, 1) == (pid, 2)
    daemon.ctl("fsck", "--read-data")


def test_a_session_that_fills_the_volume_goes_on_after_its_old_snapshots_expire(
    daemon, small_volume
):
    session = daemon.create()
    daemon.sh(session, ADDER + "mkdir -p /mnt; mount -t tmpfs none /mnt")
    pid, _ = add(daemon, session, 1)
    fill(small_volume, 420 * MIB)
    write = "dd if=/dev/urandom of=/mnt/data bs=1M count=60 conv=notrunc; md5sum < /mnt/data"
    results = (daemon.sh(session, write, status=None) for _ in range(10))
    failed = next(result for result in results if result.status != 0)
    assert failed.status == 125 and b"is full" in failed.stderr

    daemon.ctl("gc", "--max-snapshots", "1")
    assert add(daemon, session, 1) == (pid, 2)
    daemon.restart()
    assert daemon.sh(session, "md5sum < /mnt/data").stdout == failed.stdout
    daemon.ctl("fsck", "--read-data")


def test_a_guest_that_writes_more_than_memory_holds_waits_for_room(daemon, small_volume):
    session = daemon.create()
    daemon.sh(session, ADDER)
    pid, _ = add(daemon, session, 1)
    filler = fill(small_volume, 200 * MIB)

    write = "dd if=/dev/zero of=/file bs=1M count=450 conv=fsync 2>/dev/null && echo written"
    assert b"disk is waiting for room" in daemon.sh(session, write, status=125).stderr
    assert b"is full" in daemon.sh(session, "true", status=125).stderr
    assert b"is full" in daemon.ctl("pause", session, status=1).stderr
    assert state(daemon, session) == "RUNNING"

    filler.unlink()
    [command] = daemon.ctl_json("ps", session)["commands"]
    attach = ("attach", session, command["id"])
    wait_until(lambda: daemon.ctl(*attach, status=None).text == "written", "the write to end")
    assert add(daemon, session, 1) == (pid, 2)
    assert daemon.sh(session, "stat -c %s /file").text == str(450 * MIB)


def test_writes_that_wait_for_a_snapshot_say_so_if_there_is_no_room_for_one(daemon, small_volume):
    agent = agent_of(daemon, "writer", "--max-bytes", "1G")
    session = agent.create()
    fill(small_volume, 200 * MIB)
    write = "dd if=/dev/urandom of=/file bs=1M count=800 iflag=fullblock oflag=direct"
    assert b"disk is waiting for room" in agent.sh(session, write, status=125).stderr


def test_a_session_whose_disk_waits_can_be_removed(daemon, small_volume):
    session = daemon.create()
    fill(small_volume, 200 * MIB)
    with Path("/dev/zero").open("rb") as endless:
        upload = daemon.popen("file", "write", session, "/file", stdin=endless)
        assert b"is full" in upload.communicate(timeout=120)[1]
    assert state(daemon, session) == "RUNNING"
    daemon.ctl("rm", session)
    daemon.restart()


def test_rm_on_a_full_volume_says_that_it_took_no_last_snapshot(daemon, small_volume):
    session = daemon.create()
    filler = fill(small_volume, 0)
    assert b"with no last snapshot: the volume" in daemon.ctl("rm", session).stderr
    assert "is full" in daemon.ctl_json("show", session)["lastSnapshotFailure"]
    assert "with no last snapshot" in daemon.ctl("log", session).text
    filler.unlink()
    daemon.ctl("audit", "verify", session)
