"""Files in a running session."""

import builtins
import contextlib
import os
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Literal, overload

from .. import v1
from .._arguments import Labels, guest_path
from .._errors import about_file, required, too_large
from .._local_files import NewTree, read_tree
from .._method import ClientStreamMethod, Request, UnaryMethod
from .._pieces import is_in_memory
from .._retry import with_request_id
from .._runtime_async import Content, blocking, read_pieces, run_to_completion
from .._text import StrPath
from .._units import Seconds, to_duration
from .._waiting import Deadline
from .reading import MAX_READ_BYTES, read_whole, save
from .transport import AsyncTransport

_MAX_LISTED = 1_000_000


class AsyncFiles:
    """A session's `files`. Each call that changes them is a step, and returns that step.

    A relative path starts where a command would. `user` is USER or USER:GROUP. Failures are
    `FileNotFoundError` and its kin.
    """

    def __init__(self, transport: AsyncTransport, session: str) -> None:
        self._transport = transport
        self._session = session

    @overload
    async def read(
        self, path: StrPath, format: Literal["text"] = ..., *, user: str | None = ...
    ) -> str: ...

    @overload
    async def read(
        self, path: StrPath, format: Literal["bytes"], *, user: str | None = ...
    ) -> bytes: ...

    async def read(
        self, path: StrPath, format: Literal["text", "bytes"] = "text", *, user: str | None = None
    ) -> str | bytes:
        """A file of up to 256 MiB. Text is UTF-8, with its line ends as they are."""
        pieces = self.stream(path, limit=MAX_READ_BYTES + 1, user=user)
        return await read_whole(pieces, os.fspath(path), format)

    async def stream(
        self, path: StrPath, *, offset: int = 0, limit: int | None = None, user: str | None = None
    ) -> AsyncIterator[bytes]:
        """A file of any size, or `limit` bytes of it from `offset`, in pieces."""
        if limit == 0:
            return
        file = guest_path(path, user)
        request = v1.ReadFileRequest(
            session=self._session, file=file, offset=offset, limit_bytes=limit or 0
        )
        with about_file(file.path):
            async for response in self._transport.stream(v1.FileService.ReadFile, request):
                yield response.data

    async def write(
        self,
        path: StrPath,
        data: Content,
        *,
        mode: int | None = None,
        user: str | None = None,
        labels: Labels | None = None,
        request_id: str | None = None,
    ) -> v1.Step:
        """Replaces a file whole or not at all, and makes its parents.

        `data` is text, bytes, an open file or an iterable of bytes, and is streamed.
        """
        start = v1.WriteFileRequest.Start(
            session=self._session,
            file=guest_path(path, user),
            mode=mode,
            labels=dict(labels or {}),
            request_id=request_id or "",
        )
        start = with_request_id(start)

        async def requests() -> AsyncIterator[v1.WriteFileRequest]:
            yield v1.WriteFileRequest(start=start)
            async for piece in read_pieces(data):
                yield v1.WriteFileRequest(data=piece)
            yield v1.WriteFileRequest(finish=True)

        return await self._upload(path, v1.FileService.WriteFile, requests, is_in_memory(data))

    async def list(
        self, path: StrPath = ".", *, user: str | None = None
    ) -> builtins.list[v1.FileInfo]:
        """A directory's entries, in the byte order of their names."""
        directory = guest_path(path, user)
        request = v1.ListFilesRequest(session=self._session, directory=directory)
        entries = []
        with about_file(directory.path):
            async for page in self._transport.pages(v1.FileService.ListFiles, request, slow=True):
                entries += page.files
                if len(entries) > _MAX_LISTED:
                    raise too_large(f"{directory.path!r} has more than {_MAX_LISTED} entries")
        return entries

    async def stat(
        self, path: StrPath, *, follow_symlinks: bool = True, user: str | None = None
    ) -> v1.FileInfo:
        file = guest_path(path, user)
        request = v1.StatFileRequest(session=self._session, file=file, follow_link=follow_symlinks)
        with about_file(file.path):
            return await self._transport.call(v1.FileService.StatFile, request)

    async def exists(self, path: StrPath, *, user: str | None = None) -> bool:
        """False for a dangling link, as with `os.path.exists`."""
        try:
            await self.stat(path, user=user)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    async def make_dir(
        self,
        path: StrPath,
        *,
        mode: int | None = None,
        user: str | None = None,
        labels: Labels | None = None,
        request_id: str | None = None,
    ) -> v1.Step:
        """Makes a directory and its parents. It may exist already."""
        request = v1.MakeDirectoryRequest(
            session=self._session,
            directory=guest_path(path, user),
            mode=mode,
            labels=dict(labels or {}),
            request_id=request_id or "",
        )
        return await self._change(path, v1.FileService.MakeDirectory, request)

    async def rename(
        self,
        source: StrPath,
        destination: StrPath,
        *,
        user: str | None = None,
        labels: Labels | None = None,
        request_id: str | None = None,
    ) -> v1.Step:
        """Moves a file or a directory within one file system, and makes the new name's parents."""
        request = v1.MoveFileRequest(
            session=self._session,
            source=guest_path(source, user),
            destination=os.fspath(destination),
            labels=dict(labels or {}),
            request_id=request_id or "",
        )
        return await self._change(source, v1.FileService.MoveFile, request)

    async def remove(
        self,
        path: StrPath,
        *,
        recursive: bool = False,
        user: str | None = None,
        labels: Labels | None = None,
        request_id: str | None = None,
    ) -> v1.Step:
        """Removes a file, a link or an empty directory; with `recursive`, a tree."""
        request = v1.RemoveFileRequest(
            session=self._session,
            file=guest_path(path, user),
            recursive=recursive,
            labels=dict(labels or {}),
            request_id=request_id or "",
        )
        return await self._change(path, v1.FileService.RemoveFile, request)

    async def upload(
        self,
        source: StrPath,
        destination: StrPath,
        *,
        user: str | None = None,
        labels: Labels | None = None,
        request_id: str | None = None,
    ) -> v1.Step:
        """Copies a local file or directory to exactly `destination`, with modes, times and links.

        A directory is merged into one that is there.
        """
        os.stat(source)  # Fails before a step begins.
        start = v1.CopyInRequest.Start(
            session=self._session,
            destination=guest_path(destination, user),
            labels=dict(labels or {}),
            request_id=request_id or "",
        )
        start = with_request_id(start)

        async def requests() -> AsyncIterator[v1.CopyInRequest]:
            yield v1.CopyInRequest(start=start)
            chunks = read_tree(source)
            while chunk := await blocking(lambda: next(chunks, None)):
                yield v1.CopyInRequest(chunk=chunk)
            yield v1.CopyInRequest(finish=True)

        return await self._upload(destination, v1.FileService.CopyIn, requests, repeatable=True)

    async def download(
        self, source: StrPath, destination: StrPath, *, user: str | None = None
    ) -> None:
        """Copies a file or a directory to exactly `destination` on this host, whole or not at all.

        A directory's destination must be new or empty. The links in it may point anywhere.
        """
        if (await self.stat(source, user=user)).type != v1.FileInfo.Type.DIRECTORY:
            await save(self.stream(source, user=user), destination)
            return
        root = guest_path(os.path.join(source, "."), user)
        request = v1.CopyOutRequest(session=self._session, source=root)
        with about_file(os.fspath(source)), contextlib.closing(NewTree(destination)) as tree:
            async for chunk in self._transport.stream(v1.FileService.CopyOut, request):
                await run_to_completion(partial(tree.write, chunk))
            await run_to_completion(tree.commit)

    @contextlib.asynccontextmanager
    async def watch(
        self,
        path: StrPath,
        *,
        recursive: bool = False,
        user: str | None = None,
        timeout: Seconds | None = None,
    ) -> AsyncIterator[AsyncIterator[v1.FileEvent]]:
        """Gives the changes in a directory, from the start of a `with` block until it goes.

        A wait of more than `timeout` for the next one raises `DeadlineExceededError`.
        """
        directory = guest_path(path, user)
        request = v1.WatchFilesRequest(
            session=self._session, directory=directory, recursive=recursive
        )
        seconds = None if timeout is None else to_duration("timeout", timeout).total_seconds()
        await self._transport.await_daemon()
        async with await self._transport.begin(v1.FileService.WatchFiles, request) as stream:
            with about_file(directory.path):
                await stream.receive()

            async def events() -> AsyncIterator[v1.FileEvent]:
                while response := await stream._receive(Deadline(seconds, "nothing changed")):
                    for event in response.events:
                        yield event

            yield events()

    async def _change(
        self, path: StrPath, method: UnaryMethod[Request, v1.FileChange], request: Request
    ) -> v1.Step:
        with about_file(os.fspath(path)):
            return required((await self._transport.call(method, request)).step, "the step")

    async def _upload(
        self,
        path: StrPath,
        method: ClientStreamMethod[Request, v1.FileChange],
        requests: Callable[[], AsyncIterator[Request]],
        repeatable: bool,
    ) -> v1.Step:
        transport = self._transport

        async def attempt() -> v1.FileChange:
            stream = await (transport.begin(method) if repeatable else transport.open(method))
            async with stream:
                async for request in requests():
                    if not await stream.send(request):
                        break
                stream.close_send()
                return await stream._only_response(transport.work_seconds)

        with about_file(os.fspath(path)):
            change = await (transport.retry(attempt) if repeatable else attempt())
        return required(change.step, "the step")
