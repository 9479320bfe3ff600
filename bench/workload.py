"""What is done to a guest, the same for snapvm and for stock QEMU."""

import base64
import dataclasses
import functools
import random
import runpy
import zlib
from pathlib import Path
from typing import Protocol

MEMORY_MIB = 1024
DISK_MIB = 4096
PAGE_BYTES = 4096
GUEST_FILES = Path(__file__).parent / "guest"


class Guest(Protocol):
    def sh(self, script: str) -> str:
        """Runs a script with `sh -c`, checks that it succeeds, and returns its output."""


@dataclasses.dataclass(frozen=True)
class State:
    """What a guest holds, and so what each copy of it must."""

    step: int
    every: int
    process: str  # The live process's pid, and its checksum of one page of records in `every`.

    @classmethod
    def start(cls, guest: Guest, every: int) -> "State":
        """Starts the live process."""
        put(guest, GUEST_FILES / "records.py", "/var/tmp")
        guest.sh("python3 /var/tmp/records.py </dev/null >/dev/null 2>&1")
        state = cls(0, every, _ask(guest, every)).after_small_step(guest)
        expect("the live process", state, cls.first(state.pid, every))
        return state

    @classmethod
    def first(cls, pid: int, every: int) -> "State":
        """What `start` leaves."""
        return cls(1, every, f"{pid} {_first_checksum(every)}")

    @property
    def pid(self) -> int:
        return int(self.process.split()[0])

    def after_small_step(self, guest: Guest) -> "State":
        guest.sh(f"echo {self.step + 1} >/var/tmp/step")
        return State(self.step + 1, self.every, self.process)

    def after_rewriting(self, guest: Guest, mib: int) -> "State":
        """Has the live process fill this much memory with records that it never had."""
        return State(self.step, self.every, _ask(guest, self.every, mib))

    def first_command(self, copy: Guest) -> None:
        """Reads what the latest step wrote."""
        expect("the step's file", copy.sh("cat /var/tmp/step"), str(self.step))

    def check_memory(self, copy: Guest) -> None:
        expect("the live process", _ask(copy, self.every), self.process)

    def check(self, copy: Guest) -> None:
        self.first_command(copy)
        self.check_memory(copy)


def first_records(mib: int | None = None) -> list[bytearray]:
    """Blocks of 1 MiB, made on the host as the live process makes its own: by default as many."""
    records, generator = runpy.run_path(str(GUEST_FILES / "records.py")), random.Random(1)
    blocks: list[bytearray] = []
    template = records["make_template"](generator)
    records["fill"](blocks, mib or records["BLOCKS"], template, generator)
    return blocks


@functools.cache
def _first_checksum(every: int) -> int:
    checksum = 0
    for block in first_records():
        for start in range(0, len(block), every * PAGE_BYTES):
            checksum = zlib.crc32(block[start : start + PAGE_BYTES], checksum)
    return checksum


def put(guest: Guest, file: Path, directory: str) -> None:
    content = base64.b64encode(file.read_bytes()).decode()
    guest.sh(f"mkdir -p {directory} && echo {content} | base64 -d >{directory}/{file.name}")


def forget_files(guest: Guest) -> None:
    """So that the next read comes from the disk."""
    guest.sh("sync && echo 1 >/proc/sys/vm/drop_caches")


def expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise RuntimeError(f"a check failed: {what} gave {got!r}, not {wanted!r}")


def _ask(guest: Guest, *request: int) -> str:
    return guest.sh(f"echo {' '.join(map(str, request))} >/var/tmp/ask; cat /var/tmp/answer")
