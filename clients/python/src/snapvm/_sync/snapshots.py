# Written by scripts/generate-python from _async/snapshots.py. Do not edit.
"""The snapshots that a daemon has."""

from collections.abc import Iterator

from .. import v1
from .transport import Transport


class Snapshots:
    """A client's `snapshots`. A `ref` is SESSION, SESSION@STEP, or a snapshot's name or id."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def get(self, ref: str) -> v1.Snapshot:
        """For a session, its latest snapshot. None is taken."""
        request = v1.GetSnapshotRequest(ref=ref)
        return self._transport.query(v1.SnapshotService.GetSnapshot, request)

    def list(
        self, session: str | None = None, *, kept_only: bool = False
    ) -> Iterator[v1.Snapshot]:
        """Oldest first: of all sessions, or of the one with this name or id."""
        request = v1.ListSnapshotsRequest(session=session or "", kept_only=kept_only)
        for page in self._transport.pages(v1.SnapshotService.ListSnapshots, request):
            for snapshot in page.snapshots:
                yield snapshot

    def remove(self, ref: str) -> None:
        """For an agent's token, this only frees the snapshot's names and lets it expire."""
        request = v1.DeleteSnapshotRequest(ref=ref)
        self._transport.call(v1.SnapshotService.DeleteSnapshot, request)
