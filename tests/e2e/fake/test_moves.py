"""Who owns a session that two daemons share, through a real S3 server."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from buckets import Fault, Minio
from harness import wait_until
from hosts import Hosts, await_arrival, error_of, hand_over, item_of, remote_of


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
