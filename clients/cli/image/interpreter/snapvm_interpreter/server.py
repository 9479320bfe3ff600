"""Keeps the list of contexts. Each is a fork of this process, and so needs no time for imports."""

import contextlib
import gc
import json
import os
import signal
import socket
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from . import wire
from .call import STDERR, STDOUT, Call
from .processes import fork

LANGUAGES = ("python", "bash")
MAX_CONTEXTS = 64
REQUEST_TIMEOUT_SECONDS = 30


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Context:
    id: str
    language: str
    directory: str
    pid: int = 0
    # The calls that wait for it are in this socket's buffer.
    queue: socket.socket | None = None

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language, "cwd": self.directory}

    def stop(self) -> None:
        if self.queue is not None:
            os.kill(self.pid, signal.SIGTERM)
            self.queue.close()
            self.queue = None
            os.waitpid(self.pid, 0)


class Server:
    def __init__(self, listener: socket.socket) -> None:
        self._listener = listener
        self._contexts: dict[str, Context] = {}
        self._call: Call | None = None

    def serve(self) -> NoReturn:
        self._create("python", "python", _default_directory())
        while True:
            connection, _ = self._listener.accept()
            self._call = Call(connection, [])
            try:
                if wire.is_same_user(connection):
                    self._answer(self._call)
            except Exception:
                traceback.print_exc()
            self._call.close()

    def _answer(self, call: Call) -> None:
        call.connection.settimeout(REQUEST_TIMEOUT_SECONDS)
        call.outputs = socket.recv_fds(call.connection, 1, 2)[1]
        words = [os.fsdecode(word) for word in wire.receive(call.connection)]
        try:
            if words[0] == "run":
                self._enqueue(words[1], call)
            else:
                call.write(STDOUT, f"{json.dumps(self._manage(words))}\n".encode())
                call.finish(wire.OK)
        except (Refusal, OSError) as error:
            call.print(STDERR, f"{error}\n")
            call.finish(error.status if isinstance(error, Refusal) else wire.FAILED)

    def _manage(self, words: list[str]) -> object:
        match words:
            case ["create", language, *rest]:
                directory = os.path.join(_default_directory(), rest[0]) if rest else None
                made = self._create(os.urandom(16).hex(), language, directory)
                return made.describe()
            case ["restart", name]:
                self._start(self._find(name))
            case ["remove", name]:
                self._contexts.pop(self._find(name).id).stop()
            case _:
                return [context.describe() for context in self._contexts.values()]
        return None

    def _find(self, name: str) -> Context:
        if name not in self._contexts:
            raise Refusal(wire.NO_SUCH_CONTEXT, f"Context {name} not found")
        return self._contexts[name]

    def _create(self, name: str, language: str, directory: str | None) -> Context:
        directory = directory or _default_directory()
        if language not in LANGUAGES:
            raise Refusal(wire.BAD_REQUEST, f"the languages are {' and '.join(LANGUAGES)}")
        if not os.path.isdir(directory) or not os.access(directory, os.X_OK):
            raise Refusal(wire.BAD_REQUEST, f"cannot enter the directory {directory}")
        if len(self._contexts) >= MAX_CONTEXTS:
            raise Refusal(wire.TOO_MANY, f"a sandbox has at most {MAX_CONTEXTS} contexts")
        context = Context(name, language, directory)
        self._start(context)
        self._contexts[name] = context
        return context

    def _enqueue(self, name: str, call: Call) -> None:
        if name in LANGUAGES and name not in self._contexts:
            self._create(name, name, None)
        context = self._find(name)
        if os.waitid(os.P_PID, context.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            self._start(context)
        assert context.queue is not None
        # An empty record says that the cell is accepted, though it may wait for others.
        call.write(STDOUT, f"{wire.RECORD_SEPARATOR}\n".encode())
        socket.send_fds(context.queue, [b"\0"], [call.connection.fileno(), *call.outputs])

    def _start(self, context: Context) -> None:
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)

        def main() -> None:
            from .context import serve_cells

            queues = [other.queue for other in self._contexts.values()]
            for inherited in (self._listener, self._call, ours, *queues):
                if inherited is not None:
                    inherited.close()
            serve_cells(theirs, context.language, context.directory)

        with theirs:
            pid = fork(main)
        context.stop()
        ours.setblocking(False)
        context.pid, context.queue = pid, ours


def _default_directory() -> str:
    return "/home/user" if os.access("/home/user", os.X_OK) else "/"


def main() -> None:
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(wire.ADDRESS)
    except OSError:
        return  # Another server was quicker.
    # Clients wait here during the imports.
    listener.listen(socket.SOMAXCONN)
    # If it were ignored, as it is in a background job, bash could not trap it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.path.remove("/")

    gc.disable()
    from . import context, ipython  # noqa: F401

    # OpenBLAS takes QEMU's default CPU for an Opteron, and dies of an instruction that it lacks.
    if "QEMU Virtual CPU" in Path("/proc/cpuinfo").read_text():
        os.environ.setdefault("OPENBLAS_CORETYPE", "Nehalem")
    # A broken library must fail the cells that import it, and no others.
    with contextlib.suppress(Exception):
        ipython.preload()
    # The collector would otherwise make each fork copy the pages of all these objects.
    gc.freeze()
    gc.enable()
    Server(listener).serve()


if __name__ == "__main__":
    main()
