"""Sessions that move between two daemons, through a real S3 server."""

import json
import secrets
import shutil
import subprocess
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
    assert 0 < fetched < hosts.wire_a.sent_bytes() * 0.8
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


def newer_qemu(directory):
    """A copy of QEMU that calls itself release 9, and Nehalem "Unknown"."""
    program = Path(shutil.which("qemu-system-x86_64"))
    version = subprocess.check_output([program, "--version"]).split()[3]
    patched = program.read_bytes().replace(b"Nehalem", b"Unknown")
    (directory / "bin").mkdir()
    for name in ("lib", "share"):
        (directory / name).symlink_to(program.parent.parent / name)
    copy = directory / "bin" / program.name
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
    assert b.sh(session, "dmesg | grep -q vda && dmesg | grep -c 'I/O error'", status=1).text == "0"
    b.ctl("rm", session)
    await_arrival(b)
