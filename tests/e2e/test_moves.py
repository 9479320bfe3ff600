"""Sessions that move between two daemons, through a real S3 server."""

import json
import secrets
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from buckets import Fault, Minio
from harness import wait_until
from hosts import Hosts, await_arrival, error_of, hand_over, item_of, remote_of

COUNTER = "echo $$ > /pid; i=0; while :; do i=$((i+1)); echo $i > /n; mv /n /count; sleep 0.2; done"
# No block of a pack is larger, so the daemon asks for more only when it fetches ahead.
BLOCK_BYTES = 132 * 1024


@pytest.fixture(scope="module")
def server():
    with Minio() as running:
        yield running


@pytest.fixture(scope="module")
def hosts(new_module_daemon, server, tmp_path_factory):
    with Hosts(new_module_daemon, server, tmp_path_factory.mktemp("hosts")) as pair:
        yield pair


@pytest.fixture(autouse=True)
def mended_wires(hosts):
    yield
    hosts.wire_a.mend()
    hosts.wire_b.mend()


def count_of(daemon, session):
    return int(daemon.sh(session, "cat /count").text)


def kinds_in_log(daemon, session):
    lines = daemon.ctl("--json", "log", session).stdout.splitlines()
    return [json.loads(line)["kind"] for line in lines]


def test_a_session_goes_there_and_back_with_its_processes_and_its_chain(hosts, tmp_path):
    a, b = hosts.a, hosts.b
    a.create("--name", "work", "--allow", "granted.test", "--label", "team=blue")
    a.sh("work", COUNTER, "-d")
    secret = secrets.token_hex(16)
    a.sh("work", f"echo {secret} > /note; until [ -e /count ]; do sleep 0.1; done; seq 3000")
    a.ctl("snapshot", "work", "--name", "noted")
    pid, count = a.sh("work", "cat /pid").text, count_of(a, "work")
    first_head = a.ctl_json("show", "work")["recordHead"]
    keys = ["--key", a.ctl("audit", "key").text, "--key", b.ctl("audit", "key").text]

    # With all that it would fetch ahead refused, the guest can only be running on what it asks for.
    hosts.wire_b.fault = lambda request: (
        Fault.REFUSE if request.wanted_bytes > BLOCK_BYTES else None
    )
    hand_over("work", a, b, *keys, "--head", first_head)
    b.ctl("resume", "work")
    assert b.sh("work", f"kill -0 {pid} && cat /note").text == secret
    wait_until(lambda: count_of(b, "work") > count, "the counter to go on")
    assert int(remote_of(b)["arriving"]) > 0
    fetched = sum(request.wanted_bytes for request in hosts.wire_b.requests)
    assert fetched < hosts.wire_a.sent_bytes() * 0.8
    hosts.wire_b.mend()
    await_arrival(b)

    assert "granted.test" in b.ctl("policy", "show", "work").text
    assert b.ctl("cat", "noted", "/note").text == secret
    assert b.ctl_json("show", "work")["labels"] == {"team": "blue"}
    assert "owned by the daemon on 'beta'" in error_of(a, "resume", "work")
    assert "owned by the daemon on 'beta'" in error_of(a, "policy", "allow", "work", "more.test")
    assert "released" in error_of(a, "snapshot", "rm", "work@1")

    b.sh("work", "echo from beta > /note")
    b.ctl("snapshot", "rm", "noted")
    b.ctl("snapshot", "work", "--name", "noted")
    b.ctl("policy", "allow", "work", "later.test")
    b.ctl("pause", "work")
    b.ctl("push", "work")
    assert "snapctl pull work" in error_of(a, "resume", "work")
    a.ctl("pull", "work", "--wait")
    a.ctl("resume", "work")
    assert a.sh("work", f"kill -0 {pid} && cat /note").text == "from beta"
    assert a.ctl("cat", "noted", "/note").text == "from beta"
    assert "later.test" in a.ctl("policy", "show", "work").text
    moves = [kind for kind in kinds_in_log(a, "work") if kind in ("RELEASED", "CLAIMED")]
    assert moves == ["RELEASED", "CLAIMED"] * 2

    bundle = tmp_path / "work.bundle"
    a.ctl("audit", "export", "work", "-o", bundle)
    for daemon, subject in ((a, "work"), (b, "work"), (a, bundle)):
        assert daemon.ctl_json("audit", "verify", subject)["intact"]
        daemon.ctl("audit", "verify", subject, *keys, "--head", first_head)
    assert b"not among those given" in a.ctl("audit", "verify", "work", *keys[:2], status=1).stdout
    for daemon in (a, b):
        daemon.ctl("gc")
        daemon.ctl("fsck", "--read-data")
    a.ctl("rm", "work")


