"""The bytes that work on a Python project leaves on disk, with a snapshot after each step."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field

import project
from builds import Build
from project_steps import FULL_SUITE, STEPS, Step
from results import Row, Samples, Stopwatch, Target
from rig import RELEASED, Rig
from scale import Scale
from sessions import EVERY_STEP, Session
from workload import expect, forget_files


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
    name = f"Realistic run of {len(steps)} steps"
    ours, theirs = _run_builds(rig, [], steps)
    measure, target = f"{name}: bytes for each", Target("gain", 5)
    yield Row(measure, "KiB", ours.kib_on_disk, RELEASED, theirs.kib_on_disk, target)
    for kind, sizes in ours.added_kib.items():
        measure = f"{name}: mean `added_bytes`, {kind} ({len(sizes)})"
        yield Row(measure, "KiB", _mean(sizes), RELEASED, _mean(theirs.added_kib[kind]))
    yield Row(f"{name}: mean time of each", "ms", _mean(ours.ms), RELEASED, _mean(theirs.ms))


def repeated_tests(rig: Rig, scale: Scale) -> Iterator[Row]:
    name, kind = "Repeated pytest run", FULL_SUITE.kind
    ours, theirs = _run_builds(rig, [FULL_SUITE], [FULL_SUITE] * scale.test_runs)
    target = Target("limit", 512)
    yield Row(f"{name}: bytes", "KiB", ours.kib_on_disk, RELEASED, theirs.kib_on_disk, target)
    yield Row(
        f"{name}: `added_bytes`", "KiB", ours.added_kib[kind], RELEASED, theirs.added_kib[kind]
    )


def _run_builds(rig: Rig, before: list[Step], steps: list[Step]) -> tuple[Run, Run]:
    runs = {name: _run(build, before, steps) for name, build in rig.builds.items()}
    for run in runs.values():
        project.expect_same(steps, runs["snapvm"].outputs, run.outputs)
    return runs["snapvm"], runs.get(RELEASED, Run())


def _run(build: Build, before: list[Step], steps: list[Step]) -> Run:
    """The steps `before` are not counted."""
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

        copy = Session.fork(service.api, last)
        build.state.check(copy)
        cached = project.files(copy)
        forget_files(copy)
        expect("the project on disk", project.files(copy), cached)
        copy.sh(f"git -C {project.DIRECTORY} fsck --strict")
    return run


def _mean(samples: list[float]) -> list[float]:
    return [statistics.mean(samples)] if samples else []
