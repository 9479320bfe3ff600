"""A Dockerfile, and the files of its context. Everything here may block on the disk."""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from . import v1
from ._errors import invalid, too_large
from ._local_files import read_tree
from ._text import StrPath, from_bytes

_MAX_FILE_BYTES = 1 << 20
_PART = re.compile(r"\*\*/?|\[[^\]]*\]?|\\?.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def read_build_file(path: StrPath) -> str:
    with open(path, "rb") as file:
        data = file.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise too_large(f"{os.fspath(path)!r} is larger than 1 MiB")
    if b"\0" in data:
        raise invalid(f"{os.fspath(path)!r} has NUL bytes, as UTF-16 has; save it as UTF-8")
    if b"\r" in data and b"\n" not in data:
        raise invalid(f"{os.fspath(path)!r} ends its lines with CR alone; save it with LF or CRLF")
    return from_bytes(data).removeprefix("\ufeff")


@dataclass(frozen=True)
class _Rule:
    pattern: str
    is_exception: bool
    matcher: re.Pattern[str]

    def may_match_below(self, directory: str) -> bool:
        inside = directory + "/"
        literal = re.split(r"[*?[\\]", self.pattern)[0]
        deep_enough = "**" in self.pattern or self.pattern.count("/") >= inside.count("/")
        return self.pattern.startswith(inside) or (
            literal != self.pattern and inside.startswith(literal) and deep_enough
        )


class IgnoreRules:
    """Those of DOCKERFILE.dockerignore, or else of CONTEXT/.dockerignore."""

    def __init__(self, dockerfile: str, context: StrPath) -> None:
        self._rules: list[_Rule] = []
        paths = (dockerfile + ".dockerignore", os.path.join(context, ".dockerignore"))
        if path := next(filter(os.path.exists, paths), None):
            for number, line in enumerate(read_build_file(path).split("\n"), 1):
                try:
                    self._add(line.strip())
                except re.error:
                    problem = f"{line!r} is not a pattern; write a literal [ as \\["
                    raise invalid(f"{path!r}: line {number}: {problem}") from None

    def skips(self, path: str, is_directory: bool) -> bool:
        """Whether `path`, from the context's root, is ignored with all that may be below it."""
        for rule in reversed(self._rules):
            if rule.matcher.fullmatch(path):
                return not rule.is_exception
            if is_directory and rule.is_exception and rule.may_match_below(path):
                return False
        return False

    def _add(self, line: str) -> None:
        given = line.removeprefix("!").strip()
        if (
            not given
            or line.startswith("#")
            or not (pattern := posixpath.normpath(given).lstrip("/"))
        ):
            return
        expression = "".join(
            _WILDCARDS.get(part, part if part.startswith("[") else re.escape(part[-1]))
            for part in _PART.findall(pattern)
        )
        matcher = re.compile(expression + "(?:/.*)?", re.DOTALL)
        self._rules.append(_Rule(pattern, line.startswith("!"), matcher))


def read_context(context: StrPath, rules: IgnoreRules) -> Iterator[v1.TreeChunk]:
    """An ignored directory is searched for exceptions, and held back until it has one."""
    held: list[v1.FileInfo] = []
    for chunk in read_tree(context, rules.skips):
        kept = []
        for item in chunk.items:
            entry = item.entry or v1.FileInfo()
            held = [parent for parent in held if entry.name.startswith(parent.name + "/")]
            is_directory = entry.type == v1.FileInfo.Type.DIRECTORY
            if entry.name and is_directory and rules.skips(entry.name, is_directory=False):
                held.append(entry)
            else:
                kept += [*(v1.TreeChunk.Item(entry=parent) for parent in held), item]
                held = []
        if kept:
            yield v1.TreeChunk(items=kept)
