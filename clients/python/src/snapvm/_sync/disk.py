# Written by scripts/generate-python from _async/disk.py. Do not edit.
"""A snapshot's files, read on the host."""

import os
from collections.abc import Iterator
from typing import Literal, overload

from .. import v1
from .._errors import about_file
from .._text import StrPath
from .reading import MAX_READ_BYTES, read_whole
from .transport import Transport


class Disk:
    """From `Session.disk`. It starts no VM and asks the guest nothing. Paths start at the root."""

    def __init__(self, transport: Transport, ref: str, allow_unsynced: bool = False) -> None:
        self._transport = transport
        self._ref = ref
        self._allow_unsynced = allow_unsynced

    @overload
    def read(self, path: StrPath, format: Literal["text"] = ...) -> str: ...

    @overload
    def read(self, path: StrPath, format: Literal["bytes"]) -> bytes: ...

    def read(self, path: StrPath, format: Literal["text", "bytes"] = "text") -> str | bytes:
        """A file of up to 256 MiB. Text is UTF-8, with its line ends as they are."""
        pieces = self.stream(path, limit=MAX_READ_BYTES + 1)
        return read_whole(pieces, os.fspath(path), format)

    def stream(
        self, path: StrPath, *, offset: int = 0, limit: int | None = None
    ) -> Iterator[bytes]:
        """A file of any size, or `limit` bytes of it from `offset`, in pieces."""
        if limit == 0:
            return
        request = v1.ReadDiskFileRequest(
            ref=self._ref,
            path=os.fspath(path),
            offset=offset,
            limit_bytes=limit or 0,
            allow_unsynced=self._allow_unsynced,
        )
        with about_file(request.path):
            for response in self._transport.stream(v1.DiskService.ReadDiskFile, request):
                yield response.data

    def list(
        self, path: StrPath = "/", *, recursive: bool = False
    ) -> Iterator[v1.DiskFile]:
        """A directory's entries, each named by its whole path."""
        request = v1.ListDiskFilesRequest(
            ref=self._ref,
            path=os.fspath(path),
            recursive=recursive,
            allow_unsynced=self._allow_unsynced,
        )
        with about_file(request.path):
            for response in self._transport.stream(v1.DiskService.ListDiskFiles, request):
                for file in response.files:
                    yield file
