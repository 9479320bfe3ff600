"""A Python program that holds a session in a `with` block, for tests to kill."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

from callers import Caller
from harness import MEMORY, ROOT, die_with_parent

_PROGRAM = f"""
import sys
from snapvm import Session

def wait():
    print("waiting", flush=True)
    sys.stdin.read()

with Session.create("busybox", memory="{MEMORY}") as session:
    exec(sys.argv[1])
"""


@contextlib.contextmanager
def python_lessee(caller: Caller, code: str) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs `code` inside the block, and gives the process once that has called wait()."""
    with subprocess.Popen(
        [sys.executable, "-B", "-c", _PROGRAM, code],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=caller.daemon.env | caller.env | {"PYTHONPATH": str(ROOT / "clients/python/src")},
        preexec_fn=die_with_parent,
    ) as process:
        assert process.stdout is not None and process.stdout.readline() == b"waiting\n"
        yield process
