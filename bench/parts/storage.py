"""The bytes that a small step leaves on disk. Each figure is the mean over all steps."""

import os
import statistics
from collections.abc import Iterator
from pathlib import Path

import bounds
import host
import raw_pages
from host import kib_on_disk
from raw_pages import RAW_PAGES
from results import Row, Target
from rig import Rig
from scale import Scale
from sessions import EVERY_STEP, Session
from stock_qemu import Machine


def per_step(rig: Rig, scale: Scale) -> Iterator[Row]:
    name, floor = f"Bytes for each of {scale.steps:,} small steps", bounds.changed_bytes()
    ours = [_snapvm(rig, scale.steps)]
    yield Row(name, "KiB", ours, target=Target("limit", 64), floor=floor)
    if rig.alone:
        return
    for baseline, measure, target in (
        (RAW_PAGES, _raw_pages, None),
        ("`savevm`", _savevm, Target("gain", 500)),
        ("restic", _restic, Target("gain", 10)),
    ):
        yield Row(name, "KiB", ours, baseline, [measure(rig, scale.baseline_steps)], target, floor)


def _snapvm(rig: Rig, steps: int) -> float:
    with rig.service() as service:
        session, state = rig.session(service, settings=EVERY_STEP), rig.ours
        before = service.settled_kib()
        for _ in range(steps):
            state = state.after_small_step(session)
        growth = service.settled_kib() - before
        state.check(Session.fork(service.api, session.name))
    return growth / steps


def _raw_pages(rig: Rig, steps: int) -> float:
    sizes, state = [], rig.theirs
    with raw_pages.recording(rig) as recorder:
        for _ in range(steps + 1):
            state = state.after_small_step(recorder.machine)
            sizes.append(recorder.take_kib())
        with raw_pages.restored(rig, recorder) as copy:
            state.check(copy)
    return statistics.mean(sizes[1:])


def _savevm(rig: Rig, steps: int) -> float:
    """Older snapshots are deleted between readings, since 200 would take 60 GiB."""
    growth, state = [], rig.theirs
    with rig.machine() as machine:
        machine.savevm("s0")
        for number in range(1, steps + 1):
            before = kib_on_disk(machine.disk)
            state = state.after_small_step(machine)
            machine.savevm(f"s{number}")
            growth.append(kib_on_disk(machine.disk) - before)
            machine.delvm(f"s{number - 1}")
        state.after_small_step(machine)
        state.check(machine.loadvm(f"s{steps}"))
    return statistics.mean(growth)


def _restic(rig: Rig, steps: int) -> float:
    """Backs up a migration file and the disk's overlay, while the guest is stopped."""
    with rig.scratch_directory() as scratch, rig.machine() as machine:
        repository, files, state = Path(scratch, "repository"), machine.disk.parent, rig.theirs

        def restic(*words: str | Path) -> None:
            options = ("--quiet", "--repo", repository, "--cache-dir", Path(scratch, "cache"))
            host.run(
                "restic", *options, *words, cwd=files, env=os.environ | {"RESTIC_PASSWORD": "x"}
            )

        def back_up(compression: str) -> None:
            machine.migrate_to(files / "state")
            restic("backup", "--compression", compression, "state", machine.disk.name)
            machine.resume()

        restic("init", "--repository-version", "2")
        # The first is not counted, and later ones find its chunks however they were compressed.
        back_up("off")
        before = kib_on_disk(repository)
        for _ in range(steps):
            state = state.after_small_step(machine)
            back_up("max")
        growth = kib_on_disk(repository) - before

        restic("restore", "latest", "--target", scratch)
        with Machine(rig.stock.recipe, Path(scratch, machine.disk.name), incoming=True) as copy:
            state.check(copy.restore(Path(scratch, "state")))
    return growth / steps
