"""The volume that holds the home fills up."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from guests import state
from harness import die_with_parent

MIB = 1 << 20


@pytest.fixture
def small_volume(tmp_path):
    """A tmpfs in another process's mount namespace, so that nothing is mounted here."""
    script = 'mount -t tmpfs -o size=400M none "$0" && echo mounted && exec cat'
    with subprocess.Popen(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        preexec_fn=die_with_parent,
    ) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield Path(f"/proc/{holder.pid}/root{tmp_path}")


def test_a_full_volume_fails_the_call_and_loses_nothing(new_daemon, small_volume):
    daemon = new_daemon(start=False)
    daemon.home = Path(shutil.copytree(daemon.home, small_volume / "home"))
    daemon.start()
    session, other = daemon.create(), daemon.create()
    filler = small_volume / "filler"
    with filler.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(small_volume).free - 10 * MIB)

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
