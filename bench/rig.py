"""Sets up the two guests that are compared, alike in all but what snapshots them."""

import contextlib
import os
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import stock_qemu
from api import Api
from harness import CACHE, Daemon
from sessions import Session
from workload import GUEST_FILES, PROGRAM_IN_GUEST, Workload

IMAGE = "debian"
TIMEOUT_SECONDS = 900
# Mount points: what they hold is not on the disk.
NOT_ON_DISK = {"dev", "proc", "run", "sys"}
KERNEL_FACTS = "cat /proc/version /proc/cmdline"


def say(what: str) -> None:
    print(f"bench: {what}", file=sys.stderr, flush=True)


@dataclass
class Rig:
    scratch: Path
    daemon: Daemon
    api: Api
    session: Session
    ours: Workload
    recipe: stock_qemu.Recipe
    disk: Path
    machine: stock_qemu.Machine
    theirs: Workload


@contextlib.contextmanager
def make_rig(accel: str) -> Iterator[Rig]:
    with contextlib.ExitStack() as stack:
        # Beside the daemon's home, so that both sides write to one file system.
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="snapvm-bench-")))
        say("preparing the Debian image (minutes, the first time)")
        daemon = stack.enter_context(Daemon(image=IMAGE, accel=accel))
        api = stack.enter_context(Api(daemon, TIMEOUT_SECONDS))

        say("copying the guest for stock QEMU")
        disk = scratch / "disk.qcow2"
        # From a session of its own: reading every file would fill the measured guest's memory.
        with Session.create(api, IMAGE) as donor:
            recipe = _copy_recipe(daemon, api, donor, scratch)
            _copy_disk(daemon, donor, disk)

        say("starting the workload in both guests")
        session = Session.create(api, IMAGE)
        daemon.ctl("cp", GUEST_FILES / "records.py", f"{session.name}:/{PROGRAM_IN_GUEST}")
        machine = stack.enter_context(stock_qemu.Machine(recipe, disk))
        if session.sh(KERNEL_FACTS) != machine.sh(KERNEL_FACTS):
            raise RuntimeError("the kernel has been updated; delete build/tests/templates")
        ours, theirs = Workload(session), Workload(machine)
        if ours.checksum != theirs.checksum:
            raise RuntimeError("the two guests hold different records")
        yield Rig(scratch, daemon, api, session, ours, recipe, disk, machine, theirs)


def _copy_recipe(daemon: Daemon, api: Api, donor: Session, scratch: Path) -> stock_qemu.Recipe:
    platform = api.GetSession(session=donor.name).platform
    kernel, modules = _unpack_kernel(scratch / "kernel")
    stock_qemu.make_initramfs(modules, scratch / "initramfs")
    return stock_qemu.Recipe(
        kvm=daemon.accel == "kvm",
        cpu_model=platform.cpu_model,
        kernel=kernel,
        command_line=donor.sh("cat /proc/cmdline"),
        initramfs=scratch / "initramfs",
    )


def _unpack_kernel(folder: Path) -> tuple[Path, list[Path]]:
    """The kernel that `snapctl image build` cached, and its modules in order."""
    folder.mkdir()
    files = []
    with tarfile.open(CACHE / "debian-cloud-kernel.tar") as archive:
        for member in archive:
            if content := archive.extractfile(member):
                files.append(folder / Path(member.name).name)
                files[-1].write_bytes(content.read())
    return files[-1], files[:-1]


def _copy_disk(daemon: Daemon, donor: Session, disk: Path) -> None:
    root = disk.with_name("root")
    root.mkdir()
    for name in donor.sh("ls -A /").split():
        if name in NOT_ON_DISK:
            (root / name).mkdir()
        else:
            daemon.ctl("cp", f"{donor.name}:/{name}", root, timeout=TIMEOUT_SECONDS)
    shutil.copy(GUEST_FILES / "records.py", root / PROGRAM_IN_GUEST)
    stock_qemu.make_disk(root, disk)
    shutil.rmtree(root)
    # Or the host would write all this out during the measurements.
    os.sync()
