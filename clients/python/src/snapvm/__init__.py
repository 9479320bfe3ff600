"""MicroVM sessions that can be snapshotted, forked, rewound and audited.

    with Session.create("base") as session:
        session.files.write("/note", "hello")
        with session.fork(3) as forks:
            print([fork.commands.run("cat /note").stdout for fork in forks])

Each class that makes calls has a twin for asyncio, such as `AsyncSession`. Results are the
dataclasses of `snapvm.v1`. Modules and names that begin with an underscore may change.
"""

from . import v1
from ._arguments import ImageOptions
from ._async.audit import AsyncDaemonAudit, AsyncSessionAudit
from ._async.client import AsyncClient
from ._async.commands import AsyncCommands
from ._async.disk import AsyncDisk
from ._async.files import AsyncFiles
from ._async.handle import AsyncCommandHandle
from ._async.images import AsyncImages
from ._async.policy import AsyncApprovals, AsyncSessionPolicy
from ._async.secrets import AsyncSecrets
from ._async.session import AsyncForks, AsyncSession
from ._async.snapshots import AsyncSnapshots
from ._async.stream import AsyncStream
from ._errors import (
    AbortedError,
    AlreadyExistsError,
    ApprovalRefusedError,
    AuthenticationError,
    CommandError,
    CommandTimeoutError,
    DaemonUnavailableError,
    DataLossError,
    DeadlineExceededError,
    FailedPreconditionError,
    GuestFileError,
    GuestFileExistsError,
    GuestFileNotFoundError,
    GuestIsADirectoryError,
    GuestNotADirectoryError,
    GuestPermissionError,
    InvalidArgumentError,
    NotFoundError,
    NotPermittedError,
    PolicyDeniedError,
    ProtocolError,
    ResourceExhaustedError,
    SessionFailedError,
    SessionNotFoundError,
    SessionPausedError,
    SnapvmError,
    StepInterruptedError,
)
from ._generated.constants import VERSION as _VERSION
from ._policy import load_policy
from ._results import CommandResult, Diff
from ._sync.audit import DaemonAudit, SessionAudit
from ._sync.client import Client
from ._sync.commands import Commands
from ._sync.disk import Disk
from ._sync.files import Files
from ._sync.handle import CommandHandle
from ._sync.images import Images
from ._sync.policy import Approvals, SessionPolicy
from ._sync.secrets import Secrets
from ._sync.session import Forks, Session
from ._sync.snapshots import Snapshots
from ._sync.stream import Stream

__version__ = _VERSION

__all__ = [
    "AbortedError",
    "AlreadyExistsError",
    "ApprovalRefusedError",
    "Approvals",
    "AsyncApprovals",
    "AsyncClient",
    "AsyncCommandHandle",
    "AsyncCommands",
    "AsyncDaemonAudit",
    "AsyncDisk",
    "AsyncFiles",
    "AsyncForks",
    "AsyncImages",
    "AsyncSecrets",
    "AsyncSession",
    "AsyncSessionAudit",
    "AsyncSessionPolicy",
    "AsyncSnapshots",
    "AsyncStream",
    "AuthenticationError",
    "Client",
    "CommandError",
    "CommandHandle",
    "CommandResult",
    "CommandTimeoutError",
    "Commands",
    "DaemonAudit",
    "DaemonUnavailableError",
    "DataLossError",
    "DeadlineExceededError",
    "Diff",
    "Disk",
    "FailedPreconditionError",
    "Files",
    "Forks",
    "GuestFileError",
    "GuestFileExistsError",
    "GuestFileNotFoundError",
    "GuestIsADirectoryError",
    "GuestNotADirectoryError",
    "GuestPermissionError",
    "ImageOptions",
    "Images",
    "InvalidArgumentError",
    "NotFoundError",
    "NotPermittedError",
    "PolicyDeniedError",
    "ProtocolError",
    "ResourceExhaustedError",
    "Secrets",
    "Session",
    "SessionAudit",
    "SessionFailedError",
    "SessionNotFoundError",
    "SessionPausedError",
    "SessionPolicy",
    "Snapshots",
    "SnapvmError",
    "StepInterruptedError",
    "Stream",
    "load_policy",
    "v1",
]
