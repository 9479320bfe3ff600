"""What every call shares: the connection, time limits, retries and paging."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Self, TypeVar, cast

from .. import v1
from .._call import Call
from .._codec import encode
from .._errors import DaemonUnavailableError, SnapvmError, too_large
from .._link import Link
from .._method import ClientStreamMethod, Method, Request, Response, ServerStreamMethod, UnaryMethod
from .._retry import Backoff, with_request_id
from .._runtime_async import INTERRUPTS, blocking, wait_until
from .._waiting import NEVER, Deadline, Monitor
from .stream import AsyncStream

# For each wait in tidying up after an interrupt.
CLEANUP_SECONDS = 10.0

_PAGE_SIZE = 1000
# A guest can make a listing go on for ever.
_MAX_PAGES = 100_000

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class AsyncTransport:
    link: Link
    retry_seconds: float
    query_seconds: float
    work_seconds: float

    def for_cleanup(self) -> Self:
        """The same connection, for tidying up after an interrupt."""
        return dataclasses.replace(self, retry_seconds=0, work_seconds=CLEANUP_SECONDS)

    async def begin(
        self, method: Method[Request, Response], only_request: Request | None = None
    ) -> AsyncStream[Request, Response]:
        """One attempt at a call."""
        data = None if only_request is None else encode(only_request)
        channel = self.link.channel or await blocking(self.link.connect)
        return AsyncStream(Call(self.link, channel, method, data), method, self.work_seconds)

    async def retry(self, attempt: Callable[[], Awaitable[T]], deadline: Deadline = NEVER) -> T:
        """Makes the attempt, and again whenever the daemon goes away."""
        backoff = Backoff(self.link, self.retry_seconds)
        while True:
            try:
                return await attempt()
            except DaemonUnavailableError as error:
                pause = backoff.pause_after(error)
            if deadline.passed():
                raise deadline.error()
            await wait_until(Monitor(), lambda: False, Deadline(pause))

    async def query(self, method: UnaryMethod[Request, Response], request: Request) -> Response:
        """A call that only reads the daemon's records."""
        quick = dataclasses.replace(self, work_seconds=self.query_seconds)
        return await quick.call(method, request)

    async def call(
        self,
        method: UnaryMethod[Request, Response],
        request: Request,
        *,
        undo: Callable[[Response], Awaitable[None]] | None = None,
    ) -> Response:
        """`undo` gets a response that comes just after its caller was interrupted."""
        request = with_request_id(request)

        async def attempt() -> Response:
            async with await self.begin(method, request) as stream:
                try:
                    return await stream._only_response(self.work_seconds)
                except INTERRUPTS:
                    if undo:
                        with contextlib.suppress(SnapvmError):
                            await undo(await stream._only_response(CLEANUP_SECONDS))
                    raise

        return await self.retry(attempt)

    async def call_once(self, method: UnaryMethod[Request, Response], request: Request) -> Response:
        """A call that is not safe to repeat."""
        await self.await_daemon()
        return await dataclasses.replace(self, retry_seconds=0).call(method, request)

    async def open(
        self, method: ClientStreamMethod[Request, Response]
    ) -> AsyncStream[Request, Response]:
        """A stream of requests that cannot be sent again."""
        await self.await_daemon()
        return await self.begin(method)

    async def await_daemon(self) -> None:
        """A connection that broke while idle is found out only by a call. This one is harmless."""
        await self.query(v1.TokenService.GetCaller, v1.GetCallerRequest())

    async def stream(
        self, method: ServerStreamMethod[Request, Response], request: Request, patient: bool = False
    ) -> AsyncIterator[Response]:
        """Is repeated only until its first response. If `patient`, the next may take any time."""
        request = with_request_id(request)

        async def attempt() -> tuple[AsyncStream[Request, Response], Response | None]:
            stream = await self.begin(method, request)
            try:
                return stream, await stream.receive()
            except BaseException:
                stream.cancel()
                raise

        stream, response = await self.retry(attempt)
        async with stream:
            while response is not None:
                yield response
                response = await (stream._receive(NEVER) if patient else stream.receive())

    async def pages(
        self, method: UnaryMethod[Request, Response], request: Request, slow: bool = False
    ) -> AsyncIterator[Response]:
        """`slow` is for a list that waits, or that a guest answers."""
        token = ""
        for _ in range(_MAX_PAGES):
            paged = dataclasses.replace(cast(Any, request), page_size=_PAGE_SIZE, page_token=token)
            page = await (self.call(method, paged) if slow else self.query(method, paged))
            yield page
            if not (token := cast(Any, page).next_page_token):
                return
        raise too_large(f"{method.name} goes on past the limit of {_MAX_PAGES} pages")
