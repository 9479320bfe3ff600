"""Git's format for patches."""

import base64
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass

from . import v1

NO_BLOB = "0" * 40

_REGULAR, _SYMLINK = v1.FileInfo.Type.REGULAR, v1.FileInfo.Type.SYMLINK
_LINE_BYTES = 52
_LENGTH_LETTERS = (string.ascii_uppercase + string.ascii_lowercase).encode()
# What a terminal would act on. CRLF and form feeds are harmless.
_CONTROLS = re.compile(
    rb"[\x00-\x08\x0b\x0e-\x1f\x7f]|\r(?!\n)|\xc2[\x80-\x9f]|(?<![\x80-\xff])[\x9b\x9d]"
)


@dataclass(frozen=True)
class Section:
    """The part of a patch for one file or link."""

    before: v1.DiskFile | None
    after: v1.DiskFile | None
    text: bytes
    needs_content: bool
    """Whether a `binary_hunk` must follow `text`."""


def sections(change: v1.DiskChange) -> Iterator[Section]:
    """Git knows only files and links, and has a change of type as a deletion and an addition."""
    before, after = (
        file if _info(file).type in (_REGULAR, _SYMLINK) else None
        for file in (change.before, change.after)
    )
    if before and after and _info(before).type == _info(after).type:
        pairs: list[tuple[v1.DiskFile | None, v1.DiskFile | None]] = [(before, after)]
    else:
        pairs = [(before, None), (None, after)]
    for old, new in pairs:
        if (old or new) and (section := _section(change, old, new)):
            yield section


def link_target(file: v1.DiskFile | None) -> bytes:
    return _info(file).link_target.encode(errors="surrogateescape")


def blob_size(file: v1.DiskFile | None) -> int:
    """To git, a link is a file that holds its target."""
    return len(link_target(file)) or _info(file).size_bytes


def binary_hunk(old_id: str, new_id: str, size: int, deflated: bytearray) -> bytes:
    text = bytearray(f"index {old_id}..{new_id}\nGIT binary patch\nliteral {size}\n".encode())
    for start in range(0, len(deflated), _LINE_BYTES):
        line = deflated[start : start + _LINE_BYTES]
        text.append(_LENGTH_LETTERS[len(line) - 1])
        text += base64.b85encode(line, pad=True) + b"\n"
    return bytes(text + b"\n")


def _section(
    change: v1.DiskChange, before: v1.DiskFile | None, after: v1.DiskFile | None
) -> Section | None:
    if _info(before or after).type == _SYMLINK:
        same, hunks = link_target(before) == link_target(after), b""
    else:
        same, hunks = change.content == v1.DiskChange.Content.SAME, change.hunks
    old_name, new_name = _quoted(f"a{change.path}"), _quoted(f"b{change.path}")
    heading = f"diff --git {old_name} {new_name}\n"
    if before is None:
        heading += f"new file mode {_mode(after)}\n"
        old_name = "/dev/null"
    elif after is None:
        heading += f"deleted file mode {_mode(before)}\n"
        new_name = "/dev/null"
    elif _mode(before) != _mode(after):
        heading += f"old mode {_mode(before)}\nnew mode {_mode(after)}\n"
    elif same:
        return None
    if same or not hunks or _CONTROLS.search(hunks):
        return Section(before, after, heading.encode(), needs_content=not same)
    text = f"{heading}--- {old_name}\n+++ {new_name}\n".encode() + hunks
    return Section(before, after, text, needs_content=False)


def _info(file: v1.DiskFile | None) -> v1.FileInfo:
    return file.info if file and file.info else v1.FileInfo()


def _mode(file: v1.DiskFile | None) -> str:
    if _info(file).type == _SYMLINK:
        return "120000"
    return "100755" if _info(file).mode & 0o100 else "100644"


def _quoted(name: str) -> str:
    raw = name.encode(errors="surrogateescape")
    escaped = re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%03o" % match[0][0], raw).decode()
    return name if escaped == name and " " not in name else f'"{escaped}"'
