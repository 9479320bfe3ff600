"""What commands and comparisons give back."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Self

from . import v1
from ._errors import CommandError, CommandTimeoutError
from ._text import printable

_QUOTED_OUTPUT_BYTES = 500


@dataclass(frozen=True, kw_only=True, repr=False)
class CommandResult:
    """How a command ended, and what it printed."""

    exit: v1.Exit
    """Its `cause` and `detail` tell a timeout or a lack of memory from the program's own status."""
    stdout_bytes: bytes
    stderr_bytes: bytes
    omitted_bytes: int
    """Output that is missing here: past `max_output`, or past the record's cap."""
    command: v1.Command
    step: v1.Step | None
    """The step that it ended, with its snapshot. None for a command in the background."""

    @property
    def exit_code(self) -> int:
        """As a shell would report it: 124 for a timeout, and 128+N for signal N."""
        return self.exit.status

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    @property
    def timed_out(self) -> bool:
        return self.exit.cause == v1.Exit.Cause.TIMED_OUT

    @property
    def cpu_time(self) -> timedelta | None:
        """Of all its processes, as the guest reports it. None if that is not known."""
        return self.exit.cpu_time

    @property
    def peak_memory_bytes(self) -> int | None:
        """The most that they held at once, with the file cache that they filled."""
        return self.exit.peak_memory_bytes or None

    @property
    def disk_unsynced(self) -> bool:
        """Whether the guest did not sync its disk, which may then lack the command's writes."""
        return self.step is not None and self.step.disk_unsynced

    @property
    def stdout(self) -> str:
        """As UTF-8, with U+FFFD for what is not."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        """As UTF-8, with U+FFFD for what is not."""
        return self.stderr_bytes.decode(errors="replace")

    def check(self) -> Self:
        """Raises `CommandError` unless it exited with 0."""
        if self.ok:
            return self
        last = self.stderr_bytes[-_QUOTED_OUTPUT_BYTES:].decode(errors="replace").strip()
        parts = [f"{self.command.summary} ended with {self.exit_code}", self.exit.detail, last]
        kind = CommandTimeoutError if self.timed_out else CommandError
        error = kind(printable(": ".join(filter(None, parts))))
        error.result = self
        raise error

    def __repr__(self) -> str:
        stdout, stderr = self.stdout[:200], self.stderr[:200]
        unsynced = ", disk_unsynced=True" * self.disk_unsynced
        return f"CommandResult(exit_code={self.exit_code}, {stdout=}, {stderr=}{unsynced})"


@dataclass(frozen=True, kw_only=True)
class Diff:
    """How two disks differ. Iterating gives its changes, and it is false if it has none."""

    changes: list[v1.DiskChange] = field(default_factory=list)
    truncated: bool = False
    """Whether there were more than `max_changes`."""
    gaps: list[v1.EvidenceGap] = field(default_factory=list)
    """What the two disks do not show of the history between them."""
    hidden_paths: int = 0
    """How many changed paths the `filter` hid. A directory counts once."""

    def __iter__(self) -> Iterator[v1.DiskChange]:
        return iter(self.changes)

    def __len__(self) -> int:
        return len(self.changes)

    @property
    def text(self) -> str:
        """A unified diff for a person or a model to read. A `#` line stands for any other change.

        Its lines are the guest's, control characters included. To apply one, use `Session.patch`.
        """
        gaps = "".join(f"# {printable(gap.message)}\n" for gap in self.gaps)
        changes = "".join(map(_describe, self.changes))
        return gaps + changes + "# and more changes\n" * self.truncated


def _describe(change: v1.DiskChange) -> str:
    if not change.hunks:
        same = change.content in (v1.DiskChange.Content.SAME, v1.DiskChange.Content.UNSPECIFIED)
        content = "" if same else f" ({change.content.lower().replace('_', ' ')})"
        return f"# {change.kind.lower()} {_quoted(change.path)}{content}\n"
    before = _quoted(f"a{change.path}") if change.before else "/dev/null"
    after = _quoted(f"b{change.path}") if change.after else "/dev/null"
    return f"--- {before}\n+++ {after}\n{change.hunks.decode(errors='replace')}"


def _quoted(path: str) -> str:
    """A name must not pass for lines of the diff."""
    return path if path.isprintable() else json.dumps(path)
