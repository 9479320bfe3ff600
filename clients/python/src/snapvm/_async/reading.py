"""Reading a file whole, from a guest or from a disk."""

import contextlib
from collections.abc import AsyncIterator
from functools import partial

from .._errors import invalid, too_large
from .._local_files import NewFile
from .._runtime_async import run_to_completion
from .._text import StrPath

MAX_READ_BYTES = 256 << 20


async def read_whole(pieces: AsyncIterator[bytes], path: str, format: str) -> str | bytes:
    """`pieces` should stop one byte past `MAX_READ_BYTES`."""
    if format not in ("text", "bytes"):
        raise invalid(f"format must be 'text' or 'bytes', not {format!r}")
    content = bytearray()
    async for piece in pieces:
        content += piece
        if len(content) > MAX_READ_BYTES:
            raise too_large(f"{path!r} is larger than 256 MiB; read it with stream()")
    if format == "bytes":
        return bytes(content)
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        error.reason += f"; read {path!r} with format='bytes'"
        raise


async def save(pieces: AsyncIterator[bytes], destination: StrPath) -> None:
    with contextlib.closing(NewFile(destination)) as file:
        async for piece in pieces:
            await run_to_completion(partial(file.write, piece))
        await run_to_completion(file.commit)