def test_a_second_push_after_a_small_step_sends_under_a_mebibyte(hosts):
    a = hosts.a
    session = a.create()
    a.sh(session, "echo 1 > /file")
    a.ctl("push", session)
    a.sh(session, "echo 2 > /file")
    before = hosts.wire_a.sent_bytes()
    pushed = a.ctl_json("push", session)
    assert 0 < hosts.wire_a.sent_bytes() - before == int(pushed["sentBytes"]) < 1 << 20
    assert pushed["snapshots"] == "1"
    assert a.ctl_json("push", session)["sentBytes"] == "0"
    assert a.ctl_json("show", session)["state"] == "RUNNING"

    # The other way, too, only what is lacking travels.
    hosts.b.ctl("pull", session, "--wait")
    a.sh(session, "echo 3 > /file")
    a.ctl("push", session)
    assert 0 < int(hosts.b.ctl_json("pull", session, "--wait")["receivedBytes"]) < 1 << 20
    assert hosts.b.ctl("cat", session, "/file").text == "3"
    a.ctl("rm", session)


def test_of_two_hosts_that_race_for_a_session_one_gets_it(hosts):
    owner, other = hosts.a, hosts.b
    session = owner.create()
    for turn in range(4):
        owner.sh(session, f"echo {turn} >> /turns")
        hand_over(session, owner, other)
        with ThreadPoolExecutor(2) as pool:
            # Neither write goes on until both hosts have found the session free.
            waiting = set()

            def meet(request, wire, waiting=waiting):
                if request.method == "PUT":
                    waiting.add(wire)
                    wait_until(lambda: len(waiting) == 2, "both claims")

            hosts.wire_a.fault = lambda request: meet(request, "a")
            hosts.wire_b.fault = lambda request: meet(request, "b")
            results = list(
                pool.map(lambda each: each.ctl("resume", session, status=None), (owner, other))
            )
        hosts.wire_a.mend()
        hosts.wire_b.mend()
        assert sorted(result.status for result in results) == [0, 1]
        if results[0].status != 0:
            owner, other = other, owner
        assert b"is owned by the daemon on" in b"".join(result.stderr for result in results)
        assert other.ctl_json("show", session)["released"]
    assert owner.sh(session, "cat /turns").text.split() == ["0", "1", "2", "3"]
    owner.ctl("audit", "verify", session)
    owner.ctl("rm", session)


def test_a_fork_needs_no_ownership_and_brings_its_past(hosts):
    a, b = hosts.a, hosts.b
    parent = a.create("--allow", "granted.test")
    a.sh(parent, "echo parent > /note")
    a.ctl("push", parent)
    b.ctl("pull", parent)
    assert "owned by the daemon on 'alpha'" in error_of(b, "resume", parent)

    child = b.ctl("fork", parent).text
    b.sh(child, "echo child >> /note")
    assert "granted.test" in b.ctl("policy", "show", child).text
    a.sh(parent, "echo went on > /note")
    hand_over(child, b, a)
    a.ctl("resume", child)
    assert a.sh(child, "cat /note").text == "parent\nchild"
    assert len(a.ctl_json("audit", "verify", child)["records"]) == 2

    # Its copy is not the other host's to end. A pull brings it back, and then news of its end.
    b.ctl("rm", parent)
    assert b.ctl_json("show", parent)["state"] == "IMPORTED"
    b.ctl("pull", parent)
    assert b.ctl_json("show", parent)["state"] == "PAUSED"
    a.ctl("rm", parent, child)
    a.ctl("push", parent)
    assert "removed by its owner" in error_of(b, "resume", parent)
    b.ctl("pull", parent, "--wait")
    assert b.ctl_json("show", parent)["state"] == "IMPORTED"
    b.ctl("rm", b.ctl("fork", f"{parent}@1").text)
    b.ctl("purge", parent)
    b.ctl("fsck")


