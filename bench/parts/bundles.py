"""A session's bundle: exported, verified, and imported on an empty daemon, all through snapctl."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import bounds
from builds import Build
from host import CORES, settle
from image import IMAGE
from results import Floor, Row, Samples, Stopwatch, Target
from rig import RELEASED, Rig
from scale import Scale
from sessions import EVERY_STEP, TIMEOUT_SECONDS, Service, Session
from workload import expect

STEPS = 40
PAGES_PER_MIB = 256


@dataclass
class Handover:
    """What one build did. It is empty for a build that was left out."""

    samples: Samples = field(default_factory=Samples)
    pages: int = 0


def handed_over(rig: Rig, scale: Scale) -> Iterator[Row]:
    runs = {}
    for side, build in rig.builds.items():
        with rig.scratch_directory() as directory:
            file = Path(directory, "bundle")
            runs[side] = _hand_over(build, file, scale.bulk_rounds, partial=side != RELEASED)
    ours, theirs = runs["snapvm"].samples, runs.get(RELEASED, Handover()).samples

    share = runs["snapvm"].pages / PAGES_PER_MIB / bounds.SAMPLE_MIB / CORES
    hashing = Floor(f"hashing its pages on {CORES} cores", {bounds.HASH: share})
    both = Floor(
        f"hashing and compressing its pages on {CORES} cores",
        {bounds.HASH: share, bounds.COMPRESS: share},
    )
    name = f"A bundle of {STEPS} steps"
    for verb, target, floor in [
        ("export", Target("gain", 4), both),
        ("import", Target("gain", 4), both),
        ("verify", None, hashing),
    ]:
        yield Row(f"{name}: {verb}", "ms", ours[verb], RELEASED, theirs[verb], target, floor)
    for size in ("size", "size in the importer's home"):
        yield Row(f"{name}: {size}", "MiB", ours[size], RELEASED, theirs[size])
    yield Row("A second bundle, without its image", "MiB", ours["partial"], "whole", ours["whole"])


def _hand_over(build: Build, file: Path, rounds: int, partial: bool) -> Handover:
    run = Handover()

    def timed(service: Service, verb: str, *arguments: str | Path) -> Any:
        settle()
        watch = Stopwatch()
        result = service.ctl_json("audit", verb, *arguments, timeout=TIMEOUT_SECONDS)
        run.samples[verb].append(watch.ms)
        return result

    with build.service() as source:
        session, state = build.session(source, settings=EVERY_STEP), build.state
        for _ in range(STEPS):
            state = state.after_small_step(session)
        session.pause()
        for turn in range(rounds):
            source.restart()  # So that no round finds the pages in the daemon's caches.
            bundle = timed(source, "export", session.name, "-o", file)
            run.samples["size"].append(file.stat().st_size / (1 << 20))
            trust = ["--key", bundle["key"], "--head", bundle["head"]]
            run.pages = int(timed(source, "verify", file, *trust)["checkedPages"])
            with build.empty_service() as target:
                timed(target, "import", file, *trust)
                if turn < rounds - 1:
                    continue
                run.samples["size in the importer's home"].append(target.settled_kib() / 1024)
                with Session.fork(target.api, session.name) as copy:
                    state.check(copy)
                if partial:
                    _second_bundle(source, target, file, run.samples)
    return run


def _second_bundle(source: Service, target: Service, file: Path, samples: Samples) -> None:
    """Of a new session of the same image, for the daemon that took the first."""
    session = Session.create(source.api, IMAGE)
    session.update(EVERY_STEP)
    for step in range(1, STEPS + 1):
        session.sh(f"echo {step} >/var/tmp/step")
    session.pause()
    kinds: dict[str, list[str]] = {"whole": [], "partial": ["--without-image"]}
    for kind, flags in kinds.items():
        source.ctl("audit", "export", session.name, "-o", file, *flags, timeout=TIMEOUT_SECONDS)
        samples[kind].append(file.stat().st_size / (1 << 20))
    target.ctl("audit", "import", file, timeout=TIMEOUT_SECONDS)
    with Session.fork(target.api, session.name) as copy:
        expect("the step's file", copy.sh("cat /var/tmp/step"), str(STEPS))
