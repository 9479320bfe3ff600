"""What `image commit` passes on of a session, and to whom."""

import json
import secrets

import pytest

from callers import Port
from harness import MEMORY

# Keeps a word in a process's memory alone, and tells it on request.
START_KEEPER = """
mkfifo /ask /answer
(word=$(cat /word); rm /word; while :; do read _ < /ask; echo "$word" > /answer; done) &
while [ -e /word ]; do sleep 0.05; done
"""
ASK_KEEPER = "echo > /ask; cat /answer"
# The guest searches its whole disk, so that is small.
SMALL = ("--disk", "88M")


@pytest.fixture(scope="module")
def port(new_module_daemon, tmp_path_factory):
    return Port(new_module_daemon, tmp_path_factory.mktemp("tls"), "--spares", "0")


@pytest.fixture(scope="module")
def daemon(port):
    return port.daemon


@pytest.fixture(scope="module")
def named(port):
    return port.caller("named")


@pytest.fixture(scope="module")
def other(port):
    return port.caller("other")


def sh(caller, session, script):
    return caller.ctl("exec", session, "--", "sh", "-c", script).text


def images_of(caller):
    return {image["name"]: image for image in caller.ctl_json("image", "ls")["images"]}


def memory_of(caller, session):
    """The guest's RAM, from the segments of /proc/kcore that have a physical address."""
    head = caller.ctl("exec", session, "--", "head", "-c", "4096", "/proc/kcore").stdout

    def number(offset, size):
        return int.from_bytes(head[offset : offset + size], "little")

    for at in range(number(32, 8), number(32, 8) + 56 * number(56, 2), 56):
        offset, virtual, physical, size = (number(at + field, 8) for field in (8, 16, 24, 32))
        # The kernel's own addresses show a part of the RAM a second time.
        if number(at, 4) == 1 and physical != 2**64 - 1 and virtual < 0xFFFF_FFFF_8000_0000:
            yield f"dd if=/proc/kcore bs=1M iflag=skip_bytes,count_bytes skip={offset} count={size}"


def found_in(caller, session, words):
    """Where each word is. The search is made here, so that it puts no word into the guest."""
    found = set()
    for place, script, least_mib in [
        ("memory", "; ".join(memory_of(caller, session)), 127),
        ("disk", "cat /dev/vda", 64),
    ]:
        content = caller.ctl("exec", session, "--", "sh", "-c", script).stdout
        assert len(content) >= least_mib << 20
        found |= {(place, name) for name, word in words.items() if word.encode() in content}
    return found


def test_another_token_finds_no_deleted_file_or_old_variable_in_an_image(daemon, other):
    words = {name: secrets.token_hex(16) for name in ("token", "key", "live", "own")}
    source = daemon.create("--name", "private-work", *SMALL, memory="128M")
    daemon.ctl("file", "write", source, "/token", input=words["token"].encode())
    daemon.ctl("file", "write", source, "/live", input=words["live"].encode())
    daemon.sh(source, "cat /token > /dev/null", "--env", f"API_KEY={words['key']}")
    daemon.sh(source, "rm /token")
    daemon.ctl("image", "commit", source, "clean")

    clean = other.ctl("create", "--image", "clean").text
    other.ctl("file", "write", clean, "/dev/shm/own", input=words["own"].encode())
    assert found_in(other, clean, words) == {("disk", "live"), ("memory", "own")}

    # Nor does the API lead back to the session.
    info = daemon.ctl_json("show", source)
    calls = [
        ("image", "ls"),
        ("show", clean),
        ("show", f"{clean}@0"),
        ("log", clean),
        ("ps", clean),
    ]
    told = json.dumps([other.ctl("--json", *call).text for call in calls])
    for private in (source, info["id"], info["headSnapshot"], "API_KEY"):
        assert private not in told
    assert images_of(daemon)["clean"]["source"].startswith("session private-work@")
    daemon.ctl("rm", source, clean)


