"""The jailed program that parses archives and copies guests' files."""

import contextlib
import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import tarfile
from pathlib import Path

import pytest

from guests import is_alive, vm_pids
from harness import BUILD, SNAPVMD, unavailable_steps, wait_until


def stop_working_builder(daemon, client):
    """Stops the builder once it has read much more than its libraries take."""
    while client.poll() is None:
        for pid in vm_pids(daemon):
            directory = Path(f"/proc/{pid}")
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                read = int((directory / "io").read_text().split()[1])
                if b"image-builder" in (directory / "cmdline").read_bytes() and read > 1 << 20:
                    os.kill(pid, signal.SIGSTOP)
                    return pid
    raise AssertionError(f"no builder was seen: {client.stderr.read()!r}")


@pytest.fixture
def long_import(tmp_path):
    """The words of a call that keeps a builder busy for a while."""
    member = tarfile.TarInfo("zeros")
    member.size = 4 << 30
    zeros = gzip.compress(bytes(16 << 20)) * (member.size >> 24)
    archive = tmp_path / "slow.tgz"
    archive.write_bytes(gzip.compress(member.tobuf()) + zeros + gzip.compress(bytes(1024)))
    return ("image", "import", "slow", archive)


@pytest.fixture
def long_commit(daemon, session):
    daemon.sh(session, "dd if=/dev/zero of=/large bs=1M count=150")
    return ("image", "commit", session, "slow")


@pytest.mark.parametrize("call", ["long_import", "long_commit"])
def test_a_builder_is_jailed_and_its_end_fails_only_its_call(daemon, request, call):
    client = daemon.popen(*request.getfixturevalue(call))
    pid = stop_working_builder(daemon, client)
    directory = Path(f"/proc/{pid}")
    status = (directory / "status").read_text()
    assert "NoNewPrivs:\t1" in status and "Seccomp:\t2" in status
    assert re.search(r"^CapEff:\t0+$", status, re.MULTILINE)
    held = sorted(os.readlink(link).partition(":")[0] for link in (directory / "fd").iterdir())
    assert held == ["/dev/null"] * 3 + ["socket"]
    assert (directory / "environ").read_bytes() == b""
    if not unavailable_steps():
        assert not list((directory / "root").iterdir())
        assert "Uid:\t0\t" not in status
        assert os.readlink(directory / "ns/net") != os.readlink(f"/proc/{daemon.pid}/ns/net")

    os.kill(pid, signal.SIGKILL)
    assert client.wait(60) == 1 and b"the image's builder was killed" in client.stderr.read()
    assert "slow" not in daemon.ctl("image", "ls").text


def test_a_builder_ends_when_its_caller_goes(daemon, long_import):
    client = daemon.popen(*long_import)
    pid = stop_working_builder(daemon, client)
    client.kill()
    os.kill(pid, signal.SIGCONT)
    wait_until(lambda: not is_alive(pid), "the builder to end")
    # The name comes free, with no image under it.
    build = ("image", "build", "slow", "--preset", "busybox")
    wait_until(lambda: daemon.ctl(*build, status=None).status == 0, "the name")
    daemon.ctl("image", "rm", "slow")


def test_the_daemon_loads_no_parser_of_archives_or_file_systems(daemon):
    daemon.ctl("image", "build", "another", "--preset", "busybox")
    loaded = Path(f"/proc/{daemon.pid}/maps").read_text()
    assert "libgrpc" in loaded and not re.search("libarchive|libext2fs", loaded)


def test_the_host_check_notices_a_builder_that_cannot_run(daemon, tmp_path):
    def result(report):
        return {check["name"]: check["result"] for check in report["checks"]}["image-builder"]

    assert result(daemon.ctl_json("doctor", status=None)) == "PASSED"
    (tmp_path / "bin").mkdir()
    shutil.copytree(
        BUILD / "libexec", tmp_path / "libexec", ignore=lambda *_: ["snapvm-image-builder"]
    )
    program = shutil.copy(SNAPVMD, tmp_path / "bin")
    report = subprocess.run([program, "--check"], stdout=subprocess.PIPE, check=False).stdout
    assert result(json.loads(report)) == "WARNING"