def test_a_snapshot_and_an_image_travel_by_themselves(hosts):
    a, b = hosts.a, hosts.b
    session = a.create()
    a.sh(session, "echo one > /note")
    a.ctl("snapshot", session, "--name", "first")
    a.sh(session, "echo two > /note")
    # Two callers who have nothing in common but a name.
    _, stranger = (daemon.ctl("token", "create", "ci").text for daemon in (a, b))
    a.ctl("image", "commit", session, "second", "--with-memory", "--token", "ci")
    a.ctl("image", "commit", session, "files")
    assert a.ctl_json("push", "first")["snapshots"] == "1"
    a.ctl("push", "--image", "second", "busybox", "files")
    assert item_of(b, session)["kind"] == "RECORD"

    assert f"no snapshot '{session}@2'" in error_of(b, "pull", f"{session}@2")
    b.ctl("pull", "first")
    b.ctl("pull", "--image", "second", "busybox", "files")
    as_stranger = {"SNAPVM_TOKEN": stranger}
    refusal = b.ctl("create", "--image", "second", env=as_stranger, status=1)
    assert b"holds a session's memory" in refusal.stderr
    assert (
        b.sh(b.ctl("create", "--image", "files", env=as_stranger).text, "cat /note").text == "two"
    )
    assert b.ctl_json("show", session)["state"] == "IMPORTED"
    made = [b.ctl("fork", "first").text, b.ctl("create", "--image", "second").text]
    assert [b.sh(each, "cat /note").text for each in made] == ["one", "two"]
    assert "no image 'third'" in error_of(b, "pull", "--image", "third")
    assert "no session or snapshot 'third'" in error_of(b, "pull", "third")
    await_arrival(b)
    b.ctl("fsck", "--read-data")
    b.ctl("rm", *made)
    a.ctl("rm", session)


def test_a_name_that_is_taken_is_refused_and_a_read_only_copy_is_not(hosts):
    a, b = hosts.a, hosts.b
    seed = a.create()
    a.ctl("push", seed)
    b.ctl("pull", seed)
    for daemon in (a, b):
        daemon.ctl("fork", seed, "--name", "twin")
        daemon.ctl("pause", "twin")
    twin = a.ctl_json("push", "twin", "--keep")["item"]
    assert twin["kind"] == "OWNED_SESSION" and not a.ctl_json("show", "twin")["released"]
    assert "--read-only" in error_of(b, "pull", "twin")
    b.ctl("pull", "twin", "--read-only")
    assert b.ctl_json("show", twin["id"])["state"] == "IMPORTED"
    a.ctl("rm", seed)


def test_a_session_pushes_itself_through_an_outage_and_a_restart(hosts):
    a, b = hosts.a, hosts.b
    assert "no remote 'nowhere'" in error_of(
        a, "create", "--image", "busybox", "--push-to", "nowhere"
    )
    session = a.create("--push-to", "team")
    a.sh(session, "echo 1 > /file")
    wait_until(lambda: item_of(b, session).get("lastStep") == "1", "the push")

    hosts.wire_a.fault = lambda _: Fault.REFUSE
    a.sh(session, "echo 2 > /file")
    assert "HTTP 503" in wait_until(lambda: remote_of(a)["failure"], "the failure to show")
    a.kill()
    hosts.wire_a.mend()
    a.start()
    wait_until(lambda: item_of(b, session)["lastStep"] == "2", "the push after the restart")

    a.sh(session, "echo 3 > /file")
    a.ctl("pause", session)
    wait_until(lambda: item_of(b, session)["kind"] == "RELEASED_SESSION", "the release")
    b.ctl("pull", session)
    b.ctl("resume", session)
    assert b.sh(session, "cat /file").text == "3"
    fork = b.ctl("fork", session).text
    await_arrival(b)
    b.restart()
    for each in (session, fork):
        assert item_of(a, each)["recordHead"] == b.ctl_json("show", each)["recordHead"]
    b.ctl("set", session, "--push-to", "")
    assert "pushTo" not in b.ctl_json("show", session)["settings"]


def test_a_lost_answer_neither_frees_a_session_twice_nor_strands_it(hosts):
    a, b = hosts.a, hosts.b
    session = a.create()
    a.ctl("pause", session)
    a.ctl("push", session, "--keep")

    def lose_the_write(request):
        if request.method == "PUT" and request.is_of("ledger"):
            return Fault.LOSE_ANSWER
        return None

    # The release arrives, and the host that sent it never learns so.
    hosts.wire_a.fault = lose_the_write
    assert "cannot reach" in error_of(a, "push", session)
    hosts.wire_a.fault = lambda _: Fault.REFUSE
    assert "cannot be claimed" in error_of(a, "resume", session)
    hosts.wire_a.mend()
    b.ctl("pull", session)

    # So does the other host's claim.
    hosts.wire_b.fault = lose_the_write
    assert "cannot be claimed" in error_of(b, "resume", session)
    assert "owned by the daemon on 'beta'" in error_of(a, "resume", session)
    assert "may still have this daemon as the owner" in error_of(b, "rm", session)
    hosts.wire_b.mend()
    b.restart()
    b.ctl("resume", session)

    # A release that never arrives leaves the session with its owner.
    b.ctl("pause", session)
    b.ctl("push", session, "--keep")
    hosts.wire_b.fault = lambda request: Fault.REFUSE if request.method == "PUT" else None
    assert "cannot reach" in error_of(b, "push", session)
    hosts.wire_b.mend()
    assert "owned by the daemon on 'beta'" in error_of(a, "resume", session)
    b.ctl("resume", session)
    b.ctl("audit", "verify", session)
    b.ctl("rm", session)


