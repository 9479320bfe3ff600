"""The bytes that work on a Python project leaves on disk, with a snapshot after each step."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field

import bounds
import project
import raw_pages
from builds import Build
from project_steps import FULL_SUITE, STEPS, Step
from raw_pages import RAW_PAGES
from results import Row, Samples, Stopwatch, Target
from rig import RELEASED, Rig
from scale import Scale
from sessions import EVERY_STEP, Session
from workload import Guest, State, expect, forget_files


@dataclass
class Run:
    """What one build made of the steps. It is empty for a build that was left out."""

    kib_on_disk: list[float] = field(default_factory=list)  # One figure: the mean for a step.
    added_kib: Samples = field(default_factory=Samples)  # By kind of step.
    ms: list[float] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)


def realistic(rig: Rig, scale: Scale) -> Iterator[Row]:
    """Once only: in a second run the store would have most pages already."""
    steps = STEPS[: scale.project_steps]
    yield from _rows(rig, f"Realistic run of {len(steps)} steps", [], steps, Target("gain", 5))


def repeated_tests(rig: Rig, scale: Scale) -> Iterator[Row]:
    steps = [FULL_SUITE] * scale.test_runs
    yield from _rows(rig, "Repeated pytest run", [FULL_SUITE], steps, Target("limit", 512))


def _rows(
    rig: Rig, name: str, before: list[Step], steps: list[Step], target: Target
) -> Iterator[Row]:
    """The steps `before` are not counted."""
    runs = {side: _run(build, before, steps) for side, build in rig.builds.items()}
    ours, theirs = runs["snapvm"], runs.get(RELEASED, Run())
    for run in runs.values():
        project.expect_same(steps, ours.outputs, run.outputs)

    on_disk, least = f"{name}: bytes for each step", f"Floor: {name[0].lower()}{name[1:]}"
    floor = bounds.changed_bytes(least)
    yield Row(on_disk, "KiB", ours.kib_on_disk, RELEASED, theirs.kib_on_disk, target, floor)
    for kind, sizes in ours.added_kib.items():
        measure = f"{name}: mean `added_bytes`, {kind} ({len(sizes)})"
        yield Row(measure, "KiB", _mean(sizes), RELEASED, _mean(theirs.added_kib[kind]))
    yield Row(f"{name}: mean time of a step", "ms", _mean(ours.ms), RELEASED, _mean(theirs.ms))
    if not rig.alone:
        raw, floors = _run_stock(rig, before, steps, ours.outputs)
        yield Row(on_disk, "KiB", ours.kib_on_disk, RAW_PAGES, _mean(raw))
        yield Row(least, "KiB", _mean(floors))


def _run(build: Build, before: list[Step], steps: list[Step]) -> Run:
    run = Run()
    with build.service() as service:
        session = build.session(service, settings=EVERY_STEP)
        project.install(session)
        for step in before:
            project.take(session, step)
        start_kib = service.settled_kib()
        session.resume()
        for step in steps:
            watch = Stopwatch()
            run.outputs.append(project.take(session, step))
            run.ms.append(watch.ms)
            run.added_kib[step.kind].append(session.latest_snapshot().cost.added_bytes / 1024)
        last = session.latest_snapshot().id
        run.kib_on_disk.append((service.settled_kib() - start_kib) / len(steps))
        _check(Session.fork(service.api, last), build.state, project.files(session.resume()))
    return run


def _run_stock(
    rig: Rig, before: list[Step], steps: list[Step], outputs: list[str]
) -> tuple[list[float], list[float]]:
    """The KiB of each step's raw pages, and of its floor."""
    raw, floors, printed = [], [], []
    with raw_pages.recording(rig) as recorder:
        machine = recorder.machine
        project.install(machine)
        for step in before:
            project.take(machine, step)
        machine.sh("sync")
        recorder.take_kib()
        for step in steps:
            printed.append(project.take(machine, step))
            raw.append(recorder.take_kib())
            floors.append(recorder.floor_kib())
        project.expect_same(steps, outputs, printed)
        files = project.files(machine)
        with raw_pages.restored(rig, recorder) as copy:
            _check(copy, rig.theirs, files)
    return raw, floors


def _check(copy: Guest, state: State, files: str) -> None:
    state.check(copy)
    expect("the project in memory", project.files(copy), files)
    forget_files(copy)
    expect("the project on disk", project.files(copy), files)
    copy.sh(f"git -C {project.DIRECTORY} fsck --strict")


def _mean(samples: list[float]) -> list[float]:
    return [statistics.mean(samples)] if samples else []
