"""snapvm's side: a daemon and its sessions, through the public API on an open connection."""

import json
import socket
import subprocess
import time
from pathlib import Path
from typing import Any

import host
from api import Api
from harness import BUILD, SNAPVMD, Argument, Daemon
from results import Stopwatch
from workload import DISK_MIB, MEMORY_MIB

TIMEOUT_SECONDS = 900
# With no idle timeout and no interval, nothing happens to a session that the benchmark did not ask.
ON_REQUEST = {
    "snapshot_mode": "SNAPSHOT_MODE_ON_REQUEST",
    "idle_timeout": {},
    "snapshot_interval": {},
}
EVERY_STEP = ON_REQUEST | {"snapshot_mode": "SNAPSHOT_MODE_EVERY_STEP"}


def passes_check(name: str, *flags: str) -> bool:
    """Whether this host passes one of the daemon's own checks."""
    checked = subprocess.run([SNAPVMD, "--check", *flags], stdout=subprocess.PIPE, check=False)
    results = {check["name"]: check["result"] for check in json.loads(checked.stdout)["checks"]}
    return bool(results[name] == "PASSED")


class Service(Daemon):
    """A daemon with its default settings, and a connection that follows it through restarts.

    Its home begins as a copy of `home`, or empty. Its programs, and snapctl, are those of `build`.
    """

    def __init__(
        self, accel: str, *flags: str, home: Path | None = None, build: Path = BUILD
    ) -> None:
        super().__init__(*flags, image=None, accel=accel)
        self._build = build
        if home is not None:
            host.copy(home, self.home)
        self.api = Api(self, TIMEOUT_SECONDS)
        self.ready_ms = 0.0

    @property
    def program(self) -> Path:
        return self._build / "bin/snapvmd"

    @property
    def client_program(self) -> Path:
        return self._build / "bin/snapctl"

    def __enter__(self) -> "Service":
        self.start()
        return self

    def __exit__(self, *failure: object) -> None:
        if isinstance(error := failure[1], Exception):
            error.add_note(f"snapvmd's log ends:\n{self.log()[-2000:]}")
        self.close()

    def start(self, *flags: Argument) -> None:
        """Unlike the tests' daemon it is watched closely, and is asked for one session only."""
        watch = Stopwatch()
        process = self.launch(*flags)
        with socket.socket(socket.AF_UNIX) as probe:
            while probe.connect_ex(str(self.socket_path)) != 0:
                if process.poll() is not None or watch.ms > 1000 * TIMEOUT_SECONDS:
                    raise RuntimeError(f"snapvmd did not start: {self.log()[-2000:]}")
                time.sleep(0.001)
        self.api.reconnect()
        self.api.ListSessions(page_size=1)
        self.ready_ms = watch.ms

    def settled_kib(self) -> float:
        """The size of the whole home. It pauses the sessions."""
        # The restart turns the store's log into tables, so that all sizes are of one form.
        self.restart()
        self.stop()
        size = host.kib_on_disk(self.home)
        self.start()
        return size

    def close(self) -> None:
        self.api.__exit__()
        super().close()


class Session:
    """As a context manager, it is deleted at the end."""

    def __init__(self, api: Api, name: str) -> None:
        self._api = api
        self.name = name

    @classmethod
    def create(cls, api: Api, image: str, memory_mib: int = MEMORY_MIB) -> "Session":
        """Takes snapshots only on request, so that a timed one carries a step's changes."""
        machine = {"memory_bytes": memory_mib << 20, "disk_bytes": DISK_MIB << 20}
        return cls(api, api.CreateSession(image=image, machine=machine, settings=ON_REQUEST).name)

    @classmethod
    def fork(cls, api: Api, ref: str, **request: Any) -> "Session":
        """Returns once the guest's agent has answered."""
        return cls(api, api.ForkSession(ref=ref, **request).sessions[0].name)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self._api.DeleteSession(session=self.name)

    def sh(self, script: str) -> str:
        spec = {"argv": [b"sh", b"-c", script.encode()]}
        updates = list(self._api.Exec(session=self.name, spec=spec))
        output = b"".join(update.output.data for update in updates).decode()
        if status := updates[-1].ended.command.exit.status:
            raise RuntimeError(f"{script!r} exited with {status}: {output!r}")
        return output.strip()

    def snapshot(self) -> Any:
        return self._api.CreateSnapshot(session=self.name)

    def latest_snapshot(self) -> Any:
        return self._api.GetSnapshot(ref=self.name)

    def pause(self) -> None:
        self._api.PauseSession(session=self.name)

    def resume(self) -> "Session":
        self._api.ResumeSession(session=self.name)
        return self

    def rewind(self, ref: str) -> "Session":
        self._api.RewindSession(session=self.name, ref=ref)
        return self

    def update(self, settings: Any) -> None:
        self._api.UpdateSession(session=self.name, settings=settings)


def cost_ms(snapshot: Any, part: str) -> float:
    """One of the times in the daemon's own `SnapshotCost`."""
    return float(getattr(snapshot.cost, f"{part}_time").ToNanoseconds() / 1e6)
