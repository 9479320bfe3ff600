"""A bash that lasts from cell to cell, and sources each."""

import codecs
import contextlib
import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

from .call import STDERR, STDOUT, Call

# As much as a pipe can be made to hold, so that one read empties it.
READ_BYTES = 1 << 20


class BashKernel:
    def __init__(self, scratch: str, directory: str) -> None:
        self._cell = Path(scratch, "cell")
        # The write ends stay open here too, so that no pipe is readable just for having ended.
        self._pipes = [os.pipe() for _ in range(3)]
        stdout, stderr, self._status = (pipe[1] for pipe in self._pipes)
        self._bash = subprocess.Popen(
            ["/bin/bash", "--norc", "-O", "expand_aliases", "-s"],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            pass_fds=[self._status],
            cwd=directory,
            start_new_session=True,
        )
        self.pid = self._bash.pid
        self.sources: list[Any] = [pipe[0] for pipe in self._pipes]
        for source in self.sources:
            os.set_blocking(source, False)
        self.running = False
        self._decoders = [codecs.getincrementaldecoder("utf-8")("replace") for _ in range(2)]
        self._count = 0
        self._say(f"exec 250>&{self._status} {self._status}>&-")
        self._say("trap 'return 130 2>/dev/null' INT")

    def begin(self, code: str, variables: dict[str, str | None]) -> None:
        for name, value in variables.items():
            if name.isascii() and name.isidentifier():
                self._say(
                    f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
                )
        self._cell.write_text(code, encoding="utf-8")
        self._count += 1
        # On lines of their own, since some errors make bash drop the rest of a line.
        self._say(f"builtin echo begun >&250\n. {self._cell} </dev/null 250>&-")
        self._say("builtin echo $? >&250")

    def pump(self, call: Call | None) -> bool:
        # First, so that the output that came before an end is then all in the pipes.
        reports = _read(self.sources[2]).decode(errors="replace").split()
        if call is not None and "begun" in reports:
            self.running = True
            call.record({"type": "number_of_executions", "execution_count": self._count})
        for stream in (STDOUT, STDERR):
            text = self._decoders[stream].decode(_read(self.sources[stream]))
            if call is not None:
                call.print(stream, text)
        if call is None or not reports or reports[-1] == "begun":
            return False
        self.running = False
        if reports[-1] != "0":
            call.error("ExitStatus", reports[-1])
        return True

    def close(self) -> None:
        self._bash.communicate()
        for pipe in self._pipes:
            for end in pipe:
                os.close(end)

    def _say(self, line: str) -> None:
        assert self._bash.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._bash.stdin.write(os.fsencode(line + "\n"))


def _read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, READ_BYTES)
    except BlockingIOError:
        return b""
