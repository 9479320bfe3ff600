"""Without write tracking in the kernel, written pages are remapped, so later steps are small."""

import hashlib
import os
import random
import re
import threading
from pathlib import Path

import pytest

from guests import UNFREEZABLE, vm_pids
from harness import BUILD, wait_until
from outside import NEAR, Server, grant, serving

MIB = 1 << 20
PAGE_BYTES = 4096
ARENA_PAGES = 4096
# The pages that are copied into the arena. The first is zeros.
SOURCE = [bytes(PAGE_BYTES)] + [random.Random(n).randbytes(PAGE_BYTES) for n in range(1, 64)]


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    return new_module_daemon("--write-tracking", "compare", "--spares", 0, f"--host=a.test={NEAR}")


def backing_mib(daemon):
    """The memory that the backing file of the daemon's one VM takes."""
    for link in Path(f"/proc/{daemon.pid}/fd").iterdir():
        try:
            if "snapvm-backing" in os.readlink(link):
                return link.stat().st_blocks * 512 / MIB
        except FileNotFoundError:
            continue
    return 0


def private_mib(vm):
    """What the VM's process has of its own, most of which is the guest's written pages."""
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{vm}/status").read_text())[1]) / 1024


class Arena:
    """A file in a guest's memory, and what each of its pages should hold."""

    def __init__(self, daemon, session):
        self.daemon = daemon
        self.chance = random.Random(1)
        self.pages = [0] * ARENA_PAGES
        daemon.ctl("cp", BUILD / "tests/kvm_probe", f"{session}:/bin/probe")
        daemon.sh(session, "cat > /source; sync", "-i", input=b"".join(SOURCE))
        daemon.sh(session, f"head -c {ARENA_PAGES * PAGE_BYTES} /dev/zero > /dev/shm/arena")

    def change(self, session, pages):
        """Has the CPU write half of them and the disk the rest. Many get zeros or older bytes."""
        script = []
        for writer, share in (("cpu", pages[::2]), ("dma", pages[1::2])):
            for page in share:
                self.pages[page] = self.chance.choice([0, 1, self.chance.randrange(len(SOURCE))])
            pairs = " ".join(f"{self.pages[page]} {page}" for page in share)
            script.append(f"probe copy {writer} /source /dev/shm/arena {pairs}")
        self.daemon.sh(session, " && ".join(script))

    def expected(self):
        return hashlib.md5(b"".join(SOURCE[page] for page in self.pages)).hexdigest()

    def actual(self, session):
        return self.daemon.sh(session, "md5sum < /dev/shm/arena").text.split()[0]


def test_no_write_of_the_cpu_the_disk_or_the_network_is_lost(daemon):
    session = daemon.create("--snapshots", "on-request")
    arena = Arena(daemon, session)
    expected = {}

    def change_and_snapshot(guest, count):
        arena.change(guest, arena.chance.sample(range(ARENA_PAGES), count))
        expected[daemon.ctl("snapshot", guest).text] = arena.expected()

    sent = hashlib.md5()
    enough = threading.Event()

    def stream(client):
        chance = random.Random(2)
        while not enough.wait(0.005):
            data = chance.randbytes(1 << 15)
            sent.update(data)
            client.sendall(data)

    with serving() as start:
        server = start(Server(stream))
        grant(daemon, session, "a.test", server)
        download = f"nc a.test {server.port} -e sh -c 'exec md5sum > /run/sum'"
        daemon.sh(session, f"({UNFREEZABLE} && exec {download}) >/dev/null 2>&1 &")
        try:
            wait_until(lambda: server.connections, "the download")
            for count in (1200, 20, 1200, 20):
                change_and_snapshot(session, count)
        finally:
            enough.set()
        received = daemon.sh(session, "until test -s /run/sum; do sleep 0.05; done; cat /run/sum")
    assert received.text.split()[0] == sent.hexdigest()
    assert backing_mib(daemon) > 16
    assert arena.actual(session) == arena.expected()

    # In a fork, the remapped pages lie between pages of its snapshot.
    fork = daemon.ctl("fork", session).text
    for count in (1200, 1200, 20):
        change_and_snapshot(fork, count)
    assert arena.actual(fork) == arena.expected()
    daemon.ctl("rm", fork)

    for snapshot, digest in expected.items():
        daemon.ctl("rewind", session, snapshot)
        assert arena.actual(session) == digest
    daemon.ctl("rm", session)


def test_written_memory_is_held_once_and_the_jail_gains_no_file(daemon):
    wait_until(lambda: not vm_pids(daemon), "earlier VMs to end")
    session = daemon.create("--snapshots", "on-request")
    (vm,) = vm_pids(daemon)
    fill = "dd if=/dev/zero of=/dev/shm/ballast bs=1M count=64 conv=notrunc"
    daemon.sh(session, fill)
    before = private_mib(vm)
    daemon.ctl("snapshot", session)
    # No later snapshot copies what is no longer private.
    assert private_mib(vm) < before - 56
    assert 64 <= backing_mib(daemon) < 96
    assert not [link for link in Path(f"/proc/{vm}/fd").iterdir() if "memfd" in os.readlink(link)]

    daemon.sh(session, fill)
    wait_until(lambda: backing_mib(daemon) < 32, "the rewritten pages to leave the file")
    daemon.ctl("rm", session)
    wait_until(lambda: backing_mib(daemon) == 0, "the file to go with its VM")
