# Written by scripts/generate-python from _async/commands.py. Do not edit.
"""Starting and finding a session's commands."""

import builtins
import contextlib
import os
from collections.abc import Mapping, Sequence
from signal import SIGKILL
from typing import Literal, overload

from .. import v1
from .._arguments import Labels, argv_of, environment_of
from .._errors import SnapvmError, invalid, required
from .._results import CommandResult
from .._runtime_sync import OutputCallback
from .._text import StrPath
from .._transcript import MAX_OUTPUT_BYTES
from .._units import Seconds, optional_duration
from .._waiting import NEVER, Deadline
from .handle import CommandHandle, send_signal
from .transport import Transport
from .updates import Updates

# How long an interrupted `run` waits to learn its command's id. One that is held for approval
# never tells it, and is withdrawn with the call.
_START_GRACE_SECONDS = 2.0


class Commands:
    """A session's `commands`."""

    def __init__(self, transport: Transport, session: str) -> None:
        self._transport = transport
        self._session = session

    @overload
    def run(
        self,
        cmd: str | Sequence[StrPath],
        *,
        background: Literal[False] = ...,
        timeout: Seconds | None = ...,
        cwd: StrPath | None = ...,
        env: Mapping[str, str] | None = ...,
        user: str | None = ...,
        stdin: str | bytes | bool = ...,
        on_stdout: OutputCallback | None = ...,
        on_stderr: OutputCallback | None = ...,
        check: bool = ...,
        shell: str | None = ...,
        terminal: tuple[int, int] | None = ...,
        tool: str | None = ...,
        max_output: int = ...,
        labels: Labels | None = ...,
        request_id: str | None = ...,
    ) -> CommandResult: ...

    @overload
    def run(
        self,
        cmd: str | Sequence[StrPath],
        *,
        background: Literal[True],
        timeout: Seconds | None = ...,
        cwd: StrPath | None = ...,
        env: Mapping[str, str] | None = ...,
        user: str | None = ...,
        stdin: str | bytes | bool = ...,
        on_stdout: OutputCallback | None = ...,
        on_stderr: OutputCallback | None = ...,
        shell: str | None = ...,
        terminal: tuple[int, int] | None = ...,
        tool: str | None = ...,
        max_output: int = ...,
        labels: Labels | None = ...,
        request_id: str | None = ...,
    ) -> CommandHandle: ...

    def run(
        self,
        cmd: str | Sequence[StrPath],
        *,
        background: bool = False,
        timeout: Seconds | None = None,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        stdin: str | bytes | bool = False,
        on_stdout: OutputCallback | None = None,
        on_stderr: OutputCallback | None = None,
        check: bool = False,
        shell: str | None = None,
        terminal: tuple[int, int] | None = None,
        tool: str | None = None,
        max_output: int = MAX_OUTPUT_BYTES,
        labels: Labels | None = None,
        request_id: str | None = None,
    ) -> CommandResult | CommandHandle:
        """Runs a command as a step, and returns once its snapshot is durable.

        If the caller is interrupted or a callback raises, the command is killed, unless it has a
        `request_id` by which to take it up again.

        Args:
            cmd: A script for `/bin/sh -c`, or a program and its arguments.
            background: Returns a handle as soon as the command has started.
            timeout: Running time after which the guest kills it and all that it started.
            cwd: Its directory. Like `env` and `user`, by default the image's.
            env: Variables on top of the session's.
            user: USER or USER:GROUP.
            stdin: Its whole input, or True to keep that open for the handle's `send_stdin`.
            on_stdout: Gets text as it comes, in whole characters but not in whole lines.
            on_stderr: The same, for standard error.
            check: Raises `CommandError` unless it exits with 0.
            shell: Runs it in the persistent shell of this name, which keeps its directory and
                variables.
            terminal: Runs it on a terminal of this many rows and columns.
            tool: Runs it with the grants of this tool in the session's policy.
            max_output: How many bytes the result keeps, from the start. Callbacks get them all.
            labels: Labels for the step. `Session.label` labels the session.
            request_id: A call that repeats an earlier one's id gets that one's outcome.
        """
        if background and check:
            raise invalid("a command in the background has no result yet; give check to wait()")
        if stdin is True and not background:
            raise invalid("stdin=True needs background=True; or give the input itself")
        if not isinstance(stdin, str | bytes | bool):
            raise invalid(f"stdin must be text, bytes or True, not {type(stdin).__name__}")
        _check_max_output(max_output)
        spec = v1.CommandSpec(
            argv=argv_of(cmd, in_shell=bool(shell)),
            environment=environment_of(env),
            directory=os.fspath(cwd or ""),
            user=user or "",
            timeout=optional_duration("timeout", timeout),
            open_input=stdin is not False,
            terminal=v1.TerminalSize(rows=terminal[0], columns=terminal[1]) if terminal else None,
            shell=shell or "",
        )
        request = v1.ExecRequest(
            session=self._session,
            spec=spec,
            detach=background,
            tool=tool or "",
            labels=dict(labels or {}),
            request_id=request_id or "",
        )
        updates = Updates(self._transport, request)
        feeder = None
        try:
            handle = CommandHandle(
                self._transport,
                self._session,
                updates.start(self._start_deadline()),
                is_starter=True,
                max_output=max_output,
                on_stdout=on_stdout,
                on_stderr=on_stderr,
            )
            if not isinstance(stdin, bool):
                feeder = handle._feed_in_background(stdin)
            if background:
                handle._follow_in_background()
                return handle
            handle._read(updates, NEVER)
        except BaseException:
            if updates.connected and not updates.failed and not request_id:
                self._abandon(updates)
            raise
        finally:
            updates.close()
            if feeder and not background:
                feeder.cancel()
        return handle._outcome(check)

    def connect(
        self,
        command_id: str,
        *,
        on_stdout: OutputCallback | None = None,
        on_stderr: OutputCallback | None = None,
        max_output: int = MAX_OUTPUT_BYTES,
    ) -> CommandHandle:
        """A handle on a command, running or ended, with its output from the start."""
        _check_max_output(max_output)
        request = v1.AttachRequest(session=self._session, command_id=command_id, no_wait=True)
        with contextlib.closing(Updates(self._transport, request)) as updates:
            started = updates.start(self._start_deadline())
        handle = CommandHandle(
            self._transport,
            self._session,
            v1.CommandUpdate.Report(command=started.command),
            is_starter=False,
            max_output=max_output,
            on_stdout=on_stdout,
            on_stderr=on_stderr,
        )
        handle._follow_in_background()
        return handle

    def list(self) -> builtins.list[v1.Command]:
        """Those that run, and the latest 16 that ended with nobody waiting."""
        request = v1.ListCommandsRequest(session=self._session)
        pages = self._transport.pages(v1.CommandService.ListCommands, request)
        return [command for page in pages for command in page.commands]

    def kill(self, command_id: str, signal: int = SIGKILL) -> bool:
        """As a handle's `kill`."""
        return send_signal(self._transport, self._session, command_id, signal)

    def _start_deadline(self) -> Deadline:
        return Deadline(self._transport.work_seconds, "the command did not start")

    def _abandon(self, updates: Updates) -> None:
        with contextlib.suppress(SnapvmError):
            started = updates.start(Deadline(_START_GRACE_SECONDS))
            # A reader that has stopped would hold up the command's end.
            updates.close()
            command = required(started.command, "the command")
            send_signal(self._transport.for_cleanup(), self._session, command.id, SIGKILL)


def _check_max_output(max_output: int) -> None:
    if not isinstance(max_output, int) or max_output < 0:
        raise invalid(f"max_output must be a number of bytes, not {max_output!r}")
