"""Each way to bring a guest back, beside restoring a migration file or a mapped memory file."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import bounds
from host import settle
from results import Row, Samples, Stopwatch, Target
from rig import Rig
from scale import Scale
from sessions import Session
from workload import Guest, State

FILE, MAPPED = "migration file", "mapped file"
DONE = ": first command done"

G = TypeVar("G", bound=Guest)


def timed(got: Samples, name: str, state: State, restore: Callable[[], G]) -> G:
    """Samples the time until the guest answers as `name`, and until it has run a command."""
    settle()
    watch = Stopwatch()
    copy = restore()
    got[name].append(watch.ms)
    state.first_command(copy)
    got[name + DONE].append(watch.ms)
    return copy


def cached(rig: Rig, scale: Scale) -> Iterator[Row]:
    got = Samples()
    with rig.service() as service, rig.machine() as machine:
        api, session, state = service.api, rig.session(service), rig.ours
        machine.savevm("s")
        for number in range(scale.restore_rounds + 1):
            state = state.after_small_step(session)
            ref = session.snapshot().id
            image = api.CommitImage(ref=ref, name=f"round-{number}", with_memory=True).name
            fork = partial(Session.fork, api, ref)
            with (
                timed(got, "Fork of a new snapshot", state, fork) as first,
                timed(got, "Fork", state, fork) as second,
                timed(got, "Create", state, partial(Session.create, api, image)) as created,
            ):
                # Only now, since a check draws all their memory into the cache.
                for copy in (first, second, created):
                    state.check_memory(copy)
                state.after_small_step(second)
                state.check_memory(timed(got, "Rewind", state, partial(second.rewind, ref)))

            _time_stock(rig, got)
            rig.theirs.after_small_step(machine)
            rig.theirs.check_memory(timed(got, "loadvm", rig.theirs, partial(machine.loadvm, "s")))
            if number == 0:
                got.clear()

    yield from _rows(got, "Create", Target("gain", 6))
    yield from _rows(got, "Fork", Target("gain", 6), Target("gain", 3))
    yield from _rows(got, "Rewind", Target("gain", 6))
    yield from _rows(got, "Fork of a new snapshot", None)
    for name in ("Fork", "Fork of a new snapshot"):
        yield from _rows(got, name, None, baseline=MAPPED)
    yield Row("Rewind: answers", "ms", got["Rewind"], "`loadvm`", got["loadvm"])


def after_restart(rig: Rig, scale: Scale) -> Iterator[Row]:
    got, name = Samples(), "Resume after a restart"
    with rig.service() as service:
        session, state = rig.session(service), rig.ours
        for number in range(scale.restore_rounds + 1):
            state = state.after_small_step(session)
            service.restart()
            state.check_memory(timed(got, name, state, session.resume))
            _time_stock(rig, got)
            if number == 0:
                got.clear()
    yield from _rows(got, name, Target("gain", 3))
    yield from _rows(got, name, None, baseline=MAPPED)


def _time_stock(rig: Rig, got: Samples) -> None:
    """snapvm has its spare VMMs, so the baselines' QEMU is waiting too."""
    for name, mapped in ((FILE, False), (MAPPED, True)):
        with rig.new_disk() as disk, rig.stock.waiting(disk, mapped) as machine:
            timed(got, name, rig.theirs, partial(rig.stock.restore, machine, mapped))
            rig.theirs.check_memory(machine)


def _rows(
    got: Samples,
    name: str,
    answers: Target | None,
    done: Target | None = None,
    baseline: str = FILE,
) -> Iterator[Row]:
    yield Row(f"{name}: answers", "ms", got[name], baseline, got[baseline], answers, bounds.ANSWERS)
    ours, theirs = got[name + DONE], got[baseline + DONE]
    yield Row(name + DONE, "ms", ours, baseline, theirs, done, bounds.FIRST_COMMAND_DONE)
