"""Prepares stock QEMU's guest, which is like snapvm's in all but what snapshots it."""

import shutil
import tarfile
from dataclasses import dataclass
from pathlib import Path

import host
import image
import stock_qemu
from builds import KERNEL_FACTS, Build
from prepared import digest, prepared
from stock_qemu import Machine, Memory, Recipe
from workload import GUEST_FILES, State


@dataclass(frozen=True)
class StockGuest:
    """One instant of a guest in two forms: a migration file, and raw memory beside its devices."""

    recipe: Recipe
    directory: Path

    @classmethod
    def like(cls, build: Build) -> "StockGuest":
        """It is kept in that build's directory until its inputs change."""
        facts, directory = build.facts, build.directory / "bench" / f"stock-{build.accel}"
        recipe = Recipe(
            kvm=build.accel == "kvm",
            cpu_model=facts.cpu_model,
            kernel=directory / "kernel",
            command_line=facts.command_line,
            initramfs=directory / "initramfs",
        )
        guest = cls(recipe, directory)
        sources = [GUEST_FILES / "init", GUEST_FILES / "records.py", Path(stock_qemu.__file__)]
        inputs = digest(image.version(build.accel), facts.vmm_version, repr(recipe), *sources)
        prepared(directory, inputs, lambda _: guest._prepare(build))
        # Into the host's page cache, where snapvm's home is for having just been copied.
        host.run("cksum", guest.state_file, guest.memory_file)
        for _ in host.read_data(guest.disk):
            pass
        return guest

    @property
    def disk(self) -> Path:
        return self.directory / "disk.raw"

    @property
    def state_file(self) -> Path:
        return self.directory / "state"

    @property
    def memory_file(self) -> Path:
        return self.directory / "memory"

    @property
    def devices_file(self) -> Path:
        return self.directory / "devices"

    @property
    def live_pid(self) -> int:
        return int((self.directory / "pid").read_text())

    def waiting(self, disk: Path, mapped: bool) -> Machine:
        """A QEMU for `restore`. If `mapped`, it has the memory file, privately."""
        memory = Memory(self.memory_file, shared=False) if mapped else None
        return Machine(self.recipe, disk, incoming=True, memory=memory)

    def restore(self, machine: Machine, mapped: bool) -> Machine:
        return machine.restore(self.devices_file if mapped else self.state_file)

    def _prepare(self, build: Build) -> None:
        host.say("preparing stock QEMU's guest")
        stock_qemu.make_initramfs(_unpack_kernel(self.recipe.kernel), self.recipe.initramfs)
        _make_disk(image.archive(build.accel), self.disk)
        with Machine(self.recipe, self.disk) as machine:
            if machine.sh(KERNEL_FACTS) != build.facts.kernel:
                raise RuntimeError("the kernel has been updated; leave out --keep-guest")
            (self.directory / "pid").write_text(str(State.start(machine, 1).pid))
            machine.sh("sync")
            machine.migrate_to(self.state_file)
        memory = Memory(self.memory_file, shared=True)
        with Machine(self.recipe, self.disk, incoming=True, memory=memory) as machine:
            machine.migrate_memory(True)
            machine.load(self.state_file)
            machine.migrate_memory(False)
            machine.migrate_to(self.devices_file)


def _unpack_kernel(kernel: Path) -> list[Path]:
    """Puts snapvm's default kernel at that path. Returns its modules, in order."""
    files = []
    with tarfile.open(image.KERNEL) as archive:
        for member in archive:
            if member.name != "modules.tar" and (content := archive.extractfile(member)):
                files.append(kernel.with_name(Path(member.name).name))
                files[-1].write_bytes(content.read())
    files.pop().rename(kernel)
    return files


def _make_disk(archive: Path, disk: Path) -> None:
    (root := disk.with_name("root")).mkdir()
    host.run("tar", "--extract", "--numeric-owner", "--file", archive, "--directory", root)
    stock_qemu.make_disk(root, disk)
    shutil.rmtree(root)
