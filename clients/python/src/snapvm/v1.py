# Written by scripts/generate-python from proto/snapvm/v1. Do not edit.
"""The messages and methods of the gRPC API, as plain typed values.

A timestamp is a `datetime` in UTC, and a duration a `timedelta`. What may be unset is then None. An
enum's member equals its name, and one that this release does not know reads as UNSPECIFIED. Paths
and arguments are `str`, with bytes that are not UTF-8 kept as `os.fsdecode` keeps them.
"""

from __future__ import annotations

import dataclasses
import datetime
import enum

from . import _method


@dataclasses.dataclass(frozen=True, kw_only=True)
class Approval:
    """Something that a rule has put before an approver."""

    class Kind(enum.StrEnum):
        """What is asked for."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        CONNECTION = "CONNECTION"
        """A connection from the guest."""
        COMMAND = "COMMAND"
        """A command."""
        WRITE = "WRITE"
        """A change to a file."""
        REQUEST = "REQUEST"
        """An HTTP request from the guest."""

    class State(enum.StrEnum):
        """What has become of it."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        PENDING = "PENDING"
        """It waits."""
        APPROVED = "APPROVED"
        """It was approved."""
        REJECTED = "REJECTED"
        """It was rejected."""
        EXPIRED = "EXPIRED"
        """Nobody answered in time."""
        WITHDRAWN = "WITHDRAWN"
        """What waited for it went away first."""

    class Scope(enum.StrEnum):
        """How far a decision reaches."""

        UNSPECIFIED = "UNSPECIFIED"
        """In a request: ONCE."""
        ONCE = "ONCE"
        """What is waiting now."""
        SESSION = "SESSION"
        """That, and every later request for the same thing in this session. Forks ask again."""

    id: str = ""
    """Unique on a daemon."""
    kind: Approval.Kind = dataclasses.field(default_factory=lambda: Approval.Kind.UNSPECIFIED)
    """What is asked for."""
    state: Approval.State = dataclasses.field(default_factory=lambda: Approval.State.UNSPECIFIED)
    """What has become of it."""
    session_id: str = ""
    """The session's id."""
    session_name: str = ""
    """The session's name."""
    subject: str = ""
    """HOST:PORT, the command line, the path, or the method and the URL, made printable. The
    guest or the caller chose it."""
    rule: str = ""
    """The rule that asks, as `snapctl policy show` prints it."""
    requester: str = ""
    """The caller who asks or, for what the guest does, the session's owner."""
    create_time: datetime.datetime | None = None
    """When it was asked."""
    expire_time: datetime.datetime | None = None
    """When it expires, unless decided."""
    decider: str = ""
    """The caller who decided."""
    scope: Approval.Scope = dataclasses.field(default_factory=lambda: Approval.Scope.UNSPECIFIED)
    """How far the decision reaches."""
    comment: str = ""
    """The decider's reason, in one printable line."""
    details: list[str] = dataclasses.field(default_factory=list)
    """More for the approver to judge by, in printable lines: the user, the tool, a body's
    start."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListApprovalsRequest:
    """See ApprovalService.ListApprovals."""

    session: str = ""
    """Only this session's. Empty: all."""
    page_size: int = 0
    """At most this many."""
    page_token: str = ""
    """From the previous page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListApprovalsResponse:
    """See ApprovalService.ListApprovals."""

    approvals: list[Approval] = dataclasses.field(default_factory=list)
    """One page of requests."""
    next_page_token: str = ""
    """Asks for the next page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class WatchApprovalsRequest:
    """See ApprovalService.WatchApprovals."""

    session: str = ""
    """Only this session's. Empty: all."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class WatchApprovalsResponse:
    """See ApprovalService.WatchApprovals."""

    approval: Approval | None = None
    """A request, as it now stands."""
    caught_up: bool | None = None
    """All that waited when the call began have been sent."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DecideApprovalRequest:
    """See ApprovalService.DecideApproval."""

    id: str = ""
    """The request's id."""
    decision: Approval.State = dataclasses.field(default_factory=lambda: Approval.State.UNSPECIFIED)
    """APPROVED or REJECTED."""
    scope: Approval.Scope = dataclasses.field(default_factory=lambda: Approval.Scope.UNSPECIFIED)
    """How far the decision reaches."""
    comment: str = ""
    """Why, for the record and for whoever asked: at most 1 KiB."""


