# Written by scripts/generate-python from _async/handle.py. Do not edit.
"""A command that has started: its output, its input and its signals."""

import contextlib
import dataclasses
import math
import threading
from collections.abc import Iterator
from signal import SIGKILL

from .. import v1
from .._errors import SnapvmError, required
from .._pieces import pieces_of
from .._results import CommandResult
from .._retry import log
from .._runtime_sync import OutputCallback, Task, deliver, wait_until
from .._transcript import Transcript
from .._units import Seconds, to_duration
from .._waiting import NEVER, Deadline, Monitor
from .transport import Transport
from .updates import Updates


class _Lock:
    """A lock that threads and tasks can wait for."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._released = Monitor()

    @contextlib.contextmanager
    def take(self, deadline: Deadline) -> Iterator[bool]:
        """Gives False if the deadline came first."""
        taken = wait_until(self._released, lambda: self._lock.acquire(False), deadline)
        try:
            yield taken
        finally:
            if taken:
                self._lock.release()
                self._released.notify()


class CommandHandle:
    """A command in the background. It belongs to its session, and outlives this handle."""

    def __init__(
        self,
        transport: Transport,
        session: str,
        started: v1.CommandUpdate.Report,
        *,
        is_starter: bool,
        max_output: int,
        on_stdout: OutputCallback | None,
        on_stderr: OutputCallback | None,
    ) -> None:
        self._transport = transport
        self._session = session
        self._command = required(started.command, "the command")
        self._step = started.step
        self._on_stdout, self._on_stderr = on_stdout, on_stderr
        self._follower: Task | None = None
        # What went wrong in the background, for the next `wait` to raise.
        self._failure: Exception | None = None

        self._reading = _Lock()
        self._transcript = Transcript(max_output)

        self._writing = _Lock()
        # Only a command's starter knows how much input came before, which makes a retry safe.
        self._input_offset = 0 if is_starter and not self._command.terminal else None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} {self._command.summary!r}>"

    @property
    def id(self) -> str:
        """What `commands.connect` takes, also in a fork."""
        return self._command.id

    @property
    def pid(self) -> int:
        """Its process id in the guest."""
        return self._command.pid

    @property
    def step(self) -> v1.Step | None:
        """The step that started it. None in a handle from `commands.connect`."""
        return self._step

    def wait(
        self,
        timeout: Seconds | None = None,
        *,
        on_stdout: OutputCallback | None = None,
        on_stderr: OutputCallback | None = None,
        check: bool = False,
    ) -> CommandResult:
        """Waits for the command's end. The callbacks get the output that no earlier one has.

        After a `DeadlineExceededError` or an interrupt, the command goes on and can be waited for
        again.
        """
        self._on_stdout = on_stdout or self._on_stdout
        self._on_stderr = on_stderr or self._on_stderr
        seconds = None if timeout is None else to_duration("timeout", timeout).total_seconds()
        deadline = Deadline(seconds, f"command {self.id} did not end")
        with self._reading.take(deadline) as taken:
            if not taken:
                raise deadline.error()
            self._catch_up(deadline, to_end=True)
        return self._outcome(check)

    def poll(self) -> CommandResult | None:
        """The result, or None if the command has not ended. Does not wake the session."""
        with self._reading.take(Deadline(0)) as taken:
            if taken:
                self._catch_up(self._work_deadline(), to_end=False)
        self._raise_failure()
        return self._transcript.result

    def output(self, *, offset: int = 0, follow: bool = True) -> Iterator[v1.Output]:
        """The output as bytes, from `offset` until the command ends or, without `follow`, till now.

        Each piece has its own offset, which jumps over what the record has dropped.
        """
        updates = self._attach(offset, to_end=follow)
        with contextlib.closing(updates):
            while update := updates.next(NEVER if follow else self._work_deadline()):
                if update.output:
                    yield update.output

    def send_stdin(self, data: str | bytes) -> None:
        """Needs `stdin=True` or a terminal. Waits for as long as the command does not read."""
        with self._writing.take(NEVER):
            for piece in pieces_of(data):
                self._write(piece, close=False)

    def close_stdin(self) -> None:
        """Ends the input. On a terminal, types Ctrl-D."""
        with self._writing.take(NEVER):
            self._write(b"", close=True)

    def resize(self, rows: int, columns: int) -> None:
        """Changes the size of the command's terminal."""
        size = v1.TerminalSize(rows=rows, columns=columns)
        request = v1.ResizeTerminalRequest(session=self._session, command_id=self.id, size=size)
        self._transport.call(v1.CommandService.ResizeTerminal, request)

    def kill(self, signal: int = SIGKILL) -> bool:
        """Sends a signal, as a step. SIGKILL reaches all that the command started.

        False if the command had ended already.
        """
        return send_signal(self._transport, self._session, self.id, signal)

    def disconnect(self) -> None:
        """Stops following the output in the background. The command goes on."""
        if self._follower:
            self._follower.cancel()

    def _work_deadline(self) -> Deadline:
        return Deadline(self._transport.work_seconds, f"the output of {self.id} did not come")

    def _attach(self, offset: int, to_end: bool) -> Updates:
        request = v1.AttachRequest(
            session=self._session, command_id=self.id, output_offset=offset, no_wait=not to_end
        )
        return Updates(self._transport, request)

    def _catch_up(self, deadline: Deadline, to_end: bool) -> None:
        self._raise_failure()
        with contextlib.closing(self._attach(self._transcript.offset, to_end)) as updates:
            self._read(updates, deadline)

    def _read(self, updates: Updates, deadline: Deadline) -> None:
        while not self._transcript.result and (update := updates.next(deadline)):
            stdout, stderr = self._transcript.add(update)
            if stdout and self._on_stdout:
                deliver(self._on_stdout, stdout)
            if stderr and self._on_stderr:
                deliver(self._on_stderr, stderr)
            if deadline.passed() and not self._transcript.result:
                raise deadline.error()

    def _outcome(self, check: bool) -> CommandResult:
        self._raise_failure()
        result = required(self._transcript.result, "the command's end")
        return result.check() if check else result

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _follow_in_background(self) -> None:
        def follow() -> None:
            with self._reading.take(NEVER):
                with contextlib.closing(self._attach(self._transcript.offset, True)) as updates:
                    try:
                        self._read(updates, NEVER)
                    except Exception as error:
                        # `wait` attaches anew, and so meets again whatever still ails the stream.
                        if not updates.failed:
                            log.warning("a callback of command %s failed: %r", self.id, error)
                            self._failure = error

        if self._on_stdout or self._on_stderr:
            self._follower = Task(follow)

    def _feed_in_background(self, data: str | bytes) -> Task:
        def feed() -> None:
            try:
                self.send_stdin(data)
                self.close_stdin()
            except SnapvmError as error:
                # A command need not read all its input. But one that is cut off from the rest
                # would wait for it for ever.
                if error.reason != "COMMAND_CLOSED":
                    self._failure = error
                    with contextlib.suppress(SnapvmError):
                        self.kill()

        return Task(feed)

    def _write(self, data: bytes, close: bool) -> None:
        # If this fails, the command may have taken any part of it.
        offset, self._input_offset = self._input_offset, None
        request = v1.WriteInputRequest(
            session=self._session, command_id=self.id, data=data, close=close, offset=offset
        )
        transport = dataclasses.replace(self._transport, work_seconds=math.inf)
        if offset is None:
            transport.call_once(v1.CommandService.WriteInput, request)
        else:
            transport.call(v1.CommandService.WriteInput, request)
            self._input_offset = offset + len(data)


def send_signal(transport: Transport, session: str, command: str, signal: int) -> bool:
    request = v1.SignalCommandRequest(session=session, command_id=command, signal=int(signal))
    try:
        transport.call(v1.CommandService.SignalCommand, request)
    except SnapvmError as error:
        if error.reason == "COMMAND_CLOSED":
            return False
        raise
    return True
