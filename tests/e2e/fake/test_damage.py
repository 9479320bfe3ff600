"""A store whose log or files are harmed, and where a backup may go."""

import pytest

PAGE = 4096


def test_a_store_opens_after_a_power_cut_and_not_after_damage_to_its_log(new_daemon):
    daemon = new_daemon()
    session = daemon.create()
    daemon.sh(session, "echo acknowledged > /note")
    daemon.kill()
    log = max(daemon.home.glob("store/*.log"))
    synced = log.read_bytes()

    log.write_bytes(synced[:-100] + bytes(100 + PAGE))
    assert daemon.launch().wait(60) == 1
    daemon.process = None
    assert "has changed before its last sync" in daemon.log()

    # The start of a batch, whose last blocks never reached the disk.
    log.write_bytes(synced + b"\x12\x34\x56\x78\x00\x10\x01" + b"begun" * 100 + bytes(3 * PAGE))
    daemon.start()
    assert daemon.sh(session, "cat /note").text == "acknowledged"
    daemon.ctl("fsck", "--read-data")


def test_gc_deletes_nothing_from_a_store_that_has_lost_a_file(new_daemon):
    daemon = new_daemon()
    files = set(daemon.home.glob("store/*.blob"))
    session = daemon.create()
    for _ in range(3):
        daemon.sh(session, "head -c 1000000 /dev/urandom > /noise")
    daemon.stop()
    for lost in set(daemon.home.glob("store/*.blob")) - files:
        lost.unlink()
    daemon.start()

    before = daemon.ctl_json("stats")
    assert b"snapctl fsck" in daemon.ctl("gc", "--max-snapshots", "1", status=1).stderr
    after = daemon.ctl_json("stats")
    assert (after["snapshots"], after["uniqueBytes"]) == (
        before["snapshots"],
        before["uniqueBytes"],
    )
    assert f"of {session}@1" in daemon.ctl("fsck", status=1).text
    assert daemon.sh(daemon.create(), "echo new").text == "new"


@pytest.mark.parametrize(
    ("place", "cause"),
    [("full", b"is there already"), ("full/file", b"is there already"), ("no/such", b"No such")],
)
def test_a_backup_replaces_nothing(daemon, tmp_path, place, cause):
    (tmp_path / "full").mkdir()
    (tmp_path / "full/file").write_text("mine")
    assert cause in daemon.ctl("backup", tmp_path / place, status=1).stderr
    assert [path.name for path in tmp_path.rglob("*")] == ["full", "file"]
    assert (tmp_path / "full/file").read_text() == "mine"
