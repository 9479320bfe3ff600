"""Prepares the two guests that are compared, alike in all but what snapshots them.

Each part of the benchmark then works on copies of its own, so that none disturbs another.
"""

import contextlib
import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import host
import stock_qemu
from harness import BUILD, CACHE
from sessions import TIMEOUT_SECONDS, Service, Session
from stock_qemu import Machine
from workload import State, expect

IMAGE = "debian"
# Mount points: what they hold is not on the disk.
NOT_ON_DISK = {"dev", "proc", "run", "sys"}
KERNEL_FACTS = "cat /proc/version /proc/cmdline"
NEEDS_MIB = 8192


@dataclass
class Rig:
    accel: str
    scratch: Path
    daemon_info: Any
    session_info: Any
    kernel_release: str
    # snapvm's guest: a snapshot in a home that has no session.
    home: Path
    origin: str
    ours: State
    ours_in_full: State
    # Stock QEMU's: a migration file, and the disk that goes with it.
    recipe: stock_qemu.Recipe
    state_file: Path
    disk: Path
    theirs: State
    theirs_in_full: State

    def service(self, *flags: str) -> Service:
        return Service(self.accel, *flags, home=self.home)

    def scratch_directory(self) -> "tempfile.TemporaryDirectory[str]":
        return tempfile.TemporaryDirectory(dir=self.scratch)

    @contextlib.contextmanager
    def new_disk(self, raw: bool = False) -> Iterator[Path]:
        """A qcow2 overlay on the stock guest's disk, or a raw copy of it."""
        with self.scratch_directory() as directory:
            disk = Path(directory, "disk.raw" if raw else "disk.qcow2")
            (host.copy if raw else stock_qemu.make_overlay)(self.disk, disk)
            yield disk

    @contextlib.contextmanager
    def machine(self, raw: bool = False) -> Iterator[Machine]:
        """A running copy of the stock guest, checked in full."""
        with self.new_disk(raw) as disk, Machine(self.recipe, disk, incoming=True) as machine:
            self.theirs_in_full.check(machine.restore(self.state_file))
            yield machine

    def session(self, service: Service, **request: Any) -> Session:
        """A running copy of snapvm's guest, checked in full, which also draws in its memory."""
        session = Session.fork(service.api, self.origin, **request)
        self.ours_in_full.check(session)
        return session


@contextlib.contextmanager
def make_rig(accel: str, check_every: int) -> Iterator[Rig]:
    host.need_disk(NEEDS_MIB, "set TMPDIR to a larger disk")
    # Beside the daemons' homes, so that both sides write to one file system.
    with tempfile.TemporaryDirectory(prefix="snapvm-bench-") as scratch:
        yield _prepare(accel, check_every, Path(scratch))


def _prepare(accel: str, check_every: int, scratch: Path) -> Rig:
    home, disk, state_file = scratch / "home", scratch / "disk.raw", scratch / "state"
    host.say("preparing the Debian image and its copy for stock QEMU (minutes, the first time)")
    host.copy(_stock_disk(accel), disk)

    host.say("starting the live process in both guests")
    with Service(accel, image=IMAGE) as service:
        api = service.api
        with Session.create(api, IMAGE) as session:
            facts = api.GetDaemon(), api.GetSession(session=session.name)
            recipe = _copy_recipe(session, accel, facts[1].platform.cpu_model, scratch)
            kernel = session.sh(KERNEL_FACTS)
            ours = State.start(session, check_every)
            ours_in_full = ours.in_full(session)
            origin = session.snapshot().id
        release = api.GetImage(name=IMAGE).kernel_release
        service.stop()
        service.socket_path.unlink(missing_ok=True)
        service.home.rename(home)
    with Machine(recipe, disk) as machine:
        if machine.sh(KERNEL_FACTS) != kernel:
            raise RuntimeError("the kernel has been updated; delete build/tests/templates")
        theirs = State.start(machine, check_every)
        theirs_in_full = theirs.in_full(machine)
        machine.sh("sync")
        machine.migrate_to(state_file)
    expect("the stock guest's records", theirs_in_full.checksum, ours_in_full.checksum)
    os.sync()
    return Rig(
        accel,
        scratch,
        *facts,
        release,
        home,
        origin,
        ours,
        ours_in_full,
        recipe,
        state_file,
        disk,
        theirs,
        theirs_in_full,
    )


def _copy_recipe(session: Session, accel: str, cpu_model: str, scratch: Path) -> stock_qemu.Recipe:
    kernel, modules = _unpack_kernel(scratch / "kernel")
    stock_qemu.make_initramfs(modules, scratch / "initramfs")
    return stock_qemu.Recipe(
        kvm=accel == "kvm",
        cpu_model=cpu_model,
        kernel=kernel,
        command_line=session.sh("cat /proc/cmdline"),
        initramfs=scratch / "initramfs",
    )


def _unpack_kernel(directory: Path) -> tuple[Path, list[Path]]:
    """The kernel that `snapctl image build` cached, and its modules in order."""
    directory.mkdir()
    files = []
    with tarfile.open(CACHE / "debian-cloud-kernel.tar") as archive:
        for member in archive:
            if member.name != "modules.tar" and (content := archive.extractfile(member)):
                files.append(directory / Path(member.name).name)
                files[-1].write_bytes(content.read())
    return files[-1], files[:-1]


def _stock_disk(accel: str) -> Path:
    """The image's files on a raw disk, kept in the build directory until the image is rebuilt."""
    cache = BUILD / "bench-disks" / accel
    with Service(accel, image=IMAGE) as service:
        disk = cache / f"{service.api.GetImage(name=IMAGE).create_time.ToNanoseconds()}.raw"
        if disk.exists():
            return disk
        shutil.rmtree(cache, ignore_errors=True)
        (root := cache / "root").mkdir(parents=True)
        # Of the size that the template has booted already.
        donor = Session(service.api, service.create())
        for name in donor.sh("ls -A /").split():
            if name in NOT_ON_DISK:
                (root / name).mkdir()
            else:
                service.ctl("cp", f"{donor.name}:/{name}", root, timeout=TIMEOUT_SECONDS)
    stock_qemu.make_disk(root, cache / "unfinished")
    shutil.rmtree(root)
    return (cache / "unfinished").rename(disk)
