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
from stock_qemu import Machine, Recipe
from workload import GUEST_FILES, State


@dataclass(frozen=True)
class StockGuest:
    """A migration file, and the disk that goes with it."""

    recipe: Recipe
    state_file: Path
    disk: Path
    live_pid: int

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
        state_file, disk = directory / "state", directory / "disk.raw"

        def make(_: Path) -> None:
            host.say("preparing stock QEMU's guest")
            stock_qemu.make_initramfs(_unpack_kernel(recipe.kernel), recipe.initramfs)
            _make_disk(image.archive(build.accel), disk)
            with Machine(recipe, disk) as machine:
                if machine.sh(KERNEL_FACTS) != facts.kernel:
                    raise RuntimeError("the kernel has been updated; leave out --keep-guest")
                (directory / "pid").write_text(str(State.start(machine, 1).pid))
                machine.sh("sync")
                machine.migrate_to(state_file)

        sources = [GUEST_FILES / "init", GUEST_FILES / "records.py", Path(stock_qemu.__file__)]
        inputs = digest(image.version(build.accel), facts.vmm_version, repr(recipe), *sources)
        prepared(directory, inputs, make)
        return cls(recipe, state_file, disk, int((directory / "pid").read_text()))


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