def newer_qemu(folder):
    """A copy of QEMU that calls itself release 9, and Nehalem "Unknown"."""
    program = Path(shutil.which("qemu-system-x86_64"))
    version = subprocess.check_output([program, "--version"]).split()[3]
    patched = program.read_bytes().replace(b"Nehalem", b"Unknown")
    (folder / "bin").mkdir()
    for name in ("lib", "share"):
        (folder / name).symlink_to(program.parent.parent / name)
    copy = folder / "bin" / program.name
    copy.write_bytes(patched.replace(b"version " + version, b"version 9" + version[1:]))
    copy.chmod(0o755)
    return copy, version.decode()


def test_a_host_that_cannot_run_a_snapshot_says_so_and_boots_its_disk(new_daemon, server, tmp_path):
    qemu, version = newer_qemu(tmp_path)
    with Hosts(new_daemon, server, tmp_path, "--qemu", qemu, "--cpu-model", "Unknown-v1") as hosts:
        a, b = hosts.a, hosts.b
        session = a.create()
        a.sh(session, "echo kept > /note")
        hand_over(session, a, b)
        refusal = error_of(b, "resume", session)
        for part in (f"qemu 9{version[1:]}", f"runs qemu {version}", "'Unknown-v1'", "cold"):
            assert part in refusal
        assert item_of(b, session)["kind"] == "RELEASED_SESSION"
        b.ctl("resume", session, "--cold")
        assert b.sh(session, "cat /note").text == "kept"
        assert item_of(a, session)["host"] == "beta"


def test_a_guest_waits_for_a_page_of_its_disk_that_cannot_be_fetched(hosts):
    a, b = hosts.a, hosts.b
    session = a.create()
    script = "dd if=/dev/urandom of=/far bs=1M count=4 oflag=direct status=none; md5sum < /far"
    digest = a.sh(session, f"{script}; echo 3 > /proc/sys/vm/drop_caches").text
    hosts.wire_b.fault = lambda request: (
        Fault.REFUSE if request.wanted_bytes > BLOCK_BYTES else None
    )
    hand_over(session, a, b)
    # A cold boot needs no memory from the bucket, and leaves the file's pages there.
    b.ctl("resume", session, "--cold")
    command = b.sh(session, "read -r _; md5sum < /far", "-d", "-i").text

    hosts.wire_b.fault = lambda _: Fault.REFUSE
    waiting = b.ctl("attach", session, command, "-i", input=b"go\n", status=125)
    assert b"the guest's disk is waiting for a bucket" in waiting.stderr
    hosts.wire_b.mend()
    wait_until(lambda: b.sh(session, "true", status=None).status == 0, "the disk to go on")
    assert b.ctl("attach", session, command).text == digest
    assert b.sh(session, "dmesg | grep -c 'I/O error'", status=1).text == "0"
    b.ctl("rm", session)
    await_arrival(b)


def test_removing_a_snapshot_does_not_deadlock_with_a_pull_of_its_session(hosts):
    a, b = hosts.a, hosts.b
    session = a.create()
    a.sh(session, "true")
    snapshot = a.ctl_json("show", session)["headSnapshot"]
    hand_over(session, a, b, "--wait")
    b.ctl("resume", session)
    b.ctl("pause", session)
    b.ctl("push", session)

    # The pull has the session's record while it fetches entries, and then wants each snapshot.
    fetching = threading.Event()

    def stall(request):
        if request.method == "GET" and request.wanted_bytes > 0:
            fetching.set()
            time.sleep(1)

    hosts.wire_a.fault = stall
    pull = a.popen("pull", session)
    assert fetching.wait(60)
    removal = a.popen("snapshot", "rm", snapshot)
    assert (pull.wait(60), removal.wait(60)) == (0, 1)
    await_arrival(a)
