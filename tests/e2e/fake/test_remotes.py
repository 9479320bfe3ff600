"""Remotes: setting them up, and what outages, damage and wrong keys do. The S3 server is real."""

import signal
import threading

import pytest

from buckets import Fault, Minio, Wire, add_remote
from callers import certify
from harness import wait_until
from hosts import FLAGS, Hosts, error_of, hand_over, item_of, refusal_to_add, remote_of


@pytest.fixture(scope="module")
def server():
    with Minio() as running:
        yield running


@pytest.fixture
def hosts(new_daemon, server, tmp_path):
    with Hosts(new_daemon, server, tmp_path) as pair:
        yield pair


def test_a_remote_is_tried_before_it_is_kept(new_daemon, server, tmp_path):
    daemon = new_daemon(*FLAGS, image=None)
    url = server.url("tried")
    assert "there is no remote" in error_of(daemon, "pull", "work")
    wrong = {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    assert "SignatureDoesNotMatch" in refusal_to_add(daemon, url, env=wrong)
    assert "AWS_ACCESS_KEY_ID" in refusal_to_add(
        daemon, url, env={"AWS_ACCESS_KEY_ID": ""}, status=2
    )
    assert "NoSuchBucket" in refusal_to_add(daemon, url.replace("/bucket/", "/other/"))
    for malformed in ("bucket", "file:///etc", f"{url}?x=1", f"{url}/../x", f"{url}/a b"):
        assert "is not a bucket's URL" in refusal_to_add(daemon, malformed)
    assert "hunter2" not in refusal_to_add(daemon, url.replace("//", "//me:hunter2@"))
    server.write("foreign/format", b"something else")
    assert "not snapvm's" in refusal_to_add(daemon, server.url("foreign"))
    server.write("newer/format", b"snapvm bucket 2\n")
    assert "has format 2" in refusal_to_add(daemon, server.url("newer"))
    with Wire(server) as wire:
        wire.fault = lambda _: Fault.IGNORE_CONDITION
        assert "conditional writes" in refusal_to_add(daemon, wire.url("careless"))
        wire.fault = lambda _: Fault.REFUSE
        assert "cannot reach" in refusal_to_add(daemon, wire.url("down"))

    certify(tmp_path, "ca")
    certify(tmp_path, "s3", "ca", "IP:127.0.0.1")
    with Wire(server, tls=(tmp_path / "s3.pem", tmp_path / "s3.key")) as wire:
        assert "certificate" in refusal_to_add(daemon, wire.url("tried"))
        assert not wire.requests
        assert daemon.ctl_json("remote", "ls")["remotes"] == []
        add_remote(daemon, wire.url("tried"), "--ca-file", tmp_path / "ca.pem")

    # The same bucket under another address replaces the first, and under another name is refused.
    endpoint = url.removesuffix("bucket/tried")
    assert b"--key-file" in add_remote(daemon, "S3://bucket/tried/", "--endpoint", endpoint).stderr
    assert "is the remote 'team' already" in refusal_to_add(daemon, url, name="again")
    assert "is another bucket" in refusal_to_add(daemon, server.url("second"))
    daemon.restart()
    assert remote_of(daemon)["url"] == url
    assert daemon.ctl_json("remote", "ls", "team")["items"] == []
    add_remote(daemon, server.url("second"), name="second")
    assert "several remotes" in error_of(daemon, "pull", "work")
    daemon.ctl("remote", "rm", "team", "second")
    assert daemon.ctl("audit", "log").text.count("remote changed") == 5


def test_a_push_outlasts_a_short_outage_and_goes_on_after_a_long_one(hosts):
    a, b, wire = hosts.a, hosts.b, hosts.wire_a
    session = a.create()
    a.sh(session, "echo whole > /note; head -c 40000000 /dev/urandom > /run/several-packs")
    a.ctl("pause", session)

    def packs():
        return [each for each in wire.requests if each.method == "PUT" and each.is_of("packs")]

    def kill_at_third_pack(request):
        if request.is_of("packs") and len(packs()) == 2:
            hosts.server.kill()

    wire.fault = kill_at_third_pack
    assert "cannot reach" in error_of(a, "push", session)
    wire.mend()
    hosts.server.start()
    kept = hosts.files("packs")
    assert len(kept) == 2 and item_of(b, session) == {}
    assert not a.ctl_json("show", session)["released"]

    # Nor does a client that goes away lose what has been sent.
    reached, gone = threading.Event(), threading.Event()
    wire.fault = lambda request: (reached.set() or gone.wait(60)) and None
    client = a.popen("push", session)
    assert reached.wait(60)
    client.send_signal(signal.SIGINT)
    client.wait()
    gone.set()

    troubles = iter([Fault.REFUSE, Fault.LOSE_ANSWER] * 2)
    wire.fault = lambda request: next(troubles, None) if request.is_of("packs") else None
    a.ctl("push", session)
    assert next(troubles, None) is None
    stored = sum(len(hosts.server.read(path)) for path in hosts.files("packs"))
    received = int(b.ctl_json("pull", session, "--wait")["receivedBytes"])
    assert stored < 1.05 * received, "pages were sent twice"
    b.ctl("resume", session)
    assert b.sh(session, "cat /note").text == "whole"


def test_an_agent_cannot_send_a_session_away_nor_be_given_one_past_its_ceiling(hosts):
    a, b = hosts.a, hosts.b
    wide = {"SNAPVM_TOKEN": a.ctl("token", "create", "ci", "--allow", "granted.test").text}
    create = ["create", "--image", "busybox", "--memory", "256M"]
    assert b"only an admin" in a.ctl(*create, "--push-to", "team", env=wide, status=1).stderr
    granted = a.ctl(*create, "--allow", "granted.test", env=wide).text
    plain = a.ctl(*create, env=wide).text
    assert b"only an admin" in a.ctl("set", plain, "--push-to", "team", env=wide, status=1).stderr
    a.ctl("push", granted)
    assert "must first be made here" in error_of(b, "pull", granted)
    narrow = {"SNAPVM_TOKEN": b.ctl("token", "create", "ci").text}
    assert "ceiling of token 'ci'" in error_of(b, "pull", granted)

    # An admin's pause moves with the session.
    held = a.ctl(*create, env=wide).text
    hand_over(held, a, b)
    assert b"only an admin" in b.ctl("resume", held, env=narrow, status=1).stderr

    a.ctl("pause", plain, env=wide)
    a.ctl("push", plain)
    b.ctl("pull", plain)
    b.ctl("resume", plain, env=narrow)
    assert b.sh(plain, "echo mine", env=narrow).text == "mine"

    # What it removes on the host that it has left goes on record, and in time goes altogether.
    a.ctl("rm", plain, env=wide)
    assert f"the released copy of {plain}" in a.ctl("audit", "log").text
    a.restart("--keep-removed", "1s")
    wait_until(lambda: a.ctl("show", plain, status=None).status == 1, "the purge")


def test_a_session_is_owned_through_one_bucket_at_a_time(hosts):
    a, b = hosts.a, hosts.b
    for daemon in (a, b):
        add_remote(daemon, hosts.server.url(f"{hosts.prefix}-second"), name="second")
    session = a.create()
    a.ctl("push", session, "--remote", "team")
    a.ctl("pause", session)
    a.ctl("push", session, "--remote", "second")
    assert a.ctl_json("push", session, "--remote", "team")["item"]["kind"] == "RECORD"
    b.ctl("pull", session, "--remote", "second")
    b.ctl("resume", session)
    a.ctl("rm", session)
    a.ctl("pull", session, "--remote", "team")
    assert "stays as it is" in error_of(a, "resume", session)
    assert b.ctl_json("push", session, "--remote", "team")["item"]["host"] == "beta"
