"""What the client and the server agree on. It imports only what is built into Python.

The client sends one byte with its stdout and stderr attached, then its arguments, and for a cell
then the code and the environment. The answer is one byte: the status to exit with.
"""

import _socket
import marshal
import posix
import sys

# An abstract address, which nothing that cleans /tmp or /run can remove.
ADDRESS = f"\0snapvm-interpreter-{posix.geteuid()}"

# Exit statuses. clients/gateway/e2b/interpreter/program.h has them too.
OK = 0
FAILED = 1
BAD_REQUEST = 2
NO_SUCH_CONTEXT = 3
TOO_MANY = 4

# Among a cell's stdout, this begins a line of JSON, as in RFC 7464.
RECORD_SEPARATOR = "\x1e"


def is_same_user(peer: _socket.socket) -> bool:
    """An abstract address has no permissions, so both ends ask this."""
    credentials = peer.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    return int.from_bytes(credentials[4:8], sys.byteorder) == posix.geteuid()


def send(peer: _socket.socket, parts: list[bytes]) -> None:
    data = marshal.dumps(parts)
    peer.sendall(len(data).to_bytes(4, "big") + data)


def receive(peer: _socket.socket) -> list[bytes]:
    parts: list[bytes] = marshal.loads(_read(peer, int.from_bytes(_read(peer, 4), "big")))
    return parts


def _read(peer: _socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        piece = peer.recv(min(size - len(data), 1 << 18))
        if not piece:
            raise ConnectionResetError("the client has gone")
        data += piece
    return data
