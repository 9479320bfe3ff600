"""This host's end of a transfer. Everything here may block on the disk."""

import contextlib
import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from . import v1
from ._errors import ProtocolError, make_error, too_large
from ._pieces import PIECE_BYTES
from ._text import StrPath, from_bytes, to_bytes

_MAX_DEPTH = 256
_MAX_ENTRIES = 1_000_000
# Above what an entry takes in a message, besides its name and its link's target.
_ENTRY_BYTES = 64

# Takes an entry's name, and whether it is a directory.
_Filter = Callable[[str, bool], bool]
_Type = v1.FileInfo.Type
_TYPES = {
    stat.S_IFREG: _Type.REGULAR,
    stat.S_IFDIR: _Type.DIRECTORY,
    stat.S_IFLNK: _Type.SYMLINK,
    stat.S_IFIFO: _Type.FIFO,
}


def _temporary_sibling(destination: Path) -> Path:
    return destination.with_name(f".snapvm-{secrets.token_hex(8)}")


class NewFile:
    """A file that takes its name only once it is whole."""

    def __init__(self, destination: StrPath) -> None:
        self._destination = Path(os.path.realpath(destination))
        if self._destination.exists() and not self._destination.is_file():
            raise FileExistsError(f"{os.fspath(destination)!r} is not a regular file; name one")
        self._destination.parent.mkdir(parents=True, exist_ok=True)
        self._scratch = _temporary_sibling(self._destination)
        self._file = self._scratch.open("xb")
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(self._destination, self._scratch)

    def write(self, data: bytes) -> None:
        self._file.write(data)

    def commit(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())
        self._scratch.replace(self._destination)

    def close(self) -> None:
        self._scratch.unlink(missing_ok=True)
        self._file.close()


def read_tree(root: StrPath, skips: _Filter | None = None) -> Iterator[v1.TreeChunk]:
    """Follows no link below the root, and leaves out sockets, devices and what `skips`."""
    items, size = [], 0
    for item in _walk(os.fsencode(os.path.realpath(root)), b"", skips):
        items.append(item)
        size += len(item.data or b"") + _ENTRY_BYTES
        if item.entry:
            size += len(to_bytes(item.entry.name + item.entry.link_target))
        if size >= PIECE_BYTES:
            yield v1.TreeChunk(items=items)
            items, size = [], 0
    if items:
        yield v1.TreeChunk(items=items)


def _walk(path: bytes, name: bytes, skips: _Filter | None) -> Iterator[v1.TreeChunk.Item]:
    if name.count(b"/") >= _MAX_DEPTH:
        raise too_large(f"{os.fsdecode(path)!r} lies more than {_MAX_DEPTH} directories deep")
    status = os.lstat(path)
    if (kind := _TYPES.get(stat.S_IFMT(status.st_mode))) is None:
        return
    if name and skips and skips(from_bytes(name), kind == _Type.DIRECTORY):
        return
    entry = v1.FileInfo(
        name=from_bytes(name),
        type=kind,
        size_bytes=status.st_size if kind == _Type.REGULAR else 0,
        mode=stat.S_IMODE(status.st_mode),
        modify_time=datetime.fromtimestamp(status.st_mtime, UTC),
        link_target=from_bytes(os.readlink(path)) if kind == _Type.SYMLINK else "",
    )
    yield v1.TreeChunk.Item(entry=entry)
    if kind == _Type.DIRECTORY:
        for child in sorted(os.listdir(path)):
            yield from _walk(os.path.join(path, child), os.path.join(name, child), skips)
    elif kind == _Type.REGULAR:
        with open(path, "rb") as file:
            left = entry.size_bytes
            while left:
                if not (data := file.read(min(left, PIECE_BYTES))):
                    raise make_error("ABORTED", f"{os.fsdecode(path)!r} shrank while it was copied")
                left -= len(data)
                yield v1.TreeChunk.Item(data=data)


class NewTree:
    """A directory, made from chunks that a guest chose, that takes its name only once it is whole.

    Nothing can land outside it: it starts empty, an entry must be a new name in a directory that an
    earlier entry made, and so no path goes through a link.
    """

    def __init__(self, destination: StrPath) -> None:
        self._destination = Path(os.path.realpath(destination))
        if self._destination.exists() and (
            not self._destination.is_dir() or any(self._destination.iterdir())
        ):
            raise FileExistsError(
                f"{os.fspath(destination)!r} exists; name a new or empty directory"
            )
        self._destination.parent.mkdir(parents=True, exist_ok=True)
        self._scratch = _temporary_sibling(self._destination)
        self._made: dict[str, v1.FileInfo] = {}
        self._file: BinaryIO | None = None
        self._left = 0

    def write(self, chunk: v1.TreeChunk) -> None:
        for item in chunk.items:
            if item.entry:
                self._end_file()
                self._add(item.entry)
            elif item.data:
                self._left -= len(item.data)
                if self._file is None or self._left < 0:
                    raise ProtocolError("the guest sent more data than its file has")
                self._file.write(item.data)

    def commit(self) -> None:
        self._end_file()
        if not self._is("", _Type.DIRECTORY):
            raise ProtocolError("the guest sent no directory")
        # Inside out, since a directory's mode may bar the way in.
        for entry in reversed(self._made.values()):
            if entry.type in (_Type.REGULAR, _Type.DIRECTORY, _Type.FIFO):
                path = self._path(entry.name)
                if entry.modify_time:
                    os.utime(path, (entry.modify_time.timestamp(),) * 2)
                os.chmod(path, entry.mode & 0o777)
        self._scratch.replace(self._destination)

    def close(self) -> None:
        if self._file:
            self._file.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _path(self, name: str) -> bytes:
        root = os.fsencode(self._scratch)
        return root + b"/" + to_bytes(name) if name else root

    def _is(self, name: str, kind: _Type) -> bool:
        return name in self._made and self._made[name].type == kind

    def _add(self, entry: v1.FileInfo) -> None:
        self._check(entry)
        path = self._path(entry.name)
        if entry.type == _Type.DIRECTORY:
            os.mkdir(path, 0o700)
        elif entry.type == _Type.REGULAR:
            self._file, self._left = open(path, "xb"), entry.size_bytes  # noqa: SIM115
        elif entry.type == _Type.SYMLINK:
            os.symlink(to_bytes(entry.link_target), path)
        elif entry.type == _Type.HARD_LINK:
            os.link(self._path(entry.link_target), path)
        elif entry.type == _Type.FIFO:
            os.mkfifo(path)
        self._made[entry.name] = entry

    def _check(self, entry: v1.FileInfo) -> None:
        if len(self._made) >= _MAX_ENTRIES or entry.name.count("/") >= _MAX_DEPTH:
            raise too_large(f"the directory has over {_MAX_ENTRIES} entries or {_MAX_DEPTH} levels")
        if self._made:
            parts = entry.name.split("/")
            plain = not {"", ".", ".."} & set(parts) and "\0" not in entry.name + entry.link_target
            sound = plain and self._is("/".join(parts[:-1]), _Type.DIRECTORY)
        else:
            sound = entry.name == "" and entry.type == _Type.DIRECTORY
        if entry.type == _Type.HARD_LINK:
            sound = sound and self._is(entry.link_target, _Type.REGULAR)
        if not sound or entry.name in self._made:
            raise ProtocolError(f"the guest sent an entry that is out of place: {entry.name!r}")

    def _end_file(self) -> None:
        if self._file:
            self._file.close()
            self._file = None
        if self._left:
            raise ProtocolError("the guest sent less data than its file has")
