"""Daemons and guests for tests, driven through snapctl as a user would.

The fixtures are in conftest.py:

    def test_a_fork_has_the_file(daemon, session):
        daemon.sh(session, "echo hello > /note")
        child = daemon.ctl("fork", session).text
        assert daemon.sh(child, "cat /note").stdout == b"hello\\n"
        assert daemon.ctl_json("show", child)["state"] == "RUNNING"
        assert b"no-such" in daemon.ctl("rm", "no-such", status=1).stderr

    def test_a_session_outlives_a_crash(new_daemon):
        daemon = new_daemon("--max-running", "2")  # Or: image="debian", image=None, start=False.
        session = daemon.create()
        daemon.kill()
        daemon.start()
        wait_until(lambda: daemon.sh(session, "true", status=None).status == 0, "an answer")

A failed test shows the logs of its daemons. For calls that snapctl lacks, see api.py.

The tests in this directory run on real guests. In fake/, the same fixtures make a FakeDaemon, whose
VMs start in a millisecond and run only the commands that tests/fake/fake_vmm.h lists; any other
fails the test. Put a test there unless its subject is the guest, its disk, its network, QEMU or the
jail, and keep one test of each feature here.

SNAPVM_BUILD_DIR names the build directory, and SNAPVM_TEST_ACCEL=kvm runs the guests under KVM.
SNAPVM_TEST_SLOWDOWN=10 makes the harness's time limits, and a daemon's, ten times as long.
"""

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SNAPVM_BUILD_DIR", ROOT / "build")).resolve()
SNAPVMD = BUILD / "bin/snapvmd"
FAKE_SNAPVMD = BUILD / "tests/fake_snapvmd"
SNAPCTL = BUILD / "bin/snapctl"
AGENT = BUILD / "libexec/snapvm/snapvm-agent"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "snapvm"
# Where scripts/setup unpacks the programs that it must not install.
TOOLS = CACHE / "tools"

ACCEL = os.environ.get("SNAPVM_TEST_ACCEL", "emulation")
# Templates have their image booted at this size. A session of another size pays for a boot.
MEMORY = "256M"
SLOWDOWN = int(os.environ.get("SNAPVM_TEST_SLOWDOWN", 1))
TIMEOUT_SECONDS = 120.0
IMAGE_BUILD_TIMEOUT_SECONDS = 1000.0

# "debian" with only one of the system's certificate authorities: parsing them all is two thirds of
# what a run of curl costs under emulation. Its home has "debian" too, which agents must use.
QUICK_DEBIAN = "debian-quick"
# "debian" with a database, two container engines and an init system.
SERVICES = "debian-services"
_SERVICE_PACKAGES = "postgresql,docker.io,podman,crun,iptables,systemd"

Argument = str | bytes | int | Path
T = TypeVar("T")

_prctl = ctypes.CDLL(None).prctl


def die_with_parent() -> None:
    """A `preexec_fn`, so that a test run that is killed leaves nothing running."""
    pr_set_pdeathsig = 1
    _prctl(pr_set_pdeathsig, int(signal.SIGKILL))


