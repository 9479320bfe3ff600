"""snapvm against itself: what a larger guest and a longer history cost."""

from collections.abc import Iterator
from functools import partial

from host import settle
from image import IMAGE
from parts.restores import DONE, timed
from results import Row, Samples, Stopwatch, Target
from rig import Rig
from scale import Scale
from sessions import EVERY_STEP, ON_REQUEST, Service, Session, cost_ms
from workload import State

SMALL_MIB = 512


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
        yield Row(measure, "ms", large[name], f"{SMALL_MIB} MiB", small[name], target)


def by_depth(rig: Rig, scale: Scale) -> Iterator[Row]:
    """Each depth has a store of its own, and each resume a new daemon."""
    young, old = Samples(), Samples()
    with rig.service() as one, rig.service() as other:
        sides = [
            (one, *_add_history(rig, one, 1), young),
            (other, *_add_history(rig, other, scale.depth), old),
        ]
        for number in range(scale.restore_rounds + 1):
            for service, session, state, got in sides:
                service.start()
                state.check_memory(timed(got, "resume", state, session.resume))
                # It then takes no snapshot, and the next round resumes the same one.
                service.kill()
                if number == 0:
                    got.clear()

    name = f"Resume at step {scale.depth:,}"
    yield Row(name, "ms", old["resume"], "at step 1", young["resume"], Target("within", 1.2))
    yield Row(name + DONE, "ms", old["resume" + DONE], "at step 1", young["resume" + DONE])


def _add_history(rig: Rig, service: Service, steps: int) -> tuple[Session, State]:
    """Takes small steps, each with its snapshot, and stops the daemon."""
    session, state = Session.fork(service.api, rig.origin, settings=EVERY_STEP), rig.ours
    for _ in range(steps):
        state = state.after_small_step(session)
    session.pause()
    session.update(ON_REQUEST)
    service.stop()
    return session, state
