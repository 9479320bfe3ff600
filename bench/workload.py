"""What is done to a guest, the same for snapvm and for stock QEMU."""

from pathlib import Path
from typing import Protocol

MEMORY_MIB = 1024
DISK_MIB = 4096
GUEST_FILES = Path(__file__).parent / "guest"
PROGRAM_IN_GUEST = "var/tmp/records.py"

_CHECKSUM = "echo >/var/tmp/ask; cat /var/tmp/answer"


class Guest(Protocol):
    def sh(self, script: str) -> str:
        """Runs one line with `sh -c`, checks that it succeeds, and returns its output."""


class Workload:
    """Starts the live process in a guest, changes the guest, and checks copies of it."""

    def __init__(self, guest: Guest) -> None:
        self._guest = guest
        self._number = 0
        guest.sh(f"python3 /{PROGRAM_IN_GUEST} </dev/null >/dev/null")
        self._answer = guest.sh(_CHECKSUM)
        self.small_step()

    @property
    def checksum(self) -> str:
        return self._answer.split()[1]

    def small_step(self) -> None:
        self._number += 1
        self._guest.sh(f"echo {self._number} >/var/tmp/step")

    def first_command(self, copy: Guest) -> None:
        """Reads what the latest step wrote."""
        _expect("the file", copy.sh("cat /var/tmp/step"), str(self._number))

    def check_memory(self, copy: Guest) -> None:
        """Has the live process read all its records."""
        _expect("the process", copy.sh(_CHECKSUM), self._answer)


def _expect(what: str, got: str, wanted: str) -> None:
    if got != wanted:
        raise RuntimeError(f"a restored guest is wrong: {what} gave {got!r}, not {wanted!r}")
