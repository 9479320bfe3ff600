"""Remotes: setting them up, and what outages, damage and wrong keys do. The S3 server is real."""

import secrets

import pytest

from buckets import Fault, Minio, add_remote
from harness import wait_until
from hosts import FLAGS, Hosts, await_arrival, error_of, hand_over, refusal_to_add, remote_of


@pytest.fixture(scope="module")
def server():
    with Minio() as running:
        yield running


@pytest.fixture
def hosts(new_daemon, server, tmp_path):
    with Hosts(new_daemon, server, tmp_path) as pair:
        yield pair


def test_only_the_buckets_key_opens_it_and_nothing_readable_is_sent(hosts, tmp_path):
    a, b, server = hosts.a, hosts.b, hosts.server
    url, key = server.url(hosts.prefix), hosts.key_file.read_text().strip()
    b.ctl("remote", "rm", "team")
    other = tmp_path / "other.key"
    other.write_text(secrets.token_hex(32))
    assert "key is not the bucket's" in refusal_to_add(b, url, "--key-file", other)
    assert "is encrypted" in refusal_to_add(b, url)
    other.write_text(key[:-1])
    assert "64 hexadecimal digits" in refusal_to_add(b, url, "--key-file", other)
    other.write_text(f"\ufeff {key.upper()}\r\n")
    add_remote(b, url, "--key-file", other)

    # Noise does not compress, so it would stand in a pack as it is. It does in one with no key.
    noise = secrets.token_bytes(1 << 20)
    session = a.create()
    a.ctl("cp", "-", f"{session}:/noise", input=noise)
    a.ctl("push", session)
    add_remote(a, server.url("plain"), name="plain")
    assert "not encrypted" in refusal_to_add(b, server.url("plain"), "--key-file", other, name="p")
    a.ctl("push", session, "--remote", "plain")
    samples = [noise[at : at + 64] for at in range(0, len(noise), 1 << 16)]
    for prefix, readable in ((hosts.prefix, False), ("plain", True)):
        content = b"".join(server.read(path) for path in server.files(prefix))
        assert any(sample in content for sample in samples) == readable
    sizes = [len(server.read(path)) for path in hosts.files("packs")]
    assert sum(sizes) / len(sizes) > 2 << 20
    b.ctl("pull", session)
    assert b.ctl("cat", session, "/noise").stdout == noise
    for text in (a.log(), a.ctl("--json", "remote", "ls").text, a.ctl("audit", "log").text):
        assert key not in text


def test_a_damaged_pack_is_named_never_reaches_a_guest_and_can_be_mended(hosts):
    a, b, server = hosts.a, hosts.b, hosts.server
    session = a.create()
    a.ctl("push", session)
    before = set(hosts.files("packs"))
    noise = secrets.token_bytes(1 << 20)
    a.ctl("cp", "-", f"{session}:/noise", input=noise)
    a.ctl("pause", session)
    a.ctl("push", session)
    (pack,) = set(hosts.files("packs")) - before
    whole = server.read(pack)
    server.write(pack, bytes(byte ^ (at % 4096 == 99) for at, byte in enumerate(whole)))

    name = pack.removeprefix(f"{hosts.prefix}/")
    assert f"{name} fails its check" in error_of(b, "pull", session, "--wait")
    assert name in remote_of(b)["failure"]
    assert name in error_of(b, "resume", session)
    assert name in error_of(b, "cat", session, "/noise")
    assert b.ctl("cat", f"{session}@0", "/etc/passwd").stdout
    assert "still arriving" in error_of(b, "remote", "rm", "team")
    server.delete(pack)
    assert f"{name} is missing" in error_of(b, "pull", session, "--wait")

    # Even what was given up can be had once the bucket is mended.
    b.ctl("remote", "rm", "team", "--force")
    assert session.encode() in b.ctl("fsck", status=1).stdout
    a.ctl("push", session, "--repair")
    add_remote(b, server.url(hosts.prefix), "--key-file", hosts.key_file)
    b.ctl("pull", session, "--repair", "--wait")
    assert remote_of(b)["failure"] == ""
    b.ctl("resume", session)
    assert b.sh(session, "cat /noise").stdout == noise
    b.ctl("fsck", "--read-data")


