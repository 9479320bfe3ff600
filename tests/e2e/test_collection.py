"""Retention, holds and gc, under running guests."""

import hashlib
import json
import os
import subprocess

import pytest

from guests import ADDER, add
from harness import wait_until

MIB = 1 << 20
COLD_SUM = "echo 3 > /proc/sys/vm/drop_caches; md5sum < /data"


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    return new_module_daemon("--gc-interval", "never", "--store-memory", "32M")


def allocated_bytes(daemon):
    used = subprocess.run(["du", "-sB1", daemon.home], capture_output=True, check=False).stdout
    return int(used.split()[0])


def steps_with_snapshots(daemon, session):
    snapshots = daemon.ctl_json("snapshot", "ls", session)["snapshots"]
    return [int(snapshot["step"]) for snapshot in snapshots]


def count_steps(daemon, session, count):
    for number in range(1, count + 1):
        daemon.sh(session, f"echo {number} > /count; echo printed {number}")


def test_removing_all_but_one_of_twenty_snapshots_frees_the_disk_while_a_fork_starts(new_daemon):
    daemon = new_daemon()
    session = daemon.create("--snapshots", "on-request")
    sums = []
    for number in range(20):
        write = "dd if=/dev/urandom of=/data bs=1M count=20; md5sum < /data"
        sums.append(daemon.sh(session, write).stdout)
        daemon.ctl("snapshot", session, "--name", f"n{number}")
    daemon.ctl("rm", session)
    daemon.ctl("snapshot", "rm", *(f"n{number}" for number in range(20) if number != 7))
    before = allocated_bytes(daemon)

    collecting = daemon.popen("--json", "gc")
    fork = daemon.ctl("fork", "n7").text
    result, errors = collecting.communicate()
    assert collecting.returncode == 0, errors
    # Freed pages of the guest's memory hold a few earlier versions of the file.
    assert int(json.loads(result)["deletedBytes"]) > 200 * MIB
    wait_until(lambda: allocated_bytes(daemon) < before - 200 * MIB, "the files to shrink")
    assert daemon.sh(fork, COLD_SUM).stdout == sums[7]
    assert hashlib.md5(daemon.ctl("cat", "n7", "/data").stdout).hexdigest() in sums[7].decode()
    daemon.ctl("fsck", "--read-data")


def test_expired_steps_keep_their_record_and_say_what_became_of_them(daemon, session, tmp_path):
    count_steps(daemon, session, 6)
    daemon.ctl("pause", daemon.ctl("fork", f"{session}@2").text)
    daemon.ctl("image", "commit", f"{session}@3", "third", "--with-memory")

    dry = daemon.ctl("gc", "--max-snapshots", "2", "--dry-run").text
    assert "Would expire  2 snapshots" in dry and f"2 of {session}" in dry
    assert steps_with_snapshots(daemon, session) == [1, 2, 3, 4, 5, 6]
    assert "Expired  2 snapshots" in daemon.ctl("gc", "--max-snapshots", "2").text
    assert steps_with_snapshots(daemon, session) == [2, 3, 5, 6]

    assert b"has expired" in daemon.ctl("fork", f"{session}@4", status=1).stderr
    assert "(expired 2" in daemon.ctl("show", f"{session}@4").text
    line = daemon.ctl("log", session, "--kind", "snapshots").text.splitlines()[-1]
    assert (
        "expired" in line and "local" in line and "2 of steps 1 to 4: beyond the latest 2" in line
    )
    assert (
        b"printed 4" in daemon.ctl("play", session, "--from", 4, "--to", 4, "--speed", 1000).stdout
    )
    daemon.ctl("audit", "export", session, "-o", tmp_path / "bundle")
    for subject in ([session, "--pages"], [tmp_path / "bundle"]):
        verdict = daemon.ctl("audit", "verify", *subject).text
        assert "(2 expired)" in verdict and "by an expiry that is on record" in verdict
    daemon.ctl("audit", "report", session, "-o", tmp_path / "report.html")
    assert "beyond the latest 2" in (tmp_path / "report.html").read_text()

    found = daemon.ctl_json("bisect", session, "--", "sh", "-c", "! grep [56] /count")
    assert found["suspectSteps"] == ["4", "5"]
    assert not {"1", "4"} & {check["step"] for check in found["checks"]}

    daemon.ctl("image", "rm", "third")
    daemon.ctl("gc", "--expire-after", "1ms")
    assert steps_with_snapshots(daemon, session) == [2, 6]
    daemon.ctl("rewind", session, f"{session}@2")
    assert daemon.sh(session, "cat /count").text == "2"


def test_a_hold_keeps_everything_until_it_is_released(daemon, session):
    count_steps(daemon, session, 3)
    daemon.ctl("audit", "hold", session, "--reason", "case \x1b[31m7")
    listed = daemon.ctl("audit", "holds").text
    assert session in listed and r"case \x1b[31m7" in listed
    daemon.ctl("rm", session)
    daemon.ctl("gc", "--expire-after", "1ms")
    assert b"audit hold" in daemon.ctl("snapshot", "rm", f"{session}@1", status=1).stderr
    assert b"audit hold" in daemon.ctl("purge", session, status=1).stderr
    assert daemon.ctl("cat", f"{session}@1", "/count").text == "1"

    daemon.ctl("audit", "release", session)
    assert b"had no hold" in daemon.ctl("audit", "release", session).stderr
    log = daemon.ctl("audit", "log").text
    assert "hold placed" in log and log.count("hold released") == 1
    daemon.ctl("gc", "--expire-after", "1ms")
    assert steps_with_snapshots(daemon, session) == [3]
    daemon.ctl("audit", "verify", session)
    daemon.ctl("purge", session)


def test_what_no_record_names_yet_outlasts_a_collection(daemon, session):
    """The memory that a guest started from, a running command's output, and half an upload."""
    daemon.sh(
        session, ADDER + "head -c 15000000 /dev/urandom > /run/held; md5sum < /run/held > /sum"
    )
    pid, _ = add(daemon, session, 5)
    daemon.ctl("pause", session)
    daemon.ctl("resume", session)
    add(daemon, session, 1)
    daemon.ctl("set", session, "--snapshots", "on-request")
    script = "seq 1 600000; touch /printed; until [ -e /go ]; do sleep 0.1; done"
    command = daemon.ctl("exec", session, "-d", "--", "sh", "-c", script).text
    daemon.sh(session, "until [ -e /printed ]; do sleep 0.1; done")
    upload = daemon.popen("file", "write", session, "/data")
    data = os.urandom(24 * MIB)
    upload.stdin.write(data[: 20 * MIB])

    assert int(daemon.ctl_json("gc", "--max-snapshots", "1")["expiredSnapshots"]) >= 3
    upload.communicate(data[20 * MIB :])
    assert upload.returncode == 0
    daemon.sh(session, "touch /go; md5sum < /run/held | cmp - /sum")
    assert add(daemon, session, 1) == (pid, 7)
    expected = "".join(f"{number}\n" for number in range(1, 600001)).encode()
    assert daemon.ctl("attach", session, command).stdout == expected
    daemon.ctl("fsck", "--read-data")

    # With the guest goes its need for the tree that it was restored from.
    daemon.ctl("gc")
    daemon.ctl("rm", session)
    assert int(daemon.ctl_json("gc")["deletedObjects"]) > 0