class ErrorReason(enum.StrEnum):
    """The cause of an error, for programs. A failed call carries the value's name in the
    trailing metadata key "snapvm-reason", beside a canonical code (given here) and a
    one-line message for people. New values may appear: treat an unknown one by its code."""

    UNSPECIFIED = "UNSPECIFIED"
    """The code says all that is known."""
    INVALID_REQUEST = "INVALID_REQUEST"
    """INVALID_ARGUMENT: a field is missing or malformed."""
    LIMIT_EXCEEDED = "LIMIT_EXCEEDED"
    """INVALID_ARGUMENT: a size, count or time is outside its documented limits."""
    NAME_IN_USE = "NAME_IN_USE"
    """ALREADY_EXISTS: another session, snapshot or image has this name."""
    REQUEST_ID_REUSED = "REQUEST_ID_REUSED"
    """INVALID_ARGUMENT: the request id was used before, for a different request."""
    DAEMON_UNAVAILABLE = "DAEMON_UNAVAILABLE"
    """UNAVAILABLE: the daemon is shutting down, or cannot be reached. Retry with the same
    request id."""
    NO_CAPACITY = "NO_CAPACITY"
    """RESOURCE_EXHAUSTED: the host has no room for more machines, or the session for more
    calls."""
    TOKEN_INVALID = "TOKEN_INVALID"
    """UNAUTHENTICATED: the call has no token, or one that is unknown, expired or
    revoked."""
    NOT_PERMITTED = "NOT_PERMITTED"
    """PERMISSION_DENIED: the caller's role does not allow this."""
    QUOTA_EXCEEDED = "QUOTA_EXCEEDED"
    """RESOURCE_EXHAUSTED: the token's sessions, or what they store, would pass its
    quota."""
    SESSION_NOT_FOUND = "SESSION_NOT_FOUND"
    """NOT_FOUND: no session has this name or id."""
    SESSION_PAUSED = "SESSION_PAUSED"
    """FAILED_PRECONDITION: the session is paused, and does not wake by itself."""
    SESSION_FAILED = "SESSION_FAILED"
    """FAILED_PRECONDITION: the session's machine died or hung. Resume it from its last
    snapshot."""
    SESSION_BUSY = "SESSION_BUSY"
    """ABORTED: another call has held the session for too long."""
    STEP_NOT_FOUND = "STEP_NOT_FOUND"
    """NOT_FOUND: the session has no step of this number."""
    STEP_INTERRUPTED = "STEP_INTERRUPTED"
    """ABORTED: the step began, but its machine went away before its end. It is not run
    again under the same request id."""
    SESSION_READ_ONLY = "SESSION_READ_ONLY"
    """FAILED_PRECONDITION: the session was imported, or is a throw-away copy, and this
    would change what must stay."""
    SESSION_HELD = "SESSION_HELD"
    """FAILED_PRECONDITION: the session is under an audit hold, and this would destroy
    evidence."""
    SESSION_ELSEWHERE = "SESSION_ELSEWHERE"
    """FAILED_PRECONDITION: another daemon owns the session, or has gone on with it. It can
    be forked."""
    SNAPSHOT_NOT_FOUND = "SNAPSHOT_NOT_FOUND"
    """NOT_FOUND: the ref names no snapshot."""
    REF_AMBIGUOUS = "REF_AMBIGUOUS"
    """INVALID_ARGUMENT: several snapshots' ids begin with this prefix."""
    SNAPSHOT_IN_USE = "SNAPSHOT_IN_USE"
    """FAILED_PRECONDITION: a session or an image stands on the snapshot."""
    SNAPSHOT_INCOMPATIBLE = "SNAPSHOT_INCOMPATIBLE"
    """FAILED_PRECONDITION: this host cannot run the snapshot's memory. A cold resume still
    works."""
    IMAGE_NOT_FOUND = "IMAGE_NOT_FOUND"
    """NOT_FOUND: no image has this name."""
    IMAGE_INVALID = "IMAGE_INVALID"
    """INVALID_ARGUMENT: the archive or the kernel is broken, or of a kind that is not
    supported."""
    BOOT_FAILED = "BOOT_FAILED"
    """FAILED_PRECONDITION: the machine, or its image's start command, did not start."""
    BUILD_FAILED = "BUILD_FAILED"
    """FAILED_PRECONDITION: an instruction of the Dockerfile failed, or it is malformed."""
    COMMAND_NOT_FOUND = "COMMAND_NOT_FOUND"
    """NOT_FOUND: the session has no command of this id."""
    COMMAND_CLOSED = "COMMAND_CLOSED"
    """FAILED_PRECONDITION: the command has ended, or takes no input."""
    SHELL_BUSY = "SHELL_BUSY"
    """FAILED_PRECONDITION: the named shell is running another command."""
    USER_NOT_FOUND = "USER_NOT_FOUND"
    """NOT_FOUND: the guest has no such user or group."""
    PORT_CLOSED = "PORT_CLOSED"
    """FAILED_PRECONDITION: nothing in the guest listens on the port."""
    GUEST_ERROR = "GUEST_ERROR"
    """UNKNOWN: the guest failed in some other way, or broke the protocol."""
    FILE_NOT_FOUND = "FILE_NOT_FOUND"
    """NOT_FOUND: no such file or directory in the guest."""
    FILE_PERMISSION_DENIED = "FILE_PERMISSION_DENIED"
    """PERMISSION_DENIED: the guest's user may not do this."""
    FILE_IS_DIRECTORY = "FILE_IS_DIRECTORY"
    """FAILED_PRECONDITION: the path is a directory."""
    FILE_NOT_DIRECTORY = "FILE_NOT_DIRECTORY"
    """FAILED_PRECONDITION: a part of the path is not a directory."""
    FILE_EXISTS = "FILE_EXISTS"
    """ALREADY_EXISTS: something is at the path already."""
    FILE_NOT_EMPTY = "FILE_NOT_EMPTY"
    """FAILED_PRECONDITION: the directory is not empty."""
    FILE_NO_SPACE = "FILE_NO_SPACE"
    """RESOURCE_EXHAUSTED: the guest's disk is full."""
    STORE_FULL = "STORE_FULL"
    """RESOURCE_EXHAUSTED: the volume that holds the store is full."""
    STORE_DAMAGED = "STORE_DAMAGED"
    """DATA_LOSS: a stored page or record is missing, or fails its check."""
    STORE_TOO_NEW = "STORE_TOO_NEW"
    """FAILED_PRECONDITION: the store was written by a newer release."""
    TOKEN_NOT_FOUND = "TOKEN_NOT_FOUND"
    """NOT_FOUND: no token has this name."""
    POLICY_INVALID = "POLICY_INVALID"
    """INVALID_ARGUMENT: a policy or a manifest is malformed."""
    POLICY_TOO_WIDE = "POLICY_TOO_WIDE"
    """PERMISSION_DENIED: the policy is wider than the caller may set, or than the owner's
    ceiling."""
    POLICY_DENIED = "POLICY_DENIED"
    """PERMISSION_DENIED: a rule of the session's policy refuses the command or the
    write."""
    APPROVAL_REFUSED = "APPROVAL_REFUSED"
    """PERMISSION_DENIED: an approver rejected the call, or none answered in time."""
    APPROVAL_NOT_FOUND = "APPROVAL_NOT_FOUND"
    """NOT_FOUND: no request with this id is waiting."""
    SECRET_NOT_FOUND = "SECRET_NOT_FOUND"
    """NOT_FOUND: no secret has this name."""
    BUNDLE_INVALID = "BUNDLE_INVALID"
    """INVALID_ARGUMENT: an audit bundle is damaged, cut short, or not a bundle."""
    BUNDLE_TOO_NEW = "BUNDLE_TOO_NEW"
    """FAILED_PRECONDITION: the bundle was written by a newer release."""
    DISK_UNREADABLE = "DISK_UNREADABLE"
    """FAILED_PRECONDITION: the snapshot's file system is too damaged to be read."""
    DISK_NOT_SYNCED = "DISK_NOT_SYNCED"
    """FAILED_PRECONDITION: the guest had not synced the snapshot's disk, which may lack its
    latest writes. `allow_unsynced` goes on all the same."""
    REMOTE_NOT_FOUND = "REMOTE_NOT_FOUND"
    """NOT_FOUND: no remote has this name."""
    REMOTE_UNREACHABLE = "REMOTE_UNREACHABLE"
    """ABORTED: the bucket did not answer, for all the time that the daemon tried. Try again
    later."""
    REMOTE_REFUSED = "REMOTE_REFUSED"
    """FAILED_PRECONDITION: the bucket is missing, refuses the credentials, is not trusted,
    or lacks conditional writes."""
    REMOTE_KEY_WRONG = "REMOTE_KEY_WRONG"
    """FAILED_PRECONDITION: the encryption key is not the bucket's."""
    REMOTE_DAMAGED = "REMOTE_DAMAGED"
    """DATA_LOSS: something in the bucket is missing, or fails its check."""
    REMOTE_TOO_NEW = "REMOTE_TOO_NEW"
    """FAILED_PRECONDITION: the bucket was written by a newer release."""
    REMOTE_IN_USE = "REMOTE_IN_USE"
    """FAILED_PRECONDITION: pages have yet to arrive from the remote."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Connection:
    """One attempt by a guest to reach the outside. Names in it were chosen by the guest."""

    class Protocol(enum.StrEnum):
        """What the guest spoke."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        TCP = "TCP"
        """TCP that is neither of the next two, or that was refused before it said anything."""
        TLS = "TLS"
        """TLS."""
        HTTP = "HTTP"
        """Plain HTTP."""
        DNS = "DNS"
        """The look-up of a name."""
        UDP = "UDP"
        """UDP, other than a look-up."""
        OTHER = "OTHER"
        """Anything else, such as ICMP or IPv6."""

    class Refusal(enum.StrEnum):
        """Why the host refused it, or ended it."""

        UNSPECIFIED = "UNSPECIFIED"
        """It was not refused."""
        NO_RULE = "NO_RULE"
        """No rule allows it."""
        DENIED = "DENIED"
        """A rule denies it."""
        NOT_APPROVED = "NOT_APPROVED"
        """An approver rejected it, or none answered in time."""
        GUARDED_ADDRESS = "GUARDED_ADDRESS"
        """The name leads to a loopback, private, link-local or metadata address that no rule
        names."""
        WRONG_NAME = "WRONG_NAME"
        """The TLS server name or the HTTP Host is not the name that was connected to."""
        MALFORMED = "MALFORMED"
        """It began as TLS or HTTP, and could not be read as such."""
        POLICY_CHANGED = "POLICY_CHANGED"
        """The policy changed while it was open."""
        OVER_LIMIT = "OVER_LIMIT"
        """The session has too many connections or names."""
        NOT_CARRIED = "NOT_CARRIED"
        """Only TCP is carried."""
        UNTRUSTED_SERVER = "UNTRUSTED_SERVER"
        """The daemon could not verify the server of an inspected request."""
        SECRET_WITHHELD = "SECRET_WITHHELD"
        """The request has the placeholder of a secret that it may not use."""
        OTHER_CREDENTIAL = "OTHER_CREDENTIAL"
        """The request goes to a host of an exclusive secret, without it or with another
        credential."""

    id: int = 0
    """The same in the events for its opening and its end. 0 if it never opened."""
    protocol: Connection.Protocol = dataclasses.field(default_factory=lambda: Connection.Protocol.UNSPECIFIED)
    """What the guest spoke."""
    host: str = ""
    """The name that the guest asked for, or else the address."""
    port: int = 0
    """The port. 0 for a look-up."""
    address: str = ""
    """The address that the host dialled, or refused to."""
    rule: str = ""
    """The rule that decided, as `snapctl policy show` prints it. Empty if none matched."""
    refusal: Connection.Refusal = dataclasses.field(default_factory=lambda: Connection.Refusal.UNSPECIFIED)
    """Why it was refused."""
    detail: str = ""
    """One printable line on a refusal, or on a failure to reach the server."""
    steps: list[int] = dataclasses.field(default_factory=list)
    """The steps that were running when it began, or whose detached commands were. Empty if
    only background processes ran."""
    tools: list[str] = dataclasses.field(default_factory=list)
    """The tools that commands were running for."""
    sent_bytes: int = 0
    """Bytes that the server was sent."""
    received_bytes: int = 0
    """Bytes that came from the server."""
    start_time: datetime.datetime | None = None
    """When it began."""
    repeats: int = 0
    """How many more attempts like it this entry stands for."""
    approval_id: str = ""
    """The id of the approval that it waited for, if any."""
    inspected: bool = False
    """Whether the daemon reads its requests. Each then has entries of its own, with the
    address."""
    request: HttpRequest | None = None
    """Set if this is about one request in an inspected connection. The other fields are
    then that request's, and the byte counts those of the two bodies."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class HttpRequest:
    """One request in an inspected connection. The guest chose its text, which is made
    printable. Nothing is masked but the value of a secret, which reads "<value of secret
    NAME>"."""

    method: str = ""
    """Such as "GET". "WEBSOCKET" for a request to open one."""
    url: str = ""
    """With its path normalised. Whole in REQUEST_SENT, and elsewhere cut at 2 KiB."""
    headers: list[str] = dataclasses.field(default_factory=list)
    """"Name: value". All of them in REQUEST_SENT, 4 KiB in NETWORK_REFUSED, and elsewhere
    none."""
    body_start: str = ""
    """The first 1 KiB of its body. Only in REQUEST_ENDED."""
    secrets: list[str] = dataclasses.field(default_factory=list)
    """The names of the secrets that were put into it."""
    status: int = 0
    """The status of the server's answer. 0 if none came."""
    answer_recorded: bool = False
    """Whether that answer is on record, for replay."""
    turn_step: int | None = None
    """For a request that `Policy.turns` names: the step that it began, or joined. Only in
    REQUEST_ENDED, and unset if no snapshot could be taken for it."""
    names_turn: bool = False
    """Whether `Policy.turns` names it, or it asks the daemon itself for a mark."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class NetworkUse:
    """What the guest did on the network while a step ran."""

    connections: int = 0
    """Connections that were open at some time during it."""
    refused: int = 0
    """Attempts that were refused."""
    refusals: list[Connection] = dataclasses.field(default_factory=list)
    """The first 16 different ones of those."""
    inspected_connections: int = 0
    """How many of `connections` were inspected."""
    requests: int = 0
    """Inspected requests that began during it, whether or not they were refused."""


class Action(enum.StrEnum):
    """What a rule does with what it matches."""

    UNSPECIFIED = "UNSPECIFIED"
    """Not valid in a rule."""
    ALLOW = "ALLOW"
    """Lets it through."""
    DENY = "DENY"
    """Refuses it, whatever other rules say."""
    ASK = "ASK"
    """Holds it until an approver decides. No answer is a refusal."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Policy:
    """A session's grants. The empty policy allows no network, and every command and
    write."""

    network: list[NetworkRule] = dataclasses.field(default_factory=list)
    """Where the guest may connect to. What no rule matches is refused. At most 4,096 rules,
    those of `tools` included."""
    commands: list[CommandRule] = dataclasses.field(default_factory=list)
    """Commands that callers of the API may not run, or only with approval. At most 256."""
    writes: list[WriteRule] = dataclasses.field(default_factory=list)
    """Paths that callers of the API may not change, or only with approval. At most 256."""
    tools: list[ToolGrant] = dataclasses.field(default_factory=list)
    """What a command gets, in place of `network`, when it is run for a named tool. At most
    512."""
    ask_timeout: datetime.timedelta | None = None
    """How long a request waits for an approver: from 1 second to 1 hour. Unset: 2
    minutes."""
    secrets: list[str] = dataclasses.field(default_factory=list)
    """The names of the secrets that the guest's requests may use. At most 64."""
    record_answers_bytes: int = 0
    """Answers to inspected requests go on record, for replay, if their bodies are no larger
    than this. 0: none do. At most 1 GiB."""
    turns: list[NetworkRule] = dataclasses.field(default_factory=list)
    """The requests that begin a turn, each with the one method and the path that it must
    have. They allow nothing, and their `action` is unspecified. At most 16."""
    exclusive_secrets: list[str] = dataclasses.field(default_factory=list)
    """Secrets whose hosts take no other credential: a request there is refused unless it
    has one of these, and nothing else in a credential's place. This grants none of them. At
    most 64."""
    _unknown: bytes = dataclasses.field(default=b"", repr=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class NetworkRule:
    """A rule on TCP connections from the guest or, with `methods` or `path`, on the HTTP
    requests in them. The daemon inspects each connection that a rule on requests is
    about."""

    action: Action = dataclasses.field(default_factory=lambda: Action.UNSPECIFIED)
    """What it does."""
    host: str = ""
    """A name, "*.suffix", "*" for every name, an address, or a range such as "10.1.0.0/16".
    A rule on requests takes no address or range."""
    ports: list[PortRange] = dataclasses.field(default_factory=list)
    """The ports. Empty: 80 and 443, or in a rule that denies connections, all."""
    note: str = ""
    """Where the rule came from or what it is for, in one line of at most 200 bytes."""
    methods: list[str] = dataclasses.field(default_factory=list)
    """At most 16 methods. Empty: any. A request to open a WebSocket counts as "WEBSOCKET",
    and "WRITE" stands for all but GET, HEAD and OPTIONS."""
    path: str = ""
    """Such as "/repos/*/issues". A "*" stands for one segment or, at the end, for any
    number, even none. It may end in "?NAME=VALUE". Empty in a rule with `methods`: "/*"."""
    _unknown: bytes = dataclasses.field(default=b"", repr=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PortRange:
    """TCP ports, from 1 to 65,535."""

    first: int = 0
    """The lowest."""
    last: int = 0
    """The highest. 0: the same as `first`."""
    _unknown: bytes = dataclasses.field(default=b"", repr=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CommandRule:
    """A rule on the commands that callers of the API start. It does not see what those
    start in turn."""

    action: Action = dataclasses.field(default_factory=lambda: Action.UNSPECIFIED)
    """What it does."""
    pattern: str = ""
    """A pattern for the command line, in which "*" stands for any text."""
    note: str = ""
    """As in NetworkRule."""
    _unknown: bytes = dataclasses.field(default=b"", repr=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class WriteRule:
    """A rule on the files that callers of the API change. It does not see what commands
    write."""

    action: Action = dataclasses.field(default_factory=lambda: Action.UNSPECIFIED)
    """What it does."""
    path: str = ""
    """An absolute path. It covers all that lies below it."""
    note: str = ""
    """As in NetworkRule."""
    _unknown: bytes = dataclasses.field(default=b"", repr=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ToolGrant:
    """What one tool may do."""

    name: str = ""
    """The name that `ExecRequest.tool` gives."""
    action: Action = dataclasses.field(default_factory=lambda: Action.UNSPECIFIED)
    """Whether a command may be run for it."""
    network: list[NetworkRule] = dataclasses.field(default_factory=list)
    """Where the guest may connect to while such a command runs."""
    note: str = ""
    """As in NetworkRule."""
    secrets: list[str] = dataclasses.field(default_factory=list)
    """The secrets that it may use meanwhile, in place of the policy's."""
    _unknown: bytes = dataclasses.field(default=b"", repr=False)


class Accelerator(enum.StrEnum):
    """How a guest's instructions are run."""

    UNSPECIFIED = "UNSPECIFIED"
    """Not known."""
    KVM = "KVM"
    """By the processor, through KVM."""
    EMULATION = "EMULATION"
    """By software. This is not a security boundary."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Machine:
    """The size of a guest. Forks inherit it, and SessionService.UpdateSession changes
    it."""

    memory_bytes: int = 0
    """128 MiB to 32 GiB, in whole MiB. 0 in a request: 512 MiB."""
    disk_bytes: int = 0
    """From the image's own size to 1 TiB, in whole MiB. 0 in a request: 4 GiB, or more if
    the image needs it. Only what is written takes space."""
    cpus: int = 0
    """1 to 8. 0 in a request: 1."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Platform:
    """What a snapshot's memory and device state depend on."""

    accelerator: Accelerator = dataclasses.field(default_factory=lambda: Accelerator.UNSPECIFIED)
    """How the guest's instructions are run."""
    cpu_model: str = ""
    """The processor that the guest sees, in the VMM's words."""
    vmm: str = ""
    """The virtual machine monitor, such as "qemu"."""
    vmm_version: str = ""
    """Its version, such as "7.2.19"."""
    device_layout: int = 0
    """Which of snapvm's sets of virtual devices the guest has."""
    cpu_vendor: str = ""
    """The maker of the host's processor, such as "GenuineIntel". Empty under emulation."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Snapshot:
    """Memory, devices and disk at one instant. It is complete by itself."""

    class Cause(enum.StrEnum):
        """Why a snapshot was taken."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        BOOT = "BOOT"
        """An image was booted, for sessions to start from."""
        STEP = "STEP"
        """A step ended."""
        REQUEST = "REQUEST"
        """By CreateSnapshot."""
        PAUSE = "PAUSE"
        """The session was paused."""
        BACKGROUND = "BACKGROUND"
        """The snapshot interval passed, or a detached command ended."""
        PRESENT_STATE = "PRESENT_STATE"
        """A fork, a rewind, a cold boot or an image needed the session's present state."""
        REMOVAL = "REMOVAL"
        """The session was removed."""
        TURN = "TURN"
        """An agent began a turn, and no step ended."""

    id: str = ""
    """32 hexadecimal digits."""
    names: list[str] = dataclasses.field(default_factory=list)
    """The names that it was given: at most 64."""
    kept: bool = False
    """Whether it was asked for, and so is kept from collection."""
    cause: Snapshot.Cause = dataclasses.field(default_factory=lambda: Snapshot.Cause.UNSPECIFIED)
    """Why it was taken."""
    parent: str = ""
    """The id of the snapshot that its machine last stood on, which may be gone. Empty for
    BOOT."""
    session_id: str = ""
    """The id of the session that it was taken of. Empty for BOOT."""
    session_name: str = ""
    """That session's name."""
    step: int = 0
    """The step that it ended, or else the session's latest step at the time."""
    image: str = ""
    """The name of the image that it descends from."""
    machine: Machine | None = None
    """The guest's size."""
    platform: Platform | None = None
    """What the guest ran under."""
    create_time: datetime.datetime | None = None
    """When the VM was stopped for it."""
    disk_synced: bool = False
    """Whether the guest had written out its file system's cache. If not, the disk by itself
    is as after a power cut, and calls that would use it without the memory fail with
    DISK_NOT_SYNCED."""
    cost: SnapshotCost | None = None
    """What it cost."""
    has_agent: bool = False
    """Whether it has an agent that takes turns. A rewind or a fork to it then sets
    `turns_held`."""
    agent_command_id: str = ""
    """The id of that agent's command, if it has one."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class SnapshotCost:
    """What one snapshot cost."""

    changed_memory_pages: int = 0
    """Pages of memory that differ from the parent's."""
    changed_disk_pages: int = 0
    """Pages of disk that differ from the parent's."""
    added_bytes: int = 0
    """Bytes of pages and tree nodes that the store did not have yet, compressed, with their
    keys. In an agent's session, those of all that changed, whoever else had stored them."""
    sync_time: datetime.timedelta | None = None
    """How long the guest took to write out its file system's cache."""
    pause_time: datetime.timedelta | None = None
    """How long the VM was stopped."""
    freeze_time: datetime.timedelta | None = None
    """How long the guest's processes were held, which includes `pause_time`."""
    durable_time: datetime.timedelta | None = None
    """From the VM's stop until the snapshot was durable. The record cannot hold the time of
    its own write, so only the answer to CreateSnapshot has this."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CreateSnapshotRequest:
    """See SnapshotService.CreateSnapshot."""

    session: str = ""
    """The session."""
    name: str = ""
    """A name for the snapshot. Optional."""
    request_id: str = ""
    """Makes a retry safe."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class GetSnapshotRequest:
    """See SnapshotService.GetSnapshot."""

    ref: str = ""
    """The snapshot."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListSnapshotsRequest:
    """See SnapshotService.ListSnapshots."""

    session: str = ""
    """Only snapshots taken of this session. Empty: all."""
    kept_only: bool = False
    """Only those that are `kept`."""
    page_size: int = 0
    """At most this many."""
    page_token: str = ""
    """From the previous page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListSnapshotsResponse:
    """See SnapshotService.ListSnapshots."""

    snapshots: list[Snapshot] = dataclasses.field(default_factory=list)
    """One page of snapshots."""
    next_page_token: str = ""
    """Asks for the next page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeleteSnapshotRequest:
    """See SnapshotService.DeleteSnapshot."""

    ref: str = ""
    """The snapshot."""
    request_id: str = ""
    """Makes a retry safe."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeleteSnapshotResponse:
    """See SnapshotService.DeleteSnapshot."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Step:
    """One call that could change a session, or one turn of an agent in it."""

    class Kind(enum.StrEnum):
        """What was called."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        CREATE = "CREATE"
        """The session was made from an image. Always step 0."""
        FORK = "FORK"
        """The session was forked from a snapshot. Always step 0."""
        EXEC = "EXEC"
        """A command was run, or started detached."""
        SIGNAL = "SIGNAL"
        """A signal was sent to a command."""
        WRITE_FILE = "WRITE_FILE"
        """A file was written."""
        MAKE_DIRECTORY = "MAKE_DIRECTORY"
        """A directory was made."""
        MOVE_FILE = "MOVE_FILE"
        """A file or directory was moved."""
        REMOVE_FILE = "REMOVE_FILE"
        """A file or directory was removed."""
        COPY_IN = "COPY_IN"
        """A tree of files was copied in."""
        REWIND = "REWIND"
        """The session was put back to a snapshot."""
        COLD_BOOT = "COLD_BOOT"
        """The session's disk was booted afresh."""
        UPDATE = "UPDATE"
        """The session's settings, labels or pending size were changed."""
        SET_POLICY = "SET_POLICY"
        """The session's policy was changed."""
        GROW_DISK = "GROW_DISK"
        """The session's disk was grown, along with any changes as for UPDATE."""
        TURN = "TURN"
        """An agent in the guest asked its model, and acted on the answer. It begins with a
        request that `Policy.turns` names, and ends with the next one, or with its command."""
        MARK = "MARK"
        """A program in the guest asked for a snapshot. Its `summary` is the guest's word."""
        RESTORE_FILES = "RESTORE_FILES"
        """The files under a path were put back to those of a snapshot, and processes went
        on."""

    class State(enum.StrEnum):
        """How far a step has come."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        RUNNING = "RUNNING"
        """It has not ended."""
        DONE = "DONE"
        """The call did what was asked. A command may still have exited with any status."""
        FAILED = "FAILED"
        """The call returned an error. It may have changed the session all the same."""
        INTERRUPTED = "INTERRUPTED"
        """Its machine went away first: by a crash, a rewind, or a pause in mid-transfer."""

    number: int = 0
    """Counts from 0 in each session, in the order in which steps began."""
    kind: Step.Kind = dataclasses.field(default_factory=lambda: Step.Kind.UNSPECIFIED)
    """What was called."""
    state: Step.State = dataclasses.field(default_factory=lambda: Step.State.UNSPECIFIED)
    """How far it has come."""
    summary: str = ""
    """One short, printable line on what was asked: the command line, or the path."""
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    """The caller's labels."""
    request_id: str = ""
    """The caller's request id, if it gave one."""
    start_time: datetime.datetime | None = None
    """When it began, by the host's clock."""
    end_time: datetime.datetime | None = None
    """When it ended."""
    snapshot_before: str = ""
    """The id of the session's latest snapshot when the step began."""
    snapshot: str = ""
    """The id of the snapshot that it ended in, which is what SESSION@number means. Empty if
    the step was interrupted, or if the session takes snapshots only on request."""
    overlapping_steps: list[int] = dataclasses.field(default_factory=list)
    """The first 1,000 other steps that ran at some time during this one."""
    command_id: str = ""
    """For EXEC and SIGNAL, the command's id. For TURN and MARK, that of the command that it
    is part of."""
    exit_status: int | None = None
    """For an EXEC that was waited for, the command's `Exit.status`."""
    error: StepError | None = None
    """Why it failed or was interrupted."""
    caller: str = ""
    """Who called: a token's name, or "local". Empty for TURN and MARK."""
    record_head: str = ""
    """The head of the session's record once this step had begun or, if it has ended, ended.
    Whoever keeps it can later prove that the record up to there is whole. It reads
    SEQUENCE:HASH."""
    network: NetworkUse | None = None
    """What the guest did on the network meanwhile. Unset if nothing."""
    tool: str = ""
    """For EXEC, the tool that it was run for, if any."""
    disk_unsynced: bool = False
    """Whether its snapshot's disk is not `disk_synced`, and so may lack what the step
    wrote."""
    cost: StepCost | None = None
    """What it cost, once it has ended. Unset if no snapshot was taken while it ran."""
    turn: Turn | None = None
    """Set for TURN and MARK."""
    restored: RestoredFiles | None = None
    """Set for RESTORE_FILES."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RestoredFiles:
    """What a RESTORE_FILES step put back. This outlasts the snapshot, and the ref that
    named it."""

    path: bytes = b""
    """Absolute, with no "." or ".."."""
    snapshot: str = ""
    """The id of the snapshot that the files came from."""
    session_id: str = ""
    """That snapshot's `session_id`."""
    snapshot_time: datetime.datetime | None = None
    """Its `create_time`."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Turn:
    """A step that the guest began. The host sees no processes, so it takes this for part of
    the command that had the turn before, if that still runs, and otherwise of the running
    one that began last."""

    command_step: int | None = None
    """The step that started that command. Unset if none ran, or another session started
    it."""
    answer: str = ""
    """Once a TURN has ended: one printable line on what the model answered during it, such
    as its tool calls."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class StepCost:
    """The snapshots that were taken while a step ran, with the one that ended it. Steps
    that overlap each count those that they share."""

    snapshots: int = 0
    """How many there were."""
    total: SnapshotCost | None = None
    """The sums of their costs."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class StepError:
    """The error that a step's call returned."""

    code: int = 0
    """A canonical gRPC code."""
    reason: ErrorReason = dataclasses.field(default_factory=lambda: ErrorReason.UNSPECIFIED)
    """The cause, for programs."""
    message: str = ""
    """The cause, for people."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Event:
    """One entry in a session's record, or in the daemon's own. Entries are only ever
    appended."""

    class Kind(enum.StrEnum):
        """What happened."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        STEP_STARTED = "STEP_STARTED"
        """A step began. Steps that take no time in the guest have only STEP_ENDED."""
        STEP_ENDED = "STEP_ENDED"
        """A step ended, in any state."""
        SNAPSHOT_TAKEN = "SNAPSHOT_TAKEN"
        """A snapshot was taken outside a step."""
        PAUSED = "PAUSED"
        """The session was paused."""
        RESUMED = "RESUMED"
        """The session was resumed, or woke."""
        FAILED = "FAILED"
        """The session's machine died or hung."""
        COMMAND_ENDED = "COMMAND_ENDED"
        """A command that no step was waiting for ended."""
        REMOVED = "REMOVED"
        """The session was removed. In the daemon's record: its copy of a released session
        was."""
        CONNECTION_OPENED = "CONNECTION_OPENED"
        """The guest opened a connection to the outside."""
        CONNECTION_CLOSED = "CONNECTION_CLOSED"
        """Such a connection ended, or its server could not be reached."""
        NETWORK_REFUSED = "NETWORK_REFUSED"
        """The host refused a look-up, a connection or a request, or cut a connection."""
        APPROVAL_REQUESTED = "APPROVAL_REQUESTED"
        """A rule put something before the approvers."""
        APPROVAL_ENDED = "APPROVAL_ENDED"
        """Such a request was decided, expired or was withdrawn."""
        POLICY_SET = "POLICY_SET"
        """The session got its first policy, or a new one."""
        CALL_REFUSED = "CALL_REFUSED"
        """A rule refused a caller's command or write."""
        SNAPSHOT_REMOVED = "SNAPSHOT_REMOVED"
        """One of the session's snapshots was removed."""
        TOKEN_CHANGED = "TOKEN_CHANGED"
        """In the daemon's record: a token was made, given a new secret, or revoked."""
        SESSION_PURGED = "SESSION_PURGED"
        """In the daemon's record: a session's record and snapshots were purged."""
        BUNDLE_IMPORTED = "BUNDLE_IMPORTED"
        """In the daemon's record: a bundle was imported."""
        SNAPSHOTS_EXPIRED = "SNAPSHOTS_EXPIRED"
        """Some of the session's automatic snapshots expired."""
        HOLD_PLACED = "HOLD_PLACED"
        """In the daemon's record: a session was put under an audit hold."""
        HOLD_RELEASED = "HOLD_RELEASED"
        """In the daemon's record: such a hold was ended."""
        BACKUP_STARTED = "BACKUP_STARTED"
        """In the daemon's record: a copy of the store and of the signing key was asked for."""
        RELEASED = "RELEASED"
        """The daemon gave up the session. Only CLAIMED follows, perhaps under another daemon's
        key."""
        CLAIMED = "CLAIMED"
        """A daemon became the owner of the released session."""
        REMOTE_CHANGED = "REMOTE_CHANGED"
        """In the daemon's record: a remote was added, changed or removed."""
        PUSH_STARTED = "PUSH_STARTED"
        """In the daemon's record: a push was asked for."""
        PULLED = "PULLED"
        """In the daemon's record: a session's record or an image was pulled."""
        REQUEST_SENT = "REQUEST_SENT"
        """An inspected request was let through."""
        REQUEST_ENDED = "REQUEST_ENDED"
        """Such a request was answered or broke off, or its server could not be reached."""
        SECRET_CHANGED = "SECRET_CHANGED"
        """In the daemon's record: a secret was set or removed."""
        TURN_HELD = "TURN_HELD"
        """An agent that a rewind or a fork brought back has asked its model, and must wait."""
        TURN_RELEASED = "TURN_RELEASED"
        """Such an agent was let go."""

    sequence: int = 0
    """Counts from 1 in each session."""
    time: datetime.datetime | None = None
    """When it happened, by the host's clock."""
    kind: Event.Kind = dataclasses.field(default_factory=lambda: Event.Kind.UNSPECIFIED)
    """What happened."""
    step: Step | None = None
    """For STEP_STARTED and STEP_ENDED, the step as it stood then."""
    snapshot: str = ""
    """The id of the snapshot that this event concerns, if any."""
    command_id: str = ""
    """For COMMAND_ENDED, the command's id."""
    detail: str = ""
    """One printable line, such as the reason for a pause."""
    caller: str = ""
    """Who caused it: a token's name, or "local". Empty if the daemon or the guest did."""
    connection: Connection | None = None
    """For CONNECTION_OPENED, CONNECTION_CLOSED, NETWORK_REFUSED, REQUEST_SENT and
    REQUEST_ENDED."""
    approval: Approval | None = None
    """For APPROVAL_REQUESTED and APPROVAL_ENDED, the request as it stood then."""
    policy: Policy | None = None
    """For POLICY_SET, the policy from then on."""
    record_head: str = ""
    """The head of the record with this as its last entry, as in Step."""
    expired_snapshots: list[str] = dataclasses.field(default_factory=list)
    """For SNAPSHOTS_EXPIRED, their ids: at most 1,000."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class GuestPath:
    """A file in a guest, and who is asking."""

    path: str = ""
    """At most 4,095 bytes, with no NUL. A relative path starts where a command would in a
    session with no work tree."""
    user: str = ""
    """USER or USER:GROUP, by name or number. Empty: the image's, else root."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class FileInfo:
    """What is known of a file besides its content."""

    class Type(enum.StrEnum):
        """What kind of file it is."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        REGULAR = "REGULAR"
        """A regular file."""
        DIRECTORY = "DIRECTORY"
        """A directory."""
        SYMLINK = "SYMLINK"
        """A symbolic link."""
        HARD_LINK = "HARD_LINK"
        """In a tree: another name for a regular file that came earlier."""
        FIFO = "FIFO"
        """A named pipe."""
        SOCKET = "SOCKET"
        """A socket. Copies skip it."""
        DEVICE = "DEVICE"
        """A character or block device. Copies skip it."""

    name: str = ""
    """The last part of its path. In a tree: its path from the tree's root, which is itself
    \""."""
    type: FileInfo.Type = dataclasses.field(default_factory=lambda: FileInfo.Type.UNSPECIFIED)
    """What kind of file it is."""
    size_bytes: int = 0
    """The size of a regular file."""
    mode: int = 0
    """Permissions, with the set-id and sticky bits."""
    uid: int = 0
    """The owner."""
    gid: int = 0
    """The group."""
    modify_time: datetime.datetime | None = None
    """When its content last changed."""
    link_target: str = ""
    """For SYMLINK, its content. For HARD_LINK, the earlier entry's name."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TreeChunk:
    """A piece of a tree in transit. A tree is its root's entry, then the others, each after
    its directory. A regular file's entry is followed by exactly `size_bytes` of data."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Item:
        """One entry, or some content."""

        entry: FileInfo | None = None
        """Begins an entry."""
        data: bytes | None = None
        """Content of the latest entry."""

    items: list[TreeChunk.Item] = dataclasses.field(default_factory=list)
    """In order, and at most 1 MiB in all."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class FileChange:
    """The result of a call that changes files."""

    step: Step | None = None
    """The step that it made."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class StatFileRequest:
    """See FileService.StatFile."""

    session: str = ""
    """The session."""
    file: GuestPath | None = None
    """The file."""
    follow_link: bool = False
    """Describes what a link points to, and not the link."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListFilesRequest:
    """See FileService.ListFiles."""

    session: str = ""
    """The session."""
    directory: GuestPath | None = None
    """The directory."""
    page_size: int = 0
    """At most this many."""
    page_token: str = ""
    """From the previous page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListFilesResponse:
    """See FileService.ListFiles."""

    files: list[FileInfo] = dataclasses.field(default_factory=list)
    """One page of entries, without "." and ".."."""
    next_page_token: str = ""
    """Asks for the next page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadFileRequest:
    """See FileService.ReadFile."""

    session: str = ""
    """The session."""
    file: GuestPath | None = None
    """The file, which must be a regular one."""
    offset: int = 0
    """Where to begin."""
    limit_bytes: int = 0
    """At most this much. 0: to the end."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadFileResponse:
    """See FileService.ReadFile."""

    data: bytes = b""
    """The next bytes."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class WriteFileRequest:
    """See FileService.WriteFile: `start`, any number of `data`, then `finish`."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Start:
        """What to write."""

        session: str = ""
        """The session."""
        file: GuestPath | None = None
        """The file."""
        mode: int | None = None
        """Its permissions. Unset: those of the file that it replaces, else 0644."""
        labels: dict[str, str] = dataclasses.field(default_factory=dict)
        """Labels for the step."""
        request_id: str = ""
        """Makes a retry safe."""

    start: WriteFileRequest.Start | None = None
    """First."""
    data: bytes | None = None
    """Content: at most 1 MiB a message."""
    finish: bool | None = None
    """Last, and true."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class MakeDirectoryRequest:
    """See FileService.MakeDirectory."""

    session: str = ""
    """The session."""
    directory: GuestPath | None = None
    """The directory."""
    mode: int | None = None
    """Its permissions. Unset: 0755."""
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    """Labels for the step."""
    request_id: str = ""
    """Makes a retry safe."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class MoveFileRequest:
    """See FileService.MoveFile."""

    session: str = ""
    """The session."""
    source: GuestPath | None = None
    """What to move."""
    destination: str = ""
    """Its new path, on the same file system. A file or an empty directory there is
    replaced."""
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    """Labels for the step."""
    request_id: str = ""
    """Makes a retry safe."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RemoveFileRequest:
    """See FileService.RemoveFile."""

    session: str = ""
    """The session."""
    file: GuestPath | None = None
    """What to remove."""
    recursive: bool = False
    """Removes a directory with all that is in it."""
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    """Labels for the step."""
    request_id: str = ""
    """Makes a retry safe."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CopyInRequest:
    """See FileService.CopyIn: `start`, any number of `chunk`, then `finish`."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Start:
        """Where to copy to."""

        session: str = ""
        """The session."""
        destination: GuestPath | None = None
        """Where the tree's root goes. Parents are made, and a directory is merged into one that
        is there."""
        name_in_directory: str = ""
        """If this is set and `destination` is a directory, the root goes inside it under this
        name, as with `cp`."""
        labels: dict[str, str] = dataclasses.field(default_factory=dict)
        """Labels for the step."""
        request_id: str = ""
        """Makes a retry safe."""

    start: CopyInRequest.Start | None = None
    """First."""
    chunk: TreeChunk | None = None
    """The tree."""
    finish: bool | None = None
    """Last, and true."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CopyOutRequest:
    """See FileService.CopyOut."""

    session: str = ""
    """The session."""
    source: GuestPath | None = None
    """The tree's root. A link is copied as a link."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class WatchFilesRequest:
    """See FileService.WatchFiles."""

    session: str = ""
    """The session."""
    directory: GuestPath | None = None
    """The directory."""
    recursive: bool = False
    """Also watches the directories below it, present and future. Links are not followed."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class WatchFilesResponse:
    """See FileService.WatchFiles."""

    events: list[FileEvent] = dataclasses.field(default_factory=list)
    """In order."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class FileEvent:
    """A change in a watched directory."""

    class Kind(enum.StrEnum):
        """What happened."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        CREATED = "CREATED"
        """It was made, or moved in from outside. A file in a new directory may be reported
        twice."""
        MODIFIED = "MODIFIED"
        """It was written to."""
        REMOVED = "REMOVED"
        """It was removed, or moved outside."""
        MOVED = "MOVED"
        """It was renamed from `old_path`."""
        ATTRIBUTES = "ATTRIBUTES"
        """Its mode, owner, times or links changed."""
        OVERFLOW = "OVERFLOW"
        """Changes came faster than they were read, and some were lost. List the directory
        again."""

    kind: FileEvent.Kind = dataclasses.field(default_factory=lambda: FileEvent.Kind.UNSPECIFIED)
    """What happened."""
    path: str = ""
    """From the watched directory, which is itself \""."""
    old_path: str = ""
    """For MOVED, its former path."""
    directory: bool = False
    """Whether it is a directory."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Image:
    """A root file system, a kernel, and defaults for commands."""

    name: str = ""
    """Unique among images: NAME, or TOKEN/NAME for a private one."""
    source: str = ""
    """Where it came from, in one printable line. To an agent, a committed image says
    "commit"."""
    config: ImageConfig | None = None
    """Defaults for commands."""
    kernel_release: str = ""
    """The kernel's release, such as "6.1.0-40-cloud-amd64"."""
    disk_bytes: int = 0
    """The smallest disk that holds it."""
    data_bytes: int = 0
    """How much of that disk is not zeros."""
    create_time: datetime.datetime | None = None
    """When it was made."""
    snapshot: str = ""
    """For an image with memory, the id of its snapshot. Only admins and `tokens` may start
    it."""
    machine: Machine | None = None
    """For a committed image, that snapshot's size, which is the default for its
    sessions."""
    tokens: list[str] = dataclasses.field(default_factory=list)
    """For an image with memory, the tokens that may start it. An agent is told only its own
    name."""
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    """The labels that it was made with."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageConfig:
    """Defaults for the commands and file calls in an image's sessions, and what they start
    with: at most 256 KiB."""

    environment: list[str] = dataclasses.field(default_factory=list)
    """"NAME=value" entries."""
    directory: str = ""
    """The working directory."""
    user: str = ""
    """USER or USER:GROUP, by name or number."""
    start_command: list[str] = dataclasses.field(default_factory=list)
    """A program and its arguments, started at each boot with the defaults above, and with
    no network."""
    ready_command: list[str] = dataclasses.field(default_factory=list)
    """The same, for one that is run again and again after that. The boot is over when it
    exits with 0."""
    ready_timeout: datetime.timedelta | None = None
    """How long that may take. Unset: 2 minutes."""
    entrypoint: list[str] = dataclasses.field(default_factory=list)
    """The ENTRYPOINT and CMD that it was imported with. They run only as its
    `start_command`."""
    healthcheck: list[str] = dataclasses.field(default_factory=list)
    """The same for its HEALTHCHECK, and its `ready_command`."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImageOptions:
    """For every call that makes an image. What is not set stays as the image's source has
    it."""

    replace: bool = False
    """Takes the name from the image that has it, if any, in the step that adds this one."""
    environment: list[str] = dataclasses.field(default_factory=list)
    """"NAME=value" entries, on top of the source's."""
    entrypoint: bool = False
    """Starts its ENTRYPOINT and CMD, and waits for its HEALTHCHECK if it has one. Not with
    `start`."""
    start: str | None = None
    """Its start command, as a script for /bin/sh. Empty: none, and no readiness check
    unless given."""
    ready: str | None = None
    """Its readiness check, as a script for /bin/sh. Empty: none."""
    ready_timeout: datetime.timedelta | None = None
    """From 1 second to 8 minutes."""
    user: str | None = None
    """Its default user, as in ImageConfig."""
    directory: str | None = None
    """Its default working directory."""
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    """Its labels. It inherits none."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImportImageRequest:
    """See ImageService.ImportImage."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Start:
        """What to make."""

        name: str = ""
        """The image's name."""
        source: str = ""
        """Where it came from, for `Image.source`."""
        reference: str = ""
        """If the archive holds several images, the tag or reference name of the one to take."""
        config: ImageConfig | None = None
        """Settings on top of the archive's own."""
        request_id: str = ""
        """Makes a retry safe."""
        options: ImageOptions | None = None
        """More settings."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class ModuleData:
        """A piece of a kernel module. Pieces with one name follow one another."""

        name: str = ""
        """The module's file name, such as "virtio_blk.ko"."""
        data: bytes = b""
        """The next bytes of the module, which is not compressed."""

    start: ImportImageRequest.Start | None = None
    """First."""
    kernel_data: bytes | None = None
    """The next bytes of an x86-64 bzImage of at most 128 MiB. If none is sent, the image
    gets the kernel and modules of the newest shared image. An agent may send none."""
    module_data: ImportImageRequest.ModuleData | None = None
    """The modules to load at boot, in order: at most 64, and 64 MiB in all."""
    archive_data: bytes | None = None
    """The next bytes of a tar archive, plain or compressed, that holds an OCI layout, the
    output of `docker save`, or a root file system."""
    module_archive_data: bytes | None = None
    """The next bytes of a tar archive of at most 1 GiB, with the kernel's
    lib/modules/RELEASE. It is added to the image, for the modules that are loaded on
    demand. It may come before the archive."""
    finish: bool | None = None
    """Last, and true."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImportImageResponse:
    """See ImageService.ImportImage."""

    progress: Progress | None = None
    """How far the work has come."""
    image: Image | None = None
    """Last: the image."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Progress:
    """How far some long work has come."""

    stage: str = ""
    """What is being done, for people."""
    done_bytes: int = 0
    """How much of the stage is done."""
    total_bytes: int = 0
    """How much there is in all. 0: not known."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CommitImageRequest:
    """See ImageService.CommitImage."""

    ref: str = ""
    """The snapshot."""
    name: str = ""
    """The image's name."""
    request_id: str = ""
    """Makes a retry safe."""
    with_memory: bool = False
    """Keeps the snapshot whole, with its memory and its disk's free blocks, and not its
    files alone."""
    tokens: list[str] = dataclasses.field(default_factory=list)
    """If `with_memory`, the tokens that may start a shared image beside admins: at most
    1,000."""
    allow_unsynced: bool = False
    """Takes the files of a disk that the guest had not synced."""
    options: ImageOptions | None = None
    """More settings. The start command of an image with memory runs only when that is
    booted."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class BuildImageRequest:
    """See ImageService.BuildImage."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Start:
        """What to build."""

        name: str = ""
        """The image's name."""
        source: str = ""
        """Where it came from, for `Image.source`."""
        dockerfile: str = ""
        """The Dockerfile's content: at most 1 MiB."""
        arguments: list[str] = dataclasses.field(default_factory=list)
        """"NAME=value" entries, for ARG."""
        target: str = ""
        """The stage to build. Empty: the last."""
        policy: Policy | None = None
        """What the build may reach. Unset: no network, and so no registry."""
        machine: Machine | None = None
        """The builder's size. By default it has 2 GiB of memory, 32 GiB of disk and 1 CPU."""
        cache_key: str = ""
        """The caller's builds with the same key reuse one another's layers: at most 4 KiB.
        Empty: `name`."""
        no_cache: bool = False
        """Reuses nothing, and pulls the base images again."""
        insecure: bool = False
        """Allows registries with plain HTTP, and any certificate."""
        options: ImageOptions | None = None
        """More settings."""
        request_id: str = ""
        """Makes a retry safe."""

    start: BuildImageRequest.Start | None = None
    """First."""
    chunk: TreeChunk | None = None
    """The build's context, which is a directory. The client leaves out what .dockerignore
    names."""
    finish: bool | None = None
    """Last, and true."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class BuildImageResponse:
    """See ImageService.BuildImage."""

    session: str | None = None
    """The name of the session that builds, whose record has the build's output and
    connections."""
    output: bytes | None = None
    """What the build printed. The guest chose these bytes."""
    progress: Progress | None = None
    """How far the work has come."""
    image: Image | None = None
    """Last: the image."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RenameImageRequest:
    """See ImageService.RenameImage."""

    name: str = ""
    """The image."""
    new_name: str = ""
    """Its new name. A private image stays its token's."""
    replace: bool = False
    """Takes the name from the image that has it, if any."""
    request_id: str = ""
    """Makes a retry safe."""
    keep_old_name: bool = False
    """Leaves a copy under the old name. The two share all their pages."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class GetImageRequest:
    """See ImageService.GetImage."""

    name: str = ""
    """The image's name."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListImagesRequest:
    """See ImageService.ListImages."""

    page_size: int = 0
    """At most this many."""
    page_token: str = ""
    """From the previous page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListImagesResponse:
    """See ImageService.ListImages."""

    images: list[Image] = dataclasses.field(default_factory=list)
    """One page of images."""
    next_page_token: str = ""
    """Asks for the next page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeleteImageRequest:
    """See ImageService.DeleteImage."""

    name: str = ""
    """The image's name."""
    request_id: str = ""
    """Makes a retry safe."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeleteImageResponse:
    """See ImageService.DeleteImage."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Trust:
    """What the verifier knows from elsewhere."""

    keys: list[str] = dataclasses.field(default_factory=list)
    """The keys that may have signed: at most 64. Empty: the daemon's own for its own
    records, and otherwise any one key for each record, or for each stretch between its
    releases."""
    head: str = ""
    """A head that the record must have reached. It may have grown since."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Verification:
    """The outcome of checking a record or a bundle."""

    intact: bool = False
    """Whether nothing was found."""
    finding: Finding | None = None
    """The first thing that is wrong, at which checking stopped."""
    records: list[VerifiedRecord] = dataclasses.field(default_factory=list)
    """The records whose entries passed. If `intact`, the one that was asked about is
    first."""
    keys: list[str] = dataclasses.field(default_factory=list)
    """The keys that signed them, and the bundle."""
    keys_trusted: bool = False
    """Whether every one of those was given in Trust."""
    head_matched: bool = False
    """Whether a head was given in Trust, and the record has it."""
    checked_pages: int | None = None
    """How many distinct pages were checked against their hashes. Unset if that was not
    asked for."""
    caveats: list[str] = dataclasses.field(default_factory=list)
    """If `intact`: what has not been proved, in one sentence each."""
    bundle: Bundle | None = None
    """Set if a bundle was checked."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Finding:
    """Something that is wrong with a record or a bundle."""

    class Kind(enum.StrEnum):
        """What is wrong."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        CHANGED = "CHANGED"
        """An entry, or something that it covers, is not what was signed."""
        DROPPED = "DROPPED"
        """An entry, or something that it covers, is missing."""
        REORDERED = "REORDERED"
        """An entry is out of its place."""
        CUT_OFF = "CUT_OFF"
        """The record or the bundle ends early."""
        UNTRUSTED_KEY = "UNTRUSTED_KEY"
        """It is signed with a key that is not trusted."""
        REWRITTEN = "REWRITTEN"
        """It is well signed, but is not the record that an expected head or a fork stands
        on."""
        DAMAGED = "DAMAGED"
        """A page or a part of the bundle is damaged, or is not what a daemon writes."""

    kind: Finding.Kind = dataclasses.field(default_factory=lambda: Finding.Kind.UNSPECIFIED)
    """What is wrong."""
    session_id: str = ""
    """The id of the session whose record it is in, or "daemon". Empty if it is in none."""
    sequence: int = 0
    """The entry's sequence number, which is its event's. 0 if it is in none."""
    message: str = ""
    """All of that in one printable line."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class VerifiedRecord:
    """One record that was checked."""

    session_id: str = ""
    """The session's id, or "daemon"."""
    session_name: str = ""
    """The name that the session was made with."""
    parent_id: str = ""
    """The id of the session that it was forked from, if any."""
    head: str = ""
    """Its head, as far as it was checked."""
    entries: int = 0
    """How many entries that is."""
    steps: int = 0
    """How many steps began in them."""
    snapshots: int = 0
    """How many snapshots they cover."""
    removed_snapshots: int = 0
    """How many of those are gone, with their removal in these entries."""
    absent_snapshots: int = 0
    """How many more are gone, such as those of a parent that was purged."""
    expired_snapshots: int = 0
    """How many more are gone, with their expiry in these entries."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Bundle:
    """What a bundle says of itself."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class LeftOut:
        """The snapshot of an image that the session began from, whose pages are not in the
        bundle."""

        image: str = ""
        """The image's name, on the daemon that ran the session."""
        snapshot: str = ""
        """The snapshot's id. Only a daemon that has this snapshot can import the bundle."""
        pages: int = 0
        """How many distinct pages are left out."""

    format: int = 0
    """The version of its format."""
    session_id: str = ""
    """The id of the session that was exported."""
    head: str = ""
    """The head of that session's record."""
    key: str = ""
    """The key of the daemon that exported it."""
    export_time: datetime.datetime | None = None
    """When it was exported."""
    sessions: int = 0
    """How many sessions it holds."""
    size_bytes: int = 0
    """Its size."""
    left_out: Bundle.LeftOut | None = None
    """Unset if the bundle is complete."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class GetSigningKeyRequest:
    """See AuditService.GetSigningKey."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class SigningKey:
    """See AuditService.GetSigningKey."""

    key: str = ""
    """The public key."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class VerifyRecordRequest:
    """See AuditService.VerifyRecord."""

    session: str | None = None
    """A session's."""
    daemon: bool | None = None
    """If true, the daemon's own. Not for agents."""
    trust: Trust | None = None
    """What the caller knows."""
    pages: bool = False
    """Also reads every page of the snapshots, the output and the input. Not for agents."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListDaemonEventsRequest:
    """See AuditService.ListDaemonEvents."""

    page_size: int = 0
    """At most this many."""
    page_token: str = ""
    """From the previous page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListDaemonEventsResponse:
    """See AuditService.ListDaemonEvents."""

    events: list[Event] = dataclasses.field(default_factory=list)
    """One page of events."""
    next_page_token: str = ""
    """Asks for the next page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportBundleRequest:
    """See AuditService.ExportBundle."""

    session: str = ""
    """The session. Its ancestors come with it, each up to its fork."""
    without_forks: bool = False
    """Leaves out the sessions that descend from it."""
    without_image: bool = False
    """Leaves out the pages of the booted image that the session, or its first ancestor,
    began from. The bundle is complete all the same if that snapshot or that ancestor is
    gone."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportBundleResponse:
    """See AuditService.ExportBundle."""

    data: bytes | None = None
    """The next bytes of the file."""
    bundle: Bundle | None = None
    """The file is complete."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImportBundleRequest:
    """See AuditService.ImportBundle."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Start:
        """What comes first."""

        trust: Trust | None = None
        """What the caller knows."""
        size_bytes: int = 0
        """The file's size, if known, so that one that is too large is refused at once."""

    start: ImportBundleRequest.Start | None = None
    """The first message."""
    data: bytes | None = None
    """The next bytes of the file: at most 1 MiB."""
    finish: bool | None = None
    """The last message. Without it nothing is imported."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImportBundleResponse:
    """See AuditService.ImportBundle."""

    progress: Progress | None = None
    """How far it has come."""
    result: BundleImport | None = None
    """It is durable."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class BundleImport:
    """What an import did."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Item:
        """What became of one session."""

        class Outcome(enum.StrEnum):
            """What the import did with it."""

            UNSPECIFIED = "UNSPECIFIED"
            """Not known to this client."""
            ADDED = "ADDED"
            """It is new here."""
            EXTENDED = "EXTENDED"
            """An earlier import had less of it."""
            UNCHANGED = "UNCHANGED"
            """All of it was here already."""

        session_id: str = ""
        """Its id."""
        name: str = ""
        """Its name, which finds it unless another session here has the same."""
        outcome: BundleImport.Item.Outcome = dataclasses.field(default_factory=lambda: BundleImport.Item.Outcome.UNSPECIFIED)
        """What the import did with it."""

    sessions: list[BundleImport.Item] = dataclasses.field(default_factory=list)
    """In the order of the verification's records, so the one that was exported is first."""
    verification: Verification | None = None
    """What was checked first."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CommandSpec:
    """What to run. Arguments and environment are at most 2 MiB together; none may hold a
    NUL."""

    argv: list[str] = dataclasses.field(default_factory=list)
    """The program and its arguments. The program is looked up in the command's PATH. With
    `shell`, they are joined with spaces into a script for that shell."""
    environment: list[str] = dataclasses.field(default_factory=list)
    """"NAME=value" entries, on top of the session's. A later entry replaces an earlier
    one."""
    directory: str = ""
    """The working directory. Empty: the session's work tree if that exists and there is no
    `shell`, else the image's, else the user's home, else "/"."""
    user: str = ""
    """USER or USER:GROUP, by name or number. Empty: the image's, else root."""
    timeout: datetime.timedelta | None = None
    """After this much running time, the command and all that it started are killed. Unset
    or 0: none."""
    open_input: bool = False
    """Keeps standard input open for WriteInput. Otherwise it is empty."""
    terminal: TerminalSize | None = None
    """Runs the command on a terminal of this size. Input is then open, and all output is
    STDOUT."""
    shell: str = ""
    """Runs the command in the persistent shell of this name, which is started on first use
    and keeps its directory, variables and functions between commands. `directory` and
    `environment`, if given, are applied to the shell and stay; `user` counts when it
    starts. The script "exit" closes the shell."""
    session_environment: list[str] = dataclasses.field(default_factory=list)
    """The session's variables and its policy's, on top of the image's. The daemon fills
    them in for the record, and ignores them in a request."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TerminalSize:
    """The size of a terminal, in characters: each from 1 to 65,535."""

    rows: int = 0
    """Its height."""
    columns: int = 0
    """Its width."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Exit:
    """How a command ended."""

    class Cause(enum.StrEnum):
        """What ended a command."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        EXITED = "EXITED"
        """It exited by itself."""
        SIGNALED = "SIGNALED"
        """A signal killed it. The status is 128 plus the signal."""
        TIMED_OUT = "TIMED_OUT"
        """Its timeout passed. The status is 124."""
        OUT_OF_MEMORY = "OUT_OF_MEMORY"
        """The guest ran out of memory, and it was killed for that. The status is 137."""
        NOT_FOUND = "NOT_FOUND"
        """The program does not exist. The status is 127."""
        NOT_EXECUTABLE = "NOT_EXECUTABLE"
        """The program cannot be run. The status is 126."""
        NOT_STARTED = "NOT_STARTED"
        """It could not start: no such user or directory, or no room for a process. The status
        is 125."""
        LOST = "LOST"
        """Its machine went away: by a crash, a rewind or a cold boot. The status is 125."""

    class Shortage(enum.StrEnum):
        """Something that the guest ran out of."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        MEMORY = "MEMORY"
        """One of the command's processes was killed for memory."""
        PROCESSES = "PROCESSES"
        """A process could not be made."""
        DISK = "DISK"
        """The disk was full when the command ended."""

    status: int = 0
    """What a shell would report, from 0 to 255."""
    cause: Exit.Cause = dataclasses.field(default_factory=lambda: Exit.Cause.UNSPECIFIED)
    """What ended it."""
    signal: int = 0
    """The signal that killed it, if one did."""
    shortages: list[Exit.Shortage] = dataclasses.field(default_factory=list)
    """What ran out while it ran, whether or not that ended it."""
    detail: str = ""
    """The cause and the shortages in one printable line. Empty if there is nothing to
    explain."""
    cpu_time: datetime.timedelta | None = None
    """The CPU time of all its processes, as the guest reports it. Unset if that is not
    known."""
    peak_memory_bytes: int = 0
    """The most memory that they held at once, with the file cache that they filled. A
    figure under 8 MiB may be too high. 0 if it is not known."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Command:
    """A command, running or ended."""

    class State(enum.StrEnum):
        """Whether a command has ended."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        RUNNING = "RUNNING"
        """It runs whenever its session does."""
        ENDED = "ENDED"
        """It has ended."""

    id: str = ""
    """Unique in a session. A fork has its parent's commands under the same ids."""
    state: Command.State = dataclasses.field(default_factory=lambda: Command.State.UNSPECIFIED)
    """Whether it has ended."""
    summary: str = ""
    """Its command line, printable and cut short."""
    pid: int = 0
    """Its process id in the guest."""
    detached: bool = False
    """Whether it was started with `detach`."""
    terminal: bool = False
    """Whether it runs on a terminal."""
    shell: str = ""
    """The persistent shell that it runs in, if any."""
    start_time: datetime.datetime | None = None
    """When it started, by the host's clock."""
    end_time: datetime.datetime | None = None
    """When it ended."""
    exit: Exit | None = None
    """How it ended."""
    output_bytes: int = 0
    """How much it has printed, on both streams together."""
    dropped_output_bytes: int = 0
    """How much of that is not on record. The record keeps the start and the end of long
    output."""
    open_input: bool = False
    """Whether it was started with its input open."""
    tool: str = ""
    """The tool that it was run for, if any."""
    trusts_authority: bool = False
    """Whether it was told to trust the daemon's certificate authority, since requests may
    be inspected."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Output:
    """A piece of a command's output."""

    class Stream(enum.StrEnum):
        """Where a command printed something."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        STDOUT = "STDOUT"
        """Standard output, or the terminal."""
        STDERR = "STDERR"
        """Standard error."""

    stream: Output.Stream = dataclasses.field(default_factory=lambda: Output.Stream.UNSPECIFIED)
    """Where it was printed."""
    data: bytes = b""
    """The bytes. They may end in the middle of a character."""
    offset: int = 0
    """How many bytes, of both streams together, came before these."""
    elapsed_micros: int = 0
    """When the host received them, in microseconds since the command's start."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CommandUpdate:
    """One message from Exec or Attach."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Report:
        """The command, and the step that goes with it."""

        command: Command | None = None
        """The command."""
        step: Step | None = None
        """The step that runs it. Not set if that is another session's, or no longer concerns
        it."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Gap:
        """Output that is past the record's cap, and was not followed as it came."""

        offset: int = 0
        """Where it begins."""
        size_bytes: int = 0
        """How much is missing."""

    started: CommandUpdate.Report | None = None
    """Always first."""
    output: Output | None = None
    """Output, in order."""
    gap: CommandUpdate.Gap | None = None
    """A hole in the output."""
    ended: CommandUpdate.Report | None = None
    """Last, when the command has ended."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExecRequest:
    """See CommandService.Exec."""

    session: str = ""
    """The session."""
    spec: CommandSpec | None = None
    """What to run."""
    detach: bool = False
    """Does not wait for the command."""
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    """Labels for the step."""
    request_id: str = ""
    """Makes a retry safe: the retry follows the first call's command."""
    output_offset: int = 0
    """In a retry, how much output the caller has already."""
    tool: str = ""
    """Runs the command with the grants of this tool in the session's policy, and no
    more."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class AttachRequest:
    """See CommandService.Attach."""

    session: str = ""
    """The session."""
    command_id: str = ""
    """The command's id. "pid:N" is the latest command with that process id, among those
    that ListCommands gives and those of the latest 4,096 steps since a rewind or a cold
    boot."""
    output_offset: int = 0
    """How much output to skip. OUT_OF_RANGE if the command has ended with less."""
    no_wait: bool = False
    """Sends the output so far and returns, without waking the session or waiting for the
    command."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class WriteInputRequest:
    """See CommandService.WriteInput."""

    session: str = ""
    """The session."""
    command_id: str = ""
    """The command's id."""
    data: bytes = b""
    """At most 1 MiB."""
    close: bool = False
    """Ends the input after `data`. On a terminal, types the end-of-file character."""
    offset: int | None = None
    """How much input came before `data`. Makes a retry safe: bytes that the command already
    has are skipped. Unset: appends."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class WriteInputResponse:
    """See CommandService.WriteInput."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ResizeTerminalRequest:
    """See CommandService.ResizeTerminal."""

    session: str = ""
    """The session."""
    command_id: str = ""
    """The command's id."""
    size: TerminalSize | None = None
    """The new size."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ResizeTerminalResponse:
    """See CommandService.ResizeTerminal."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class SignalCommandRequest:
    """See CommandService.SignalCommand."""

    session: str = ""
    """The session."""
    command_id: str = ""
    """The command's id."""
    signal: int = 0
    """A Linux signal number, 1 to 64. It goes to the command's process group; SIGKILL goes
    to all that the command started."""
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    """Labels for the step."""
    request_id: str = ""
    """Makes a retry safe."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class SignalCommandResponse:
    """See CommandService.SignalCommand."""

    step: Step | None = None
    """The step that it made."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListCommandsRequest:
    """See CommandService.ListCommands."""

    session: str = ""
    """The session."""
    page_size: int = 0
    """At most this many."""
    page_token: str = ""
    """From the previous page."""
    with_specs: bool = False
    """Also gives what each command was asked to run."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListCommandsResponse:
    """See CommandService.ListCommands."""

    commands: list[Command] = dataclasses.field(default_factory=list)
    """One page of commands."""
    next_page_token: str = ""
    """Asks for the next page."""
    specs: list[CommandSpec] = dataclasses.field(default_factory=list)
    """With `with_specs`: what each of `commands` was asked to run, in the same order."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Daemon:
    """A daemon and its host."""

    version: str = ""
    """Its release, such as "0.1.0"."""
    platform: Platform | None = None
    """What new sessions run under."""
    store_format: int = 0
    """The version of its store's format."""
    checks: list[HostCheck] = dataclasses.field(default_factory=list)
    """What it found on its host."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class HostCheck:
    """One thing that the daemon needs of its host."""

    class Result(enum.StrEnum):
        """How a check came out."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        PASSED = "PASSED"
        """All is well."""
        WARNING = "WARNING"
        """The daemon works, but slower or with less protection."""
        FAILED = "FAILED"
        """The daemon cannot work."""

    name: str = ""
    """What was checked, such as "kvm"."""
    result: HostCheck.Result = dataclasses.field(default_factory=lambda: HostCheck.Result.UNSPECIFIED)
    """How it came out."""
    detail: str = ""
    """What was found."""
    remedy: str = ""
    """How to mend it."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stats:
    """What the store holds, and what it saves: logical_bytes - zero_bytes - shared_bytes =
    unique_bytes, less compression = compressed_bytes."""

    sessions: int = 0
    """Sessions that are not removed."""
    running_sessions: int = 0
    """Those of them that have a VM."""
    snapshots: int = 0
    """Snapshots."""
    images: int = 0
    """Images."""
    logical_bytes: int = 0
    """The size of everything that was stored, if each snapshot and image were a full
    copy."""
    zero_bytes: int = 0
    """Saved because pages of zeros are not stored."""
    shared_bytes: int = 0
    """Saved because equal pages are stored once."""
    unique_bytes: int = 0
    """The distinct pages, before compression."""
    compressed_bytes: int = 0
    """The distinct pages, after compression."""
    index_bytes: int = 0
    """The tree nodes that say which page is where, and the keys of pages and nodes."""
    disk_bytes: int = 0
    """The size of the store's files, with records and logs."""
    memory_bytes: int = 0
    """The memory that the store's caches and write buffers use."""
    memory_limit_bytes: int = 0
    """What that memory is held to."""
    pages_read: int = 0
    """Pages read from the store since the daemon started."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class GetDaemonRequest:
    """See DaemonService.GetDaemon."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class GetStatsRequest:
    """See DaemonService.GetStats."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DiskFile:
    """A file of any kind on a disk."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Attribute:
        """An extended attribute."""

        name: str = ""
        """Such as "security.capability"."""
        value: bytes = b""
        """As getxattr(2) gives it."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Device:
        """Which device a special file stands for."""

        block: bool = False
        """Whether it is a block device, and not a character device."""
        major_number: int = 0
        """Its driver."""
        minor_number: int = 0
        """Its unit."""

    info: FileInfo | None = None
    """Its `name` is its absolute path, without links. Its type is never HARD_LINK."""
    inode: int = 0
    """Files of one disk that have the same number are hard links to one another."""
    link_count: int = 0
    """How many names it has. 0 for a directory."""
    attributes: list[DiskFile.Attribute] = dataclasses.field(default_factory=list)
    """All of them, in the byte order of their names."""
    device: DiskFile.Device | None = None
    """Set for a DEVICE."""
    immutable: bool = False
    """As set by `chattr +i`."""
    append_only: bool = False
    """As set by `chattr +a`."""
    problem: str = ""
    """One printable line, if the file is damaged or past a limit. The rest may then be
    incomplete, and so may a directory's entries."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DiskChange:
    """How one path differs between two disks."""

    class Kind(enum.StrEnum):
        """What became of the path."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        ADDED = "ADDED"
        """It is on the second disk alone."""
        MODIFIED = "MODIFIED"
        """It is on both. Its type may have changed. If either side has a `problem`, it may also
        be that the two could not be shown to be the same."""
        DELETED = "DELETED"
        """It is on the first disk alone."""

    class Content(enum.StrEnum):
        """What became of a regular file's bytes. Where there is no regular file, there are no
        bytes."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        SAME = "SAME"
        """They are the same."""
        TEXT = "TEXT"
        """They differ, as `hunks` shows."""
        BINARY = "BINARY"
        """They differ, and one side has a NUL."""
        TOO_LARGE = "TOO_LARGE"
        """They differ, and one side is over 8 MiB or the hunks would be over 2 MiB."""
        OMITTED = "OMITTED"
        """They differ, and the request asked for no hunks, or for no more."""
        UNREADABLE = "UNREADABLE"
        """One side could not be read."""

    path: str = ""
    """Absolute, and without links."""
    kind: DiskChange.Kind = dataclasses.field(default_factory=lambda: DiskChange.Kind.UNSPECIFIED)
    """What became of it."""
    before: DiskFile | None = None
    """The file on the first disk. Unset if ADDED."""
    after: DiskFile | None = None
    """The file on the second disk. Unset if DELETED."""
    content: DiskChange.Content = dataclasses.field(default_factory=lambda: DiskChange.Content.UNSPECIFIED)
    """What became of its bytes."""
    hunks: bytes = b""
    """For TEXT, a unified diff from its first "@@" on, with three lines of context."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PathFilter:
    """Which changes count as work: those in a work tree that git would not ignore. At most
    2 MiB."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class IgnoreFile:
        """The rules of one .gitignore file, or of a file like it."""

        directory: str = ""
        """The directory that they apply under, relative to `root`, such as "src/lib". Empty:
        `root`."""
        content: bytes = b""
        """The file's bytes, as gitignore(5) describes them."""

    root: str = ""
    """An absolute path with no link in it. Only paths under it pass, and none that is named
    `.git`, in any case, or is under one."""
    ignore_files: list[PathFilter.IgnoreFile] = dataclasses.field(default_factory=list)
    """In rising precedence: the last rule that matches a path decides. So core.excludesFile
    comes first, then .git/info/exclude, then each .gitignore after those of its parent
    directories. Nothing under an ignored directory passes, but for `tracked`."""
    tracked: list[str] = dataclasses.field(default_factory=list)
    """Files that pass though the rules ignore them, relative to `root`. Others need not be
    listed."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvidenceGap:
    """A part of a session's history that its snapshots' disks do not show. A file may have
    changed there, though no comparison says so."""

    class Cause(enum.StrEnum):
        """Why the disks do not show it."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client, or several: the last gap of a list that was cut stands for
        the rest."""
        NO_SNAPSHOT = "NO_SNAPSHOT"
        """The steps took no snapshot, since the session took them only on request."""
        INTERRUPTED = "INTERRUPTED"
        """The steps were interrupted."""
        SNAPSHOT_GONE = "SNAPSHOT_GONE"
        """The steps' snapshots have expired or been removed."""
        NOT_SYNCED = "NOT_SYNCED"
        """The guest had not synced its disk."""
        NO_LAST_SNAPSHOT = "NO_LAST_SNAPSHOT"
        """The machine went away with no last snapshot: it failed, the daemon died, or the
        session was removed and none could be taken."""
        STILL_RUNNING = "STILL_RUNNING"
        """The step has not ended, or the session has run on since its latest snapshot."""

    cause: EvidenceGap.Cause = dataclasses.field(default_factory=lambda: EvidenceGap.Cause.UNSPECIFIED)
    """Why the disks do not show it."""
    session_id: str = ""
    """The id of the session. Empty for an image's snapshot."""
    first_step: int | None = None
    """The first of the steps that it covers. Unset if it is not of a step."""
    last_step: int | None = None
    """The last of them."""
    snapshot: str = ""
    """For NOT_SYNCED, the id of the snapshot, or of the first one."""
    message: str = ""
    """All this as one printable line."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PathChange:
    """What changed under a path from one of a session's snapshots to its next. It has no
    `changes` if it only tells of `gaps`, `missing_snapshots` or a `problem`."""

    steps: list[Step] = dataclasses.field(default_factory=list)
    """The steps that ended in `snapshot`: the first 16, without their labels. Empty if it
    was taken between the ends of steps."""
    other_steps: list[int] = dataclasses.field(default_factory=list)
    """The first 1,000 other steps that may have made the change: they ran at some time
    between the two snapshots, or their writes had not been synced by the first."""
    last_step: int = 0
    """The latest step that had begun by then."""
    snapshot_before: str = ""
    """The id of the earlier snapshot. Empty if all the earlier ones have been removed."""
    snapshot: str = ""
    """The id of the later snapshot. Empty, with no `time`, if there is none."""
    time: datetime.datetime | None = None
    """When the session came to stand on `snapshot`."""
    changes: list[DiskChange] = dataclasses.field(default_factory=list)
    """The first 100 changes, or fewer if they pass 1 MiB, without hunks."""
    truncated: bool = False
    """Whether there were more."""
    missing_snapshots: int = 0
    """How many snapshots between these two have been removed. A change may lie in any of
    them, and one that was undone meanwhile is not seen."""
    problem: str = ""
    """One printable line, if the two disks could not be compared."""
    gaps: list[EvidenceGap] = dataclasses.field(default_factory=list)
    """What the two disks do not show of the time between them, oldest first: at most
    100."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadDiskFileRequest:
    """See DiskService.ReadDiskFile."""

    ref: str = ""
    """The snapshot."""
    path: str = ""
    """The file."""
    offset: int = 0
    """Where to begin."""
    limit_bytes: int = 0
    """At most this much. 0: to the end. One call reads at most 64 GiB, or the disk's size
    if that is more: only a sparse file can be larger."""
    allow_unsynced: bool = False
    """Reads a disk that the guest had not synced, which is otherwise DISK_NOT_SYNCED."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadDiskFileResponse:
    """See DiskService.ReadDiskFile."""

    data: bytes = b""
    """The next bytes."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListDiskFilesRequest:
    """See DiskService.ListDiskFiles."""

    ref: str = ""
    """The snapshot."""
    path: str = ""
    """Empty: the root. A link at its end is followed only if '/' comes after it."""
    recursive: bool = False
    """Lists all that is under the directory, at any depth."""
    allow_unsynced: bool = False
    """As in ReadDiskFileRequest."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListDiskFilesResponse:
    """See DiskService.ListDiskFiles."""

    files: list[DiskFile] = dataclasses.field(default_factory=list)
    """The next files. Each directory's come right after it, in the byte order of their
    names. The directory that was asked for is among them only if it has a `problem`."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DiffDisksRequest:
    """See DiskService.DiffDisks."""

    before_ref: str = ""
    """The first snapshot."""
    after_ref: str = ""
    """The second snapshot."""
    path: str = ""
    """Only this file, or this directory with all that is under it. Empty: the whole disk. A
    link at its end is followed only if '/' comes after it. FILE_NOT_FOUND if neither disk
    has it."""
    omit_hunks: bool = False
    """Leaves out all hunks."""
    max_hunk_bytes: int = 0
    """Leaves out a file's hunks if they would bring the total past this. 0, or over 1 GiB:
    1 GiB."""
    max_changes: int = 0
    """Stops after this many changes. 0: gives all."""
    allow_unsynced: bool = False
    """As in ReadDiskFileRequest. Each such disk is then named in `gaps`."""
    omit_gaps_between: bool = False
    """Does not read the history between the two snapshots, so `gaps` tells only of their
    own disks."""
    filter: PathFilter | None = None
    """Gives only the changes that pass this. It applies before `max_changes`. An empty
    `path` is then its `root`, which neither disk need have."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DiffDisksResponse:
    """See DiskService.DiffDisks."""

    changes: list[DiskChange] = dataclasses.field(default_factory=list)
    """The next changes, in the order of a recursive listing."""
    truncated: bool = False
    """In the last message: whether there were more than `max_changes`."""
    gaps: list[EvidenceGap] = dataclasses.field(default_factory=list)
    """In the first message: what the two disks do not show of the history that leads from
    one to the other. At most 100."""
    before_ref: str = ""
    """In the first message: a ref to the first snapshot that still means it once the
    session moves on."""
    after_ref: str = ""
    """The same for the second."""
    hidden_paths: int = 0
    """In the last message: how many changed paths under `path` the `filter` hid. A hidden
    directory counts once, however much has changed in it."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListPathChangesRequest:
    """See DiskService.ListPathChanges."""

    session: str = ""
    """The session. No snapshot is taken of it."""
    path: str = ""
    """As in DiffDisksRequest, but it need never have existed."""
    filter: PathFilter | None = None
    """As in DiffDisksRequest. It applies before the limit on each PathChange's
    `changes`."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListPathChangesResponse:
    """See DiskService.ListPathChanges."""

    change: PathChange | None = None
    """The next change. Unset in a last message that only has `hidden_paths`."""
    hidden_paths: int = 0
    """As in DiffDisksResponse, added up over the comparisons since the message before."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hold:
    """One caller's hold on a session. While it has any it cannot be purged, and no snapshot
    that its record names expires or can be removed. It works as before, and its owner is
    not told."""

    session_id: str = ""
    """The session's id."""
    session_name: str = ""
    """Its name."""
    reason: str = ""
    """Why, in one printable line."""
    holder: str = ""
    """Who placed it: a token's name, or "local"."""
    create_time: datetime.datetime | None = None
    """When."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlaceHoldRequest:
    """See HoldService.PlaceHold."""

    session: str = ""
    """The session."""
    reason: str = ""
    """Why. At most 1 KiB."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReleaseHoldRequest:
    """See HoldService.ReleaseHold."""

    session: str = ""
    """The session."""
    holder: str = ""
    """Whose hold. Empty: the caller's. Only an admin ends another's."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReleaseHoldResponse:
    """See HoldService.ReleaseHold."""

    released: bool = False
    """Whether there was such a hold."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListHoldsRequest:
    """See HoldService.ListHolds."""

    page_size: int = 0
    """At most this many."""
    page_token: str = ""
    """From the previous page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListHoldsResponse:
    """See HoldService.ListHolds."""

    holds: list[Hold] = dataclasses.field(default_factory=list)
    """One page of holds."""
    next_page_token: str = ""
    """Asks for the next page."""


class SnapshotMode(enum.StrEnum):
    """When a session takes snapshots."""

    UNSPECIFIED = "UNSPECIFIED"
    """In a request: the default, or no change."""
    EVERY_STEP = "EVERY_STEP"
    """After every step, and at the interval. The default."""
    ON_REQUEST = "ON_REQUEST"
    """Only when asked, paused, forked or rewound. A crash loses what came after the last
    one."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Session:
    """A long-lived microVM and its history."""

    class State(enum.StrEnum):
        """Whether the session has a VM."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        RUNNING = "RUNNING"
        """It has a VM."""
        PAUSED = "PAUSED"
        """All of it is in its latest snapshot."""
        FAILED = "FAILED"
        """Its VM died or hung. It can be resumed from its latest snapshot."""
        REMOVED = "REMOVED"
        """It was deleted."""
        IMPORTED = "IMPORTED"
        """It is a copy of another daemon's, from a bundle or a bucket. It can be read, and not
        changed."""

    class PauseReason(enum.StrEnum):
        """Why a session is paused. For every reason but REQUESTED, it wakes when it is used."""

        UNSPECIFIED = "UNSPECIFIED"
        """It is not paused."""
        REQUESTED = "REQUESTED"
        """By PauseSession, or by its `ttl` if it has `pause_at_ttl`."""
        IDLE = "IDLE"
        """It was not used for its idle timeout."""
        SHUTDOWN = "SHUTDOWN"
        """The daemon was shut down."""
        DAEMON_DIED = "DAEMON_DIED"
        """The daemon died. What background work did after the latest snapshot is lost."""
        LOW_MEMORY = "LOW_MEMORY"
        """The host needed its memory."""
        OVER_QUOTA = "OVER_QUOTA"
        """It went on writing past its owner's quota of stored bytes."""
        STANDBY = "STANDBY"
        """By PauseSession or by its `ttl`, while it has `auto_resume`."""

    id: str = ""
    """32 hexadecimal digits, never used again."""
    name: str = ""
    """Unique among sessions that are not removed. The guest's host name."""
    state: Session.State = dataclasses.field(default_factory=lambda: Session.State.UNSPECIFIED)
    """Whether it has a VM."""
    pause_reason: Session.PauseReason = dataclasses.field(default_factory=lambda: Session.PauseReason.UNSPECIFIED)
    """Why it is paused."""
    failure: str = ""
    """Why it failed, in one printable line."""
    image: str = ""
    """The name of the image that it descends from."""
    machine: Machine | None = None
    """Its size."""
    platform: Platform | None = None
    """What it runs under."""
    settings: SessionSettings | None = None
    """Its settings, with every field set."""
    head_snapshot: str = ""
    """The id of its latest snapshot, from which it resumes."""
    last_step: int = 0
    """The number of the latest step to begin."""
    origin: Origin | None = None
    """Where it came from."""
    create_time: datetime.datetime | None = None
    """When it was made."""
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    """Its own labels, by which ListSessions selects. Forks inherit them."""
    jail: Jail | None = None
    """What confines the host process that runs its VM. Set only while it is RUNNING."""
    owner: str = ""
    """The caller who made it: a token's name, or "local"."""
    record_head: str = ""
    """The head of its record, as in Step."""
    remove_time: datetime.datetime | None = None
    """When it was removed."""
    throw_away: bool = False
    """Whether it is a throw-away copy: one with no network, of which nothing is kept."""
    bucket_id: str = ""
    """The Remote.bucket_id of the bucket that says which daemon owns it. Empty if none
    does."""
    released: bool = False
    """Whether this daemon has released it, or has pulled it and not yet claimed it. It is
    then PAUSED, and whatever would add to its record first claims it through that
    bucket."""
    paused_by: str = ""
    """The admin whose pause holds against its owner, if any. Only an admin can then start
    it."""
    last_snapshot_failure: str = ""
    """For a session that was removed while it ran: why no last snapshot could be taken, in
    one printable line. What it did after `head_snapshot` was then not captured. Otherwise
    empty."""
    expire_time: datetime.datetime | None = None
    """When it will be removed. Unset if its `ttl` is 0."""
    pending_machine: Machine | None = None
    """The parts of its size that wait for its next cold boot. The others are 0."""
    start_failure: str = ""
    """Why its image's start command failed, or was not ready, at its latest cold boot.
    Printable."""
    leased: bool = False
    """Whether it is on a client's lease (lease.proto). Only GetSession and ListSessions
    say."""
    turns_held: bool = False
    """Whether the requests that `Policy.turns` names wait, unsent, until ResumeSession. A
    rewind or a fork sets this if it brings an agent back."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Jail:
    """The steps that confine a VM's host process, by the names that docs/security.md
    explains."""

    in_force: list[str] = dataclasses.field(default_factory=list)
    """Those that were taken and checked, in order."""
    waived: list[str] = dataclasses.field(default_factory=list)
    """Those that the daemon's operator has waived."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Origin:
    """Where a session came from."""

    snapshot: str = ""
    """The id of the snapshot that it began with."""
    session_id: str = ""
    """The id of the session that it was forked from. Empty if it was made from an image."""
    session_name: str = ""
    """That session's name."""
    step: int = 0
    """That session's latest step at the snapshot."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class SessionSettings:
    """What can be changed about a session. A field that is not set keeps its default, its
    inherited value or its present value. Each time is 0, for never, or from 1 second to 365
    days."""

    idle_timeout: datetime.timedelta | None = None
    """The session pauses after this long with no call, command or connection. Default: 5
    minutes."""
    snapshot_interval: datetime.timedelta | None = None
    """While processes run in the guest, a snapshot is taken this long after the last one.
    Default: 1 minute."""
    snapshot_mode: SnapshotMode = dataclasses.field(default_factory=lambda: SnapshotMode.UNSPECIFIED)
    """When snapshots are taken."""
    push_to: str | None = None
    """The remote to which the session pushes itself whenever its record has grown. Empty,
    or unset in a Session: none. Only an admin may change it."""
    push_bucket_id: str = ""
    """That remote's Remote.bucket_id, by which every daemon goes, whatever it calls the
    bucket. It is ignored in a request."""
    ttl: datetime.timedelta | None = None
    """The session is removed this long after it was made, or after this was last set.
    Default: never."""
    environment: list[str] = dataclasses.field(default_factory=list)
    """"NAME=value" entries for every command, on top of the image's: at most 64 KiB. In a
    request they are added to those that it has, and a bare "NAME" removes one."""
    work_tree: str | None = None
    """The absolute path of the directory that an agent works in: commands start there, and
    it is RestoreFiles' default. Empty, or unset in a Session: none."""
    pause_at_ttl: bool | None = None
    """The end of `ttl` pauses the session, and does not remove it. `ttl` then begins again
    whenever it is resumed or woken. Unset in a Session: false."""
    auto_resume: bool | None = None
    """After a pause by its owner or by its `ttl`, the session still wakes when it is used.
    Unset in a Session: false."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CreateSessionRequest:
    """See SessionService.CreateSession."""

    image: str = ""
    """The image's name."""
    name: str = ""
    """The session's name. Empty: one is made up."""
    machine: Machine | None = None
    """Its size."""
    settings: SessionSettings | None = None
    """Its settings."""
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    """Labels for the session and its step 0."""
    request_id: str = ""
    """Makes a retry safe."""
    policy: Policy | None = None
    """What it may do. Unset: no network."""
    lease_id: str = ""
    """Puts it on this lease of the caller's. Optional."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class GetSessionRequest:
    """See SessionService.GetSession."""

    session: str = ""
    """The session. A name that no live session has finds the latest removed or imported
    one."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListSessionsRequest:
    """See SessionService.ListSessions."""

    page_size: int = 0
    """At most this many."""
    page_token: str = ""
    """From the previous page."""
    removed: bool = False
    """Lists the removed sessions whose records are still kept, in place of the others."""
    selector: dict[str, str] = dataclasses.field(default_factory=dict)
    """Only sessions that have all these labels."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListSessionsResponse:
    """See SessionService.ListSessions."""

    sessions: list[Session] = dataclasses.field(default_factory=list)
    """One page of sessions."""
    next_page_token: str = ""
    """Asks for the next page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class UpdateSessionRequest:
    """See SessionService.UpdateSession."""

    session: str = ""
    """The session."""
    settings: SessionSettings | None = None
    """The settings to change."""
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    """Labels for the step."""
    request_id: str = ""
    """Makes a retry safe."""
    set_session_labels: dict[str, str] = dataclasses.field(default_factory=dict)
    """Labels to give the session itself."""
    remove_session_labels: list[str] = dataclasses.field(default_factory=list)
    """The keys of labels to take from the session. It need not have them."""
    machine: Machine | None = None
    """Its new size, where that is not 0. A disk cannot shrink, and grows at once, with
    processes alive. Memory and CPUs go into Session.pending_machine, and so does the disk
    of a guest whose agent is of release 0.1. This call never boots the session."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PauseSessionRequest:
    """See SessionService.PauseSession."""

    session: str = ""
    """The session."""
    request_id: str = ""
    """Makes a retry safe."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ResumeSessionRequest:
    """See SessionService.ResumeSession."""

    session: str = ""
    """The session."""
    cold: bool = False
    """Boots the latest snapshot's disk afresh, as a step, at its `pending_machine` size.
    Files stay; processes end; the image's start command runs. A running session is first
    saved, as far as its guest still allows."""
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    """Labels for the step, if `cold`."""
    request_id: str = ""
    """Makes a retry safe."""
    allow_unsynced: bool = False
    """If `cold`, boots a disk that the guest had not synced, and so gives up its latest
    writes."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ForkSessionRequest:
    """See SessionService.ForkSession."""

    ref: str = ""
    """What to copy."""
    count: int = 0
    """How many copies: at most 256. 0 means 1."""
    name: str = ""
    """The copy's name; several are called NAME-1, NAME-2 and so on. Empty: names are made
    up."""
    settings: SessionSettings | None = None
    """Settings that differ from those of the session that `ref` belongs to."""
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    """Labels for each copy, on top of those that it inherits, and for its step 0."""
    request_id: str = ""
    """Makes a retry safe."""
    policy: Policy | None = None
    """What the copies may do. Unset: what the session that `ref` belongs to may do now."""
    lease_id: str = ""
    """Puts the copies on this lease of the caller's. Optional: they do not inherit one."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ForkSessionResponse:
    """See SessionService.ForkSession."""

    sessions: list[Session] = dataclasses.field(default_factory=list)
    """The copies."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RewindSessionRequest:
    """See SessionService.RewindSession."""

    session: str = ""
    """The session."""
    ref: str = ""
    """Where to put it. The snapshot may be another session's."""
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    """Labels for the step."""
    request_id: str = ""
    """Makes a retry safe."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RewindSessionResponse:
    """See SessionService.RewindSession."""

    session: Session | None = None
    """The session, afterwards."""
    step: Step | None = None
    """The step that the rewind made."""
    outside: OutsideEffects | None = None
    """What it could not undo."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class OutsideEffects:
    """What a guest did after a snapshot that may have changed something outside it."""

    requests: list[Connection] = dataclasses.field(default_factory=list)
    """The first 100 inspected requests that reached a server and may write there, oldest
    first, with their statuses if they have ended. A turn's requests are not among them."""
    request_count: int = 0
    """How many there were."""
    uninspected: list[Connection] = dataclasses.field(default_factory=list)
    """The first 100 hosts and ports that had connections which were not inspected, and so
    may have been sent anything. `repeats` counts the further connections to each."""
    gap: str = ""
    """One printable line, if not all of the record could be searched."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RestoreFilesRequest:
    """See SessionService.RestoreFiles."""

    session: str = ""
    """The session."""
    ref: str = ""
    """Whose files to put back. The snapshot may be another session's."""
    path: str = ""
    """A file, or a directory with all that is under it. A relative path starts at the
    session's `work_tree`. Empty: that directory."""
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    """Labels for the step."""
    request_id: str = ""
    """Makes a retry safe."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RestoreFilesResponse:
    """See SessionService.RestoreFiles."""

    step: Step | None = None
    """The step that it made."""
    changed_paths: int = 0
    """How many paths were written or removed. 0 in the answer to a retry."""
    outside: OutsideEffects | None = None
    """What it could not undo."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeleteSessionRequest:
    """See SessionService.DeleteSession."""

    session: str = ""
    """The session."""
    request_id: str = ""
    """Makes a retry safe."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeleteSessionResponse:
    """See SessionService.DeleteSession."""

    session: Session | None = None
    """The session, afterwards."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PurgeSessionRequest:
    """See SessionService.PurgeSession."""

    session: str = ""
    """The session."""
    reason: str = ""
    """Why, for the daemon's record: at most 1 KiB."""
    request_id: str = ""
    """Makes a retry safe."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PurgeSessionResponse:
    """See SessionService.PurgeSession."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class GetStepRequest:
    """See SessionService.GetStep."""

    session: str = ""
    """The session."""
    number: int = 0
    """The step's number."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListStepsRequest:
    """See SessionService.ListSteps."""

    session: str = ""
    """The session."""
    page_size: int = 0
    """At most this many."""
    page_token: str = ""
    """From the previous page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListStepsResponse:
    """See SessionService.ListSteps."""

    steps: list[Step] = dataclasses.field(default_factory=list)
    """One page of steps."""
    next_page_token: str = ""
    """Asks for the next page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListEventsRequest:
    """See SessionService.ListEvents."""

    session: str = ""
    """The session."""
    page_size: int = 0
    """At most this many."""
    page_token: str = ""
    """From the previous page."""
    after_sequence: int = 0
    """Without a page token: only events with a greater sequence number."""
    wait: datetime.timedelta | None = None
    """If there are none yet, waits this long for one: at most 1 minute."""
    start_time: datetime.datetime | None = None
    """Only events at or after this time."""
    end_time: datetime.datetime | None = None
    """Only events before this time."""
    kinds: list[Event.Kind] = dataclasses.field(default_factory=list)
    """Only events of these kinds. Empty: all."""
    text: str = ""
    """Only events that mention this text, in any letter case: at most 1 KiB."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListEventsResponse:
    """See SessionService.ListEvents."""

    events: list[Event] = dataclasses.field(default_factory=list)
    """One page of events."""
    next_page_token: str = ""
    """Asks for the next page."""
    last_sequence: int = 0
    """The sequence number of the last event that was looked at, whether or not it was
    listed."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class OpenCopyRequest:
    """See InspectionService.OpenCopy. A stream carries one."""

    ref: str = ""
    """What to copy. For a caller who may not use a running session, its name means its
    latest snapshot."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class OpenCopyResponse:
    """See InspectionService.OpenCopy."""

    session: Session | None = None
    """The copy."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Bisection:
    """What a client found by running one check in copies of a session's steps."""

    class Outcome(enum.StrEnum):
        """What the checks add up to."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        FOUND = "FOUND"
        """The check passes after one step, and fails after a later one."""
        NEVER_FAILS = "NEVER_FAILS"
        """It failed at no step that was checked."""
        FAILS_FROM_START = "FAILS_FROM_START"
        """It fails at the earliest step at which it gave an answer."""
        NO_ANSWER = "NO_ANSWER"
        """It gave no answer at any step that was checked."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Check:
        """One run of the check."""

        class Verdict(enum.StrEnum):
            """What it said."""

            UNSPECIFIED = "UNSPECIFIED"
            """Not known to this client."""
            PASSES = "PASSES"
            """It exited with 0."""
            FAILS = "FAILS"
            """It exited with any other status but 125, was killed, or timed out."""
            SKIPPED = "SKIPPED"
            """It exited with 125 or could not be started, or the snapshot is gone or did not
            run."""

        step: int = 0
        """The step after which it ran."""
        snapshot: str = ""
        """The id of that step's snapshot."""
        verdict: Bisection.Check.Verdict = dataclasses.field(default_factory=lambda: Bisection.Check.Verdict.UNSPECIFIED)
        """What it said."""
        exit: Exit | None = None
        """How it ended. Unset if no copy ran it."""
        detail: str = ""
        """Its exit status, or why there is none, in one line."""
        output: bytes = b""
        """The last 4 KiB of its output, both streams together. The guest chose them."""

    outcome: Bisection.Outcome = dataclasses.field(default_factory=lambda: Bisection.Outcome.UNSPECIFIED)
    """What the checks add up to."""
    first_failing_step: int | None = None
    """For FOUND and FAILS_FROM_START, the first step after which the check is known to
    fail."""
    last_passing_step: int | None = None
    """For FOUND, the last step before that one after which it is known to pass."""
    suspect_steps: list[int] = dataclasses.field(default_factory=list)
    """For FOUND, every step that ran between those two snapshots, by number. There is more
    than one if steps overlapped, have no snapshot, or were skipped."""
    checks: list[Bisection.Check] = dataclasses.field(default_factory=list)
    """The checks, in the order in which they ran."""
    snapshots: int = 0
    """How many different snapshots the steps in the range have."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class HoldLeaseRequest:
    """See LeaseService.HoldLease."""

    lease_id: str = ""
    """The lease."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class HoldLeaseResponse:
    """See LeaseService.HoldLease."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class SetLeaseRequest:
    """See LeaseService.SetLease."""

    session: str = ""
    """The session."""
    lease_id: str = ""
    """The lease. Empty: none."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class SetLeaseResponse:
    """See LeaseService.SetLease."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class GetPolicyRequest:
    """See PolicyService.GetPolicy."""

    session: str = ""
    """The session."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class GetPolicyResponse:
    """See PolicyService.GetPolicy."""

    policy: Policy | None = None
    """The policy, in its standard spelling."""
    decisions: list[Approval] = dataclasses.field(default_factory=list)
    """The decisions that stand for the rest of the session, oldest first, without their
    `details`."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class SetPolicyRequest:
    """See PolicyService.SetPolicy."""

    session: str = ""
    """The session."""
    policy: Policy | None = None
    """The whole new policy. From an admin, this also forgets the decisions that stand."""
    additions: Policy | None = None
    """Rules and tools to add, each in place of those with the same subject or name."""
    labels: dict[str, str] = dataclasses.field(default_factory=dict)
    """Labels for the step."""
    request_id: str = ""
    """Makes a retry safe."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class SetPolicyResponse:
    """See PolicyService.SetPolicy."""

    policy: Policy | None = None
    """The session's policy when the call returned."""
    step: Step | None = None
    """The step that it made."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class SuggestPolicyRequest:
    """See PolicyService.SuggestPolicy."""

    session: str = ""
    """The session."""
    include_refused: bool = False
    """Also grants what was refused for want of a rule. The guest chose those hosts."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class SuggestPolicyResponse:
    """See PolicyService.SuggestPolicy."""

    policy: Policy | None = None
    """Grants the connections that were made and the tools that were run. It keeps the
    present policy's denials, and its rules on commands and writes."""
    refused: list[NetworkRule] = dataclasses.field(default_factory=list)
    """What was refused for want of a rule and is not in `policy`, as rules that would allow
    it."""
    incomplete: bool = False
    """Whether hosts were left out because there were too many."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConnectRequest:
    """See PortService.Connect."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Start:
        """Where to connect."""

        session: str = ""
        """The session."""
        port: int = 0
        """1 to 65,535."""

    start: ConnectRequest.Start | None = None
    """First."""
    data: bytes | None = None
    """Bytes for the guest: at most 1 MiB a message."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConnectResponse:
    """See PortService.Connect."""

    connected: bool | None = None
    """First, and true."""
    data: bytes | None = None
    """Bytes from the guest."""
    end: bool | None = None
    """The guest will send no more."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Retention:
    """When automatic snapshots expire: as soon as one of these says so. 0 sets no limit,
    and a field that is not set has the daemon's value. These never expire: a snapshot that
    is `kept`, a session's latest, an image's, one that another session began from or was
    rewound to, and those of sessions that are held or imported."""

    expire_after: datetime.timedelta | None = None
    """A snapshot expires at this age: at most ten years."""
    max_snapshots: int | None = None
    """Of each session's automatic snapshots, only so many of the latest stay."""
    max_store_bytes: int | None = None
    """The oldest expire until `Stats.compressed_bytes` and `index_bytes` add up to no more
    than this."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class StoreProgress:
    """How far long work on the store has come."""

    stage: str = ""
    """What is being done, for people."""
    done: int = 0
    """How much of the stage is done, in any unit."""
    total: int = 0
    """How much there is in all. 0: not known."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Collection:
    """What a collection did or, in a dry run, would do."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Expired:
        """One session's part of `expired_snapshots`."""

        session_id: str = ""
        """The session's id."""
        session_name: str = ""
        """Its name."""
        snapshots: int = 0
        """How many of its snapshots expired."""

    dry_run: bool = False
    """Whether nothing was changed."""
    retention: Retention | None = None
    """The limits that it went by."""
    expired_snapshots: int = 0
    """Snapshots that expired."""
    sessions: list[Collection.Expired] = dataclasses.field(default_factory=list)
    """The first 1,000 sessions that had some."""
    abandoned_snapshots: int = 0
    """Snapshots that went since their image or their session had, and nothing else names
    them."""
    more_due: bool = False
    """Whether more are due than the 100,000 that one collection takes."""
    deleted_objects: int = 0
    """Pages and tree nodes that were deleted."""
    deleted_bytes: int = 0
    """What those took, compressed, with their keys."""
    disk_bytes_before: int = 0
    """The size of the store's files before."""
    disk_bytes_after: int = 0
    """And after."""
    over_limit: bool = False
    """Whether what must be kept is by itself more than `retention.max_store_bytes`."""
    waste_bytes: int = 0
    """How much of `disk_bytes_after` is pages that have been deleted. Not set by a dry
    run."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class StoreCheck:
    """The outcome of checking a store."""

    whole: bool = False
    """Whether nothing was found."""
    damage: list[Damage] = dataclasses.field(default_factory=list)
    """The first 4,000 findings. Those of sessions and images come before those of
    snapshots."""
    damage_count: int = 0
    """How many findings there are in all."""
    sessions: int = 0
    """The sessions that were checked, removed and imported ones included."""
    snapshots: int = 0
    """The snapshots."""
    images: int = 0
    """The images."""
    read_data: bool = False
    """Whether every page was read."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Damage:
    """One thing that damage affects."""

    class Kind(enum.StrEnum):
        """What is affected."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        SESSION = "SESSION"
        """A session's latest snapshot, so that it may fail when it runs."""
        RECORD = "RECORD"
        """A session's record, output or input, or the daemon's own record."""
        IMAGE = "IMAGE"
        """An image."""
        SNAPSHOT = "SNAPSHOT"
        """A snapshot."""
        KEY = "KEY"
        """One of the store's keys, which `message` names."""

    kind: Damage.Kind = dataclasses.field(default_factory=lambda: Damage.Kind.UNSPECIFIED)
    """What is affected."""
    session_id: str = ""
    """The id of the session, or of the one that the snapshot was taken of."""
    session_name: str = ""
    """That session's name, if it can be read."""
    snapshot: str = ""
    """The id of the snapshot."""
    step: int = 0
    """For SNAPSHOT, its `step`."""
    image: str = ""
    """For IMAGE, and for a SNAPSHOT of a boot, the image's name."""
    message: str = ""
    """The first thing that was found wrong with it, in one printable line."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Backup:
    """What a backup holds."""

    files: int = 0
    """How many files."""
    size_bytes: int = 0
    """Their sizes, added up."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CollectGarbageRequest:
    """See StoreService.CollectGarbage."""

    dry_run: bool = False
    """Changes nothing, and tells what would go."""
    thorough: bool = False
    """Rewrites every file that holds something deleted, or fails with SESSION_BUSY.
    Otherwise a twentieth of them may stay waste, and all of it during a backup."""
    retention: Retention | None = None
    """For this collection alone."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CollectGarbageResponse:
    """See StoreService.CollectGarbage."""

    progress: StoreProgress | None = None
    """Any number of times."""
    result: Collection | None = None
    """Last."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CheckStoreRequest:
    """See StoreService.CheckStore."""

    read_data: bool = False
    """Reads every page and checks its hash. Otherwise it only checks that each is there."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CheckStoreResponse:
    """See StoreService.CheckStore."""

    progress: StoreProgress | None = None
    """Any number of times."""
    result: StoreCheck | None = None
    """Last."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class BackUpStoreRequest:
    """See StoreService.BackUpStore."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class BackUpStoreResponse:
    """See StoreService.BackUpStore."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Piece:
        """The next piece of a file. Each file comes whole before the next."""

        path: str = ""
        """Its path in the home: a name, or "store/" and a name."""
        data: bytes = b""
        """At most 1 MiB."""

    total_bytes: int | None = None
    """First: about how many bytes will follow."""
    piece: BackUpStoreResponse.Piece | None = None
    """Any number of times."""
    result: Backup | None = None
    """Last. Without it, the files are no backup."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Remote:
    """A place in a bucket, as one daemon knows it."""

    name: str = ""
    """Its name on this daemon."""
    url: str = ""
    """Such as "https://s3.example.com/bucket/prefix"."""
    region: str = ""
    """The region that requests are signed for."""
    bucket_id: str = ""
    """32 hexadecimal digits, the same on every daemon that uses this place."""
    encrypted: bool = False
    """Whether all that is sent there is encrypted."""
    arriving: int = 0
    """How many pulled snapshots, images and stretches of record still lack pages here."""
    failure: str = ""
    """Why the latest fetch or push that the daemon made by itself failed. Empty if it did
    not."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class AddRemoteRequest:
    """See RemoteService.AddRemote."""

    name: str = ""
    """Its name on this daemon."""
    url: str = ""
    """An http or https URL of a bucket, or of a prefix in one: at most 1 KiB."""
    region: str = ""
    """Empty: "us-east-1"."""
    access_key_id: str = ""
    """The id of the access key."""
    secret_access_key: str = ""
    """Its secret. No call returns this, or the two that follow."""
    session_token: str = ""
    """For temporary credentials: at most 8 KiB."""
    encryption_key: str = ""
    """64 hexadecimal digits, with which all is encrypted before it is sent. Empty: nothing
    is."""
    ca_certificates: str = ""
    """The authorities to trust in place of the host's, in PEM: at most 1 MiB."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListRemotesRequest:
    """See RemoteService.ListRemotes."""

    page_size: int = 0
    """At most this many."""
    page_token: str = ""
    """From the previous page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListRemotesResponse:
    """See RemoteService.ListRemotes."""

    remotes: list[Remote] = dataclasses.field(default_factory=list)
    """One page of remotes."""
    next_page_token: str = ""
    """Asks for the next page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeleteRemoteRequest:
    """See RemoteService.DeleteRemote."""

    name: str = ""
    """Its name."""
    force: bool = False
    """Even if pages have yet to arrive from it. What needs them is then damaged."""
    request_id: str = ""
    """Makes a retry safe."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeleteRemoteResponse:
    """See RemoteService.DeleteRemote."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RemoteItem:
    """A session or an image in a bucket."""

    class Kind(enum.StrEnum):
        """What it is, and who may go on with it."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        IMAGE = "IMAGE"
        """An image."""
        RELEASED_SESSION = "RELEASED_SESSION"
        """A session that the first daemon to resume it will own."""
        OWNED_SESSION = "OWNED_SESSION"
        """A session that one daemon owns. Others may read it and fork it."""
        RECORD = "RECORD"
        """The record of a session that cannot be resumed from here, with some or all of its
        snapshots."""

    kind: RemoteItem.Kind = dataclasses.field(default_factory=lambda: RemoteItem.Kind.UNSPECIFIED)
    """What it is."""
    name: str = ""
    """Its name. Several sessions may have the same."""
    id: str = ""
    """Its id."""
    host: str = ""
    """The name of the host that last pushed or claimed it."""
    time: datetime.datetime | None = None
    """When that was."""
    record_head: str = ""
    """For a session, the head of its record there."""
    last_step: int = 0
    """For a session, the latest step in that record."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListRemoteItemsRequest:
    """See RemoteService.ListRemoteItems."""

    remote: str = ""
    """The remote."""
    page_size: int = 0
    """At most this many."""
    page_token: str = ""
    """From the previous page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListRemoteItemsResponse:
    """See RemoteService.ListRemoteItems."""

    items: list[RemoteItem] = dataclasses.field(default_factory=list)
    """One page of items."""
    next_page_token: str = ""
    """Asks for the next page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PushRequest:
    """See RemoteService.Push."""

    remote: str = ""
    """The remote."""
    ref: str | None = None
    """A session, with its record and all its snapshots; or one snapshot, with its session's
    record. Ancestors' records come too."""
    image: str | None = None
    """An image's name. It takes the place of any image of that name there."""
    keep: bool = False
    """Does not release a paused session."""
    repair: bool = False
    """Sends pages even if the remote has them, to mend it."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PushResponse:
    """See RemoteService.Push."""

    progress: StoreProgress | None = None
    """How far it has come."""
    result: Transfer | None = None
    """The remote has it all."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PullRequest:
    """See RemoteService.Pull."""

    remote: str = ""
    """The remote."""
    ref: str | None = None
    """A session's name or id, SESSION@N, or a snapshot's name or id, as the remote has
    them."""
    image: str | None = None
    """An image's name."""
    trust: Trust | None = None
    """What the caller knows of the record."""
    read_only: bool = False
    """Adds a session that is new here as IMPORTED, which takes no name and is never
    resumed."""
    wait: bool = False
    """Ends only when no page is left to arrive from this remote."""
    repair: bool = False
    """Also fetches what is missing of the snapshots, records and images that are here
    already."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class PullResponse:
    """See RemoteService.Pull."""

    progress: StoreProgress | None = None
    """How far it has come."""
    result: Transfer | None = None
    """Its records are durable."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Transfer:
    """What a push or a pull did."""

    remote: str = ""
    """The remote's name."""
    item: RemoteItem | None = None
    """The session or the image, as the remote has it afterwards."""
    snapshot: str = ""
    """The id of the snapshot, if one was asked for."""
    entries: int = 0
    """How many entries of records the other side gained."""
    snapshots: int = 0
    """How many snapshots it gained."""
    sent_bytes: int = 0
    """The bodies of all requests, with those that were repeated."""
    received_bytes: int = 0
    """The bodies of all answers."""
    skipped_names: list[str] = dataclasses.field(default_factory=list)
    """Names of snapshots that a pull left out, since they are taken here: at most 100."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Input:
    """Something that a caller sent to a running command, whether or not the command took
    it."""

    data: bytes = b""
    """Bytes for its standard input."""
    offset: int = 0
    """How many bytes were sent before these."""
    elapsed_micros: int = 0
    """When the host received it, in microseconds since the command's start."""
    output_offset: int = 0
    """How much the command had printed by then."""
    caller: str = ""
    """Who sent it: a token's name, or "local"."""
    claimed_offset: int | None = None
    """The `offset` of the WriteInputRequest. If that is less than `offset`, some of `data`
    may repeat what was sent before."""
    close: bool = False
    """The input was ended, after `data`."""
    resize: TerminalSize | None = None
    """The terminal was given this size."""
    signal: int = 0
    """This signal was sent, by a step of its own. 0: none."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RecordingPart:
    """One message from ReadRecording. Each step has `begun`, then any input, output and
    gaps in the order of their times, then `ended`."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Begun:
        """What was asked. The step and the command are as they stand now."""

        step: Step | None = None
        """The step."""
        command: Command | None = None
        """For EXEC, the command. A detached one goes on after its step."""
        spec: CommandSpec | None = None
        """For EXEC, what it was told to run."""
        input_bytes: int = 0
        """How much input the command was sent, or how much content a file step."""
        dropped_input_bytes: int = 0
        """How much of that is not on record."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Gap:
        """Bytes that are left out."""

        input: bool = False
        """Whether they are of the input, and not of the output."""
        offset: int = 0
        """Where they begin."""
        size_bytes: int = 0
        """How many they are."""
        by_request: bool = False
        """Whether the request's limits left them out. Otherwise they are past the record's
        cap."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Ended:
        """There is no more of this step, though it or its command may still be running."""

    step: int = 0
    """The number of the step that this is a part of."""
    time: datetime.datetime | None = None
    """When it happened, by the host's clock."""
    begun: RecordingPart.Begun | None = None
    """First."""
    output: Output | None = None
    """What the command printed."""
    input: Input | None = None
    """What the command was sent."""
    gap: RecordingPart.Gap | None = None
    """A hole in either."""
    ended: RecordingPart.Ended | None = None
    """Last."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class StepReplay:
    """What came of running one step again."""

    class Verdict(enum.StrEnum):
        """How it compares with the record."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        SAME = "SAME"
        """Its result, its output, its requests and the files are as on record. Of a detached
        command that ran on, only the start and the first output are compared, and a note says
        so."""
        DIFFERENT = "DIFFERENT"
        """At least one of them is not."""
        NOT_COMPARABLE = "NOT_COMPARABLE"
        """It cannot be told. Any differences that were seen are given, and prove nothing."""

    class Obstacle(enum.StrEnum):
        """Why a step cannot be compared."""

        UNSPECIFIED = "UNSPECIFIED"
        """It can, or the cause is not known to this client."""
        NOTHING_TO_RUN = "NOTHING_TO_RUN"
        """It runs nothing in the guest, as with a rewind or a change of settings."""
        OVERLAPPED = "OVERLAPPED"
        """Another step ran, or another command was sent input, at the same time."""
        NEEDED_NETWORK = "NEEDED_NETWORK"
        """It used the network, for more than the answers that are on record."""
        INPUT_NOT_ON_RECORD = "INPUT_NOT_ON_RECORD"
        """Some of what it was given is not on record."""
        OUTPUT_NOT_ON_RECORD = "OUTPUT_NOT_ON_RECORD"
        """Some of what it printed is not on record. The rest is the same."""
        NO_SNAPSHOT = "NO_SNAPSHOT"
        """The snapshot before or after it was not taken, is gone, or cannot be restored on this
        host."""
        UNFINISHED = "UNFINISHED"
        """It is still running, was interrupted, or broke off."""
        FILES_UNREADABLE = "FILES_UNREADABLE"
        """The disks could not be compared. The rest is the same."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class ResultDifference:
        """Two results that differ, each in a few printable words, such as "exit 1"."""

        recorded: str = ""
        """On record."""
        replayed: str = ""
        """In the copy."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class OutputDifference:
        """The first line of a stream that differs, without what the request ignores. A long
        line is cut down to about 200 bytes around its first difference."""

        stream: Output.Stream = dataclasses.field(default_factory=lambda: Output.Stream.UNSPECIFIED)
        """The stream."""
        line: int = 0
        """The line's number in the recorded stream, from 1."""
        recorded: bytes = b""
        """On record, with its newline if it has one. Empty if the stream had ended."""
        replayed: bytes = b""
        """The same in the copy."""

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class RequestDifference:
        """An inspected request that only one side made."""

        class Kind(enum.StrEnum):
            """Which side."""

            UNSPECIFIED = "UNSPECIFIED"
            """Not known to this client."""
            NOT_ON_RECORD = "NOT_ON_RECORD"
            """The copy made it, and it failed."""
            OTHER_BODY = "OTHER_BODY"
            """The same, but the record has it with another body."""
            NOT_MADE = "NOT_MADE"
            """The copy did not make it."""

        kind: StepReplay.RequestDifference.Kind = dataclasses.field(default_factory=lambda: StepReplay.RequestDifference.Kind.UNSPECIFIED)
        """Which side."""
        request: str = ""
        """Its method and its URL, as in HttpRequest."""

    step: Step | None = None
    """The step, as it is on record."""
    verdict: StepReplay.Verdict = dataclasses.field(default_factory=lambda: StepReplay.Verdict.UNSPECIFIED)
    """How it compares."""
    obstacle: StepReplay.Obstacle = dataclasses.field(default_factory=lambda: StepReplay.Obstacle.UNSPECIFIED)
    """Set for NOT_COMPARABLE."""
    notes: list[str] = dataclasses.field(default_factory=list)
    """Printable lines: the obstacle first, then whatever else bears on the verdict."""
    result: StepReplay.ResultDifference | None = None
    """Set if the exit status or the error differs."""
    outputs: list[StepReplay.OutputDifference] = dataclasses.field(default_factory=list)
    """One for each stream that differs."""
    files: list[DiskChange] = dataclasses.field(default_factory=list)
    """The first 100 files that differ. `before` is the file on record, and `after` the
    copy's."""
    more_files: bool = False
    """Whether there are more."""
    requests: list[StepReplay.RequestDifference] = dataclasses.field(default_factory=list)
    """The first 100 requests that differ."""
    answered_requests: int = 0
    """How many requests were answered from the record."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReplaySummary:
    """What came of a whole replay."""

    same: int = 0
    """How many steps are SAME."""
    different: int = 0
    """How many are DIFFERENT."""
    not_comparable: int = 0
    """How many are NOT_COMPARABLE."""
    first_difference: int | None = None
    """The number of the first that is DIFFERENT."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadRecordingRequest:
    """See ReplayService.ReadRecording."""

    session: str = ""
    """The session."""
    from_step: int = 0
    """The first step. STEP_NOT_FOUND if it is past the latest."""
    to_step: int | None = None
    """The last step. Unset, or past the latest: the latest."""
    interleave: bool = False
    """Gives the parts of all steps in the order of their times. Otherwise each step's come
    together."""
    with_input: bool = False
    """Gives the input too."""
    head_bytes: int = 0
    """If this or the next is not 0, gives only so much of the start of each command's
    output, and likewise of its input."""
    tail_bytes: int = 0
    """And only so much of the end."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReplayRequest:
    """See ReplayService.Replay. Each list has at most 64 entries, of at most 1 KiB."""

    session: str = ""
    """The session."""
    from_step: int = 0
    """The first step. 0: step 1. STEP_NOT_FOUND if it is past the latest."""
    to_step: int | None = None
    """The last step. Unset, or past the latest: the latest."""
    chain: bool = False
    """Runs the steps one after another in one copy. Otherwise each starts from its own
    earlier snapshot."""
    parallelism: int = 0
    """At most this many copies at once, up to 16. 0: one for each of the host's cores, up
    to 4. Fewer run if the host or the caller's quota has no room; with room for none, the
    call fails."""
    ignore_paths: list[str] = dataclasses.field(default_factory=list)
    """Files whose differences do not count, as shell patterns. One that matches a directory
    covers what is under it, and one that does not begin with '/' matches at any depth."""
    ignore_output: list[str] = dataclasses.field(default_factory=list)
    """Text in a line of output that does not count, as RE2 expressions."""
    step_timeout: datetime.timedelta | None = None
    """A command that runs for longer in the copy is DIFFERENT. Unset or 0: a minute more
    than five times what it took. At most a day."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReplayResponse:
    """See ReplayService.Replay."""

    step: StepReplay | None = None
    """The next step."""
    summary: ReplaySummary | None = None
    """Last."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Secret:
    """All of a secret but its value."""

    name: str = ""
    """Its name, which is also that of the variable in which commands find `placeholder`."""
    hosts: list[str] = dataclasses.field(default_factory=list)
    """Where it may be sent, each as NAME:PORT or *.SUFFIX:PORT."""
    fields: list[str] = dataclasses.field(default_factory=list)
    """Headers and query parameters that it is put into, beside those that are named as
    credentials."""
    placeholder: str = ""
    """What a guest writes in its place."""
    create_time: datetime.datetime | None = None
    """When it was first set."""
    update_time: datetime.datetime | None = None
    """When it was last set."""
    unreadable: bool = False
    """Whether the daemon's key does not open it, so that it must be set again."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class SetSecretRequest:
    """See SecretService.SetSecret."""

    name: str = ""
    """Up to 64 letters, digits and underscores, of which the first is no digit."""
    value: bytes = b""
    """From 8 bytes to 8 KiB, with no control characters and no spaces at its ends."""
    hosts: list[str] = dataclasses.field(default_factory=list)
    """Up to 16 of NAME or *.SUFFIX, each with :PORT unless that is 443. Empty keeps those
    it has."""
    fields: list[str] = dataclasses.field(default_factory=list)
    """Up to 16 names. If this and `hosts` are both empty, it keeps those it has."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeleteSecretRequest:
    """See SecretService.DeleteSecret."""

    name: str = ""
    """The secret."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeleteSecretResponse:
    """See SecretService.DeleteSecret."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListSecretsRequest:
    """See SecretService.ListSecrets."""

    page_size: int = 0
    """At most this many."""
    page_token: str = ""
    """From the previous page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListSecretsResponse:
    """See SecretService.ListSecrets."""

    secrets: list[Secret] = dataclasses.field(default_factory=list)
    """One page of secrets."""
    next_page_token: str = ""
    """Asks for the next page."""


class Role(enum.StrEnum):
    """What a caller is trusted with."""

    UNSPECIFIED = "UNSPECIFIED"
    """Not valid in a token."""
    ADMIN = "ADMIN"
    """Everything."""
    AGENT = "AGENT"
    """Its own sessions and their snapshots, within its quota and its ceiling."""
    AUDITOR = "AUDITOR"
    """Reads, inspects and replays every session, and changes none."""
    APPROVER = "APPROVER"
    """Sees and decides the requests that policies hold."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Token:
    """A caller's identity and rights."""

    name: str = ""
    """The caller's name in records, and the owner of the sessions that it makes. Never used
    again."""
    role: Role = dataclasses.field(default_factory=lambda: Role.UNSPECIFIED)
    """What it is trusted with."""
    quota: Quota | None = None
    """For an agent or an auditor, the most that its sessions and throw-away copies may add
    up to."""
    ceiling: Policy | None = None
    """For an agent, the widest policy that its sessions may have. Empty: no network."""
    create_time: datetime.datetime | None = None
    """When it was made."""
    creator: str = ""
    """The caller who made it."""
    expire_time: datetime.datetime | None = None
    """When it stops working. Unset: never."""
    revoke_time: datetime.datetime | None = None
    """When it was revoked, if it was."""
    usage: Quota | None = None
    """What its sessions add up to now. Only GetCaller and ListTokens give this."""
    may_thin_snapshots: bool = False
    """For an agent, whether its sessions may take fewer snapshots than the defaults do."""
    scope: Scope | None = None
    """For a scoped token, all that it may do. It has the name and role of the token that
    made it, and shows no quota or ceiling."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scope:
    """What a scoped token may do, beside GetCaller."""

    session: str = ""
    """The session. In a request, its name or id; otherwise its id."""
    guest: bool = False
    """GetSession, and every call of CommandService, FileService and PortService. Its secret
    can also sign a FileSignature."""
    all_ports: bool = False
    """PortService.Connect, to any port."""
    port: int = 0
    """PortService.Connect, to this port."""
    program: str = ""
    """Exec of the program at this absolute path, with arguments and a timeout, and no other
    setting."""
    file: FileSignature | None = None
    """Not valid in a request: the file of a FileSignature, which has no `digest` here."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class FileSignature:
    """Permission to read or to write one file, which the holder of a scoped token with
    `guest` makes with no call. A call carries it in place of a secret, as "snapvm_signed_"
    and then this message in base64url with no padding. The daemon finds the session by the
    digest, and GetCaller tells it."""

    path: str = ""
    """As in GuestPath. Empty, with `write`: any file."""
    user: str = ""
    """A user, with no group. Empty: any user, as whom the file is read or written."""
    write: bool = False
    """Allows WriteFile, with no `mode`. Otherwise it allows ReadFile and StatFile. Both
    allow GetSession, which then gives only the id, the state and the label "e2b.user"."""
    expiry: int | None = None
    """When it stops working, in seconds since 1970. In any case it stops with its signer,
    and 24 hours after that was last issued."""
    digest: bytes = b""
    """The SHA-256 of "PATH:read:USER:SECRET", or the same with "write", and then ":EXPIRY"
    if set."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Quota:
    """Sums over sessions that are not removed, paused ones too. In a request, 0 is the
    default."""

    sessions: int = 0
    """Their number. Default: 64."""
    memory_bytes: int = 0
    """Their memory. Default: 64 GiB."""
    disk_bytes: int = 0
    """The size of their disks. Default: 1 TiB."""
    cpus: int = 0
    """Their processors. Default: 128."""
    stored_bytes: int = 0
    """For an agent, what its sessions' snapshots and records take in the store, those of
    removed sessions too. Default: a quarter of the room that the store has."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class IssuedToken:
    """A token with its secret."""

    token: Token | None = None
    """The token."""
    secret: str = ""
    """What calls carry. The daemon keeps only a hash of it."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CreateTokenRequest:
    """See TokenService.CreateToken."""

    name: str = ""
    """Its name."""
    role: Role = dataclasses.field(default_factory=lambda: Role.UNSPECIFIED)
    """Its role."""
    quota: Quota | None = None
    """Its quota, for an agent or an auditor."""
    ceiling: Policy | None = None
    """Its ceiling, for an agent."""
    lifetime: datetime.timedelta | None = None
    """How long it works: from 1 second to 10 years. Unset: until it is revoked."""
    may_thin_snapshots: bool = False
    """For an agent, as in Token."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class UpdateTokenRequest:
    """See TokenService.UpdateToken."""

    name: str = ""
    """The token's name."""
    quota: Quota | None = None
    """The limits to change. Those that are 0 stay. One may be lower than the token's
    present use."""
    may_thin_snapshots: bool | None = None
    """As in Token. Unset: it stays."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RotateTokenRequest:
    """See TokenService.RotateToken."""

    name: str = ""
    """The token's name."""
    lifetime: datetime.timedelta | None = None
    """How long it works from now. Unset: its expiry stays."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RevokeTokenRequest:
    """See TokenService.RevokeToken."""

    name: str = ""
    """The token's name. One that is revoked already stays so."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListTokensRequest:
    """See TokenService.ListTokens."""

    page_size: int = 0
    """At most this many."""
    page_token: str = ""
    """From the previous page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ListTokensResponse:
    """See TokenService.ListTokens."""

    tokens: list[Token] = dataclasses.field(default_factory=list)
    """One page of tokens."""
    next_page_token: str = ""
    """Asks for the next page."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class GetCallerRequest:
    """See TokenService.GetCaller."""

    without_usage: bool = False
    """Leaves out `usage`, which takes a look at each session, and may wait 5 seconds for a
    count."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class CreateScopedTokenRequest:
    """See TokenService.CreateScopedToken."""

    scope: Scope | None = None
    """What it may do."""
    lifetime: datetime.timedelta | None = None
    """How long it works: from 1 second to 7 days. Unset: as long as the session lasts."""
    published: bool = False
    """Makes its secret "snapvm_public_" and then the session's id, so that whoever knows
    the id has it. It needs a `lifetime` and a scope of ports alone, and replaces the
    session's earlier one."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TranscriptItem:
    """One thing that was said. The guest or the model chose its strings, which may have any
    character."""

    class Kind(enum.StrEnum):
        """What it is."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        SYSTEM = "SYSTEM"
        """A system prompt, or a developer's message."""
        TOOL_DEFINITION = "TOOL_DEFINITION"
        """A tool that the model was offered. `text` is its definition, in JSON."""
        PROMPT = "PROMPT"
        """Text in the user's role."""
        ANSWER = "ANSWER"
        """Text in the model's role."""
        THINKING = "THINKING"
        """The model's reasoning, or a summary of it."""
        TOOL_CALL = "TOOL_CALL"
        """`text` has "NAME: VALUE" for each argument, with no escapes, or else the input as it
        came."""
        TOOL_RESULT = "TOOL_RESULT"
        """What a tool gave back."""
        ATTACHMENT = "ATTACHMENT"
        """An image, a file or encrypted data. `text` has its size and hash, and it is not
        kept."""
        ERROR = "ERROR"
        """The server reported an error."""
        GAP = "GAP"
        """Something is missing, or was not understood. The first line of `text` says what. The
        start of the raw text may follow."""

    class Source(enum.StrEnum):
        """Where the host saw it."""

        UNSPECIFIED = "UNSPECIFIED"
        """Not known to this client."""
        REQUEST = "REQUEST"
        """In a request, after the last of the model's messages."""
        CONTEXT = "CONTEXT"
        """Earlier in a request, and not yet on this session's record: a system prompt, a tool,
        or history. Only the guest says that the model ever wrote it."""
        MODEL = "MODEL"
        """In the server's answer."""

    kind: TranscriptItem.Kind = dataclasses.field(default_factory=lambda: TranscriptItem.Kind.UNSPECIFIED)
    """What it is."""
    source: TranscriptItem.Source = dataclasses.field(default_factory=lambda: TranscriptItem.Source.UNSPECIFIED)
    """Where the host saw it."""
    name: str = ""
    """The name of the tool, or the type of the attachment: at most 256 bytes."""
    call_id: str = ""
    """What joins a TOOL_RESULT to its TOOL_CALL: at most 256 bytes."""
    text: str = ""
    """At most 3 MiB. The value of a secret reads "<value of secret NAME>"."""
    omitted_bytes: int = 0
    """How many bytes were cut from the end of `text`."""
    failed: bool = False
    """For TOOL_RESULT, whether the tool is said to have failed."""
    hash: bytes = b""
    """16 bytes that stand for all of it but `source`, by which it is known when a request
    repeats it."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelCall:
    """One request to a model, and how it was answered."""

    model: str = ""
    """As the answer names it, or else the request."""
    status: int = 0
    """The HTTP status. 0 if no answer came."""
    stop_reason: str = ""
    """Why the model stopped, in its API's word."""
    input_tokens: int = 0
    """All that it read, from a cache or not."""
    cached_input_tokens: int = 0
    """Those of them that came from a cache."""
    output_tokens: int = 0
    """All that it wrote."""
    repeated_items: int = 0
    """How many items of the request were on record already, and so are left out."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TranscriptPart:
    """What one request and its answer add to a transcript. This is a stored format."""

    request: list[TranscriptItem] = dataclasses.field(default_factory=list)
    """From the request, in its order."""
    answer: list[TranscriptItem] = dataclasses.field(default_factory=list)
    """From the answer, in its order."""
    call: ModelCall | None = None
    """The call."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TranscriptStep:
    """What was said during one step."""

    step: Step | None = None
    """The step."""
    items: list[TranscriptItem] = dataclasses.field(default_factory=list)
    """The requests that began or joined it, and the answers that ended during it, in the
    order in which the answers ended."""
    calls: list[ModelCall] = dataclasses.field(default_factory=list)
    """One for each of those answers."""
    undone_by: int | None = None
    """For TURN and MARK: the REWIND step that took the session back to before it, if it
    still is."""
    last_snapshot: str = ""
    """For a TURN that has ended: the id of its `snapshot` or, if it has none, of the last
    that was taken while it ran. Empty if there was none."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadTranscriptRequest:
    """See TranscriptService.ReadTranscript."""

    session: str = ""
    """The session."""
    first_step: int = 0
    """Only this step and later ones."""
    last_step: int | None = None
    """Only this step and earlier ones."""
    max_text_bytes: int = 0
    """Cuts each item's `text` to this. 0: gives all that is on record."""
    last_sequence: int = 0
    """Reads the record as it was after the event with this `sequence`. 0: as it is."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadTranscriptResponse:
    """See TranscriptService.ReadTranscript."""

    step: TranscriptStep | None = None
    """The next step or, if its `step` is unset, further items and calls of the one
    before."""


class ApprovalService:
    """The requests that wait, in the sessions that the caller sees. Those that have ended
    are in their session's record."""

    ListApprovals = _method.UnaryMethod("ApprovalService", "ListApprovals", ListApprovalsRequest, ListApprovalsResponse)
    """Lists the requests that wait, oldest first."""

    WatchApprovals = _method.ServerStreamMethod("ApprovalService", "WatchApprovals", WatchApprovalsRequest, WatchApprovalsResponse)
    """Sends the requests that wait, then `caught_up`, and from then on each request when it
    is made and when it ends. ABORTED if the caller falls more than 4,096 of those
    behind."""

    DecideApproval = _method.UnaryMethod("ApprovalService", "DecideApproval", DecideApprovalRequest, Approval)
    """Approves or rejects a request, and returns it once that is on record.
    APPROVAL_NOT_FOUND if it has ended."""


class SnapshotService:
    """The graph of snapshots."""

    CreateSnapshot = _method.UnaryMethod("SnapshotService", "CreateSnapshot", CreateSnapshotRequest, Snapshot)
    """Takes a snapshot of a session and keeps it from collection. A session without a VM is
    not woken: its latest snapshot is the one kept."""

    GetSnapshot = _method.UnaryMethod("SnapshotService", "GetSnapshot", GetSnapshotRequest, Snapshot)
    """Describes a snapshot. For a session, that is its latest; none is taken."""

    ListSnapshots = _method.UnaryMethod("SnapshotService", "ListSnapshots", ListSnapshotsRequest, ListSnapshotsResponse)
    """Lists snapshots, oldest first."""

    DeleteSnapshot = _method.UnaryMethod("SnapshotService", "DeleteSnapshot", DeleteSnapshotRequest, DeleteSnapshotResponse)
    """Removes a snapshot and frees its names. Those that descend from it are unharmed. An
    agent cannot remove evidence: its call only frees the names and clears `kept`."""


class FileService:
    """Reads and changes a guest's files, through its agent. Failures have the FILE_
    reasons. Whatever comes back was chosen by the guest: do not trust a name or a link in
    it."""

    StatFile = _method.UnaryMethod("FileService", "StatFile", StatFileRequest, FileInfo)
    """Describes a file."""

    ListFiles = _method.UnaryMethod("FileService", "ListFiles", ListFilesRequest, ListFilesResponse)
    """Lists a directory, in the byte order of its names."""

    ReadFile = _method.ServerStreamMethod("FileService", "ReadFile", ReadFileRequest, ReadFileResponse)
    """Reads a file of any size, following links."""

    WriteFile = _method.ClientStreamMethod("FileService", "WriteFile", WriteFileRequest, FileChange)
    """Writes a file, following links and making its parents, as a step. The file changes at
    once, after `finish`; a stream that ends without it fails and leaves the old content."""

    MakeDirectory = _method.UnaryMethod("FileService", "MakeDirectory", MakeDirectoryRequest, FileChange)
    """Makes a directory and its parents, as a step. It may exist already."""

    MoveFile = _method.UnaryMethod("FileService", "MoveFile", MoveFileRequest, FileChange)
    """Renames a file or a directory, making the new name's parents, as a step."""

    RemoveFile = _method.UnaryMethod("FileService", "RemoveFile", RemoveFileRequest, FileChange)
    """Removes a file, a link or a directory, as a step."""

    CopyIn = _method.ClientStreamMethod("FileService", "CopyIn", CopyInRequest, FileChange)
    """Copies a tree into the guest, as a step. Each file appears whole or not at all.
    Modes, links and times are kept; what is made belongs to the user."""

    CopyOut = _method.ServerStreamMethod("FileService", "CopyOut", CopyOutRequest, TreeChunk)
    """Copies a file or a tree out of the guest."""

    WatchFiles = _method.ServerStreamMethod("FileService", "WatchFiles", WatchFilesRequest, WatchFilesResponse)
    """Reports changes in a directory until the client cancels, or the directory goes. The
    first message has no events, and says that the watch is in place. It keeps the session
    awake, and fails if the session is paused or rewound."""


class ImageService:
    """Makes and keeps images. An admin's are shared. An agent's are private to its token,
    and are called TOKEN/NAME; the agent itself may say NAME, which then hides a shared
    image of that name."""

    ImportImage = _method.ClientStreamMethod("ImageService", "ImportImage", ImportImageRequest, ImportImageResponse)
    """Makes an image from an archive, which is untrusted. The client sends `start`, the
    kernel, the archive and `finish`, and closes its side; then it reads progress, and last
    the image. On failure nothing is left."""

    CommitImage = _method.UnaryMethod("ImageService", "CommitImage", CommitImageRequest, Image)
    """Makes an image of a snapshot's live files, and nothing else of it. DISK_NOT_SYNCED if
    the guest had not synced them. If `with_memory`, the image is the whole snapshot: a
    session of its size starts with its processes alive, and one of another size boots its
    disk."""

    BuildImage = _method.ClientStreamMethod("ImageService", "BuildImage", BuildImageRequest, BuildImageResponse)
    """Makes an image from a Dockerfile, in a session of the image "snapvm-builder" that
    belongs to the caller and is removed afterwards. The client sends `start`, the context
    and `finish`, and closes its side; then it reads output and progress, and last the
    image. BUILD_FAILED leaves no image."""

    RenameImage = _method.UnaryMethod("ImageService", "RenameImage", RenameImageRequest, Image)
    """Gives an image another name, in one step."""

    GetImage = _method.UnaryMethod("ImageService", "GetImage", GetImageRequest, Image)
    """Describes an image."""

    ListImages = _method.UnaryMethod("ImageService", "ListImages", ListImagesRequest, ListImagesResponse)
    """Lists images by name: for an agent, those that it may start."""

    DeleteImage = _method.UnaryMethod("ImageService", "DeleteImage", DeleteImageRequest, DeleteImageResponse)
    """Removes an image. Sessions and snapshots that came from it are unharmed."""


class AuditService:
    """Signed records, and the bundles in which they travel."""

    GetSigningKey = _method.UnaryMethod("AuditService", "GetSigningKey", GetSigningKeyRequest, SigningKey)
    """Tells the key with which this daemon signs."""

    VerifyRecord = _method.UnaryMethod("AuditService", "VerifyRecord", VerifyRecordRequest, Verification)
    """Checks a session's record, and its ancestors' up to each fork. What it finds is no
    error."""

    ListDaemonEvents = _method.UnaryMethod("AuditService", "ListDaemonEvents", ListDaemonEventsRequest, ListDaemonEventsResponse)
    """Lists the daemon's own record, oldest first: tokens, purges, imports, holds and
    backups."""

    ExportBundle = _method.ServerStreamMethod("AuditService", "ExportBundle", ExportBundleRequest, ExportBundleResponse)
    """Streams a bundle of a session as it stands. It takes no snapshot, and wakes
    nothing."""

    ImportBundle = _method.ClientStreamMethod("AuditService", "ImportBundle", ImportBundleRequest, ImportBundleResponse)
    """Verifies a bundle and adds its sessions, as IMPORTED: all, or nothing. It never
    changes history that is here already, so it is safe to repeat. SNAPSHOT_NOT_FOUND if the
    bundle leaves out an image that is not here."""


class CommandService:
    """Runs and follows commands. A command belongs to the session and not to a call: it and
    its output outlive a dropped client, a pause and a fork."""

    Exec = _method.ServerStreamMethod("CommandService", "Exec", ExecRequest, CommandUpdate)
    """Runs a command as a step. Sends `started`, then the output, then `ended` once the
    step's snapshot is durable. A slow reader slows the command down, and loses nothing.
    With `detach`, the step ends once the command has started, and `started` is the only
    message."""

    Attach = _method.ServerStreamMethod("CommandService", "Attach", AttachRequest, CommandUpdate)
    """Follows a command, running or ended, from an offset in its output. Sends what Exec
    does."""

    WriteInput = _method.UnaryMethod("CommandService", "WriteInput", WriteInputRequest, WriteInputResponse)
    """Passes standard input to a command. Returns once the guest has taken it."""

    ResizeTerminal = _method.UnaryMethod("CommandService", "ResizeTerminal", ResizeTerminalRequest, ResizeTerminalResponse)
    """Changes the size of a command's terminal."""

    SignalCommand = _method.UnaryMethod("CommandService", "SignalCommand", SignalCommandRequest, SignalCommandResponse)
    """Sends a signal to a command, as a step."""

    ListCommands = _method.UnaryMethod("CommandService", "ListCommands", ListCommandsRequest, ListCommandsResponse)
    """Lists running commands, and the latest 16 that ended with no client waiting, oldest
    first. Does not wake the session."""


class DaemonService:
    """Reports on the daemon."""

    GetDaemon = _method.UnaryMethod("DaemonService", "GetDaemon", GetDaemonRequest, Daemon)
    """Describes the daemon, and checks its host."""

    GetStats = _method.UnaryMethod("DaemonService", "GetStats", GetStatsRequest, Stats)
    """Measures the store."""


class DiskService:
    """Reads the file system of any snapshot, with no VM and no help from the guest.
    Whatever comes back was chosen by the guest: do not trust a name, a link or a line in
    it. A path is at most 4,095 bytes with no NUL, and starts at the guest's root whether or
    not it begins with '/'. Links in it lead to the same disk. Failures have the FILE_
    reasons, DISK_UNREADABLE, DISK_NOT_SYNCED, or LIMIT_EXCEEDED."""

    ReadDiskFile = _method.ServerStreamMethod("DiskService", "ReadDiskFile", ReadDiskFileRequest, ReadDiskFileResponse)
    """Reads a regular file, following links."""

    ListDiskFiles = _method.ServerStreamMethod("DiskService", "ListDiskFiles", ListDiskFilesRequest, ListDiskFilesResponse)
    """Lists a directory, or describes one file of another kind."""

    DiffDisks = _method.ServerStreamMethod("DiskService", "DiffDisks", DiffDisksRequest, DiffDisksResponse)
    """Compares two disks. Times and inode numbers are not compared, and never relied on."""

    ListPathChanges = _method.ServerStreamMethod("DiskService", "ListPathChanges", ListPathChangesRequest, ListPathChangesResponse)
    """Tells when a file, or anything under a directory, changed in a session. Oldest
    first."""


class HoldService:
    """Keeping evidence for as long as it is needed. Each change goes into the daemon's own
    record."""

    PlaceHold = _method.UnaryMethod("HoldService", "PlaceHold", PlaceHoldRequest, Hold)
    """Holds a session in any state. If the caller holds it already, that hold gets the new
    reason."""

    ReleaseHold = _method.UnaryMethod("HoldService", "ReleaseHold", ReleaseHoldRequest, ReleaseHoldResponse)
    """Ends one hold on a session. If there is no such hold, it does nothing."""

    ListHolds = _method.UnaryMethod("HoldService", "ListHolds", ListHoldsRequest, ListHoldsResponse)
    """Lists holds, by the ids of their sessions."""


class SessionService:
    """The life cycle and the history of sessions. Whatever a call returns is durable by
    then. Calls on different sessions do not wait for one another."""

    CreateSession = _method.UnaryMethod("SessionService", "CreateSession", CreateSessionRequest, Session)
    """Makes a running session, as a fork of the image's booted snapshot. The first session
    of each image and machine size pays for the boot. On failure nothing is left."""

    GetSession = _method.UnaryMethod("SessionService", "GetSession", GetSessionRequest, Session)
    """Describes a session, without waking it."""

    ListSessions = _method.UnaryMethod("SessionService", "ListSessions", ListSessionsRequest, ListSessionsResponse)
    """Lists sessions by name."""

    UpdateSession = _method.UnaryMethod("SessionService", "UpdateSession", UpdateSessionRequest, Session)
    """Changes a session's settings, labels or size, as a step. Only a larger disk wakes
    it."""

    PauseSession = _method.UnaryMethod("SessionService", "PauseSession", PauseSessionRequest, Session)
    """Takes a snapshot and frees the VM. The session stays paused until it is resumed.
    Commands go on after that; calls in progress fail with SESSION_PAUSED. If the snapshot
    cannot be stored, the session keeps running. Pausing a paused session only stops it from
    waking by itself."""

    ResumeSession = _method.UnaryMethod("SessionService", "ResumeSession", ResumeSessionRequest, Session)
    """Starts a paused or failed session from its latest snapshot. A running one is left as
    it is. It also ends `turns_held`, unless the session was paused by request or has
    failed."""

    ForkSession = _method.UnaryMethod("SessionService", "ForkSession", ForkSessionRequest, ForkSessionResponse)
    """Makes running copies of a snapshot: all that were asked for, or none."""

    RewindSession = _method.UnaryMethod("SessionService", "RewindSession", RewindSessionRequest, RewindSessionResponse)
    """Puts a session back to a snapshot and runs it, as a new step. A running session's
    present state is saved first, as that step's `snapshot_before`. On failure the session
    is as it was."""

    RestoreFiles = _method.UnaryMethod("SessionService", "RestoreFiles", RestoreFilesRequest, RestoreFilesResponse)
    """Puts the files under one path back to those of a snapshot, as a step. Processes go
    on. The present state is saved first, as that step's `snapshot_before`."""

    DeleteSession = _method.UnaryMethod("SessionService", "DeleteSession", DeleteSessionRequest, DeleteSessionResponse)
    """Ends a session, from any state, and frees its name. A running one gets a last
    snapshot if it can. Its forks and its snapshots stay. One that is `released` is not this
    daemon's to end, and becomes IMPORTED."""

    PurgeSession = _method.UnaryMethod("SessionService", "PurgeSession", PurgeSessionRequest, PurgeSessionResponse)
    """Erases a removed or imported session's record and snapshots, and says so in the
    daemon's own record."""

    GetStep = _method.UnaryMethod("SessionService", "GetStep", GetStepRequest, Step)
    """Describes one step."""

    ListSteps = _method.UnaryMethod("SessionService", "ListSteps", ListStepsRequest, ListStepsResponse)
    """Lists a session's steps by number."""

    ListEvents = _method.UnaryMethod("SessionService", "ListEvents", ListEventsRequest, ListEventsResponse)
    """Lists a session's log, oldest first, and can wait for more."""


class InspectionService:
    """Looking around in a snapshot that runs."""

    OpenCopy = _method.ClientStreamMethod("InspectionService", "OpenCopy", OpenCopyRequest, OpenCopyResponse)
    """Starts a copy of a snapshot, with its processes alive and no network, and answers
    once. The copy is a session that belongs to the caller and is found by its id alone. It
    runs commands and serves files and ports; what would keep its state fails with
    SESSION_READ_ONLY. It exists for as long as the stream does. When the client closes its
    side, the copy is ended and its record erased before the call returns."""


class LeaseService:
    """A lease has an id that its client makes up, of the form of a name, and belongs to the
    caller. A lease that nobody has held for the daemon's --lease-grace ends, and its
    sessions are removed. That time starts again whenever the daemon does."""

    HoldLease = _method.ServerStreamMethod("LeaseService", "HoldLease", HoldLeaseRequest, HoldLeaseResponse)
    """Holds a lease for as long as the call lasts. Sends one message once it is held. A
    client calls again whenever the call breaks."""

    SetLease = _method.UnaryMethod("LeaseService", "SetLease", SetLeaseRequest, SetLeaseResponse)
    """Puts a session on a lease, or takes it off. It is no step, and does not wake the
    session."""


class PolicyService:
    """Policies. None of these calls wakes a session."""

    GetPolicy = _method.UnaryMethod("PolicyService", "GetPolicy", GetPolicyRequest, GetPolicyResponse)
    """Gives a session's present policy."""

    SetPolicy = _method.UnaryMethod("PolicyService", "SetPolicy", SetPolicyRequest, SetPolicyResponse)
    """Changes a session's policy, as a step. Returns once the connections that it no longer
    allows are cut. POLICY_TOO_WIDE if an agent would widen it, or anyone would take it past
    the ceiling of the session's owner."""

    SuggestPolicy = _method.UnaryMethod("PolicyService", "SuggestPolicy", SuggestPolicyRequest, SuggestPolicyResponse)
    """Drafts the least policy for what a session's record says that it did. Changes
    nothing."""


class PortService:
    """Reaches servers in a guest through the API, with no network."""

    Connect = _method.ClientStreamMethod("PortService", "Connect", ConnectRequest, ConnectResponse)
    """Carries one TCP connection to a port on the guest's loopback address. The client
    sends `start` and gets `connected`. Each side then sends data; the client ends its
    direction by closing its side of the stream. The call returns when both directions have
    ended, and is cancelled if the connection breaks, as it does on a pause. An open
    connection keeps the session awake."""


class StoreService:
    """Collecting, checking and copying the store. Sessions work meanwhile. Each call ends
    with its result, and can be cancelled at any point before that with no harm."""

    CollectGarbage = _method.ServerStreamMethod("StoreService", "CollectGarbage", CollectGarbageRequest, CollectGarbageResponse)
    """Expires the automatic snapshots that are due, deletes the pages that nothing needs,
    and gives their room back to the volume. STORE_DAMAGED, with nothing deleted, if
    something that is to be kept is missing. A second call waits for the first."""

    CheckStore = _method.ServerStreamMethod("StoreService", "CheckStore", CheckStoreRequest, CheckStoreResponse)
    """Checks the store as it is at the start of the call. What it finds is no error."""

    BackUpStore = _method.ServerStreamMethod("StoreService", "BackUpStore", BackUpStoreRequest, BackUpStoreResponse)
    """Streams the files of a home that has all that was acknowledged before the call. They
    hold every guest's memory, and the key that signs records."""


class RemoteService:
    """Remotes, and transfers to and from them. A `remote` field may be empty if the daemon
    has only one. Every call is safe to repeat, and a transfer that is repeated goes on
    where it broke off."""

    AddRemote = _method.UnaryMethod("RemoteService", "AddRemote", AddRemoteRequest, Remote)
    """Makes a bucket known under a name, after trying its address, its credentials, its key
    and its conditional writes. A place that is empty is set up. For a name that is known,
    and the same bucket, it replaces the address and the credentials."""

    ListRemotes = _method.UnaryMethod("RemoteService", "ListRemotes", ListRemotesRequest, ListRemotesResponse)
    """Lists the remotes by name. It does not reach them."""

    DeleteRemote = _method.UnaryMethod("RemoteService", "DeleteRemote", DeleteRemoteRequest, DeleteRemoteResponse)
    """Forgets a remote and its secrets. The bucket is not changed."""

    ListRemoteItems = _method.UnaryMethod("RemoteService", "ListRemoteItems", ListRemoteItemsRequest, ListRemoteItemsResponse)
    """Lists what a remote holds: its images, and then its sessions."""

    Push = _method.ServerStreamMethod("RemoteService", "Push", PushRequest, PushResponse)
    """Sends what the remote lacks. It takes no snapshot, and wakes nothing. A session that
    was paused by PauseSession is also released."""

    Pull = _method.ServerStreamMethod("RemoteService", "Pull", PullRequest, PullResponse)
    """Fetches and verifies records. Pages follow in the background, and whenever they are
    needed."""


class ReplayService:
    """Works from the record alone, so also for a session that is paused, removed or
    imported. Neither call wakes or changes the session."""

    ReadRecording = _method.ServerStreamMethod("ReplayService", "ReadRecording", ReadRecordingRequest, RecordingPart)
    """Reads steps with their commands' input and output, as far as they have come."""

    Replay = _method.ServerStreamMethod("ReplayService", "Replay", ReplayRequest, ReplayResponse)
    """Runs steps again, in throw-away copies with no network, and compares them with the
    record. Inspected requests get the answers that are on record. Sends one message for
    each step, in order, and then the summary."""


class SecretService:
    """Secrets. No call gives a value back. Each change goes into the daemon's own record,
    and holds for the next request of every session. Policy.secrets says which sessions may
    use which."""

    SetSecret = _method.UnaryMethod("SecretService", "SetSecret", SetSecretRequest, Secret)
    """Makes a secret, or gives one a new value. A daemon keeps at most 1,024."""

    DeleteSecret = _method.UnaryMethod("SecretService", "DeleteSecret", DeleteSecretRequest, DeleteSecretResponse)
    """Forgets a secret. The policies that name it stay as they are."""

    ListSecrets = _method.UnaryMethod("SecretService", "ListSecrets", ListSecretsRequest, ListSecretsResponse)
    """Lists secrets by name. An agent sees those that its ceiling names."""


class TokenService:
    """Issues and withdraws tokens. A call carries one in its metadata, as "authorization:
    Bearer SECRET". A call on the daemon's Unix socket may carry none, and is then the admin
    "local". On the TCP port, a call whose token is not in force gets UNAUTHENTICATED with
    no reason beside it."""

    CreateToken = _method.UnaryMethod("TokenService", "CreateToken", CreateTokenRequest, IssuedToken)
    """Makes a token. Its secret is in this answer and nowhere else, so a retry is
    NAME_IN_USE."""

    UpdateToken = _method.UnaryMethod("TokenService", "UpdateToken", UpdateTokenRequest, Token)
    """Changes a token's quota, or whether it may thin its snapshots. It holds from the next
    call on."""

    RotateToken = _method.UnaryMethod("TokenService", "RotateToken", RotateTokenRequest, IssuedToken)
    """Gives a token a new secret. The old one stops working, and its calls in progress are
    cancelled."""

    RevokeToken = _method.UnaryMethod("TokenService", "RevokeToken", RevokeTokenRequest, Token)
    """Ends a token for good, and cancels its calls in progress. Its sessions stay, for
    admins."""

    ListTokens = _method.UnaryMethod("TokenService", "ListTokens", ListTokensRequest, ListTokensResponse)
    """Lists tokens by name, revoked ones too."""

    GetCaller = _method.UnaryMethod("TokenService", "GetCaller", GetCallerRequest, Token)
    """Describes the caller's own token."""

    CreateScopedToken = _method.UnaryMethod("TokenService", "CreateScopedToken", CreateScopedTokenRequest, IssuedToken)
    """Makes a token that can do a part of what the caller can, in one session. Records show
    its calls as the caller's. It ends with the session, and when the caller's own secret
    does. A scoped token can make no other."""


class TranscriptService:
    """Reads what the host saw of the requests that `Policy.turns` names, and of their
    answers."""

    ReadTranscript = _method.ServerStreamMethod("TranscriptService", "ReadTranscript", ReadTranscriptRequest, ReadTranscriptResponse)
    """Gives a session's TURN, MARK, REWIND and RESTORE_FILES steps, and any other step that
    has items, oldest first. It needs no VM."""
