"""Daemons that are not quite today's snapvmd, or whose home is an earlier release's."""

import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import harness
from guests import qemu_pids
from harness import AGENT, BUILD, CACHE, IMAGE_BUILD_TIMEOUT_SECONDS, SNAPVMD, Daemon

# A fixture only gets older, so nothing in it may go by age.
FLAGS = ("--keep-removed", "0", "--spares", "0")


def unpack_home(release: Path, daemon: Daemon) -> None:
    daemon.home.mkdir(mode=0o700)
    archive = release / "home.tar.xz"
    subprocess.run(["tar", "-x", "--no-same-owner", "-f", archive, "-C", daemon.home], check=True)


def start_hollow(daemon: Daemon) -> None:
    """Starts it as hollow_snapvmd.cc describes, with Debian's kernel."""
    cached = CACHE / "debian-cloud-kernel.tar"
    if not cached.exists():
        with Daemon(image=None) as fetcher:
            build = ("image", "build", "any", "--preset", "busybox")
            fetcher.ctl(*build, timeout=IMAGE_BUILD_TIMEOUT_SECONDS)
    with tempfile.TemporaryDirectory() as directory, tarfile.open(cached) as kernel:
        for index, member in enumerate(one for one in kernel if one.name != "modules.tar"):
            content = kernel.extractfile(member)
            assert content is not None
            Path(directory, f"{index:02}-{member.name}").write_bytes(content.read())
        with mock.patch.dict(os.environ, HOLLOW_KERNEL=directory):
            _start(daemon, BUILD / "tests/hollow_snapvmd")


def start_with_agent(daemon: Daemon, agent: Path, scratch: Path) -> None:
    """Starts a copy of today's snapvmd that boots its guests with another agent."""
    program = scratch / SNAPVMD.relative_to(BUILD)
    program.parent.mkdir()
    shutil.copy(SNAPVMD, program)
    helpers = shutil.copytree(AGENT.parent, scratch / AGENT.parent.relative_to(BUILD))
    shutil.copy(agent, helpers / AGENT.name)
    _start(daemon, program)


def devices_of_a_vm(daemon: Daemon) -> list[str]:
    """The arguments of a running QEMU that a snapshot's kernel and device state depend on."""
    for pid in qemu_pids(daemon):
        words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
        if "-machine" in words:
            shaping = ("-machine", "-global", "-device", "-serial")
            return [f"{word} {words[i + 1]}" for i, word in enumerate(words) if word in shaping]
    raise AssertionError("the daemon runs no VM")


def _start(daemon: Daemon, program: Path) -> None:
    with mock.patch.object(harness, "SNAPVMD", program):
        daemon.start()
