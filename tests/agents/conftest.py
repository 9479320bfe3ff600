"""Fixtures for scripts/test-agents."""

import subprocess
import tempfile
import tomllib
from pathlib import Path

import pytest

from harness import CACHE, ROOT, Daemon

pytest_plugins = ["web_fixtures"]


@pytest.fixture(scope="module")
def daemon(web_flags):
    """It finds every name on loopback."""
    with Daemon(*web_flags, image="debian") as started:
        yield started


@pytest.fixture(scope="session")
def cache():
    """An XDG_CACHE_HOME that has the profiles' downloads, so that snapctl needs no network."""
    (directory := CACHE / "downloads").mkdir(parents=True, exist_ok=True)
    for profile in (ROOT / "clients/cli/run/profiles").glob("*.toml"):
        for download in tomllib.loads(profile.read_text())["image"]["downloads"]:
            if (directory / download["sha256"]).exists():
                continue
            with tempfile.TemporaryDirectory(dir=directory) as scratch:
                pack = ["npm", "pack", "--ignore-scripts", "--silent", download["npm"]]
                name = subprocess.check_output(pack, cwd=scratch, text=True).strip()
                Path(scratch, name).rename(directory / download["sha256"])
    return str(CACHE.parent)