def test_an_image_has_the_live_files_as_they_were(daemon, session):
    make = """set -e; mkdir -p /t/many /t/sticky; cd /t; chmod 1777 sticky
        seq 100000 > file; chown 1000:70000 file; chmod 4751 file; touch -d '2001-02-03 04:05' file
        ln file sticky/same; ln -s file short; ln -s $(seq -s / 100) long
        mknod null c 1 3; mknod disk b 259 70000; mkfifo fifo; echo x > "$(printf 'caf\\351 \\n.')"
        echo end | dd of=sparse bs=1M seek=5120; (cd many; touch $(seq 1000 1500))
        fallocate -l 1M /swap; chmod 600 /swap; mkswap /swap"""
    look = """cd /t; find . ! -type d | sort | head -n 1000 | xargs stat -c '%N %A %u:%g %h %s %b'
        stat -c '%n %A %u:%g %h %t:%T %x %y %z' . *; md5sum file caf*
        dd if=sparse bs=1M skip=5120"""
    daemon.sh(session, make)
    before = daemon.sh(session, look).stdout
    assert before.count(b"\n") > 510 and before.endswith(b"end\n")
    daemon.ctl("image", "commit", session, "files")
    daemon.ctl("rm", session)
    daemon.ctl("purge", session)
    daemon.ctl("gc")

    made = daemon.ctl("create", "--image", "files").text
    assert daemon.sh(made, look).stdout == before
    daemon.sh(made, "swapon /swap && touch /t/many/more && rm -r /t")
    assert daemon.ctl_json("show", made)["machine"]["memoryBytes"] == str(int(MEMORY[:-1]) << 20)


def test_an_image_with_memory_starts_alive_and_only_for_those_named(daemon, session, named, other):
    daemon.sh(session, "echo prepared > /file; echo remembered > /word" + START_KEEPER)
    earlier = daemon.ctl_json("show", session)["headSnapshot"]
    commit = ("image", "commit", session, "warm")
    assert b"needs --with-memory" in daemon.ctl(*commit, "--token", "named", status=2).stderr
    refusal = daemon.ctl(*commit, "--with-memory", "--token", "later", status=1)
    assert b"no token 'later'" in refusal.stderr
    assert daemon.ctl(*commit, "--with-memory", "--token", "named").text == "warm"
    daemon.sh(session, "echo later > /file")
    snapshot = images_of(daemon)["warm"]["snapshot"]

    alive = named.ctl("create", "--image", "warm").text
    assert sh(named, alive, f"cat /file; {ASK_KEEPER}").split() == ["prepared", "remembered"]
    assert "no session or snapshot" in named.error("fork", earlier)
    booted = daemon.create(image="warm", memory="192M")
    assert daemon.sh(booted, "cat /file").text == "prepared"
    command_lines = daemon.sh(booted, "cat /proc/[0-9]*/cmdline; true").text
    assert "cmdline" in command_lines and "word=" not in command_lines
    boot = daemon.ctl_json("show", f"{booted}@0")["snapshot"]

    assert "warm" in images_of(named) and "warm" not in images_of(other)
    for size in ([], ["--memory", "192M"]):
        assert "holds a session's memory" in other.error("create", "--image", "warm", *size)
    own = other.create()
    for ref in (snapshot, snapshot[:12], boot):
        for call in (
            ("fork", ref),
            ("rewind", own, ref),
            ("cat", ref, "/file"),
            ("diff", own, ref),
        ):
            assert "no session or snapshot" in other.error(*call)
        assert other.call("OpenCopy", ref=ref).reason == "SNAPSHOT_NOT_FOUND"
    assert other.call("Push", image="warm").reason == "NOT_PERMITTED"
    described = other.call("GetImage", name="warm").data
    assert b"warm" in described and b"named" not in described

    call = {"name": "run", "arguments": {"command": "cat /file"}}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test"}}
    server = other.popen("mcp", "--image", "warm")
    for number, (method, params) in enumerate([("initialize", hello), ("tools/call", call)]):
        message = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        server.stdin.write(json.dumps(message).encode() + b"\n")
        server.stdin.flush()
        answer = server.stdout.readline()
    assert b"holds a session's memory" in answer


