"""The snapshots and images that a daemon has."""

import builtins
from collections.abc import AsyncIterator, Sequence

from .. import v1
from .transport import AsyncTransport


class AsyncSnapshots:
    """A client's `snapshots`. A `ref` is SESSION, SESSION@STEP, or a snapshot's name or id."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def get(self, ref: str) -> v1.Snapshot:
        """For a session, its latest snapshot. None is taken."""
        request = v1.GetSnapshotRequest(ref=ref)
        return await self._transport.query(v1.SnapshotService.GetSnapshot, request)

    async def list(
        self, session: str | None = None, *, kept_only: bool = False
    ) -> AsyncIterator[v1.Snapshot]:
        """Oldest first: of all sessions, or of the one with this name or id."""
        request = v1.ListSnapshotsRequest(session=session or "", kept_only=kept_only)
        async for page in self._transport.pages(v1.SnapshotService.ListSnapshots, request):
            for snapshot in page.snapshots:
                yield snapshot

    async def remove(self, ref: str) -> None:
        """For an agent's token, this only frees the snapshot's names and lets it expire."""
        request = v1.DeleteSnapshotRequest(ref=ref)
        await self._transport.call(v1.SnapshotService.DeleteSnapshot, request)


class AsyncImages:
    """A client's `images`. `snapctl image` builds and imports them."""

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport

    async def list(self) -> builtins.list[v1.Image]:
        pages = self._transport.pages(v1.ImageService.ListImages, v1.ListImagesRequest())
        return [image async for page in pages for image in page.images]

    async def commit(
        self,
        ref: str,
        name: str,
        *,
        with_memory: bool = False,
        tokens: Sequence[str] = (),
        allow_unsynced: bool = False,
    ) -> v1.Image:
        """Makes an image of the live files of a session or a snapshot. For admins.

        Args:
            ref: SESSION, SESSION@STEP, or a snapshot's name or id.
            name: The image's name.
            with_memory: Keeps the whole snapshot, deleted files and old variables included.
            tokens: With `with_memory`, the names of those that may start it beside admins.
            allow_unsynced: Takes files that may lack the guest's latest writes.
        """
        if isinstance(tokens, str):
            raise TypeError("tokens is a list of names, not one string")
        request = v1.CommitImageRequest(
            ref=ref,
            name=name,
            with_memory=with_memory,
            tokens=[*tokens],
            allow_unsynced=allow_unsynced,
        )
        return await self._transport.call(v1.ImageService.CommitImage, request)
