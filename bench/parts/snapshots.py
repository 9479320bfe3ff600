"""The time that a snapshot takes, beside `savevm`."""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

import bounds
from host import settle
from image import IMAGE
from results import Floor, Row, Samples, Stopwatch, Target
from rig import RELEASED, Rig
from scale import Scale
from sessions import EVERY_STEP, ON_REQUEST, Session, cost_ms
from stock_qemu import Machine
from workload import State

SAVEVM = "`savevm`"


def small(rig: Rig, scale: Scale) -> Iterator[Row]:
    got = Samples()
    with rig.service() as service, rig.machine() as machine:
        # Not a fork: a guest that has written all its memory itself has more pages to watch.
        session = Session.create(service.api, IMAGE)
        ours, theirs = State.start(session, scale.check_every), rig.theirs
        for number in range(scale.rounds + 1):
            settle()
            ours = ours.after_small_step(session)
            snapshot = time_snapshot(session, got)
            settle()
            theirs = theirs.after_small_step(machine)
            _time_savevm(machine, number, got)
            if number == 0:
                got.clear()
        ours.check(Session.fork(service.api, snapshot.id))
        theirs.after_small_step(machine)
        theirs.check(machine.loadvm(f"s{number}"))

    def row(what: str, name: str, target: Target | None = None, floor: Floor | None = None) -> Row:
        return Row(f"Small snapshot: {what}", "ms", got[name], SAVEVM, got["savevm"], target, floor)

    yield row("VM stopped", "pause", Target("gain", 100), bounds.STOPPED)
    yield row("from the stop until durable", "durable", Target("gain", 80), bounds.DURABLE)
    yield row("guest's processes held", "freeze")
    yield row("the whole call", "call")
    yield Row("Small snapshot: guest's sync", "ms", got["sync"])


def fresh(rig: Rig, scale: Scale) -> Iterator[Row]:
    """Every round is fresh, so none is needed to warm up."""
    got = Samples()
    with rig.service() as service, rig.machine() as machine:
        session = rig.session(service)
        for number in range(scale.bulk_rounds):
            ours = rig.ours.after_rewriting(session, scale.fresh_mib)
            snapshot = time_snapshot(session, got)
            settle()
            theirs = rig.theirs.after_rewriting(machine, scale.fresh_mib)
            _time_savevm(machine, number, got)
        ours.check(Session.fork(service.api, snapshot.id))
        theirs.after_small_step(machine)
        theirs.check(machine.loadvm(f"s{number}"))

    # The whole call, since most pages are copied before the VM's stop.
    name, savevm = f"Snapshot of {scale.fresh_mib} fresh MiB", got["savevm"]
    yield Row(
        f"{name}: until durable",
        "ms",
        got["call"],
        SAVEVM,
        savevm,
        Target("gain", 1.3),
        bounds.fresh(scale.fresh_mib),
    )
    yield Row(
        f"{name}: VM stopped",
        "ms",
        got["pause"],
        SAVEVM,
        savevm,
        Target("gain", 10),
        bounds.STOPPED,
    )


def in_exec(rig: Rig, scale: Scale) -> Iterator[Row]:
    """The same step in a session that takes a snapshot after each, and in one that takes none."""
    got = {"with": Samples(), "none": Samples()}
    with contextlib.ExitStack() as stack:
        services, sessions, states = {}, {}, {}
        for side, build in rig.builds.items():
            services[side] = stack.enter_context(build.service())
            for mode, settings in (("with", EVERY_STEP), ("none", ON_REQUEST)):
                sessions[side, mode] = build.session(services[side], settings=settings)
                states[side, mode] = build.state
        for number in range(scale.rounds + 1):
            for (side, mode), session in sessions.items():
                settle()
                watch = Stopwatch()
                states[side, mode] = states[side, mode].after_small_step(session)
                if number > 0:
                    got[mode][side].append(watch.ms)
        for side, service in services.items():
            latest = sessions[side, "with"].latest_snapshot()
            states[side, "with"].check(Session.fork(service.api, latest.id))

    whole, bare = got["with"], got["none"]
    ours, theirs = (list(map(operator.sub, whole[s], bare[s])) for s in ("snapvm", RELEASED))
    yield Row(
        "What a snapshot adds to an `exec`",
        "ms",
        ours,
        RELEASED,
        theirs,
        Target("gain", 2),
        bounds.STOPPED,
    )
    for name, times in (("with its snapshot", whole), ("with no snapshot", bare)):
        yield Row(f"Small `exec`, {name}", "ms", times["snapvm"], RELEASED, times[RELEASED])


def time_snapshot(session: Session, got: Samples) -> Any:
    watch = Stopwatch()
    snapshot = session.snapshot()
    got["call"].append(watch.ms)
    for part in ("durable", "pause", "freeze", "sync"):
        got[part].append(cost_ms(snapshot, part))
    return snapshot


def _time_savevm(machine: Machine, number: int, got: Samples) -> None:
    watch = Stopwatch()
    machine.savevm(f"s{number}")
    got["savevm"].append(watch.ms)
    if number > 0:
        machine.delvm(f"s{number - 1}")
