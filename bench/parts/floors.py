"""What the host and QEMU take for the things that snapvm cannot do without."""

import os
from collections.abc import Iterator
from pathlib import Path

import bounds
import host
import raw_pages
from guests import qemu_pids
from page_codecs import Compressor, Hasher
from results import Row, Samples, Stopwatch
from rig import Rig
from scale import Scale
from workload import PAGE_BYTES, first_records

RUN_BYTES = 16 * PAGE_BYTES
MARK_BYTES = 24


def primitives(rig: Rig, scale: Scale) -> Iterator[Row]:
    got = Samples()
    with (
        rig.service() as service,
        rig.machine() as machine,
        rig.scratch_directory() as directory,
        Path(directory, "log").open("ab", buffering=0) as log,
        Path(directory, "mark").open("wb", buffering=0) as mark,
    ):
        data = os.urandom(bounds.APPEND_KIB << 10)
        records = b"".join(first_records(bounds.SAMPLE_MIB))
        for number in range(scale.rounds + 1):
            watch = Stopwatch()
            service.api.ListSessions()
            got[bounds.CALL].append(watch.ms)

            watch = Stopwatch()
            log.write(data)
            os.fdatasync(log.fileno())
            os.pwrite(mark.fileno(), data[:MARK_BYTES], 0)
            os.fdatasync(mark.fileno())
            got[bounds.COMMIT].append(watch.ms)

            watch = Stopwatch()
            machine.stop()
            machine.resume()
            got[bounds.STOP].append(watch.ms)

            _time_new_machines(rig, got)
            _time_hash_and_compression(records, got)
            if number == 0:
                got.clear()
        spares = [host.proc_mib(f"{pid}/smaps_rollup", "Anonymous") for pid in qemu_pids(service)]
    for name, samples in got.items():
        yield Row(name, "ms", samples)
    yield Row(bounds.WAITING_MEMORY, "MiB", spares)
    yield Row(bounds.SMALL_STEP, "KiB", _small_steps_kib(rig, scale.rounds))


def _time_new_machines(rig: Rig, got: Samples) -> None:
    with rig.new_disk() as disk:
        watch = Stopwatch()
        with rig.stock.waiting(disk, mapped=True) as machine:
            got[bounds.START].append(watch.ms)
            watch = Stopwatch()
            machine.load(rig.stock.devices_file)
            got[bounds.LOAD].append(watch.ms)
    with rig.new_disk() as disk, rig.stock.waiting(disk, mapped=False) as machine:
        machine.load(rig.stock.state_file)
        state, watch = rig.theirs, Stopwatch()
        machine.resume()
        state.first_command(machine)
        got[bounds.FIRST_COMMAND].append(watch.ms)


def _time_hash_and_compression(content: bytes, got: Samples) -> None:
    """On one core."""
    pages, runs = (
        [content[at : at + size] for at in range(0, len(content), size)]
        for size in (PAGE_BYTES, RUN_BYTES)
    )
    hasher = Hasher()
    watch = Stopwatch()
    for page in pages:
        hasher.hash(page)
    got[bounds.HASH].append(watch.ms)
    with Compressor() as compressor:
        watch = Stopwatch()
        for run in runs:
            compressor.size(run)
        got[bounds.COMPRESS].append(watch.ms)


def _small_steps_kib(rig: Rig, rounds: int) -> list[float]:
    sizes, state = [], rig.theirs
    with raw_pages.recording(rig) as recorder:
        for _ in range(rounds + 1):
            state = state.after_small_step(recorder.machine)
            recorder.take_kib()
            sizes.append(recorder.floor_kib())
    return sizes[1:]
