"""The lease by which the daemon removes this process's `with` sessions if the process dies.

One lease serves every block with the same daemon and token, on a connection and a thread of its
own, so neither a busy event loop nor a closed client lets it run out. Everything here blocks.
"""

import contextlib
import threading
import uuid
import weakref
from collections.abc import Sequence

from . import v1
from ._endpoint import Endpoint
from ._errors import SessionNotFoundError, SnapvmError
from ._link import Link
from ._runtime_sync import Task, wait_until
from ._sync.stream import Stream
from ._sync.transport import Transport
from ._waiting import NEVER, Deadline, Monitor

_PAUSE_SECONDS = 0.25

_Hold = Stream[v1.HoldLeaseRequest, v1.HoldLeaseResponse]


class Lease:
    """Is held for as long as it has sessions."""

    def __init__(self, endpoint: Endpoint, limits: tuple[float, float, float]) -> None:
        self._transport = Transport(Link(endpoint), *limits)
        self._lock = threading.Lock()
        self._sessions: set[str] = set()
        self._id = ""
        self._holder: Task | None = None

    def add(self, sessions: Sequence[str]) -> None:
        with self._lock:
            if not self._holder:
                request = v1.HoldLeaseRequest(lease_id=f"python-{uuid.uuid4().hex}")
                hold = self._transport.retry(lambda: self._open(request))
                self._id = request.lease_id
                self._holder = Task(lambda: self._keep_holding(request, hold))
            self._sessions.update(sessions)
        for session in sessions:
            self._assign(session, self._id)

    def give_up(self, session: str) -> None:
        """Lets a session outlive this process."""
        self._assign(session, "")
        self.forget(session)

    def forget(self, session: str) -> None:
        """For a session that is gone, or that should go with the lease."""
        with self._lock:
            self._sessions.discard(session)
            if self._holder and not self._sessions:
                self._holder.cancel()
                self._holder = None

    def _assign(self, session: str, lease_id: str) -> None:
        request = v1.SetLeaseRequest(session=session, lease_id=lease_id)
        with contextlib.suppress(SessionNotFoundError):
            self._transport.call(v1.LeaseService.SetLease, request)

    def _open(self, request: v1.HoldLeaseRequest) -> _Hold:
        hold = self._transport.begin(v1.LeaseService.HoldLease, request)
        try:
            hold.receive()
        except BaseException:
            hold.cancel()
            raise
        return hold

    def _keep_holding(self, request: v1.HoldLeaseRequest, hold: _Hold) -> None:
        """Never gives up, since the lease does not run down while the daemon is away."""
        while True:
            with contextlib.suppress(SnapvmError), hold:
                hold._receive(NEVER)
            wait_until(Monitor(), lambda: False, Deadline(_PAUSE_SECONDS))
            with contextlib.suppress(SnapvmError):
                hold = self._open(request)


_leases: weakref.WeakValueDictionary[Endpoint, Lease] = weakref.WeakValueDictionary()
_leases_lock = threading.Lock()


def lease_for(endpoint: Endpoint, limits: tuple[float, float, float]) -> Lease:
    """`limits` are a transport's, in its order."""
    with _leases_lock:
        return _leases.setdefault(endpoint, Lease(endpoint, limits))