def wait_until(condition: Callable[[], T], what: str = "a condition", timeout: float = 60) -> T:
    """Polls until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + timeout * SLOWDOWN
    delay = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout * SLOWDOWN} s for {what}")
        time.sleep(delay)
        delay = min(1.5 * delay, 0.2)
    return value


@functools.cache
def unavailable_steps() -> tuple[str, ...]:
    """The steps of the jail that this user cannot take on this host, which tests waive."""
    report = subprocess.run([SNAPVMD, "--check"], stdout=subprocess.PIPE, check=False).stdout
    steps = tuple(
        check["name"].removeprefix("jail:")
        for check in json.loads(report)["checks"]
        if check["name"].startswith("jail:")
    )
    if steps:
        names = ", ".join(steps)
        warnings.warn(f"VMs run WITHOUT these steps of their jail: {names}", stacklevel=1)
    return steps


def waiver_flags() -> list[str]:
    """For snapvmd, or for `snapctl doctor`."""
    return ["--waive", ",".join(unavailable_steps())] if unavailable_steps() else []


@dataclass(frozen=True)
class Result:
    """How a run of snapctl ended, with its output byte for byte."""

    status: int
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        """Standard output, without the space around it."""
        return self.stdout.decode().strip()


class Daemon:
    """A snapvmd with a temporary home. As a context manager it starts, and cleans up.

    The home begins with the preset `image`, already booted, or empty for None. Start it on a thread
    that lasts: it is killed when that thread ends.
    """

    def __init__(self, *flags: Argument, image: str | None = "busybox", accel: str = ACCEL) -> None:
        self.flags = list(flags)
        if SLOWDOWN > 1 and "--hang-timeout" not in flags:
            self.flags += ["--hang-timeout", f"{SLOWDOWN}m"]
        self.image = image
        self.accel = accel
        self.wrapper: list[Argument] = []  # A command that becomes snapvmd, such as prlimit.
        self.process: subprocess.Popen[bytes] | None = None
        self._clients: list[subprocess.Popen[bytes]] = []
        self._scratch = tempfile.TemporaryDirectory(prefix="snapvm-")
        self.home = Path(self._scratch.name) / "home"
        self.log_path = Path(self._scratch.name) / "log"
        self.log_path.touch()
        if image is not None:
            self._copy_template(image)

    def __enter__(self) -> "Daemon":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def program(self) -> Path:
        return SNAPVMD

    @property
    def client_program(self) -> Path:
        return SNAPCTL

    @property
    def pid(self) -> int:
        assert self.process is not None, "the daemon is not running"
        return self.process.pid

    @property
    def socket_path(self) -> Path:
        return self.home / "snapvmd.sock"

    @property
    def env(self) -> dict[str, str]:
        """The environment in which snapctl reaches this daemon and no other."""
        kept = {name: value for name, value in os.environ.items() if not name.startswith("SNAPVM_")}
        return kept | {"SNAPVM_HOME": str(self.home)}

    def log(self) -> str:
        """All that the daemon has logged, over all its starts."""
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def start(self, *flags: Argument) -> None:
        """Returns once it answers, and has logged so. `flags` are added for this start only."""
        starts = self.log().count(" is ready in ")
        self.launch(*flags)
        wait_until(self._listens, "the daemon to listen")
        self.ctl("ls")
        # It answers before it has logged its addresses and its warnings.
        wait_until(lambda: self.log().count(" is ready in ") > starts, "the daemon to be ready")

    def launch(self, *flags: Argument) -> "subprocess.Popen[bytes]":
        """Starts the process, and waits for nothing."""
        assert self.process is None, "the daemon is running already"
        accel = ["--accel", self.accel] + ([] if self.accel == "kvm" else ["--allow-emulation"])
        command = [*self.wrapper, self.program, "--home", self.home, *accel]
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                _argv(*command, *waiver_flags(), *self.flags, *flags),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.env,
                preexec_fn=die_with_parent,
            )
        return self.process

    def stop(self) -> None:
        """Sends SIGTERM, and checks that the daemon exits cleanly."""
        status = self._end(signal.SIGTERM)
        assert status == 0, f"snapvmd exited with {status}:\n{self.log()[-4000:]}"

    def kill(self) -> None:
        """Sends SIGKILL."""
        self._end(signal.SIGKILL)

    def restart(self, *flags: Argument) -> None:
        self.stop()
        self.start(*flags)

    def close(self) -> None:
        """Kills the daemon and its clients, and removes the home. Fails if it misordered locks."""
        self.kill_clients()
        if self.process is not None:
            self.kill()
        misordered = [line for line in self.log().splitlines() if "lock order violated" in line]
        self._scratch.cleanup()
        assert not misordered, "\n".join(misordered)

    def ctl(
        self,
        *args: Argument,
        status: int | None = 0,
        input: bytes = b"",
        timeout: float = TIMEOUT_SECONDS,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> Result:
        """Runs snapctl, and checks that it exits with `status` unless that is None."""
        done = subprocess.run(
            _argv(self.client_program, *args),
            input=input,
            capture_output=True,
            timeout=timeout * SLOWDOWN,
            env={**self.env, **(env or {})},
            cwd=cwd,
            check=False,
        )
        assert status in (None, done.returncode), (
            f"snapctl {str(args)[:1000]} exited with {done.returncode}, not {status}\n"
            f"stdout: {done.stdout[-2000:]!r}\nstderr: {done.stderr[-2000:]!r}"
        )
        return Result(done.returncode, done.stdout, done.stderr)

    def ctl_json(self, *args: Argument, **options: Any) -> Any:
        """Runs `snapctl --json`, and parses the one value that it prints."""
        return json.loads(self.ctl("--json", *args, **options).stdout)

    def sh(self, session: str, script: str | bytes, *flags: Argument, **options: Any) -> Result:
        """Runs a script in the guest. `flags` are those of `snapctl exec`; `options`, of ctl."""
        return self.ctl("exec", session, *flags, "--", "sh", "-c", script, **options)

    def popen(self, *args: Argument, **options: Any) -> subprocess.Popen[bytes]:
        """Starts snapctl, by default with three pipes. It is killed at the end of the test."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {"env": self.env, **pipes, **options}
        client = subprocess.Popen(_argv(self.client_program, *args), **options)
        self._clients.append(client)
        return client

    def kill_clients(self) -> None:
        while self._clients:
            with contextlib.suppress(BrokenPipeError), self._clients.pop() as client:
                client.kill()

    def create(self, *flags: Argument, image: str | None = None, memory: str = MEMORY) -> str:
        """Creates a session, by default of the daemon's own image, and returns its name."""
        image = image or self.image
        assert image is not None, "this daemon began with no image; name one"
        return self.ctl("create", "--image", image, "--memory", memory, *flags).text

    def sessions(self) -> list[str]:
        """The names of all sessions."""
        return [session["name"] for session in self.ctl_json("ls").get("sessions", [])]

    def _listens(self) -> bool:
        assert self.process is not None
        if (status := self.process.poll()) is not None:
            self.process = None
            raise AssertionError(f"snapvmd exited with {status}:\n{self.log()[-4000:]}")
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket_path)) == 0

    def _end(self, signal_number: int) -> int:
        assert self.process is not None, "the daemon is not running"
        self.process.send_signal(signal_number)
        status = self.process.wait(TIMEOUT_SECONDS * SLOWDOWN)
        self.process = None
        return status

    def _copy_template(self, image: str) -> None:
        """Copies a home in which `image` is built and booted, made anew if the programs change."""
        directory = BUILD / "tests/templates" / f"{image}-{self.accel}-{self.program.name}"
        directory.mkdir(parents=True, exist_ok=True)
        template, stamp = directory / "home", directory / "stamp"
        with _locked(directory / "lock"):
            programs = hashlib.sha256(self.program.read_bytes() + AGENT.read_bytes()).hexdigest()
            if not stamp.exists() or stamp.read_text() != programs:
                stamp.unlink(missing_ok=True)
                shutil.rmtree(template, ignore_errors=True)
                self._make_template(image, template)
                stamp.write_text(programs)
            _copy_home(template, self.home)

    def _make_template(self, image: str, template: Path) -> None:
        base = "debian" if image == QUICK_DEBIAN else None
        with type(self)(image=base, accel=self.accel) as daemon:
            try:
                if base is None:
                    daemon._build_image(image)
                session = daemon.create(image=base or image)
                if image == QUICK_DEBIAN:
                    daemon.sh(session, "sed -i /END/q /etc/ssl/certs/ca-certificates.crt")
                    daemon.ctl("image", "commit", session, image, "--with-memory")
                daemon.ctl("rm", session)
            except Exception as error:
                error.add_note(f"snapvmd's log:\n{daemon.log()[-4000:]}")
                raise
            daemon.stop()
            daemon.socket_path.unlink(missing_ok=True)
            _copy_home(daemon.home, template)

    def _build_image(self, image: str, *flags: Argument) -> None:
        preset = ["debian", "--include", _SERVICE_PACKAGES] if image == SERVICES else [image]
        self.ctl(
            "image",
            "build",
            image,
            "--preset",
            *preset,
            *flags,
            timeout=IMAGE_BUILD_TIMEOUT_SECONDS,
        )