def test_a_damaged_record_or_ledger_is_refused_and_leaves_nothing(hosts, new_daemon):
    a, b, server = hosts.a, hosts.b, hosts.server
    session = a.create()
    a.ctl("push", session)
    stranger = ["--key", b.ctl("audit", "key").text]
    assert "not among those given" in error_of(b, "pull", session, *stranger)
    (segment,) = hosts.files("records")
    server.write(segment, server.read(segment)[:-1])
    assert "records/" in error_of(b, "pull", session)
    assert b.sessions() == [] and remote_of(b)["arriving"] == "0"
    a.ctl("push", session, "--repair")
    b.ctl("pull", session, "--wait")

    first, *_, last = hosts.files("ledger")
    server.delete(last)
    assert "is missing" in error_of(a, "push", session)
    server.delete(first)
    newcomer = new_daemon(*FLAGS, image=None)
    add_remote(newcomer, server.url(hosts.prefix), "--key-file", hosts.key_file)
    assert "ledger/0000000000000001 is missing" in error_of(newcomer, "pull", session)


def test_what_is_still_arriving_survives_a_collection_a_crash_and_an_outage(hosts):
    a, b, wire = hosts.a, hosts.b, hosts.wire_b
    session = a.create()
    noise = secrets.token_bytes(4 << 20)
    a.ctl("cp", "-", f"{session}:/noise", input=noise)
    wire.fault = lambda request: Fault.REFUSE if request.wanted_bytes > 132 << 10 else None
    hand_over(session, a, b)
    b.ctl("resume", session)
    b.sh(session, "echo on beta > /note")

    # The snapshots that were pulled go, and the one that stands on their pages stays.
    b.sh(session, "true")
    assert int(b.ctl_json("gc", "--max-snapshots", "1")["expiredSnapshots"]) >= 2
    b.ctl("fsck")
    assert int(remote_of(b)["arriving"]) > 0
    b.kill()
    wire.fault = lambda _: Fault.REFUSE
    b.start()
    assert "yet to arrive" in error_of(b, "cat", session, "/noise")
    wait_until(lambda: "cannot reach" in remote_of(b)["failure"], "the failure to show")

    wire.mend()
    await_arrival(b)
    b.ctl("remote", "rm", "team")
    b.ctl("gc")
    b.ctl("fsck", "--read-data")
    assert b.sh(session, "cat /note /noise").stdout == b"on beta\n" + noise


def test_a_restored_backup_never_owns_a_session_beside_the_original(hosts, new_daemon):
    a, b = hosts.a, hosts.b
    released, owned = a.create(), a.create()
    a.ctl("pause", released)
    a.ctl("push", released, owned)
    twin = new_daemon(*FLAGS, image=None, start=False)
    a.ctl("backup", twin.home)
    twin.start()
    a.ctl("resume", released)
    assert "owned by the daemon on 'alpha'" in error_of(twin, "resume", released)

    # One that it owned at the backup, it goes on with. That history is refused, and a fork is not.
    a.sh(owned, "echo original > /note")
    a.ctl("push", owned)
    twin.sh(owned, "echo restored > /note")
    assert "as after a backup is restored" in error_of(twin, "push", owned)
    fork = twin.ctl("fork", owned).text
    for _ in range(3):
        a.sh(owned, "true")
    a.ctl("push", owned)
    hand_over(fork, twin, b)
    b.ctl("pull", owned)
    assert [b.ctl("cat", each, "/note").text for each in (owned, fork)] == ["original", "restored"]
    b.ctl("audit", "verify", fork)
