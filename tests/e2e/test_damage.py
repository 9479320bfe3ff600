"""fsck on a store whose files have been harmed, and the backup that is the way out."""

import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

from guests import ADDER, add, state
from harness import wait_until

PAGE = 4096


def flip_a_bit_of(daemon, page):
    """In the stopped daemon's files. A random page is stored as it is."""
    [blob] = [path for path in daemon.home.glob("store/*.blob") if page in path.read_bytes()]
    content = bytearray(blob.read_bytes())
    content[content.index(page) + 100] ^= 1
    blob.write_bytes(content)


def harmed_session(daemon, path):
    """A session whose step 2 writes a file, of which one page is then damaged."""
    session = daemon.create()
    daemon.sh(session, "echo early > /early")
    daemon.sh(session, f"dd if=/dev/urandom of={path} bs={PAGE} count=64")
    page = daemon.ctl("file", "read", session, path).stdout[20 * PAGE : 21 * PAGE]
    daemon.stop()
    flip_a_bit_of(daemon, page)
    daemon.start()
    return session


def test_fsck_names_what_is_affected_and_the_rest_goes_on(new_daemon):
    daemon = new_daemon()
    other = daemon.create()
    daemon.sh(other, "echo safe > /note")
    assert "Whole: " in daemon.ctl("fsck", "--read-data").text
    session = harmed_session(daemon, "/data")

    assert "no page read" in daemon.ctl("fsck").text
    report = daemon.ctl("fsck", "--read-data", status=1).text
    assert f"of {session}@2" in report and f"{session}@1" not in report and other not in report
    found = daemon.ctl_json("fsck", "--read-data", status=1)["damage"]
    assert [(each["kind"], each["sessionName"]) for each in found] == [
        ("SESSION", session),
        ("SNAPSHOT", session),  # The step's.
        ("SNAPSHOT", session),  # The pause's.
    ]
    assert daemon.sh(other, "cat /note").text == "safe"

    # Neither the host's reader nor the guest is given the page.
    assert b"damaged" in daemon.ctl("cat", f"{session}@2", "/data", status=1).stderr
    daemon.ctl("resume", session, "--cold")
    read = daemon.sh(session, "cat /data", status=125)
    assert b"its disk could not be read" in read.stderr and len(read.stdout) <= 20 * PAGE
    assert state(daemon, session) == "FAILED"

    daemon.ctl("rewind", session, f"{session}@1")
    assert daemon.sh(session, "cat /early").text == "early"
    found = daemon.ctl_json("fsck", "--read-data", status=1)["damage"]
    daemon.ctl("snapshot", "rm", *(each["snapshot"] for each in found))
    daemon.ctl("gc", "--thorough")
    daemon.ctl("fsck", "--read-data")


def test_a_damaged_page_of_memory_ends_the_guest_and_says_why(new_daemon):
    daemon = new_daemon()
    session = harmed_session(daemon, "/run/data")
    result = daemon.sh(session, "md5sum /run/data", status=125)
    assert result.stdout == b"" and b"could not be read from the store" in result.stderr
    wait_until(lambda: "the store is damaged" in daemon.log(), "the damage to be logged")
    assert state(daemon, session) == "FAILED"
    daemon.ctl("resume", session, "--cold")
    assert daemon.sh(session, "cat /early").text == "early"


def test_a_backup_of_a_busy_daemon_is_a_home_with_all_that_came_before(new_daemon, tmp_path):
    daemon = new_daemon()
    session, busy = daemon.create(), daemon.create()
    daemon.sh(session, ADDER)
    pid, _ = add(daemon, session, 5)
    done = []

    def work():
        while "stop" not in done:
            daemon.sh(busy, f"echo {len(done)} > /count; head -c 1000000 /dev/urandom > /noise")
            done.append(len(done))
            daemon.ctl("gc", "--max-snapshots", "2")

    with ThreadPoolExecutor() as pool:
        worker = pool.submit(work)
        try:
            seen = wait_until(lambda: len(done) > 2 and done[-1], "some steps")
            assert "files" in daemon.ctl("backup", "monday/", cwd=tmp_path).text
        finally:
            done.append("stop")
        worker.result()
    add(daemon, session, 100)
    assert "backup started" in daemon.ctl("audit", "log").text
    backup = tmp_path / "monday"
    assert [path.name for path in tmp_path.iterdir()] == ["monday"]
    assert all(stat.S_IMODE(path.stat().st_mode) & 0o77 == 0 for path in tmp_path.rglob("*"))

    restored = new_daemon(image=None, start=False)
    shutil.copytree(backup, restored.home)
    restored.start()
    restored.ctl("fsck", "--read-data")
    restored.ctl("audit", "verify", session, "--key", daemon.ctl("audit", "key").text)
    assert add(restored, session, 1) == (pid, 6)
    assert int(restored.sh(busy, "cat /count").text) >= seen
