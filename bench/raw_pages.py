"""The strongest baseline for bytes: of each step of the stock guest, only its pages, raw."""

import array
import base64
import contextlib
import functools
import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import host
from page_codecs import Compressor
from rig import Rig
from stock_qemu import Machine, Memory, make_overlay
from workload import PAGE_BYTES

RAW_PAGES = "raw pages"
# Bits of /proc/kpageflags.
_UP_TO_DATE, _SLAB, _ANONYMOUS, _RESERVED = 1 << 3, 1 << 7, 1 << 12, 1 << 32


class Change(NamedTuple):
    number: int
    old: bytes
    new: bytes


class Recorder:
    """Keeps copies of a guest's memory and disk, which receive only the pages that are counted."""

    def __init__(self, machine: Machine, memory: Path, image: Path, copies: Path) -> None:
        self.machine = machine
        self.copies = {file: copies / file.name for file in (memory, machine.disk)}
        self._memory = memory
        self._image = image
        self._last: list[Change] = []
        machine.stop()
        for file, copy in self.copies.items():
            host.copy(file, copy)
        machine.resume()

    def take_kib(self) -> float:
        """The size of the pages that have changed since the last call of either method."""
        self.machine.stop()
        count = self.update_copies()
        self.machine.resume()
        return count * PAGE_BYTES / 1024

    def floor_kib(self) -> float:
        """The least that a delta of the pages of the last `take_kib` could take.

        It counts the kernel's data, its slabs and cached files, and no content twice. Any other
        page may have been free, and the disk's pages repeat the cache's.
        """
        packed = base64.b64decode(self.machine.sh("gzip -1 </proc/kpageflags | base64"))
        flags = array.array("Q", gzip.decompress(packed))
        deltas = []
        for number, old, new in self._last:
            if number < len(flags) and _stays_in_use(flags[number]) and hash(new) not in self._seen:
                self._seen.add(hash(new))
                deltas.append(max(new, _xor(old, new), key=lambda form: form.count(0)))
        difference = b"".join(deltas)
        self.take_kib()  # What reading the flags has changed belongs to no step.
        with Compressor() as compressor:
            return min(len(difference) - difference.count(0), compressor.size(difference)) / 1024

    def update_copies(self) -> int:
        """For a stopped guest. Returns the number of pages."""
        changes = {file: _update(copy, file) for file, copy in self.copies.items()}
        self._last = changes[self._memory]
        return sum(map(len, changes.values()))

    @functools.cached_property
    def _seen(self) -> set[int]:
        """Hashes of the pages that a store would have already, beginning with the image's."""
        return {
            hash(piece[at : at + PAGE_BYTES])
            for _, piece in host.read_data(self._image)
            for at in range(0, len(piece), PAGE_BYTES)
        }


@contextlib.contextmanager
def recording(rig: Rig) -> Iterator[Recorder]:
    stock = rig.stock
    with rig.scratch_directory() as scratch:
        memory, disk, copies = (Path(scratch, name) for name in ("memory", "disk.qcow2", "copies"))
        copies.mkdir()
        host.copy(stock.memory_file, memory)
        # With larger clusters, a write would bring its neighbours into the overlay.
        make_overlay(stock.disk, disk, cluster_bytes=PAGE_BYTES)
        with Machine(stock.recipe, disk, True, Memory(memory, shared=True)) as machine:
            rig.theirs.check(machine.restore(stock.devices_file))
            yield Recorder(machine, memory, stock.disk, copies)


@contextlib.contextmanager
def restored(rig: Rig, recorder: Recorder) -> Iterator[Machine]:
    """A guest that runs from the recorder's copies, to show that its pages were enough."""
    memory, disk = recorder.copies.values()
    devices = memory.with_name("devices")
    recorder.machine.migrate_to(devices)
    recorder.update_copies()
    with Machine(rig.stock.recipe, disk, True, Memory(memory, shared=False)) as machine:
        yield machine.restore(devices)


def _update(copy: Path, file: Path) -> list[Change]:
    changes = []
    with copy.open("r+b", buffering=0) as target:
        for offset, new in host.read_data(file):
            target.seek(offset)
            if (old := target.read(len(new)).ljust(len(new), b"\0")) == new:
                continue
            for at in range(0, len(new), PAGE_BYTES):
                before, after = old[at : at + PAGE_BYTES], new[at : at + PAGE_BYTES]
                if before != after:
                    changes.append(Change((offset + at) // PAGE_BYTES, before, after))
                    target.seek(offset + at)
                    target.write(after)
        target.truncate(file.stat().st_size)
    return changes


def _stays_in_use(flags: int) -> bool:
    return bool(flags & (_SLAB | _RESERVED)) or flags & (_UP_TO_DATE | _ANONYMOUS) == _UP_TO_DATE


def _xor(one: bytes, other: bytes) -> bytes:
    return (int.from_bytes(one) ^ int.from_bytes(other)).to_bytes(len(one))
