"""A session's move to a second daemon, through an encrypted bucket on loopback."""

import secrets
from collections.abc import Iterator
from pathlib import Path

import bounds
from buckets import Minio, add_remote
from results import Row, Samples, Stopwatch, Target
from rig import Rig
from scale import Scale
from sessions import EVERY_STEP, Service, Session


def between_hosts(rig: Rig, scale: Scale) -> Iterator[Row]:
    samples, later = Samples(), Samples()
    with Minio() as server, rig.scratch_directory() as scratch:
        key_file = Path(scratch, "key")
        key_file.write_text(secrets.token_hex(32))
        for turn in range(scale.bulk_rounds):
            with rig.service() as source, Service(rig.accel) as target:
                for each in (source, target):
                    add_remote(each, server.url(f"round-{turn}"), "--key-file", key_file)
                _move(rig, source, target, samples, later)
    for name, values in samples.items():
        yield Row(name, "MiB" if name.endswith("sent") else "ms", values)
    yield Row(
        "Push after a small step: sent",
        "KiB",
        later["KiB"],
        target=Target("limit", 1024),
        floor=bounds.changed_bytes(),
    )
    yield Row("Push after a small step: done", "ms", later["ms"])


def _move(rig: Rig, source: Service, target: Service, samples: Samples, later: Samples) -> None:
    def push() -> tuple[int, float]:
        watch = Stopwatch()
        return list(source.api.Push(ref=session.name))[-1].result.sent_bytes, watch.ms

    session, state = rig.session(source, settings=EVERY_STEP), rig.ours
    sent, took = push()
    samples["First push: sent"].append(sent / (1 << 20))
    samples["First push: done"].append(took)
    for _ in range(5):
        state = state.after_small_step(session)
        sent, took = push()
        later["KiB"].append(sent / 1024)
        later["ms"].append(took)
    session.pause()
    push()

    watch = Stopwatch()
    list(target.api.Pull(ref=session.name))
    samples["On an empty host: pulled"].append(watch.ms)
    target.api.ResumeSession(session=session.name)
    samples["On an empty host: answers"].append(watch.ms)
    moved = Session(target.api, session.name)
    state.first_command(moved)
    samples["On an empty host: first command done"].append(watch.ms)
    list(target.api.Pull(ref=session.name, wait=True))
    samples["On an empty host: all has arrived"].append(watch.ms)
    state.check_memory(moved)
