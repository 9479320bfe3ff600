"""snapvm against itself: what a larger guest and a longer history cost."""

import math
from collections.abc import Iterator
from functools import partial

import bounds
from host import settle
from image import IMAGE
from parts.restores import DONE, timed
from results import Row, Samples, Stopwatch, Target
from rig import Rig
from scale import Scale
from sessions import EVERY_STEP, ON_REQUEST, Service, Session, cost_ms
from workload import State

SMALL_MIB = 512
# The store's chains of deltas start again after this many, so one step alone could be a lucky one.
CHAIN_STEPS = 16


def by_size(rig: Rig, scale: Scale) -> Iterator[Row]:
    """Each size has a daemon of its own, so that each has spare VMMs of its shape."""
    small, large = Samples(), Samples()
    with rig.service() as one, rig.service() as other:
        sides = [
            (one, Session.create(one.api, IMAGE, SMALL_MIB), small),
            (other, Session.create(other.api, IMAGE, scale.large_mib), large),
        ]
        states = [State.start(session, scale.check_every) for _, session, _ in sides]
        for number in range(scale.restore_rounds + 1):
            for side, (service, session, got) in enumerate(sides):
                settle()
                state = states[side] = states[side].after_small_step(session)
                watch = Stopwatch()
                snapshot = session.snapshot()
                got["small snapshot"].append(watch.ms)
                got["VM stopped"].append(cost_ms(snapshot, "pause"))
                fork = partial(Session.fork, service.api, snapshot.id)
                with timed(got, "fork", state, fork) as copy:
                    state.check_memory(copy)
                if number == 0:
                    got.clear()

    within = Target("within", 1.5)
    for name, target in (("small snapshot", within), ("fork", within), ("VM stopped", None)):
        measure = f"Guest of {scale.large_mib:,} MiB: {name}"
        yield Row(
            measure, "ms", large[name], f"{SMALL_MIB} MiB", small[name], target, bounds.CONSTANT
        )


def by_depth(rig: Rig, scale: Scale) -> Iterator[Row]:
    """Each depth has a store of its own, and each resume a new daemon."""
    young, old = Samples(), Samples()
    count = min(CHAIN_STEPS, scale.depth)
    room = ("--guest-memory", f"{count + 1}G")
    with rig.service(*room) as one, rig.service(*room) as other:
        first = [_take_steps(rig, one, 1)[0] for _ in range(count)]
        last = _take_steps(rig, other, scale.depth)[-count:]
        sides = [(one, _pause_at(one, first), young), (other, _pause_at(other, last), old)]
        for number in range(count * math.ceil(scale.restore_rounds / count) + 1):
            for service, paused, got in sides:
                session, state = paused[number % count]
                service.start()
                state.check_memory(timed(got, "resume", state, session.resume))
                # It then takes no snapshot, and a later round resumes the same one.
                service.kill()
                if number == 0:
                    got.clear()

    name, target = f"Resume at step {scale.depth:,}", Target("within", 1.2)
    yield Row(name, "ms", old["resume"], "at step 1", young["resume"], target, bounds.CONSTANT)
    yield Row(name + DONE, "ms", old["resume" + DONE], "at step 1", young["resume" + DONE])


def _take_steps(rig: Rig, service: Service, count: int) -> list[tuple[str, State]]:
    """In a new session, which is then paused. Returns each step's snapshot."""
    session, state = Session.fork(service.api, rig.origin, settings=EVERY_STEP), rig.ours
    snapshots = []
    for _ in range(count):
        state = state.after_small_step(session)
        snapshots.append((session.latest_snapshot().id, state))
    session.pause()
    return snapshots


def _pause_at(service: Service, snapshots: list[tuple[str, State]]) -> list[tuple[Session, State]]:
    """Leaves the daemon stopped, with a paused session at each of these very snapshots."""
    # So that both daemons have learnt as much of which pages to fetch ahead.
    for ref, state in snapshots:
        with Session.fork(service.api, ref, settings=ON_REQUEST) as fork:
            state.first_command(fork)
    service.restart()
    forks = [Session.fork(service.api, ref, settings=ON_REQUEST) for ref, _ in snapshots]
    # A pause would take a new snapshot.
    service.kill()
    return [(fork, state) for fork, (_, state) in zip(forks, snapshots, strict=True)]
