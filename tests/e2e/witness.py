"""A client that works on through crashes, and remembers all that it was told.

It repeats each call under one request id until it has an outcome. So it knows exactly which
sessions, snapshots and images exist, and which files each session has, but for interrupted steps'.
"""

import hashlib
import io
import random
import tarfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import grpc

from api import Api, reason_of
from harness import Daemon

STUCK_SECONDS = 300
MAX_SESSIONS = 2
MAX_FILE_BYTES = 32 << 10
NEVER = {"seconds": 0}


def archive_of(content: bytes) -> bytes:
    """A root file system with one file."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        entry = tarfile.TarInfo("content")
        entry.size = len(content)
        tar.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


def upload_of(name: str, archive: bytes) -> Iterator[dict[str, Any]]:
    """The requests of ImportImage."""
    yield {"start": {"name": name, "request_id": name}}
    for offset in range(0, len(archive), 1 << 20):
        yield {"archive_data": archive[offset : offset + (1 << 20)]}
    yield {"finish": True}


def _lost_before_start(command: Any) -> bool:
    """Whether it was still on its way to the guest in the snapshot that a crash went back to."""
    return bool(command.exit.cause == command.exit.LOST and command.pid == 0)


def _digest(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def output_of(updates: list[Any]) -> bytes:
    return b"".join(update.output.data for update in updates)


@dataclass
class Files:
    """Digests by path, of a witness's files in one session. Those under /run are only in memory."""

    sure: dict[str, str] = field(default_factory=dict)
    # Interrupted steps may have left these, with any content.
    doubtful: set[str] = field(default_factory=set)

    def copy(self) -> "Files":
        return Files(dict(self.sure), set(self.doubtful))

    def check(self, listing: bytes, where: str) -> None:
        """Compares with what md5sum printed. A step that ran twice has changed a digest."""
        found = {path: digest for digest, path in map(str.split, listing.decode().splitlines())}
        lost = [path for path, digest in self.sure.items() if found.get(path) != digest]
        assert not lost, f"{where} has lost or changed {lost}"
        strange = found.keys() - self.sure.keys() - self.doubtful
        assert not strange, f"{where} should not have {strange}"
        self.sure, self.doubtful = found, set()


@dataclass(frozen=True)
class Receipt:
    """A step that was acknowledged, with what the session had by then."""

    session: str
    step: Any
    files: Files
    output: bytes | None = None
    written: str | None = None


