"""Finds the files that the guest's agent is built from."""

import re
from pathlib import Path

from harness import ROOT

# In these directories a header may have several sources. Elsewhere it has its namesake, or none.
WHOLE_DIRECTORIES = ["filetree", "vmm/channel", "vmm/guest"]


def present() -> list[Path]:
    waiting = [path for directory in WHOLE_DIRECTORIES for path in (ROOT / directory).rglob("*.cc")]
    found: set[Path] = set()
    while waiting:
        path = waiting.pop()
        if path in found or not path.exists():  # Such as a library's header.
            continue
        found.add(path)
        if path.suffix == ".h":
            waiting.append(path.with_suffix(".cc"))
        for name in re.findall(r'^(?:#include|import) "(.+)"', path.read_text(), re.MULTILINE):
            proto = re.sub(r"\.pb\.h$", ".proto", name)
            waiting.append(ROOT / "proto" / proto if proto.endswith(".proto") else ROOT / name)
    return sorted(found)
