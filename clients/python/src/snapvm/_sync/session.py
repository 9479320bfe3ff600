# Written by scripts/generate-python from _async/session.py. Do not edit.
"""A session: its life cycle, its forks and its history."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Self, Union

from .. import v1
from .._arguments import Labels, SnapshotMode, machine_of, session_settings, strings
from .._errors import SessionNotFoundError, SnapvmError, about_file, invalid, required
from .._lease import Lease, lease_for
from .._policy import PolicyLike, to_policy, with_grants
from .._results import CommandResult, Diff
from .._runtime_sync import run_to_completion
from .._text import StrPath
from .._units import Seconds, Size
from .audit import SessionAudit
from .client import Client
from .commands import Commands
from .diffs import make_patch, read_diff
from .disk import Disk
from .files import Files
from .policy import SessionPolicy
from .transcripts import read_transcript
from .transport import CLEANUP_SECONDS, Transport

# A step's number in this session; a ref as snapctl takes it; or what an earlier call returned.
Ref = Union[int, str, v1.Step, v1.Snapshot, CommandResult, "Session"]

_MAX_HUNK_BYTES = 64 << 20
_EVENT_WAIT = timedelta(seconds=30)
_CLOSED_STATES = (v1.Session.State.REMOVED, v1.Session.State.IMPORTED)


class Session:
    """A microVM and its history. Get one from `create`, `connect`, `list` or `fork`.

    A `with` block removes a session that this object made, unless `keep` was called. If the process
    is killed inside the block, the daemon does. It leaves one from `connect` or `list` as it is. A
    removed session's record and snapshots stay.
    """

    client: Client
    info: v1.Session
    """As of the latest call on this object that described the session. See `refresh`."""
    outside_effects: v1.OutsideEffects
    """What the latest `rewind` or `restore_files` on this object could not undo."""
    commands: Commands
    files: Files
    policy: SessionPolicy
    audit: SessionAudit

    def __init__(self, client: Client, info: v1.Session, *, owned: bool = False) -> None:
        self.client = client
        self.info = info
        self.outside_effects = v1.OutsideEffects()
        self._owned = owned
        self._lease: Lease | None = None
        self._transport = client._transport
        self.commands = Commands(self._transport, info.id)
        self.files = Files(self._transport, info.id)
        self.policy = SessionPolicy(self._transport, info.id)
        self.audit = SessionAudit(self._transport, info.id)

    @classmethod
    def create(
        cls,
        image: str,
        *,
        name: str | None = None,
        memory: Size | None = None,
        disk: Size | None = None,
        cpus: int | None = None,
        allow: Sequence[str] = (),
        ask: Sequence[str] = (),
        deny: Sequence[str] = (),
        secrets: Sequence[str] = (),
        exclusive_secrets: Sequence[str] = (),
        turns: Sequence[str] = (),
        record_answers: Size | None = None,
        policy: PolicyLike | None = None,
        env: Mapping[str, str] | None = None,
        ttl: Seconds | None = None,
        idle_timeout: Seconds | None = None,
        snapshot_interval: Seconds | None = None,
        snapshots: SnapshotMode | None = None,
        work_tree: StrPath | None = None,
        pause_at_ttl: bool | None = None,
        auto_resume: bool | None = None,
        labels: Labels | None = None,
        request_id: str | None = None,
        client: Client | None = None,
    ) -> Self:
        """Starts a session.

        Args:
            image: From `snapctl image build`, or `pull`.
            name: By default, one is made up.
            memory: Bytes, or text such as "1G". By default 512 MiB.
            disk: The same. By default 4 GiB.
            cpus: By default 1.
            allow: What it may reach, such as "@pypi", "github.com:22", "read:api.example.com" or
                "fetch:github.com/git/git". By default nothing.
            ask: What it may reach once an approver agrees, such as "write:api.example.com".
            deny: What it may not reach, whatever else allows it.
            secrets: The names of those that its requests may use. See `Client.secrets`.
            exclusive_secrets: More of those, whose hosts take no other credential.
            turns: The requests that each begin a step, as "POST api.anthropic.com/v1/messages".
            record_answers: Answers to inspected requests up to this size are kept, for replay.
            policy: What those seven add to: from `load_policy`, or a dict of a policy file's keys.
            env: Variables of every command in it.
            ttl: It is removed this long from now. `update` renews that. By default never.
            idle_timeout: It pauses after this long unused, and wakes when used. 0: never.
            snapshot_interval: The time between snapshots while any process runs. 0: never.
            snapshots: With "on-request", steps take none.
            work_tree: The directory where commands start, and that `restore_files` puts back.
            pause_at_ttl: The end of `ttl` pauses it instead, and `ttl` begins anew at each start.
            auto_resume: It wakes when used, even after that pause or `pause`.
            labels: Its own, which forks inherit and `list` selects by. Step 0 gets them too.
            request_id: A call that repeats an earlier one's id gets that one's session.
            client: By default a new one, which finds the daemon as snapctl does.
        """
        client = client or Client()
        transport = client._transport
        request = v1.CreateSessionRequest(
            image=image,
            name=name or "",
            machine=machine_of(memory, disk, cpus),
            settings=session_settings(
                env,
                ttl,
                idle_timeout,
                snapshot_interval,
                snapshots,
                work_tree,
                pause_at_ttl,
                auto_resume,
            ),
            policy=with_grants(
                policy,
                secrets,
                record_answers,
                turns,
                exclusive_secrets,
                allow=allow,
                ask=ask,
                deny=deny,
            ),
            labels=dict(labels or {}),
            request_id=request_id or "",
        )

        def undo(made: v1.Session) -> None:
            _remove(transport.for_cleanup(), made.id)

        info = transport.call(
            v1.SessionService.CreateSession, request, undo=None if request_id else undo
        )
        return cls(client, info, owned=True)

    @classmethod
    def connect(cls, session: str, *, client: Client | None = None) -> Self:
        """Finds a session by name or id, without waking it. It may be a removed or imported one."""
        client = client or Client()
        request = v1.GetSessionRequest(session=session)
        return cls(client, client._transport.query(v1.SessionService.GetSession, request))

    @classmethod
    def from_snapshot(
        cls,
        snapshot: str | v1.Snapshot,
        *,
        name: str | None = None,
        policy: PolicyLike | None = None,
        env: Mapping[str, str | None] | None = None,
        ttl: Seconds | None = None,
        labels: Labels | None = None,
        request_id: str | None = None,
        client: Client | None = None,
    ) -> Self:
        """Starts one fork of a snapshot, given by its name, its id or as SESSION@STEP."""
        client = client or Client()
        ref = snapshot.id if isinstance(snapshot, v1.Snapshot) else snapshot
        settings = session_settings(env, ttl)
        (info,) = _fork(client._transport, ref, 1, name, policy, settings, labels, request_id)
        return cls(client, info, owned=True)

    @classmethod
    def list(
        cls,
        *,
        selector: Labels | None = None,
        removed: bool = False,
        client: Client | None = None,
    ) -> Iterator[Self]:
        """The caller's sessions by name, or else the `removed` ones, fetched a page at a time.

        With `selector`, only those that have all those labels.
        """
        client = client or Client()
        request = v1.ListSessionsRequest(removed=removed, selector=dict(selector or {}))
        for page in client._transport.pages(v1.SessionService.ListSessions, request):
            for info in page.sessions:
                # A daemon that knows no selector lists everything.
                if request.selector.items() <= info.labels.items():
                    yield cls(client, info)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"

    def __enter__(self) -> Self:
        _enter_sessions([self])
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        _exit_sessions([self], error)

    @property
    def id(self) -> str:
        return self.info.id

    @property
    def name(self) -> str:
        return self.info.name

    def keep(self) -> Self:
        """Spares the session at the end of its `with` block, and of this process.

        Inside a block it tells the daemon, and blocks for that short time.
        """
        self._owned = False
        if self._lease:
            self._lease.give_up(self.id)
            self._lease = None
        return self

    def refresh(self) -> v1.Session:
        """Fetches `info` anew, without waking the session."""
        request = v1.GetSessionRequest(session=self.id)
        self.info = self._transport.query(v1.SessionService.GetSession, request)
        return self.info

    def update(
        self,
        *,
        env: Mapping[str, str | None] | None = None,
        ttl: Seconds | None = None,
        memory: Size | None = None,
        disk: Size | None = None,
        cpus: int | None = None,
        idle_timeout: Seconds | None = None,
        snapshot_interval: Seconds | None = None,
        snapshots: SnapshotMode | None = None,
        work_tree: StrPath | None = None,
        pause_at_ttl: bool | None = None,
        auto_resume: bool | None = None,
        labels: Labels | None = None,
        request_id: str | None = None,
    ) -> None:
        """Changes the settings that `create` took, as a step, which `labels` label.

        `env` adds to the session's variables, and None removes one. `ttl` counts from now. The disk
        grows at once. Memory and CPUs wait in `info.pending_machine` for `resume(cold=True)`.
        """
        request = v1.UpdateSessionRequest(
            session=self.id,
            settings=session_settings(
                env,
                ttl,
                idle_timeout,
                snapshot_interval,
                snapshots,
                work_tree,
                pause_at_ttl,
                auto_resume,
            ),
            machine=machine_of(memory, disk, cpus),
            labels=dict(labels or {}),
            request_id=request_id or "",
        )
        self.info = self._transport.call(v1.SessionService.UpdateSession, request)

    def label(self, labels: Mapping[str, str | None]) -> None:
        """Changes the session's own labels, as a step. None removes one."""
        request = v1.UpdateSessionRequest(
            session=self.id,
            set_session_labels={key: value for key, value in labels.items() if value is not None},
            remove_session_labels=[key for key, value in labels.items() if value is None],
        )
        self.info = self._transport.call(v1.SessionService.UpdateSession, request)

    def pause(self) -> None:
        """Saves the session and frees its VM. Until `resume`, its use is `SessionPausedError`."""
        request = v1.PauseSessionRequest(session=self.id)
        self.info = self._transport.call(v1.SessionService.PauseSession, request)

    def resume(self, *, cold: bool = False, allow_unsynced: bool = False) -> None:
        """Starts a paused or failed session. `cold` boots its disk: files stay, processes end.

        A disk that the guest could not sync is booted only if `allow_unsynced`. This also lets an
        agent go on that a rewind or a fork has brought back, and that `info.turns_held` holds.
        """
        request = v1.ResumeSessionRequest(session=self.id, cold=cold, allow_unsynced=allow_unsynced)
        self.info = self._transport.call(v1.SessionService.ResumeSession, request)

    def remove(self) -> None:
        """Ends the session, if it has not ended, and frees its name. Its forks stay."""
        _remove(self._transport, self.id)
        self._owned = False

    def snapshot(
        self, name: str | None = None, *, request_id: str | None = None
    ) -> v1.Snapshot:
        """Takes a snapshot that never expires. Every step has one of its own without this."""
        request = v1.CreateSnapshotRequest(
            session=self.id, name=name or "", request_id=request_id or ""
        )
        return self._transport.call(v1.SnapshotService.CreateSnapshot, request)

    def fork(
        self,
        count: int = 1,
        *,
        at: Ref | None = None,
        name: str | None = None,
        policy: PolicyLike | None = None,
        env: Mapping[str, str | None] | None = None,
        ttl: Seconds | None = None,
        labels: Labels | None = None,
        request_id: str | None = None,
    ) -> Forks:
        """Starts 1 to 256 copies, with the processes, memory and files of now or of `at`.

        Several are named NAME-1, NAME-2 and so on. Without `policy`, they get this session's.
        `env` and `labels` add to those that they inherit. Their `ttl` counts from now.
        """
        settings = session_settings(env, ttl)
        made = _fork(
            self._transport, self._ref(at), count, name, policy, settings, labels, request_id
        )
        return Forks(Session(self.client, info, owned=True) for info in made)

    def rewind(
        self, step: Ref, *, labels: Labels | None = None, request_id: str | None = None
    ) -> v1.Step:
        """Puts the session back to a step's end, or to any snapshot or other session's state.

        That is a new step, whose `snapshot_before` has the state that was left. Afterwards,
        `outside_effects` has the requests that it could not undo.
        """
        if step is None:
            raise invalid("there is no step to rewind to: it is None")
        request = v1.RewindSessionRequest(
            session=self.id,
            ref=self._ref(step),
            labels=dict(labels or {}),
            request_id=request_id or "",
        )
        response = self._transport.call(v1.SessionService.RewindSession, request)
        self.info = required(response.session, "the session")
        self.outside_effects = response.outside or v1.OutsideEffects()
        return required(response.step, "the step")

    def restore_files(
        self,
        step: Ref,
        path: StrPath = "",
        *,
        labels: Labels | None = None,
        request_id: str | None = None,
    ) -> v1.Step:
        """As `rewind`, but only for the files under `path`. Processes go on.

        A relative path starts at the session's work tree, which is the default.
        """
        if step is None:
            raise invalid("there is no step to restore files from: it is None")
        request = v1.RestoreFilesRequest(
            session=self.id,
            ref=self._ref(step),
            path=os.fspath(path),
            labels=dict(labels or {}),
            request_id=request_id or "",
        )
        with about_file(request.path):
            response = self._transport.call(v1.SessionService.RestoreFiles, request)
        self.outside_effects = response.outside or v1.OutsideEffects()
        return required(response.step, "the step")

    def before(self, step: int | v1.Step) -> str:
        """A ref to the state in which a step of this session began, such as an agent's turn."""
        return f"{self._ref(step.number if isinstance(step, v1.Step) else step)}^"

    def diff(
        self,
        before: Ref = 0,
        after: Ref | None = None,
        *,
        path: StrPath = "",
        filter: v1.PathFilter | None = None,
        hunks: bool = True,
        max_changes: int = 10_000,
        allow_unsynced: bool = False,
    ) -> Diff:
        """Compares two disks under `path`: by default the session's first and its present one.

        Past 64 MiB of hunks in all, a change's `content` is OMITTED. A disk that the guest
        had not synced is refused, unless `allow_unsynced`. A `filter` keeps only what is in a work
        tree and not ignored by its rules.
        """
        if max_changes < 1:
            raise invalid(f"max_changes must be at least 1, not {max_changes}")
        request = v1.DiffDisksRequest(
            before_ref=self._ref(before),
            after_ref=self._ref(after),
            path=os.fspath(path),
            filter=filter,
            omit_hunks=not hunks,
            max_hunk_bytes=_MAX_HUNK_BYTES,
            max_changes=max_changes,
            allow_unsynced=allow_unsynced,
        )
        whole = read_diff(self._transport, request)
        return Diff(
            changes=whole.changes,
            truncated=whole.truncated,
            gaps=whole.gaps,
            hidden_paths=whole.hidden_paths,
        )

    def patch(
        self,
        before: Ref = 0,
        after: Ref | None = None,
        *,
        path: StrPath = "",
        filter: v1.PathFilter | None = None,
        allow_unsynced: bool = False,
    ) -> bytes:
        """As `diff`, but for `git apply`: with the content of every file and link, or it raises."""
        request = v1.DiffDisksRequest(
            before_ref=self._ref(before),
            after_ref=self._ref(after),
            path=os.fspath(path),
            filter=filter,
            max_hunk_bytes=_MAX_HUNK_BYTES,
            allow_unsynced=allow_unsynced,
        )
        return make_patch(self._transport, request)

    def disk(self, at: Ref | None = None, *, allow_unsynced: bool = False) -> Disk:
        """The files of `at`, or of whenever they are read, also if the session cannot run."""
        return Disk(self._transport, self._ref(at), allow_unsynced)

    @contextlib.contextmanager
    def inspect(self, at: Ref | None = None) -> Iterator[Session]:
        """A throw-away copy of now or of `at`, with no network, that lasts for a `with` block."""
        with self._transport.open(v1.InspectionService.OpenCopy) as stream:
            stream.send(v1.OpenCopyRequest(ref=self._ref(at)))
            opened = required(stream.receive(), "a response")
            yield Session(self.client, required(opened.session, "the copy"))
            stream.close_send()
            # The copy ends with the stream, however that ends.
            with contextlib.suppress(SnapvmError):
                stream.receive(timeout=CLEANUP_SECONDS)

    def step(self, number: int) -> v1.Step:
        request = v1.GetStepRequest(session=self.id, number=number)
        return self._transport.query(v1.SessionService.GetStep, request)

    def steps(self) -> Iterator[v1.Step]:
        """All steps, from 0 for the session's creation."""
        request = v1.ListStepsRequest(session=self.id)
        for page in self._transport.pages(v1.SessionService.ListSteps, request):
            for step in page.steps:
                yield step

    def transcript(
        self, *, first: int = 0, last: int | None = None, max_text_bytes: int = 0
    ) -> Iterator[v1.TranscriptStep]:
        """An agent's prompts, answers and tool calls, by step, from `first` to `last`.

        `max_text_bytes` cuts each item's text, unless it is 0.
        """
        request = v1.ReadTranscriptRequest(
            session=self.id, first_step=first, last_step=last, max_text_bytes=max_text_bytes
        )
        return read_transcript(self._transport, request)

    def events(
        self,
        *,
        kinds: Sequence[str] = (),
        text: str = "",
        since: datetime | None = None,
        until: datetime | None = None,
        after: int = 0,
        follow: bool = False,
    ) -> Iterator[v1.Event]:
        """The session's log, oldest first: steps, connections, refusals and the rest.

        Args:
            kinds: Only events of these `v1.Event.Kind`s.
            text: Only those that mention this, in any letter case.
            since: Only those at or after this time.
            until: Only those before this time.
            after: Only those with a greater `sequence`.
            follow: Waits for more, until the session is removed.
        """
        if unknown := set(strings(kinds)) - set(v1.Event.Kind):
            raise invalid(f"kinds: {min(unknown)!r} is not one of {', '.join(v1.Event.Kind)}")
        request = v1.ListEventsRequest(
            session=self.id,
            kinds=[v1.Event.Kind(kind) for kind in strings(kinds)],
            text=text,
            start_time=since,
            end_time=until,
        )
        waits = True
        while waits:
            waits = follow and (self.refresh()).state not in _CLOSED_STATES
            wait = _EVENT_WAIT if waits else None
            request = dataclasses.replace(request, after_sequence=after, wait=wait)
            for page in self._transport.pages(v1.SessionService.ListEvents, request, waits):
                after = max(after, page.last_sequence)
                for event in page.events:
                    yield event

    def _ref(self, at: Ref | None) -> str:
        if at is None:
            return self.id
        if isinstance(at, CommandResult):
            if at.step is None:
                raise invalid("that command ended no step; give its handle's step, or a snapshot")
            at = at.step
        if isinstance(at, v1.Step):
            if not at.snapshot:
                raise invalid(f"step {at.number} has no snapshot; take one with snapshot()")
            return at.snapshot
        if isinstance(at, v1.Snapshot | Session):
            return at.id
        if isinstance(at, str):
            return at
        if not isinstance(at, int) or at < 0:
            raise invalid(f"{at!r:.100} is not a step's number, a ref, a step or a snapshot")
        return f"{self.id}@{at}"


