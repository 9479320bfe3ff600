"""Packages that tests need from npm."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from conda import FETCH_TIMEOUT_SECONDS, cannot_run, conda_environment
from harness import CACHE


def node_22() -> Path:
    """A directory with `node` and `npm`, for packages that Debian's Node.js is too old for."""
    return conda_environment("node", "nodejs=22.22") / "bin"


def node_modules(project: Path, node: Path | None = None) -> Path:
    """The packages that `project`/package-lock.json pins. They are fetched on first use, and kept.

    `node` is the directory of the Node.js to use, if not the one on PATH.
    """
    path = os.pathsep.join([*([str(node)] if node else []), os.environ["PATH"]])
    prefix = CACHE / "npm" / project.name
    prefix.mkdir(parents=True, exist_ok=True)
    stamp, wanted = prefix / "snapvm-packages", (project / "package-lock.json").read_text()
    if shutil.which("node", path=path) is None:
        cannot_run(f"node is needed on PATH, to run the packages of {project}")
    with (prefix.parent / f"{project.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != wanted:
            if shutil.which("npm", path=path) is None:
                cannot_run(f"npm is needed on PATH, to fetch the packages of {project}")
            stamp.unlink(missing_ok=True)
            for name in ("package.json", "package-lock.json"):
                shutil.copy(project / name, prefix)
            done = subprocess.run(
                ["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"],
                cwd=prefix,
                env={**os.environ, "PATH": path},
                capture_output=True,
                text=True,
                timeout=FETCH_TIMEOUT_SECONDS,
            )
            if done.returncode != 0:
                cause = " ".join(done.stderr.split())[:400]
                cannot_run(f"npm cannot fetch the packages of {project}: {cause}")
            stamp.write_text(wanted)
    return prefix / "node_modules"
