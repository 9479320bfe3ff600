"""Directories that are slow to fill, and so are kept from one run to the next."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path


def digest(*inputs: str | Path) -> str:
    """Of strings, and of the content of files."""
    whole = hashlib.sha256()
    for each in inputs:
        content = each.read_bytes() if isinstance(each, Path) else each.encode()
        whole.update(hashlib.sha256(content).digest())
    return whole.hexdigest()


def prepared(
    directory: Path, inputs: str, make: Callable[[Path], None], keep: bool = False
) -> Path:
    """Has `make` fill the directory, unless it has done so from the same `inputs`.

    With `keep`, whatever it last finished will do.
    """
    directory.parent.mkdir(parents=True, exist_ok=True)
    stamp = directory / "stamp"
    with directory.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or not (keep or stamp.read_text() == inputs):
            stamp.unlink(missing_ok=True)
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            make(directory)
            os.sync()
            stamp.write_text(inputs)
    return directory