def test_an_image_with_memory_can_be_committed_again_after_its_session_is_purged(
    daemon, session, other
):
    """The upgrade step for the first release's committed images, which have the same record."""
    daemon.sh(session, "echo prepared > /file")
    daemon.ctl("image", "commit", session, "old", "--with-memory")
    daemon.ctl("rm", session)
    daemon.ctl("purge", session)
    daemon.ctl("gc")
    assert "holds a session's memory" in other.error("create", "--image", "old")

    (row,) = [line for line in daemon.ctl("image", "ls").text.splitlines() if line[:4] == "old "]
    snapshot = row.partition(" admins ")[2].split()[0]
    daemon.ctl("image", "commit", snapshot, "old.memory", "--with-memory")
    daemon.ctl("image", "rm", "old")
    daemon.ctl("image", "commit", snapshot, "old")
    assert sh(other, other.ctl("create", "--image", "old").text, "cat /file") == "prepared"


def test_a_disk_that_was_not_synced_is_committed_only_on_request(daemon, session):
    daemon.sh(session, "echo old > /old")
    daemon.sh(
        session,
        "mount -o remount,errors=remount-ro /; echo x > /new;"
        "echo 1 > /sys/fs/ext4/vda/trigger_fs_error",
    )
    commit = ("image", "commit", session, "unsynced")
    assert b"--allow-unsynced" in daemon.ctl(*commit, status=1).stderr
    daemon.ctl(*commit, "--allow-unsynced")
    made = daemon.ctl("create", "--image", "unsynced").text
    assert daemon.sh(made, "touch /writable; cat /old").text == "old"

    # Its memory has what its disk lacks, and a boot would lose that.
    daemon.ctl("image", "commit", session, "unsynced-whole", "--with-memory")
    create = ("create", "--image", "unsynced-whole")
    assert b"was not synced" in daemon.ctl(*create, "--memory", "192M", status=1).stderr
    assert daemon.sh(daemon.ctl(*create).text, "cat /new").text == "x"


def test_the_files_of_a_full_disk_get_a_larger_one(daemon):
    source = daemon.create(*SMALL, memory="128M")
    daemon.sh(source, "yes | dd of=/full bs=64k", status=1)
    size = daemon.sh(source, "sync; stat -c %s /full").text
    daemon.ctl("image", "commit", source, "full")
    made = daemon.ctl("create", "--image", "full").text
    assert daemon.sh(made, "echo more > /more; stat -c %s /full").text == size
    daemon.ctl("rm", source, made)


def test_an_image_has_the_user_directory_and_labels_given_and_a_copy_outlives_it(
    daemon, session, other
):
    flags = ["--with-memory", "--user", "user", "--cwd", "/tmp", "--label", "purpose=demo"]
    daemon.ctl("image", "commit", session, "original", *flags)
    daemon.ctl("image", "cp", "original", "copy")
    assert (
        "already exists" in daemon.ctl("image", "cp", "original", "copy", status=1).stderr.decode()
    )
    assert "only an admin" in other.error("image", "cp", "busybox", "mine")
    daemon.ctl("image", "rm", "original")
    daemon.ctl("gc")
    assert images_of(daemon)["copy"]["labels"] == {"purpose": "demo"}
    made = daemon.create(image="copy")
    assert sh(daemon, made, "echo $(whoami) $PWD") == "user /tmp"
    daemon.ctl("image", "commit", made, "child", "--with-memory")
    assert not images_of(daemon)["child"].get("labels")
    daemon.ctl("image", "rm", "copy", "child")
