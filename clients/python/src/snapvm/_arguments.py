"""Turns callers' arguments into the API's messages."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from . import v1
from ._errors import invalid
from ._text import StrPath
from ._units import Seconds, Size, optional_duration, to_size

Labels = Mapping[str, str]
SnapshotMode = Literal["every-step", "on-request"]

_SNAPSHOT_MODES = {
    None: v1.SnapshotMode.UNSPECIFIED,
    "every-step": v1.SnapshotMode.EVERY_STEP,
    "on-request": v1.SnapshotMode.ON_REQUEST,
}


class ImageOptions(TypedDict, total=False):
    """The keywords of every call that makes an image."""

    start: str
    """A script that runs at each boot, before any session begins. "" for none."""
    ready: str
    """A script that is run after that until it succeeds, which ends the boot."""
    ready_timeout: Seconds
    """How long that may take. By default 2 minutes."""
    entrypoint: bool
    """Starts the image's ENTRYPOINT and CMD, and waits for its HEALTHCHECK."""
    env: Mapping[str, str]
    """Variables of the image."""
    replace: bool
    """Moves the name to the new image, if another has it."""


def image_options(given: ImageOptions) -> v1.ImageOptions:
    if unknown := given.keys() - ImageOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    return v1.ImageOptions(
        start=given.get("start"),
        ready=given.get("ready"),
        ready_timeout=optional_duration("ready_timeout", given.get("ready_timeout")),
        entrypoint=given.get("entrypoint", False),
        environment=environment_of(given.get("env")),
        replace=given.get("replace", False),
    )


def session_settings(
    env: Mapping[str, str | None] | None,
    ttl: Seconds | None,
    idle_timeout: Seconds | None = None,
    snapshot_interval: Seconds | None = None,
    snapshots: SnapshotMode | None = None,
    work_tree: StrPath | None = None,
    pause_at_ttl: bool | None = None,
    auto_resume: bool | None = None,
) -> v1.SessionSettings:
    """A variable that is None is removed."""
    variables = {name: value for name, value in (env or {}).items() if value is not None}
    removed = [_variable_name(name) for name in env or {} if name not in variables]
    if snapshots not in _SNAPSHOT_MODES:
        raise invalid(f"snapshots must be 'every-step' or 'on-request', not {snapshots!r}")
    return v1.SessionSettings(
        environment=[*removed, *environment_of(variables)],
        ttl=optional_duration("ttl", ttl),
        idle_timeout=optional_duration("idle_timeout", idle_timeout),
        snapshot_interval=optional_duration("snapshot_interval", snapshot_interval),
        snapshot_mode=_SNAPSHOT_MODES[snapshots],
        work_tree=None if work_tree is None else os.fspath(work_tree),
        pause_at_ttl=pause_at_ttl,
        auto_resume=auto_resume,
    )


def machine_of(memory: Size | None, disk: Size | None, cpus: int | None) -> v1.Machine:
    return v1.Machine(
        memory_bytes=to_size("memory", memory), disk_bytes=to_size("disk", disk), cpus=cpus or 0
    )


def argv_of(cmd: str | Sequence[StrPath], in_shell: bool) -> list[str]:
    if isinstance(cmd, str):
        return [cmd] if in_shell else ["/bin/sh", "-c", cmd]
    try:
        words = [os.fsdecode(word) for word in cmd]
    except TypeError:
        raise invalid(f"a command is a string or a list of strings, not {cmd!r:.100}") from None
    # A persistent shell reads its arguments as a script.
    return [shlex.join(words)] if in_shell and words else words


def environment_of(env: Mapping[str, str] | None) -> list[str]:
    entries = []
    for name, value in (env or {}).items():
        if not isinstance(value, str):
            raise invalid(f"env: {name} must be a string, not {type(value).__name__}")
        entries.append(f"{_variable_name(name)}={value}")
    return entries


def _variable_name(name: str) -> str:
    if not isinstance(name, str) or not name or "=" in name:
        raise invalid(f"env: {name!r} is not a variable's name")
    return name


def guest_path(path: StrPath, user: str | None) -> v1.GuestPath:
    return v1.GuestPath(path=os.fspath(path), user=user or "")


def strings(given: str | Sequence[str]) -> list[str]:
    """One string is a list of one, and not of its letters."""
    return [given] if isinstance(given, str) else list(given)


def trust_of(keys: str | Sequence[str], head: str | None) -> v1.Trust:
    """Both are often read from files."""
    keys = [key.removeprefix("\ufeff").strip() for key in strings(keys)]
    if head is not None and not (head := head.removeprefix("\ufeff").strip()):
        raise invalid("the head is empty, so it would prove nothing; give one, or leave it out")
    return v1.Trust(keys=keys, head=head or "")
