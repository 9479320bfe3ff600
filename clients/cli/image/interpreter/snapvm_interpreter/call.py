"""A client that waits, and its stdout and stderr."""

import contextlib
import json
import os
import socket
import time
from typing import Any

from . import wire

STDOUT = 0
STDERR = 1


class Call:
    def __init__(self, connection: socket.socket, outputs: list[int]) -> None:
        self.connection = connection
        self.outputs = outputs
        self.failed = False

    def write(self, stream: int, data: bytes) -> None:
        rest = memoryview(data)
        with contextlib.suppress(BrokenPipeError):
            while rest:
                rest = rest[os.write(self.outputs[stream], rest) :]

    def print(self, stream: int, text: str) -> None:
        """What a cell has printed. It goes out as it is, unless it could pass for a record."""
        if stream == STDOUT and wire.RECORD_SEPARATOR in text:
            self.record({"type": "stdout", "text": text, "timestamp": time.time_ns()})
        else:
            self.write(stream, text.encode(errors="replace"))

    def record(self, fields: dict[str, Any]) -> None:
        line = json.dumps(fields, separators=(",", ":"))
        self.write(STDOUT, f"{wire.RECORD_SEPARATOR}{line}\n".encode())

    def error(self, name: str, value: str, traceback: str = "") -> None:
        """Only a cell's first error is reported."""
        if not self.failed:
            self.record({"type": "error", "name": name, "value": value, "traceback": traceback})
        self.failed = True

    def finish(self, status: int) -> None:
        with contextlib.suppress(OSError):
            self.connection.send(bytes([status]))
        self.close()

    def close(self) -> None:
        self.connection.close()
        while self.outputs:
            os.close(self.outputs.pop())
