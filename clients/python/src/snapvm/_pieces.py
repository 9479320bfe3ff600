"""Cuts content into pieces that fit a message."""

from collections.abc import Iterable, Iterator

from ._errors import invalid
from ._text import to_bytes

PIECE_BYTES = 256 << 10

Buffer = bytes | bytearray | memoryview


def is_in_memory(content: object) -> bool:
    """Whether it can be read a second time."""
    return isinstance(content, str | bytes | bytearray | memoryview)


def pieces_of(content: object) -> Iterator[bytes]:
    """Of text, bytes, an open file, or an iterable of bytes. No piece is empty."""
    if read := getattr(content, "read", None):
        while part := read(PIECE_BYTES):
            yield from _split(part)
    elif isinstance(content, Iterable) and not is_in_memory(content):
        for part in content:
            yield from _split(part)
    else:
        yield from _split(content)


def _split(part: object) -> Iterator[bytes]:
    if isinstance(part, str):
        part = to_bytes(part)
    if not isinstance(part, bytes | bytearray | memoryview):
        raise invalid(f"content must be text, bytes or an open file, not {type(part).__name__}")
    view = memoryview(part).cast("B")
    for start in range(0, len(view), PIECE_BYTES):
        yield bytes(view[start : start + PIECE_BYTES])
