"""How the asyncio API waits. `_runtime_sync.py` has the same names for the blocking one."""

import asyncio
import contextlib
import inspect
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Iterable
from typing import IO, Any, TypeVar

from ._pieces import Buffer, pieces_of
from ._waiting import Deadline, Monitor

T = TypeVar("T")

# If it returns something that can be awaited, that is awaited.
OutputCallback = Callable[[str], object]
Content = str | Buffer | IO[bytes] | IO[str] | Iterable[bytes] | AsyncIterable[bytes]

INTERRUPTS = (KeyboardInterrupt, SystemExit, asyncio.CancelledError)

# A loop holds its tasks only weakly.
_running: set[asyncio.Task[None]] = set()


class Task:
    """Work that goes on beside its starter. `cancel` ends it at its next wait."""

    def __init__(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._task = asyncio.create_task(work())
        _running.add(self._task)
        self._task.add_done_callback(_running.discard)

    def cancel(self) -> None:
        self._task.cancel()


async def wait_until(monitor: Monitor, ready: Callable[[], object], deadline: Deadline) -> bool:
    """False if the deadline came first. Nothing is waited for once `ready` has been true."""
    loop = asyncio.get_running_loop()
    woken = asyncio.Event()

    def wake() -> None:
        with contextlib.suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(woken.set)

    # A stream that is always ready must not starve the other tasks.
    await asyncio.sleep(0)
    with monitor.watching(wake):
        while not ready():
            if (remaining := deadline.remaining()) == 0:
                return False
            timer = None if remaining is None else loop.call_later(remaining, woken.set)
            try:
                await woken.wait()
            finally:
                if timer:
                    timer.cancel()
            woken.clear()
    return True


async def blocking(work: Callable[[], T]) -> T:
    """Does something that may block on a disk or a socket. A cancelled caller leaves it behind."""
    return await asyncio.to_thread(work)


async def run_to_completion(work: Callable[[], T]) -> T:
    """The same, but a cancelled caller lets it finish, and so may clean up what it was using."""
    future = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.gather(future, return_exceptions=True)
        raise


async def deliver(callback: OutputCallback, text: str) -> None:
    if inspect.isawaitable(outcome := callback(text)):
        await outcome


async def read_pieces(content: Content) -> AsyncIterator[bytes]:
    if isinstance(content, str | bytes | bytearray | memoryview):
        for piece in pieces_of(content):
            yield piece
    elif isinstance(content, AsyncIterable):
        async for part in content:
            for piece in pieces_of(part):
                yield piece
    else:
        pieces = pieces_of(content)
        while piece := await blocking(lambda: next(pieces, b"")):
            yield piece