class FakeDaemon(Daemon):
    """snapvmd with the fake VM in the place of QEMU. Its image has no real kernel.

    What a guest writes is not in the disk's file system, so `cat`, `files`, `diff` and `image
    commit` without `--with-memory` do not see it. `file read` and `inspect` do.
    """

    def __init__(
        self, *flags: Argument, image: str | None = "busybox", accel: str = "emulation"
    ) -> None:
        super().__init__(*flags, image=image, accel=accel)

    @property
    def program(self) -> Path:
        return FAKE_SNAPVMD

    def close(self) -> None:
        """Also fails if a guest was asked for what the fake cannot do."""
        unsupported = [line for line in self.log().splitlines() if "fake VM does not" in line]
        super().close()
        assert not unsupported, "\n".join(unsupported)

    def _build_image(self, image: str, *flags: Argument) -> None:
        kernel = self.log_path.with_name("kernel")
        kernel.write_bytes(kernel_header())
        super()._build_image(image, *flags, "--kernel", kernel)


def kernel_header() -> bytes:
    """As much of a 64-bit bzImage as an import looks at."""
    image = bytearray(68 << 10)
    for offset, content in {0x202: b"HdrS", 0x20E: b"\0\1", 0x236: b"\1", 0x300: b"none"}.items():
        image[offset : offset + len(content)] = content
    return bytes(image)


def _argv(*args: Argument) -> list[bytes]:
    return [os.fsencode(str(arg) if isinstance(arg, int) else arg) for arg in args]


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _copy_home(source: Path, destination: Path) -> None:
    subprocess.run(["cp", "--archive", "--reflink=auto", source, destination], check=True)


if __name__ == "__main__":
    # CTest makes the templates of the images that are named, before the tests that need them.
    for name in sys.argv[1:]:
        Daemon(image=name).close()
