"""What snapctl answered in a release, kept one answer a line, and whether it still does."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Daemon

# Prose for people, which a release may reword.
UNPROMISED_FIELDS = {"caveats"}
MAX_SPELT_OUT_BYTES = 256


@dataclass(frozen=True)
class Question:
    """A run of snapctl in the release's directory, and what its writer knows of the answer."""

    words: tuple[str, ...]
    status: int = 0
    stdout: bytes | None = None
    token: str = ""


def record(daemon: Daemon, questions: list[Question], path: Path) -> None:
    with path.open("w") as file:
        for question in questions:
            asked = {"words": question.words, "token": question.token}
            answer = _ask(daemon, asked, path.parent)
            assert answer["status"] == question.status, f"{question}: {answer}"
            if question.stdout is not None:
                assert answer["stdout"] == _as_text(question.stdout), f"{question}: {answer}"
            print(json.dumps(asked | {"answer": answer}, separators=(",", ":")), file=file)


def changes(daemon: Daemon, path: Path) -> list[str]:
    """How the daemon's answers differ from those in the file."""
    recorded = [json.loads(line) for line in path.read_text().splitlines()]
    assert recorded, f"{path} is empty"
    return [
        f"snapctl {' '.join(each['words'])}: {difference}"
        for each in recorded
        for difference in differences(each["answer"], _ask(daemon, each, path.parent))
    ]


def differences(old: Any, new: Any, place: str = "") -> Iterator[str]:
    """Where `new` is not `old`. An object may have gained fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from differences(value, new[key], f"{place}.{key}")
            else:
                yield f"{place}.{key} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, value in enumerate(old):
            yield from differences(value, new[index], f"{place}[{index}]")
    elif type(old) is not type(new) or old != new:
        yield f"{place} was {old!r:.300} and is {new!r:.300}"


def _ask(daemon: Daemon, asked: dict[str, Any], directory: Path) -> dict[str, Any]:
    env = {"SNAPVM_TOKEN": asked["token"]} if asked["token"] else {}
    result = daemon.ctl(*asked["words"], status=None, env=env, cwd=directory)
    stdout: Any = _as_text(result.stdout)
    if asked["words"][0] == "--json":
        stdout = [json.loads(line, object_hook=_promised) for line in result.stdout.splitlines()]
    return {"status": result.status, "stdout": stdout}


def _as_text(output: bytes) -> str:
    if len(output) > MAX_SPELT_OUT_BYTES:
        return f"{len(output)} bytes with the SHA-256 {hashlib.sha256(output).hexdigest()}"
    return output.decode("latin-1")


def _promised(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in UNPROMISED_FIELDS}
