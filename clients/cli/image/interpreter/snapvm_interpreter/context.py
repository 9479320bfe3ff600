"""A context's process: it runs the cells that the server passes to it, in order."""

import contextlib
import os
import select
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any, Protocol

import zmq

from . import wire
from .bash_kernel import BashKernel
from .call import STDERR, Call
from .processes import changes
from .python_kernel import PythonKernel

# A cell whose client has gone is interrupted this often, until it ends.
INTERRUPT_INTERVAL_SECONDS = 5

# Taken before the server adds its own variables, so that no cell unsets those.
_SERVER_ENVIRONMENT = dict(os.environ)


class Kernel(Protocol):
    pid: int
    # Descriptors or ZeroMQ sockets. When one is readable, `pump` has work.
    sources: list[Any]
    # Whether the cell has begun, so that SIGINT would reach it.
    running: bool

    def begin(self, code: str, variables: dict[str, str | None]) -> None:
        """Starts a cell, after setting or unsetting `variables`."""

    def pump(self, call: Call | None) -> bool:
        """Passes on, or drops, some output. Returns whether the cell has ended."""

    def close(self) -> None: ...


class Runner:
    """One kernel, from its start to its end."""

    def __init__(self, language: str, directory: str, in_child: Callable[[], None]) -> None:
        self._scratch = tempfile.mkdtemp(prefix="snapvm-kernel-", dir="/dev/shm")
        directory = directory if os.path.isdir(directory) else "/"
        self._kernel: Kernel
        if language == "python":
            self._kernel = PythonKernel(self._scratch, directory, in_child)
        else:
            self._kernel = BashKernel(self._scratch, directory)
        self._exit = os.pidfd_open(self._kernel.pid)
        self._environment = _SERVER_ENVIRONMENT

    def death(self) -> str | None:
        """How the kernel has ended, if it has."""
        end = os.waitid(os.P_PID, self._kernel.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if end is None:
            return None
        if end.si_code == os.CLD_EXITED:
            return f"The kernel exited with status {end.si_status}"
        hint = ", perhaps for lack of memory" if end.si_status == signal.SIGKILL else ""
        return f"The kernel was killed by signal {end.si_status}{hint}"

    def idle(self, queue: socket.socket) -> None:
        """Until a call comes, drops what background jobs print."""
        while self._wait([queue.fileno(), self._exit], None) is None:
            self._kernel.pump(None)

    def run(self, call: Call, code: str, environment: dict[str, str]) -> bool:
        """Returns whether the kernel has survived the cell."""
        self._kernel.begin(code, changes(self._environment, environment))
        self._environment = environment
        client = call.connection.fileno()
        next_interrupt: float | None = None
        while not self._kernel.pump(call):
            abandoned = next_interrupt is not None
            ready = self._wait(
                [self._exit] if abandoned else [self._exit, client], 100 if abandoned else None
            )
            if ready == self._exit:
                self._kernel.pump(call)
                call.error("ContextRestarting", f"{self.death()}. The context starts afresh.")
                return False
            if ready == client:
                next_interrupt = 0
            due = next_interrupt is not None and time.monotonic() >= next_interrupt
            if due and self._kernel.running:
                os.killpg(self._kernel.pid, signal.SIGINT)
                next_interrupt = time.monotonic() + INTERRUPT_INTERVAL_SECONDS
        return True

    def close(self) -> None:
        # The first is for a kernel so new that it has no group yet.
        for kill in (os.kill, os.killpg):
            with contextlib.suppress(ProcessLookupError):
                kill(self._kernel.pid, signal.SIGKILL)
        os.waitpid(self._kernel.pid, 0)
        self._kernel.close()
        os.close(self._exit)
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _wait(self, descriptors: list[int], timeout_ms: int | None) -> int | None:
        """Returns the first of `descriptors` that is readable, or None for the kernel's output."""
        watched = [(source, zmq.POLLIN) for source in (*descriptors, *self._kernel.sources)]
        ready = dict(zmq.zmq_poll(watched, -1 if timeout_ms is None else timeout_ms))
        return next((descriptor for descriptor in descriptors if descriptor in ready), None)


def serve_cells(queue: socket.socket, language: str, directory: str) -> None:
    """Returns when the server has gone. SIGTERM ends it too."""
    call: Call | None = None

    def in_child() -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        queue.close()
        if call is not None:
            call.close()

    signal.signal(signal.SIGTERM, _exit_once)
    while True:
        with contextlib.closing(Runner(language, directory, in_child)) as runner:
            while True:
                if call is None:
                    runner.idle(queue)
                    descriptors = socket.recv_fds(queue, 1, 3)[1]
                    if not descriptors:
                        return
                    call = Call(socket.socket(fileno=descriptors[0]), descriptors[1:])
                    if death := runner.death():
                        call.print(STDERR, f"{death} after the last cell. This is a new one.\n")
                        break
                cell = _read_cell(call)
                survived = cell is None or runner.run(call, *cell)
                call.finish(wire.FAILED if call.failed or cell is None else wire.OK)
                call = None
                if not survived:
                    break


def _exit_once(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit()


def _read_cell(call: Call) -> tuple[str, dict[str, str]] | None:
    """The code and the environment, or None if the client gave up while it waited."""
    call.connection.setblocking(True)
    try:
        code, *entries = wire.receive(call.connection)
    except ConnectionError:
        return None
    if select.select([call.connection], [], [], 0)[0]:
        return None
    variables = (os.fsdecode(entry).partition("=") for entry in entries)
    return code.decode(errors="replace"), {name: value for name, _, value in variables}
