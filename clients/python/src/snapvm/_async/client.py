"""The connection to a daemon, and the calls that concern no single session."""

import os
from collections.abc import AsyncIterator
from typing import Self

from .. import _endpoint, v1
from .._errors import invalid
from .._link import Link
from .._method import ClientStreamMethod, Method, Request, Response, ServerStreamMethod, UnaryMethod
from .._runtime_async import blocking
from .._text import StrPath
from .._units import Seconds, parse_duration, to_duration
from .audit import AsyncDaemonAudit
from .images import AsyncImages
from .policy import AsyncApprovals
from .secrets import AsyncSecrets
from .snapshots import AsyncSnapshots
from .stream import AsyncStream
from .transport import AsyncTransport


class AsyncClient:
    """Says which daemon to call, and as whom. It connects at its first call.

    Threads and tasks may share it. Its connection ends with `close`, or when nothing refers to it.
    """

    approvals: AsyncApprovals
    audit: AsyncDaemonAudit
    images: AsyncImages
    secrets: AsyncSecrets
    snapshots: AsyncSnapshots

    def __init__(
        self,
        address: str | None = None,
        *,
        home: StrPath | None = None,
        token: str | None = None,
        ca_file: StrPath | None = None,
        retry_time: Seconds | None = None,
        query_timeout: Seconds = 60,
        work_timeout: Seconds = 1800,
    ) -> None:
        """What is left out comes from the variables that snapctl reads.

        Args:
            address: HOST:PORT, always with TLS, or unix:PATH. Else `home`, else SNAPVM_ADDR.
            home: The daemon's home. Else SNAPVM_HOME, else the daemon's own default.
            token: A token's secret. Else SNAPVM_TOKEN.
            ca_file: The authorities to trust, in PEM. Else SNAPVM_CA_FILE, else the system's.
            retry_time: The wait for a daemon that has gone away. Else SNAPVM_RETRY_TIME, else 30.
            query_timeout: The limit on a call that only reads the daemon's records.
            work_timeout: The limit on any other call, and on each message of a transfer.
        """
        if retry_time is None:
            variable = os.environ.get("SNAPVM_RETRY_TIME") or "30s"
            retry_time = parse_duration("SNAPVM_RETRY_TIME", variable)
        self._transport = AsyncTransport(
            Link(_endpoint.resolve(address, home, token, ca_file)),
            retry_seconds=to_duration("retry_time", retry_time).total_seconds(),
            query_seconds=to_duration("query_timeout", query_timeout).total_seconds(),
            work_seconds=to_duration("work_timeout", work_timeout).total_seconds(),
        )
        self.approvals = AsyncApprovals(self._transport)
        self.audit = AsyncDaemonAudit(self._transport)
        self.images = AsyncImages(self._transport)
        self.secrets = AsyncSecrets(self._transport)
        self.snapshots = AsyncSnapshots(self._transport)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.address}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def address(self) -> str:
        return self._transport.link.endpoint.address

    async def close(self) -> None:
        """Cancels the calls in progress. Sessions and their commands go on."""
        await blocking(self._transport.link.close)

    async def whoami(self) -> v1.Token:
        """The caller's name, role and quota."""
        return await self._transport.query(v1.TokenService.GetCaller, v1.GetCallerRequest())

    async def call(self, method: UnaryMethod[Request, Response], request: Request) -> Response:
        """Calls any method of `snapvm.v1` that has one request and one response.

        It is repeated across a restart if it only gets or lists, or has a place for a request id.
        """
        _check(method, UnaryMethod, request)
        if hasattr(request, "request_id") or method.name.startswith(("Get", "List")):
            return await self._transport.call(method, request)
        return await self._transport.call_once(method, request)

    def stream(
        self, method: ServerStreamMethod[Request, Response], request: Request
    ) -> AsyncIterator[Response]:
        """Calls any method that streams its responses. Those after the first may take any time."""
        _check(method, ServerStreamMethod, request)
        return self._transport.stream(method, request, patient=True)

    async def open(
        self, method: ClientStreamMethod[Request, Response]
    ) -> AsyncStream[Request, Response]:
        """Begins any method that streams its requests."""
        _check(method, ClientStreamMethod, None)
        return await self._transport.open(method)


def _check(method: Method[Request, Response], shape: type, request: Request | None) -> None:
    if not isinstance(method, Method):
        raise invalid(f"{method!r} is not a method; give one such as v1.DaemonService.GetStats")
    if not isinstance(method, shape):
        verbs = {UnaryMethod: "call", ServerStreamMethod: "stream", ClientStreamMethod: "open"}
        raise invalid(f"{method.name} is for {verbs[type(method)]}()")
    if shape is not ClientStreamMethod and not isinstance(request, method.request_type):
        raise invalid(f"{method.name} takes a v1.{method.request_type.__name__}")
