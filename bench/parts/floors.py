"""What the host and QEMU take for the things that snapvm cannot do without."""

import os
from collections.abc import Iterator
from pathlib import Path

from results import Row, Samples, Stopwatch
from rig import Rig
from scale import Scale
from stock_qemu import Machine

# About what a small step adds to the store.
APPEND_KIB = 256


def primitives(rig: Rig, scale: Scale) -> Iterator[Row]:
    got = Samples()
    with (
        rig.service() as service,
        rig.machine() as machine,
        rig.new_disk() as disk,
        Path(disk.parent, "log").open("ab", buffering=0) as log,
    ):
        data = os.urandom(APPEND_KIB << 10)
        for number in range(scale.rounds + 1):
            watch = Stopwatch()
            service.api.ListSessions()
            got["a call that does nothing"].append(watch.ms)

            watch = Stopwatch()
            log.write(data)
            os.fdatasync(log.fileno())
            got[f"a synced append of {APPEND_KIB} KiB"].append(watch.ms)

            watch = Stopwatch()
            machine.stop()
            machine.go_on()
            got["QEMU's `stop` and `cont`"].append(watch.ms)

            watch = Stopwatch()
            with Machine(rig.recipe, disk, incoming=True):
                got["QEMU's start"].append(watch.ms)
            if number == 0:
                got.clear()
    for name, samples in got.items():
        yield Row(f"Floor: {name}", "ms", samples)
