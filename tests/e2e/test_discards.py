"""Deleted files give their space back, and a long writer's pages are stored as it goes."""

from harness import wait_until

PAGES_PER_MIB = 256
# Copies of a text of an odd length, so that all the pages differ.
LONG_WRITE = "seq 200000 > /t; cat $(yes /t | head -n 59) > /f; sync"


def stored_pages(daemon):
    return int(daemon.ctl_json("stats")["uniqueBytes"]) // 4096


def last_cost(daemon, session):
    step = daemon.ctl_json("show", session)["lastStep"]
    return daemon.ctl_json("show", f"{session}@{step}")["cost"]["total"]


def test_the_step_that_deletes_files_drops_all_their_blocks(daemon):
    session = daemon.create("--disk", "1T")
    # Every other block is freed, so each takes a discard of its own.
    daemon.sh(
        session,
        """mkdir /d; cd /d; yes | head -c 4m > big.gone
        for i in $(seq 300); do echo gone $i > $i.gone; echo $i > $i.kept; done""",
    )
    daemon.sh(session, "rm /d/*.gone")
    assert int(last_cost(daemon, session)["changedDiskPages"]) >= 4 * PAGES_PER_MIB + 300
    daemon.sh(session, "true")
    assert int(last_cost(daemon, session).get("changedDiskPages", 0)) == 0
    assert daemon.ctl("cat", f"{session}@1", "/d/7.gone").text == "gone 7"
    assert daemon.ctl("cat", f"{session}@2", "/d/7.kept").text == "7"
    changes = daemon.ctl("diff", f"{session}@1", f"{session}@2", "--name-status").text
    assert changes.count("D\t") == changes.count("\t") == 301
    daemon.ctl("rm", session)


def test_blocks_that_are_written_and_freed_within_a_step_are_not_stored(daemon, session):
    daemon.sh(session, "yes | head -c 12m > /f; sync; rm /f")
    assert int(last_cost(daemon, session)["changedDiskPages"]) < 64


def test_a_cold_boot_trims_what_was_freed_without_discards(daemon, session):
    daemon.sh(session, "mount -o remount,nodiscard /; yes | head -c 8m > /f; sync; rm /f")
    assert int(last_cost(daemon, session)["changedDiskPages"]) >= 8 * PAGES_PER_MIB
    daemon.ctl("resume", session, "--cold")
    head = daemon.ctl_json("show", session)["headSnapshot"]
    assert int(daemon.ctl_json("show", head)["cost"]["changedDiskPages"]) >= 8 * PAGES_PER_MIB


def test_a_long_writers_pages_are_stored_before_any_snapshot_and_survive_a_collection(daemon):
    session = daemon.create("--snapshots", "on-request")
    daemon.ctl("gc")
    before = stored_pages(daemon)
    written = daemon.sh(session, f"{LONG_WRITE}; md5sum < /f").text
    wait_until(lambda: stored_pages(daemon) >= before + 64 * PAGES_PER_MIB, "pages in the store")
    daemon.ctl("gc")
    assert stored_pages(daemon) >= before + 64 * PAGES_PER_MIB
    daemon.ctl("snapshot", session, "--name", "written")
    assert int(daemon.ctl_json("show", "written")["cost"]["changedDiskPages"]) >= 72 * PAGES_PER_MIB
    fork = daemon.ctl("fork", "written").text
    assert daemon.sh(fork, "echo 3 > /proc/sys/vm/drop_caches; md5sum < /f").text == written
    daemon.ctl("rm", session, fork)
    daemon.ctl("fsck")


def test_pages_that_were_stored_early_are_only_garbage_after_a_crash(new_daemon):
    daemon = new_daemon()
    session = daemon.create("--snapshots", "on-request")
    daemon.sh(session, "echo before > /f")
    daemon.ctl("snapshot", session)
    daemon.ctl("gc")
    before = stored_pages(daemon)
    daemon.sh(session, LONG_WRITE)
    wait_until(lambda: stored_pages(daemon) >= before + 64 * PAGES_PER_MIB, "pages in the store")
    daemon.kill()
    daemon.start()
    daemon.ctl("gc")
    assert stored_pages(daemon) < before + PAGES_PER_MIB
    daemon.ctl("fsck", "--read-data")
    daemon.ctl("resume", session)
    assert daemon.sh(session, "echo 3 > /proc/sys/vm/drop_caches; cat /f").text == "before"
