"""A build of snapvm with its own guest, of which each part of the benchmark takes a copy."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import host
import image
from image import IMAGE
from prepared import digest, prepared
from sessions import TIMEOUT_SECONDS, Service, Session
from workload import GUEST_FILES, State

KERNEL_FACTS = "cat /proc/version"


@dataclass(frozen=True)
class Facts:
    """What was learnt while the guest was prepared."""

    origin: str  # The guest's snapshot.
    live_pid: int
    version: str
    vmm_version: str
    waived: list[str]
    cpu_model: str
    kernel: str
    kernel_release: str
    command_line: str


@dataclass
class Build:
    """The guest is prepared on first use, and kept in the build directory until its inputs change.

    With `keep_guest` it is kept even then.
    """

    directory: Path
    accel: str
    check_every: int
    keep_guest: bool = False

    def service(self, *flags: str) -> Service:
        """A daemon whose home has the image, the snapshot `origin`, and no session."""
        return Service(self.accel, *flags, home=self._guest / "home", build=self.directory)

    def empty_service(self, *flags: str) -> Service:
        return Service(self.accel, *flags, build=self.directory)

    def session(self, service: Service, **request: Any) -> Session:
        """A running copy of the guest, checked in full, which also draws in its memory."""
        session = Session.fork(service.api, self.origin, **request)
        State.first(self.facts.live_pid, 1).check(session)
        return session

    @property
    def origin(self) -> str:
        return self.facts.origin

    @property
    def state(self) -> State:
        """What each copy of `origin` holds."""
        return State.first(self.facts.live_pid, self.check_every)

    @cached_property
    def facts(self) -> Facts:
        return Facts(**json.loads((self._guest / "facts.json").read_text()))

    @cached_property
    def _guest(self) -> Path:
        programs = [self.directory / "bin/snapvmd", *sorted(self.directory.glob("libexec/*/*"))]
        inputs = digest(image.version(self.accel), GUEST_FILES / "records.py", *programs)
        directory = self.directory / "bench" / f"snapvm-{self.accel}"
        return prepared(directory, inputs, self._prepare, self.keep_guest)

    def _prepare(self, directory: Path) -> None:
        host.say(f"preparing the guest of {self.directory}")
        with self.empty_service() as service:
            api, files = service.api, image.archive(self.accel)
            service.ctl("image", "import", IMAGE, files, timeout=TIMEOUT_SECONDS)
            with Session.create(api, IMAGE) as session:
                daemon, info = api.GetDaemon(), api.GetSession(session=session.name)
                facts = Facts(
                    version=daemon.version,
                    vmm_version=daemon.platform.vmm_version,
                    waived=list(info.jail.waived),
                    cpu_model=info.platform.cpu_model,
                    kernel=session.sh(KERNEL_FACTS),
                    kernel_release=api.GetImage(name=IMAGE).kernel_release,
                    command_line=session.sh("cat /proc/cmdline"),
                    live_pid=State.start(session, 1).pid,
                    origin=session.snapshot().id,
                )
            service.stop()
            service.socket_path.unlink(missing_ok=True)
            host.copy(service.home, directory / "home")
        (directory / "facts.json").write_text(json.dumps(vars(facts)))