class Forks(list[Session]):
    """The list that `fork` returns. A `with` block removes them all, but for any that were kept."""

    def __enter__(self) -> Self:
        _enter_sessions(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        _exit_sessions(self, error)


def _fork(
    transport: Transport,
    ref: str,
    count: int,
    name: str | None,
    policy: PolicyLike | None,
    settings: v1.SessionSettings,
    labels: Labels | None,
    request_id: str | None,
) -> list[v1.Session]:
    if count < 1:
        raise invalid(f"count must be from 1 to 256, not {count}")
    request = v1.ForkSessionRequest(
        ref=ref,
        count=count,
        name=name or "",
        policy=None if policy is None else to_policy(policy),
        settings=settings,
        labels=dict(labels or {}),
        request_id=request_id or "",
    )

    def undo(made: v1.ForkSessionResponse) -> None:
        for session in made.sessions:
            _remove(transport.for_cleanup(), session.id)

    method = v1.SessionService.ForkSession
    return (transport.call(method, request, undo=None if request_id else undo)).sessions


def _remove(transport: Transport, session: str) -> None:
    request = v1.DeleteSessionRequest(session=session)
    with contextlib.suppress(SessionNotFoundError):
        transport.call(v1.SessionService.DeleteSession, request)


def _enter_sessions(sessions: Sequence[Session]) -> None:
    """Begins a `with` block, which does not end if this fails."""
    if not (owned := [session for session in sessions if session._owned]):
        return
    transport = owned[0]._transport
    limits = (transport.retry_seconds, transport.query_seconds, transport.work_seconds)
    lease = lease_for(transport.link.endpoint, limits)
    for session in owned:
        session._lease = lease
    try:
        run_to_completion(lambda: lease.add([session.id for session in owned]))
    except BaseException as error:
        _exit_sessions(owned, error)
        raise


def _exit_sessions(sessions: Sequence[Session], error: BaseException | None) -> None:
    """Ends a `with` block. A failure neither spares the other sessions nor hides `error`."""
    first = error
    with contextlib.ExitStack() as at_end:
        for session in sessions:
            if session._lease:
                at_end.callback(session._lease.forget, session.id)
        for session in sessions:
            try:
                if session._owned:
                    session.remove()
                elif session._lease:  # Its keep() did not reach the daemon.
                    session.keep()
            except SnapvmError as failure:
                first = first or failure
                outcome = "removed" if session._owned else "kept"
                first.add_note(f"session {session.name} was not {outcome}: {failure}")
    if first and not error:
        raise first
