"""A small step's snapshot with each way to find written pages, in a guest that has written much."""

import contextlib
from collections.abc import Iterator

import bounds
from host import settle
from parts.snapshots import time_snapshot
from results import Row, Samples, Target
from rig import Rig
from scale import Scale
from sessions import Session, passes_check


def compare(rig: Rig, scale: Scale) -> Iterator[Row]:
    can_protect = passes_check("write-tracking", "--write-tracking", "protect")
    got = {"compare": Samples(), "protect": Samples()}
    large, first = ({kind: Samples() for kind in got} for _ in range(2))
    with contextlib.ExitStack() as stack:
        services, sessions, states, latest = {}, {}, {}, {}
        for kind in got if can_protect else ["compare"]:
            services[kind] = stack.enter_context(rig.service("--write-tracking", kind))
            sessions[kind] = rig.session(services[kind])
            states[kind] = rig.ours.after_rewriting(sessions[kind], scale.written_mib)
            time_snapshot(sessions[kind], large[kind])
        for number in range(scale.rounds + 1):
            for kind, session in sessions.items():
                settle()
                states[kind] = states[kind].after_small_step(session)
                latest[kind] = time_snapshot(session, (got if number > 0 else first)[kind])
        for kind, service in services.items():
            states[kind].check(Session.fork(service.api, latest[kind].id))

    name = f"Under `compare`, after {scale.written_mib} MiB"
    name += "" if can_protect else " (this host has no `protect`)"
    ours, theirs, target = got["compare"], got["protect"], Target("within", 5)
    measure = f"{name}: VM stopped"
    yield Row(measure, "ms", ours["pause"], "`protect`", theirs["pause"], target, bounds.STOPPED)
    yield Row(f"{name}: the whole call", "ms", ours["call"], "`protect`", theirs["call"])
    for step, samples in {"the first small step": first, "the large step itself": large}.items():
        stops = samples["compare"]["pause"], "`protect`", samples["protect"]["pause"]
        yield Row(f"{name}: VM stopped for {step}", "ms", *stops)