class Witness:
    """Has sessions of its own, and a directory in `shared`, where others work at the same time."""

    def __init__(self, daemon: Daemon, name: str, shared: str, chance: random.Random) -> None:
        self.name = name
        self.acknowledged = Counter[str]()
        self.setbacks = Counter[str]()
        self.collected_objects = 0
        self.sessions = {shared: Files()}
        self.images: set[str] = set()
        self.receipts: list[Receipt] = []
        self._removed: list[str] = []
        self._kept: dict[str, str] = {}
        self._shared = shared
        self._chance = chance
        self._api = Api(daemon, STUCK_SECONDS)
        self._calls = 0

    def close(self) -> None:
        self._api.__exit__()

    def work(self, stop: threading.Event) -> None:
        anywhere: dict[Callable[[str], None], int] = {
            self._exec: 10,
            self._write: 5,
            self._snapshot: 2,
            self._pause: 1,
            self._import: 1,
            self._collect: 1,
        }
        own = anywhere.copy()
        own.update({self._fork: 3, self._rewind: 3, self._remove: 1})
        while not stop.is_set():
            if len(self.sessions) == 1:
                self._create()
            session = self._chance.choice(list(self.sessions))
            weights = anywhere if session == self._shared else own
            self._chance.choices(list(weights), list(weights.values()))[0](session)

    def check_sessions(self) -> None:
        """Each runs, and has all its files and no others."""
        for session in self.sessions:
            assert self._exec_once(session), f"a step of {session} was interrupted for no cause"

    def check_history(self, api: Api) -> None:
        """Each step, output, snapshot and removal is as it was acknowledged."""
        for receipt in self.receipts:
            session, step = receipt.session, receipt.step
            where = f"{session}@{step.number}"
            assert api.GetStep(session=session, number=step.number) == step, where
            assert api.GetSnapshot(ref=where).id == step.snapshot, where
            if receipt.output is not None:
                updates = api.Attach(session=session, command_id=step.command_id, no_wait=True)
                assert output_of(list(updates)) == receipt.output, where
            if receipt.written is not None:
                pieces = api.ReadDiskFile(ref=where, path=receipt.written.encode())
                content = b"".join(piece.data for piece in pieces)
                assert _digest(content) == receipt.files.sure[receipt.written], where
        for name, snapshot in self._kept.items():
            assert api.GetSnapshot(ref=name).id == snapshot, name
        for session in self._removed:
            info = api.GetSession(session=session)
            assert info.state == info.REMOVED, session

    def _new_id(self) -> str:
        self._calls += 1
        return f"{self.name}-{self._calls}"

    def _insist(self, what: str, session: str | None, call: Callable[[], Any]) -> Any:
        """The call's result, or None if its step was interrupted. Resumes `session` as needed."""
        deadline = time.monotonic() + STUCK_SECONDS
        resume = False
        while True:
            try:
                if resume:
                    self._api.ResumeSession(session=session)
                    resume = False
                result = call()
            except grpc.RpcError as error:
                reason = reason_of(error) or error.code().name
                problem = f"{self.name}: {what} on {session}: {reason}: {error.details()}"
            else:
                self.acknowledged[what] += 1
                return result
            self.setbacks[reason] += 1
            if reason == "STEP_INTERRUPTED" and what in ("exec", "write"):
                return None
            assert time.monotonic() < deadline, f"stuck: {problem}"
            if reason == "UNAVAILABLE":
                time.sleep(0.1)
                self._api.reconnect()
                # A collection starts over, and may take longer than the daemon is left alive.
                if what == "gc":
                    return None
            elif reason in ("SESSION_FAILED", "SESSION_PAUSED") and session is not None:
                resume = True
            else:
                assert reason == "BOOT_FAILED", problem

    def _call(self, what: str, on: str | None, method: str, **fields: Any) -> Any:
        fields["request_id"] = self._new_id()
        return self._insist(what, on, lambda: getattr(self._api, method)(**fields))

    def _note(self, session: str, step: Any, **more: Any) -> None:
        assert step.state == step.DONE and step.snapshot, step
        self.receipts.append(Receipt(session, step, self.sessions[session].copy(), **more))

    def _create(self) -> None:
        made = self._call(
            "create",
            None,
            "CreateSession",
            image="busybox",
            machine={"memory_bytes": 256 << 20},
            settings={"idle_timeout": NEVER},
        )
        self.sessions[made.id] = Files()

    def _exec(self, session: str) -> None:
        self._exec_once(session, self._chance.choice(["", "", "", "sleep 0.3"]))

    def _exec_once(self, session: str, delay: str = "") -> bool:
        token = self._new_id()
        disk, memory = f"/{self.name}", f"/run/{self.name}"
        script = f"""set -e; [ -d {memory} ] || mkdir -p {disk} {memory}
            echo {token} >> {disk}/{token}; {delay or ":"}; echo {token} >> {memory}/{token}
            md5sum {disk}/* {memory}/*"""
        spec = {"argv": [b"sh", b"-c", script.encode()]}
        updates = self._insist(
            "exec",
            session,
            lambda: list(self._api.Exec(session=session, spec=spec, request_id=token)),
        )
        files, paths = self.sessions[session], [f"{disk}/{token}", f"{memory}/{token}"]
        if updates is None or _lost_before_start(updates[-1].ended.command):
            files.doubtful.update(paths)
            return False
        ended, output = updates[-1].ended, output_of(updates)
        assert ended.command.exit.status == 0, f"{token} on {session}: {ended} {output!r}"
        files.sure |= dict.fromkeys(paths, _digest(f"{token}\n".encode()))
        files.check(output, f"{session}@{ended.step.number}")
        self._note(session, ended.step, output=output, written=paths[0])
        return True

    def _write(self, session: str) -> None:
        token = self._new_id()
        path = f"/{self.name}/{token}"
        content = self._chance.randbytes(self._chance.randint(1, MAX_FILE_BYTES))
        start = {"session": session, "file": {"path": path.encode()}, "request_id": token}
        upload = [{"start": start}, {"data": content}, {"finish": True}]
        change = self._insist("write", session, lambda: self._api.WriteFile(upload))
        if change is None:
            self.sessions[session].doubtful.add(path)
            return
        self.sessions[session].sure[path] = _digest(content)
        self._note(session, change.step, written=path)

    def _snapshot(self, session: str) -> None:
        name = f"kept-{self._new_id()}"
        self._kept[name] = self._call(
            "snapshot", session, "CreateSnapshot", session=session, name=name
        ).id

    def _pause(self, session: str) -> None:
        self._call("pause", session, "PauseSession", session=session)

    def _past(self) -> Receipt | None:
        """A step in a session of its own. The shared one has others' commands running."""
        own = [receipt for receipt in self.receipts if receipt.session != self._shared]
        return self._chance.choice(own) if own else None

    def _fork(self, session: str) -> None:
        past = self._past() if self._chance.random() < 0.5 else None
        ref = f"{past.session}@{past.step.number}" if past else session
        (fork,) = self._call("fork", session, "ForkSession", ref=ref).sessions
        self.sessions[fork.id] = (past.files if past else self.sessions[session]).copy()
        if len(self.sessions) > 1 + MAX_SESSIONS:
            self._remove(session)

    def _rewind(self, session: str) -> None:
        if past := self._past():
            ref = f"{past.session}@{past.step.number}"
            step = self._call("rewind", session, "RewindSession", session=session, ref=ref).step
            self.sessions[session] = past.files.copy()
            self._note(session, step)

    def _remove(self, session: str) -> None:
        self._call("rm", None, "DeleteSession", session=session)
        del self.sessions[session]
        self._removed.append(session)

    def _collect(self, _: str) -> None:
        """What it finds is the pages of removed images, and of snapshots that a kill cut short."""
        updates = self._insist("gc", None, lambda: list(self._api.CollectGarbage()))
        if updates is not None:
            self.collected_objects += updates[-1].result.deleted_objects

    def _import(self, _: str) -> None:
        name, archive = self._new_id(), archive_of(self._chance.randbytes(256 << 10))
        self._insist("import", None, lambda: list(self._api.ImportImage(upload_of(name, archive))))
        if self.images:
            self._call("image rm", None, "DeleteImage", name=self.images.pop())
        self.images.add(name)
