"""The command snapvm-interpreter. It starts for every cell, so it imports not even `os`."""

import _socket
import posix
import sys
import time

from . import wire

USAGE = """\
usage: snapvm-interpreter run CONTEXT [CODE]...  runs the CODEs, joined, or else stdin
       snapvm-interpreter list
       snapvm-interpreter create LANGUAGE [DIRECTORY]
       snapvm-interpreter restart CONTEXT
       snapvm-interpreter remove CONTEXT
       snapvm-interpreter start                  waits until the context "python" is ready
"""

# A sandbox's traffic token may run this program with any arguments, but can set no variable.
RUN_VARIABLE = b"SNAPVM_RUN_CODE"
START_TIMEOUT_SECONDS = 60
SERVER_LOG = f"/dev/shm/snapvm-interpreter-{posix.geteuid()}.log"

RESTARTED = (
    f'{wire.RECORD_SEPARATOR}{{"type":"error","name":"ContextRestarting",'
    '"value":"The context was restarted or removed","traceback":""}\n'
)


def main(arguments: list[str]) -> None:
    try:
        status = _call(arguments)
    except OSError as error:
        status = _fail(wire.FAILED, f"cannot reach the interpreter: {error}\n")
    except KeyboardInterrupt:
        status = 130
    posix._exit(status)


def _call(arguments: list[str]) -> int:
    words = [word.encode(sys.getfilesystemencoding(), "surrogateescape") for word in arguments]
    environment = dict(posix.environ)
    may_run = environment.pop(RUN_VARIABLE, None) == b"1"
    code: bytes | None
    match words:
        case [b"run", context, *pieces]:
            if not may_run:
                return _fail(wire.BAD_REQUEST, f"run needs {RUN_VARIABLE.decode()}=1\n")
            words, code = [b"run", context], b"".join(pieces) if pieces else sys.stdin.buffer.read()
        case [b"start"]:
            words, code = [b"run", b"python"], b""
        case [b"list"] | [b"create" | b"restart" | b"remove", _] | [b"create", _, _]:
            code = None
        case _:
            return _fail(wire.BAD_REQUEST, USAGE)

    server = _connect()
    outputs = b"".join(fd.to_bytes(4, sys.byteorder) for fd in (1, 2))
    server.sendmsg([b"\0"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, outputs)])
    wire.send(server, words)
    if code is not None:
        try:  # noqa: SIM105, since contextlib is slow to import.
            wire.send(server, [code, *(b"=".join(entry) for entry in environment.items())])
        except ConnectionError:
            pass  # It has refused, and its answer is waiting.
    status = _wait(server)
    if status is not None:
        return status
    if not code:
        return _fail(wire.FAILED, f"the interpreter has died: {_end_of_log()}")
    posix.write(1, RESTARTED.encode())
    return wire.FAILED


def _wait(server: _socket.socket) -> int | None:
    while True:
        try:
            answer = server.recv(1)
            return answer[0] if answer else None
        except KeyboardInterrupt:
            # That interrupts the cell. Staying puts its traceback on this command's record.
            server.shutdown(_socket.SHUT_WR)
        except ConnectionError:
            return None


def _connect() -> _socket.socket:
    server = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    if server.connect_ex(wire.ADDRESS) != 0:
        child = _start_server()
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while server.connect_ex(wire.ADDRESS) != 0:
            end = posix.waitid(posix.P_PID, child, posix.WEXITED | posix.WNOHANG | posix.WNOWAIT)
            if (end and end.si_status != 0) or time.monotonic() > deadline:
                raise OSError(f"it does not start: {_end_of_log()}")
            time.sleep(0.1)
    if not wire.is_same_user(server):
        raise PermissionError("another user has its address")
    return server


def _start_server() -> int:
    """Of several that are started at once, the first to take the address stays."""
    flags = posix.O_WRONLY | posix.O_CREAT | posix.O_APPEND | posix.O_NOFOLLOW
    environment = {name: value for name, value in posix.environ.items() if name != RUN_VARIABLE}
    posix.chdir("/")
    return posix.posix_spawn(
        sys.executable,
        [sys.executable, "-m", "snapvm_interpreter.server"],
        environment,
        file_actions=[
            (posix.POSIX_SPAWN_OPEN, 0, "/dev/null", posix.O_RDONLY, 0),
            (posix.POSIX_SPAWN_OPEN, 1, "/dev/null", posix.O_WRONLY, 0),
            (posix.POSIX_SPAWN_OPEN, 2, SERVER_LOG, flags, 0o600),
        ],
        setsid=True,
    )


def _end_of_log() -> str:
    try:
        with open(SERVER_LOG, errors="replace") as log:
            return log.read()[-300:]
    except OSError as error:
        return str(error)


def _fail(status: int, message: str) -> int:
    posix.write(2, message.encode(errors="replace"))
    return status
