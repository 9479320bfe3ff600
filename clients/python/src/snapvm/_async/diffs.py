"""Reading a diff whole, and completing it as a patch."""

import dataclasses
import hashlib
import zlib
from collections.abc import Callable

from .. import v1
from .._errors import FailedPreconditionError, about_file, too_large
from .._patch import NO_BLOB, Section, binary_hunk, blob_size, link_target, sections
from .._text import printable
from .disk import AsyncDisk
from .transport import AsyncTransport

_MAX_CHANGES = 1_000_000
# Git refuses a patch of 1,023 MiB.
_MAX_PATCH_BYTES = 1000 << 20
# A sparse file could otherwise keep the call busy for hours.
_MAX_WHOLE_FILE_BYTES = 4 << 30


async def read_diff(
    transport: AsyncTransport, request: v1.DiffDisksRequest
) -> v1.DiffDisksResponse:
    whole = None
    changes, truncated, hidden = [], False, 0
    with about_file(request.path):
        async for response in transport.stream(v1.DiskService.DiffDisks, request):
            whole = whole or response
            changes += response.changes
            truncated = response.truncated
            hidden = response.hidden_paths
    return dataclasses.replace(
        whole or v1.DiffDisksResponse(), changes=changes, truncated=truncated, hidden_paths=hidden
    )


async def make_patch(transport: AsyncTransport, request: v1.DiffDisksRequest) -> bytes:
    diff = await read_diff(transport, dataclasses.replace(request, max_changes=_MAX_CHANGES))
    if diff.truncated:
        raise too_large(f"the patch would have over {_MAX_CHANGES:,} changes; give a narrower path")
    before = AsyncDisk(transport, diff.before_ref, request.allow_unsynced)
    after = AsyncDisk(transport, diff.after_ref, request.allow_unsynced)
    patch = bytearray("".join(f"# {printable(gap.message)}\n" for gap in diff.gaps).encode())
    read_bytes = 0
    for change in diff.changes:
        for file in (change.before, change.after):
            if file and file.problem:
                raise _unreadable(change.path, file.problem)
        for section in sections(change):
            patch += section.text
            if section.needs_content:
                read_bytes += blob_size(section.before) + blob_size(section.after)
                if read_bytes > _MAX_WHOLE_FILE_BYTES:
                    raise _too_large(change.path, "over 4 GiB would have to be read")
                patch += await _binary_patch(before, after, change.path, section)
        _check_size(change.path, patch)
    return bytes(patch)


async def _binary_patch(before: AsyncDisk, after: AsyncDisk, path: str, section: Section) -> bytes:
    compressor = zlib.compressobj(1)
    deflated = bytearray()

    def deflate(piece: bytes) -> None:
        deflated.extend(compressor.compress(piece))
        _check_size(path, deflated)

    old_id = await _read_blob(before, path, section.before, lambda _: None)
    new_id = await _read_blob(after, path, section.after, deflate)
    deflated.extend(compressor.flush())
    return binary_hunk(old_id, new_id, blob_size(section.after), deflated)


async def _read_blob(
    disk: AsyncDisk, path: str, file: v1.DiskFile | None, take: Callable[[bytes], None]
) -> str:
    """Passes `take` the file's bytes, and returns git's id for them."""
    if file is None:
        return NO_BLOB
    size = blob_size(file)
    digest = hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
    if target := link_target(file):
        digest.update(target)
        take(target)
        return digest.hexdigest()
    async for piece in disk.stream(path, limit=size + 1):
        digest.update(piece)
        take(piece)
        size -= len(piece)
    if size != 0:
        raise _unreadable(path, "it does not have the size that its diff gave")
    return digest.hexdigest()


def _check_size(path: str, patch: bytearray) -> None:
    if len(patch) > _MAX_PATCH_BYTES:
        raise _too_large(path, "it would be over 1,000 MiB")


def _too_large(path: str, cause: str) -> Exception:
    return too_large(f"no patch can carry {path!r}: {cause}; give a narrower path")


def _unreadable(path: str, problem: str) -> Exception:
    return FailedPreconditionError(
        f"no patch can carry {path!r}, which cannot be read in full: {printable(problem)}",
        reason="DISK_UNREADABLE",
        code="FAILED_PRECONDITION",
    )
