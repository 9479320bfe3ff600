"""Checking, copying and collecting a large store, of which half becomes garbage."""

import os
from collections.abc import Iterator
from pathlib import Path

import host
from harness import Argument
from results import Row, Stopwatch
from rig import Rig
from scale import Scale
from sessions import TIMEOUT_SECONDS, Service, Session
from workload import expect


def large_store(rig: Rig, scale: Scale) -> Iterator[Row]:
    host.need_disk(3 * scale.store_mib, "lower --store-mib")
    with rig.service() as service, rig.scratch_directory() as scratch:

        def timed(name: str, *words: Argument) -> Row:
            watch = Stopwatch()
            service.ctl(*words, timeout=TIMEOUT_SECONDS)
            return Row(name, "ms", [watch.ms])

        for name in ("kept", "garbage"):
            _import_noise(service, name, Path(scratch, "root"), scale.store_mib // 2)
        service.restart()
        before = host.kib_on_disk(service.home)
        yield Row("Large store: on disk", "MiB", [before / 1024])
        yield timed("Large store: `fsck`", "fsck")
        yield timed("Large store: `fsck --read-data`", "fsck", "--read-data")
        yield timed("Large store: `backup`", "backup", Path(scratch, "backup"))
        service.ctl("image", "rm", "garbage")
        yield timed("Large store: `gc`", "gc")
        freed_mib = (before - host.kib_on_disk(service.home)) / 1024
        expect("the collection's freeing most garbage", freed_mib > 0.4 * scale.store_mib, True)
        yield Row("Large store: freed on disk", "MiB", [freed_mib])
        peak_mib = host.proc_mib(f"{service.pid}/status", "VmHWM")
        yield Row("Large store: the daemon's peak memory", "MiB", [peak_mib])
        service.ctl("fsck")
        rig.ours.check(Session.fork(service.api, rig.origin))


def _import_noise(service: Service, name: str, root: Path, mib: int) -> None:
    root.mkdir(exist_ok=True)
    with (root / "noise").open("wb") as file:
        for _ in range(mib):
            file.write(os.urandom(1 << 20))
    service.ctl("image", "import", name, root, timeout=TIMEOUT_SECONDS)
    (root / "noise").unlink()
