"""Comparing directories on the host."""

import os
from pathlib import Path


def tree(root: Path) -> dict[Path, str | tuple[bytes, int]]:
    """What git would keep of a directory."""
    return {
        path.relative_to(root): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), path.stat().st_mode & 0o100)
        for path in root.rglob("*")
        if path.is_symlink() or path.is_file()
    }
