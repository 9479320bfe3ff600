"""How the blocking API waits. `_runtime_async.py` has the same names for asyncio."""

import contextvars
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import IO, TypeVar

from ._pieces import Buffer, pieces_of
from ._waiting import Deadline, Monitor

T = TypeVar("T")

OutputCallback = Callable[[str], object]
Content = str | Buffer | IO[bytes] | IO[str] | Iterable[bytes]

INTERRUPTS = (KeyboardInterrupt, SystemExit)

_current_task: contextvars.ContextVar["Task | None"] = contextvars.ContextVar("task", default=None)


class _Cancelled(BaseException):
    """Unwinds a cancelled task's thread."""


class Task:
    """Work that goes on beside its starter. `cancel` ends it at its next wait."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.cancelled = False
        self.woken = threading.Event()
        context = contextvars.copy_context()
        threading.Thread(
            target=context.run, args=(self._run, work), name="snapvm-task", daemon=True
        ).start()

    def cancel(self) -> None:
        self.cancelled = True
        self.woken.set()

    def _run(self, work: Callable[[], None]) -> None:
        _current_task.set(self)
        try:
            work()
        except _Cancelled:
            return


def wait_until(monitor: Monitor, ready: Callable[[], object], deadline: Deadline) -> bool:
    """False if the deadline came first. Nothing is waited for once `ready` has been true."""
    task = _current_task.get()
    woken = task.woken if task else threading.Event()
    with monitor.watching(woken.set):
        while True:
            woken.clear()
            if task and task.cancelled:
                raise _Cancelled
            if ready():
                return True
            if deadline.passed():
                return False
            woken.wait(deadline.remaining())


def blocking(work: Callable[[], T]) -> T:
    """Does something that may block on a disk or a socket."""
    return work()


def run_to_completion(work: Callable[[], T]) -> T:
    return work()


def deliver(callback: OutputCallback, text: str) -> None:
    callback(text)


def read_pieces(content: Content) -> Iterator[bytes]:
    return pieces_of(content)
