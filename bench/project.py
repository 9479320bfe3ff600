"""Puts the library of guest/project/ into a guest, and takes checked steps on it."""

import base64
import io
import tarfile

from project_steps import BUILD, TEST, Step
from workload import GUEST_FILES, Guest, expect

DIRECTORY = "/var/tmp/project"


def install(guest: Guest) -> None:
    """As a git repository with one commit."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.add(GUEST_FILES / "project", ".", filter=_unless_cache)
    content = base64.b64encode(packed.getvalue()).decode()
    guest.sh(
        f"mkdir {DIRECTORY} && cd {DIRECTORY} && echo {content} | base64 -d | tar -xzmo && "
        "git init -qb main && git config user.name bench && git config user.email bench@example.com"
        " && git add . && git commit -qm Start"
    )


def take(guest: Guest, step: Step) -> str:
    """Returns what must be the same in every guest: the output, unless it has times in it."""
    # The stock guest's init sets no locale, and both must sort alike.
    script = f"export LC_ALL=C.UTF-8; cd {DIRECTORY}; {{ {step.script}\n}} 2>&1; echo status $?"
    output = guest.sh(script)
    if step.prints not in output or not output.endswith(f"status {step.status}"):
        raise RuntimeError(f"a check failed: {step} printed {output[-2000:]!r}")
    return "" if step.kind in (TEST, BUILD) else output


def files(guest: Guest) -> str:
    """A checksum of all that the project's directory holds."""
    return guest.sh(f"cd {DIRECTORY} && find . -type f | sort | xargs cksum | cksum")


def expect_same(steps: list[Step], outputs: list[str], others: list[str]) -> None:
    for step, output, other in zip(steps, outputs, others, strict=True):
        expect(f"in another guest, {step.script!r}", other, output)


def _unless_cache(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if member.name.endswith(("__pycache__", "_cache")) else member
