"""snapvm's side: sessions, through the public API on a connection that is already open."""

from typing import Any

from api import Api
from workload import DISK_MIB, MEMORY_MIB


class Session:
    """As a context manager, it is deleted at the end."""

    def __init__(self, api: Api, name: str) -> None:
        self._api = api
        self.name = name

    @classmethod
    def create(cls, api: Api, image: str) -> "Session":
        """Takes snapshots only on request, so that the timed one carries a step's changes."""
        created = api.CreateSession(
            image=image,
            machine={"memory_bytes": MEMORY_MIB << 20, "disk_bytes": DISK_MIB << 20},
            settings={"snapshot_mode": "SNAPSHOT_MODE_ON_REQUEST", "idle_timeout": {}},
        )
        return cls(api, created.name)

    @classmethod
    def fork(cls, api: Api, snapshot_id: str) -> "Session":
        """Returns once the guest's agent has answered."""
        return cls(api, api.ForkSession(ref=snapshot_id).sessions[0].name)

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
