"""kill -9 of the daemon and of its VMs, under working clients. Long: scripts/soak kills."""

import contextlib
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import leaks
from api import Api
from guests import ADDER, add, qemu_pids, vm_pids
from harness import wait_until
from soak import CHECK_SECONDS, Soak, total
from witness import STUCK_SECONDS, Witness, archive_of, output_of, upload_of

CLIENTS = 3
COUNTER = "n=0; while :; do echo $((n += 1)); sleep 0.5; done"


class Killer:
    def __init__(self, daemon, chance):
        self.daemon = daemon
        self.chance = chance
        self.kills = Counter()
        self.orphans = 0
        self.cgroups = set()
        self.mounts = leaks.mounts(daemon)

    def kill_vmm(self):
        def kill_one():
            pids = sorted(vm_pids(self.daemon))
            return pids and leaks.kill_vmm(self.daemon, self.chance.choice(pids))

        self.cgroups |= leaks.cgroups(self.daemon)
        wait_until(kill_one, "a VM to kill")
        self.kills["VMM"] += 1

    def kill_daemon(self, kind="daemon"):
        self.cgroups |= leaks.cgroups(self.daemon)
        assert self.daemon.process.poll() is None, "the daemon ended by itself"
        self.orphans += leaks.kill_and_reap(self.daemon)
        self.kills[kind] += 1
        assert leaks.mounts(self.daemon) <= self.mounts
        assert list((self.daemon.home / "scratch").glob("*")) == []

    def crash(self):
        self.kill_daemon()
        self.daemon.start()

    def crash_twice(self):
        """The second time, while the daemon starts up and mends its store."""
        self.kill_daemon()
        self.daemon.launch()
        time.sleep(self.chance.uniform(0, 0.6))
        self.kill_daemon("starting daemon")
        self.daemon.start()

    def moves(self, count):
        """The last are VMMs, so that the daemon which is searched for leaks has seen some die."""
        last = max(2, count // 10)
        while (left := count - self.kills.total()) > last:
            moves = [self.crash] * 2 + [self.kill_vmm] * 2 + [self.crash_twice] * (left > last + 1)
            yield from (
                move
                for move in self.chance.sample(moves, len(moves))
                if count - self.kills.total() > last
            )
        yield from [self.kill_vmm] * left


def kill_under_load(soak, killer, witnesses):
    stop = threading.Event()

    def results():
        for worker in workers:
            if worker.done():
                worker.result()
        return sum(witness.acknowledged.total() for witness in witnesses)

    with ThreadPoolExecutor(len(witnesses)) as pool:
        workers = [pool.submit(witness.work, stop) for witness in witnesses]
        try:
            for number, move in enumerate(killer.moves(soak.count), 1):
                # By results and not by time, so that a slow host gets as much done between kills.
                goal = results() + killer.chance.randint(0, 12)
                wait_until(lambda goal=goal: results() >= goal, "the clients", STUCK_SECONDS)
                time.sleep(killer.chance.uniform(0, 0.2))
                move()
                if number % 25 == 0:
                    soak.report(f"{results()} results so far", killer.kills)
        except BaseException:
            for witness in witnesses:
                witness.close()
            raise
        finally:
            stop.set()
    results()


def test_random_kills_lose_no_result_wedge_no_session_and_leak_nothing(new_daemon):
    soak = Soak(short_count=10)
    daemon = new_daemon("--spares", 1)
    daemon.ctl("rm", daemon.create())
    wait_until(lambda: len(qemu_pids(daemon)) == 1, "the spare")
    baseline = leaks.settled_census(daemon)

    daemon.create("--name", "shared", "--snapshot-interval", "2s")
    shared = daemon.ctl_json("show", "shared")["id"]
    counter = daemon.sh(shared, COUNTER, "-d").text
    killer = Killer(daemon, soak.random("killer"))
    names = [f"client{number}" for number in range(CLIENTS)]
    with contextlib.ExitStack() as stack:
        witnesses = [
            stack.enter_context(
                contextlib.closing(Witness(daemon, name, shared, soak.random(name)))
            )
            for name in names
        ]
        kill_under_load(soak, killer, witnesses)
        soak.report("kills", killer.kills)
        soak.report("acknowledged", total([witness.acknowledged for witness in witnesses]))
        soak.report("errors met", total([witness.setbacks for witness in witnesses]))

        sessions = {session for witness in witnesses for session in witness.sessions}
        assert {session["id"] for session in daemon.ctl_json("ls")["sessions"]} == sessions
        images = {image["name"] for image in daemon.ctl_json("image", "ls")["images"]}
        assert images == {"busybox"}.union(*(witness.images for witness in witnesses))
        for witness in witnesses:
            witness.check_sessions()
    with Api(daemon) as api:
        printed = output_of(list(api.Attach(session=shared, command_id=counter, no_wait=True)))
    lines = printed.decode().splitlines()
    assert lines and lines == [str(number + 1) for number in range(len(lines))]

    daemon.ctl("rm", *sessions)
    # This also takes the place of a spare that was killed.
    daemon.ctl("rm", daemon.create())
    leaks.await_level(daemon, baseline)
    assert {path for path in killer.cgroups - leaks.cgroups(daemon) if path.exists()} == set()

    daemon.restart()
    daemon.ctl("gc", timeout=CHECK_SECONDS)
    with Api(daemon) as api:
        for witness in witnesses:
            witness.check_history(api)
    receipts = [receipt for witness in witnesses for receipt in witness.receipts]
    heads = {}
    for receipt in sorted(receipts, key=lambda each: int(each.step.record_head.split(":")[0])):
        heads[receipt.session] = receipt.step.record_head
    for session, head in heads.items():
        daemon.ctl("audit", "verify", session, "--head", head)
    daemon.ctl("fsck", "--read-data", timeout=CHECK_SECONDS)
    soak.report(
        "found again",
        {
            "steps": len(receipts),
            "records": len(heads),
            "lines of a background command": len(lines),
        },
    )
    gone = {
        "orphaned processes": killer.orphans,
        "cgroups": len(killer.cgroups),
        "collected objects": sum(witness.collected_objects for witness in witnesses),
    }
    soak.report("gone", gone)


def test_a_daemon_killed_while_it_stores_an_image_keeps_its_sessions_and_no_half_image(new_daemon):
    daemon = new_daemon()
    session = daemon.create()
    daemon.sh(session, ADDER)
    add(daemon, session, 5)
    archive = archive_of(random.Random(0).randbytes(96 << 20))
    killer = Killer(daemon, chance=None)
    with Api(daemon) as api, pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
        for update in api.ImportImage(upload_of("big", archive)):
            if update.progress.stage == "Storing" and daemon.process is not None:
                killer.kill_daemon()
    assert killer.orphans > 0

    daemon.start()
    assert [image["name"] for image in daemon.ctl_json("image", "ls")["images"]] == ["busybox"]
    assert [path for path in killer.cgroups if path.exists()] == []
    daemon.ctl("gc")
    daemon.ctl("fsck", "--read-data")
    assert add(daemon, session, 1)[1] == 6
    with Api(daemon) as api:
        assert list(api.ImportImage(upload_of("big", archive)))[-1].image.data_bytes >= 96 << 20
