"""What the host and QEMU take for the things that snapvm cannot do without."""

import ctypes
import ctypes.util
import os
import random
import runpy
from collections.abc import Iterator
from pathlib import Path

from results import Row, Samples, Stopwatch
from rig import Rig
from scale import Scale
from stock_qemu import Machine
from workload import GUEST_FILES

# About what a small step adds to the store.
APPEND_KIB = 256
PAGE_BYTES = 4096
SAMPLE_MIB = 10


def primitives(rig: Rig, scale: Scale) -> Iterator[Row]:
    got = Samples()
    with (
        rig.service() as service,
        rig.machine() as machine,
        rig.scratch_directory() as directory,
        Path(directory, "log").open("ab", buffering=0) as log,
    ):
        data, pages = os.urandom(APPEND_KIB << 10), _pages_of_records()
        for number in range(scale.rounds + 1):
            watch = Stopwatch()
            service.api.ListSessions()
            got["a call that does nothing"].append(watch.ms)

            watch = Stopwatch()
            log.write(data)
            os.fdatasync(log.fileno())
            got[f"a synced append of {APPEND_KIB} KiB"].append(watch.ms)

            watch = Stopwatch()
            machine.stop()
            machine.resume()
            got["QEMU's `stop` and `cont`"].append(watch.ms)

            _time_new_machine(rig, got)
            _time_hash_and_compression(pages, got)
            if number == 0:
                got.clear()
    for name, samples in got.items():
        yield Row(f"Floor: {name}", "ms", samples)


def _time_new_machine(rig: Rig, got: Samples) -> None:
    with rig.new_disk() as disk:
        watch = Stopwatch()
        with Machine(rig.stock.recipe, disk, incoming=True) as machine:
            got["QEMU's start"].append(watch.ms)
            machine.load(rig.stock.state_file)
            watch = Stopwatch()
            machine.resume()
            machine.sh("")
            got["a shell's first answer, with all its memory loaded"].append(watch.ms)


def _pages_of_records() -> list[bytes]:
    """As the live process has them."""
    records, generator = runpy.run_path(str(GUEST_FILES / "records.py")), random.Random(1)
    blocks: list[bytearray] = []
    records["fill"](blocks, SAMPLE_MIB, records["make_template"](generator), generator)
    content = b"".join(blocks)
    return [content[at : at + PAGE_BYTES] for at in range(0, len(content), PAGE_BYTES)]


def _time_hash_and_compression(pages: list[bytes], got: Samples) -> None:
    """With the libraries that the daemon uses, on one core."""
    sodium, zstd = (ctypes.CDLL(ctypes.util.find_library(name)) for name in ("sodium", "zstd"))
    sodium.sodium_init()
    zstd.ZSTD_createCCtx.restype = ctypes.c_void_p
    context = ctypes.c_void_p(zstd.ZSTD_createCCtx())
    output = ctypes.create_string_buffer(2 * PAGE_BYTES)
    hash_size, page_size, room = map(ctypes.c_size_t, (32, PAGE_BYTES, len(output)))
    watch = Stopwatch()
    for page in pages:
        sodium.crypto_generichash_blake2b(output, hash_size, page, page_size, None, None)
    got[f"hashing {SAMPLE_MIB} MiB of pages"].append(watch.ms)
    watch = Stopwatch()
    for page in pages:
        zstd.ZSTD_compressCCtx(context, output, room, page, page_size, 1)
    got[f"compressing {SAMPLE_MIB} MiB of pages"].append(watch.ms)
    zstd.ZSTD_freeCCtx(context)
