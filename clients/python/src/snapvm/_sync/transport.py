# Written by scripts/generate-python from _async/transport.py. Do not edit.
"""What every call shares: the connection, time limits, retries and paging."""

import contextlib
import dataclasses
from collections.abc import Iterator, Awaitable, Callable
from typing import Any, Self, TypeVar, cast

from .. import v1
from .._call import Call
from .._codec import encode
from .._errors import DaemonUnavailableError, SnapvmError, too_large
from .._link import Link
from .._method import ClientStreamMethod, Method, Request, Response, ServerStreamMethod, UnaryMethod
from .._retry import Backoff, with_request_id
from .._runtime_sync import INTERRUPTS, blocking, wait_until
from .._waiting import NEVER, Deadline, Monitor
from .stream import Stream

# For each wait in tidying up after an interrupt.
CLEANUP_SECONDS = 10.0

_PAGE_SIZE = 1000
# A guest can make a listing go on for ever.
_MAX_PAGES = 100_000

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Transport:
    link: Link
    retry_seconds: float
    query_seconds: float
    work_seconds: float

    def for_cleanup(self) -> Self:
        """The same connection, for tidying up after an interrupt."""
        return dataclasses.replace(self, retry_seconds=0, work_seconds=CLEANUP_SECONDS)

    def begin(
        self, method: Method[Request, Response], only_request: Request | None = None
    ) -> Stream[Request, Response]:
        """One attempt at a call."""
        data = None if only_request is None else encode(only_request)
        channel = self.link.channel or blocking(self.link.connect)
        return Stream(Call(self.link, channel, method, data), method, self.work_seconds)

    def retry(self, attempt: Callable[[], T], deadline: Deadline = NEVER) -> T:
        """Makes the attempt, and again whenever the daemon goes away."""
        backoff = Backoff(self.link, self.retry_seconds)
        while True:
            try:
                return attempt()
            except DaemonUnavailableError as error:
                pause = backoff.pause_after(error)
            if deadline.passed():
                raise deadline.error()
            wait_until(Monitor(), lambda: False, Deadline(pause))

    def query(self, method: UnaryMethod[Request, Response], request: Request) -> Response:
        """A call that only reads the daemon's records."""
        quick = dataclasses.replace(self, work_seconds=self.query_seconds)
        return quick.call(method, request)

    def call(
        self,
        method: UnaryMethod[Request, Response],
        request: Request,
        *,
        undo: Callable[[Response], None] | None = None,
    ) -> Response:
        """`undo` gets a response that comes just after its caller was interrupted."""
        request = with_request_id(request)

        def attempt() -> Response:
            with self.begin(method, request) as stream:
                try:
                    return stream._only_response(self.work_seconds)
                except INTERRUPTS:
                    if undo:
                        with contextlib.suppress(SnapvmError):
                            undo(stream._only_response(CLEANUP_SECONDS))
                    raise

        return self.retry(attempt)

    def call_once(self, method: UnaryMethod[Request, Response], request: Request) -> Response:
        """A call that is not safe to repeat."""
        self.await_daemon()
        return dataclasses.replace(self, retry_seconds=0).call(method, request)

    def open(
        self, method: ClientStreamMethod[Request, Response]
    ) -> Stream[Request, Response]:
        """A stream of requests that cannot be sent again."""
        self.await_daemon()
        return self.begin(method)

    def await_daemon(self) -> None:
        """A connection that broke while idle is found out only by a call. This one is harmless."""
        self.query(v1.TokenService.GetCaller, v1.GetCallerRequest())

    def stream(
        self, method: ServerStreamMethod[Request, Response], request: Request, patient: bool = False
    ) -> Iterator[Response]:
        """Is repeated only until its first response. If `patient`, the next may take any time."""
        request = with_request_id(request)

        def attempt() -> tuple[Stream[Request, Response], Response | None]:
            stream = self.begin(method, request)
            try:
                return stream, stream.receive()
            except BaseException:
                stream.cancel()
                raise

        stream, response = self.retry(attempt)
        with stream:
            while response is not None:
                yield response
                response = (stream._receive(NEVER) if patient else stream.receive())

    def pages(
        self, method: UnaryMethod[Request, Response], request: Request, slow: bool = False
    ) -> Iterator[Response]:
        """`slow` is for a list that waits, or that a guest answers."""
        token = ""
        for _ in range(_MAX_PAGES):
            paged = dataclasses.replace(cast(Any, request), page_size=_PAGE_SIZE, page_token=token)
            page = (self.call(method, paged) if slow else self.query(method, paged))
            yield page
            if not (token := cast(Any, page).next_page_token):
                return
        raise too_large(f"{method.name} goes on past the limit of {_MAX_PAGES} pages")
