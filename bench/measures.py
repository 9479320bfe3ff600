"""The measurements. Each takes the rig and a number of rounds, and returns rows of the report.

Round 0 warms both sides up and is not counted. The sides take turns within a round, so that a noisy
host disturbs them alike.
"""

import os
import time
from collections import defaultdict
from pathlib import Path

import stock_qemu
from report import Row, Stopwatch
from rig import Rig, say
from sessions import Session

# Lets background work end before the next timing, such as the start of a spare VMM.
SETTLE_SECONDS = 0.5
STEPS_PER_ROUND = 20


class Samples(defaultdict[str, list[float]]):
    """Lists of samples by name."""

    def __init__(self) -> None:
        super().__init__(list)


def snapshots(rig: Rig, rounds: int) -> list[Row]:
    """A snapshot after a small step, beside `savevm`."""
    say("timing snapshots")
    got = Samples()
    for number in range(rounds + 1):
        time.sleep(SETTLE_SECONDS)
        rig.ours.small_step()
        watch = Stopwatch()
        cost = rig.session.snapshot().cost
        got["call"].append(watch.ms)
        for part in ("durable", "pause", "freeze", "sync"):
            got[part].append(getattr(cost, f"{part}_time").ToNanoseconds() / 1e6)
        got["added"].append(cost.added_bytes / 1024)

        time.sleep(SETTLE_SECONDS)
        rig.theirs.small_step()
        before = _kib_on_disk([rig.disk])
        watch = Stopwatch()
        rig.machine.savevm(f"s{number}")
        got["savevm"].append(watch.ms)
        got["qcow2"].append(_kib_on_disk([rig.disk]) - before)
        if number == 0:
            got.clear()

    on_disk = _kib_on_disk_per_step(rig, rounds * STEPS_PER_ROUND)
    savevm, qcow2 = got["savevm"], got["qcow2"]
    return [
        Row("Snapshot: the whole call", "ms", got["call"], "savevm", savevm),
        Row("Snapshot: from the VM's stop until durable", "ms", got["durable"], "savevm", savevm),
        Row("Snapshot: VM stopped", "ms", got["pause"], "savevm", savevm),
        Row("Snapshot: guest's processes held", "ms", got["freeze"], "savevm", savevm),
        Row("Snapshot: guest's sync", "ms", got["sync"]),
        Row("Snapshot: added_bytes", "KiB", got["added"], "savevm", qcow2),
        Row("Snapshot: growth on disk, mean", "KiB", [on_disk], "savevm", qcow2),
    ]


def forks(rig: Rig, rounds: int) -> list[Row]:
    """A fork beside a restore from a migration file. Ends stock QEMU's original guest."""
    rig.machine.migrate_to(rig.scratch / "state")
    os.sync()
    rows = []
    for spare in (True, False):
        say(f"timing forks {'with' if spare else 'without'} a spare VMM")
        rig.daemon.restart("--spares", int(spare))
        rig.api.reconnect()
        got = Samples()
        for number in range(rounds + 1):
            _fork_twice(rig, got)
            _restore(rig, spare, got)
            if number == 0:
                got.clear()
        how = "spare VMM" if spare else "new VMM"
        baseline = "restore, QEMU waiting" if spare else "restore, new QEMU"
        rows += [
            Row(f"{fork} fork, {how}: {end}", "ms", got[fork + end], baseline, got[end])
            for end in ("answers", "first command done")
            for fork in ("First", "Repeat")
        ]
    return rows


def _fork_twice(rig: Rig, got: Samples) -> None:
    def timed_fork(which: str) -> Session:
        time.sleep(SETTLE_SECONDS)
        watch = Stopwatch()
        copy = Session.fork(rig.api, snapshot.id)
        got[which + "answers"].append(watch.ms)
        rig.ours.first_command(copy)
        got[which + "first command done"].append(watch.ms)
        return copy

    rig.ours.small_step()
    snapshot = rig.session.snapshot()
    # Checked only after both are timed, since the check draws all their memory into the cache.
    with timed_fork("First") as first, timed_fork("Repeat") as repeat:
        rig.ours.check_memory(first)
        rig.ours.check_memory(repeat)


def _restore(rig: Rig, started_early: bool, got: Samples) -> None:
    overlay = rig.scratch / "overlay.qcow2"
    stock_qemu.make_overlay(rig.disk, overlay)
    time.sleep(SETTLE_SECONDS)
    watch = Stopwatch()
    with stock_qemu.Machine(rig.recipe, overlay, incoming=True) as copy:
        if started_early:
            time.sleep(SETTLE_SECONDS)
            watch = Stopwatch()
        copy.restore(rig.scratch / "state")
        got["answers"].append(watch.ms)
        rig.theirs.first_command(copy)
        got["first command done"].append(watch.ms)
        rig.theirs.check_memory(copy)


def _kib_on_disk_per_step(rig: Rig, steps: int) -> float:
    """The growth of the daemon's whole home, with its records and index."""

    def settled_kib() -> float:
        # The restart turns the store's log into tables, so that both sizes are of one form.
        rig.daemon.restart()
        rig.daemon.stop()
        size = _kib_on_disk(list(rig.daemon.home.rglob("*")))
        rig.daemon.start()
        rig.api.reconnect()
        return size

    say(f"measuring the store over {steps} steps")
    before = settled_kib()
    for _ in range(steps):
        rig.ours.small_step()
        rig.session.snapshot()
    return (settled_kib() - before) / steps


def _kib_on_disk(paths: list[Path]) -> float:
    return sum(path.lstat().st_blocks for path in paths) / 2


# In the order in which they must run.
MEASURES = {"snapshots": snapshots, "forks": forks}
