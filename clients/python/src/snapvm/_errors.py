"""What the SDK raises. A class follows from the daemon's reason or, failing that, from its code."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from ._results import CommandResult

T = TypeVar("T")


class SnapvmError(Exception):
    """The base of every error of the SDK."""

    reason: str
    """The cause, for programs: the name of a `v1.ErrorReason`, or "" if there is none."""
    code: str
    """The name of gRPC's status code, such as "NOT_FOUND"."""

    def __init__(self, message: str, *, reason: str = "", code: str = "UNKNOWN") -> None:
        super().__init__(message)
        self.reason = reason
        self.code = code

    def __str__(self) -> str:
        return str(self.args[0])


class InvalidArgumentError(SnapvmError, ValueError):
    """An argument, a variable or a policy is malformed, or past a limit."""


class NotFoundError(SnapvmError):
    """No such session, snapshot, step, image, command, user or request for approval."""


class SessionNotFoundError(NotFoundError):
    """No session that the caller may see has this name or id."""


class AlreadyExistsError(SnapvmError):
    """The name is taken."""


class AuthenticationError(SnapvmError):
    """The token is missing, malformed, unknown, expired or revoked."""


class NotPermittedError(SnapvmError):
    """The caller may not do this."""


class PolicyDeniedError(NotPermittedError):
    """A rule of the session's policy refuses the command or the write."""


class ApprovalRefusedError(NotPermittedError):
    """An approver rejected the call, or none answered in time."""


class ResourceExhaustedError(SnapvmError):
    """The host, the store or the caller's quota has no room, or an answer is too large."""


class FailedPreconditionError(SnapvmError):
    """Things are not in a state that allows the call."""


class SessionPausedError(FailedPreconditionError):
    """The session was paused, and needs `resume()`."""


class SessionFailedError(FailedPreconditionError):
    """The session's machine died or hung, and needs `resume()`."""


class AbortedError(SnapvmError):
    """Something else got in the call's way."""


class StepInterruptedError(AbortedError):
    """The step began, but its machine went away before its end. It was not run again."""


class DataLossError(SnapvmError):
    """Something in the store is missing or damaged."""


class DaemonUnavailableError(SnapvmError, ConnectionError):
    """The daemon is not there, or went away and did not come back in time."""


class DeadlineExceededError(SnapvmError, TimeoutError):
    """The client stopped waiting. The work may go on."""


class ProtocolError(SnapvmError):
    """The daemon or a guest sent something that the API does not allow."""


class CommandError(SnapvmError):
    """A command that was run with `check=True` did not exit with 0."""

    result: CommandResult


class CommandTimeoutError(CommandError, TimeoutError):
    """Such a command was killed at its timeout."""


class GuestFileError(SnapvmError, OSError):
    """A call on a guest's file failed. It has `errno` and `filename`, as a local failure would."""

    def __reduce__(self) -> tuple[Any, ...]:
        fields = {"errno": self.errno, "strerror": self.strerror, "filename": self.filename}
        return type(self), self.args, vars(self) | fields


class GuestFileNotFoundError(GuestFileError, FileNotFoundError):
    """No such file or directory."""


class GuestFileExistsError(GuestFileError, FileExistsError):
    """Something else is at the path."""


class GuestPermissionError(GuestFileError, PermissionError):
    """The guest's user may not do this."""


class GuestIsADirectoryError(GuestFileError, IsADirectoryError):
    """The path is a directory."""


class GuestNotADirectoryError(GuestFileError, NotADirectoryError):
    """A part of the path is not a directory."""


_FILE_ERRORS: dict[str, tuple[type[GuestFileError], int]] = {
    "FILE_NOT_FOUND": (GuestFileNotFoundError, errno.ENOENT),
    "FILE_EXISTS": (GuestFileExistsError, errno.EEXIST),
    "FILE_PERMISSION_DENIED": (GuestPermissionError, errno.EACCES),
    "FILE_IS_DIRECTORY": (GuestIsADirectoryError, errno.EISDIR),
    "FILE_NOT_DIRECTORY": (GuestNotADirectoryError, errno.ENOTDIR),
    "FILE_NOT_EMPTY": (GuestFileError, errno.ENOTEMPTY),
    "FILE_NO_SPACE": (GuestFileError, errno.ENOSPC),
}
_BY_REASON: dict[str, type[SnapvmError]] = {
    "APPROVAL_REFUSED": ApprovalRefusedError,
    "POLICY_DENIED": PolicyDeniedError,
    "SESSION_FAILED": SessionFailedError,
    "SESSION_NOT_FOUND": SessionNotFoundError,
    "SESSION_PAUSED": SessionPausedError,
    "STEP_INTERRUPTED": StepInterruptedError,
}
_BY_CODE: dict[str, type[SnapvmError]] = {
    "ABORTED": AbortedError,
    "ALREADY_EXISTS": AlreadyExistsError,
    "DATA_LOSS": DataLossError,
    "DEADLINE_EXCEEDED": DeadlineExceededError,
    "FAILED_PRECONDITION": FailedPreconditionError,
    "INVALID_ARGUMENT": InvalidArgumentError,
    "NOT_FOUND": NotFoundError,
    "OUT_OF_RANGE": InvalidArgumentError,
    "PERMISSION_DENIED": NotPermittedError,
    "RESOURCE_EXHAUSTED": ResourceExhaustedError,
    "UNAUTHENTICATED": AuthenticationError,
    "UNAVAILABLE": DaemonUnavailableError,
}


def make_error(code: str, message: str, reason: str = "") -> SnapvmError:
    if reason in _FILE_ERRORS:
        file_error, number = _FILE_ERRORS[reason]
        error = file_error(message, reason=reason, code=code)
        error.errno, error.strerror = number, os.strerror(number)
        return error
    kind = _BY_REASON.get(reason, _BY_CODE.get(code, SnapvmError))
    return kind(message, reason=reason, code=code)


def invalid(message: str, reason: str = "INVALID_REQUEST") -> SnapvmError:
    return make_error("INVALID_ARGUMENT", message, reason)


def unavailable(message: str) -> SnapvmError:
    return make_error("UNAVAILABLE", message, "DAEMON_UNAVAILABLE")


def too_large(message: str) -> SnapvmError:
    return make_error("RESOURCE_EXHAUSTED", message, "LIMIT_EXCEEDED")


def required(value: T | None, what: str) -> T:
    """For a part of an answer that the API promises."""
    if value is None:
        raise ProtocolError(f"the daemon's answer lacks {what}")
    return value


@contextlib.contextmanager
def about_file(path: str) -> Iterator[None]:
    """Gives a guest's file errors their `filename`."""
    try:
        yield
    except GuestFileError as error:
        error.filename = error.filename or path
        raise
