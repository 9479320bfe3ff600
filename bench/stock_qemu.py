"""The baseline: the same guest under QEMU's own snapshots and migration."""

import json
import os
import shlex
import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from host import run
from workload import DISK_MIB, GUEST_FILES, MEMORY_MIB

TIMEOUT_SECONDS = 300
# As in vmm/qemu/command_line.cc, like the rest of the machine.
KVM_INTERRUPTS = ",kernel-irqchip=on,pic=off,pit=off"


@dataclass(frozen=True)
class Recipe:
    """All that is taken over from snapvm's guest, but for its files."""

    kvm: bool
    cpu_model: str
    kernel: Path
    command_line: str
    initramfs: Path


@dataclass(frozen=True)
class Memory:
    """A raw file as a guest's memory. The guest's writes reach it only if it is shared."""

    file: Path
    shared: bool


def make_initramfs(modules: list[Path], output: Path) -> None:
    root = output.with_suffix(".d")
    (root / "modules").mkdir(parents=True)
    shutil.copy("/bin/busybox", root)
    shutil.copy(GUEST_FILES / "init", root)
    for number, module in enumerate(modules):
        shutil.copy(module, root / f"modules/{number:02}.ko")
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    run("/bin/busybox", "cpio", "-o", "-H", "newc", "-F", output, input=names.encode(), cwd=root)


def make_disk(root: Path, output: Path) -> None:
    """A raw file with the files under `root` on ext4."""
    # Left lazy, the inode tables would be written by the guest while it is measured.
    eager = "lazy_itable_init=0,lazy_journal_init=0"
    run("/sbin/mke2fs", "-q", "-t", "ext4", "-E", eager, "-d", root, output, f"{DISK_MIB}M")


def make_overlay(base: Path, output: Path, cluster_bytes: int = 64 << 10) -> None:
    options = ("-o", f"cluster_size={cluster_bytes}", "-F", base.suffix[1:], "-b", base)
    run("qemu-img", "create", "-q", "-f", "qcow2", *options, output)


class Machine:
    """One QEMU process. It boots, or with `incoming` waits for `restore`.

    The disk is NAME.qcow2 or NAME.raw. Make it on a thread that lasts: it ends with that thread.
    With a file for `memory`, it loads and saves only its devices.
    """

    def __init__(
        self, recipe: Recipe, disk: Path, incoming: bool = False, memory: Memory | None = None
    ) -> None:
        self._monitor, monitor = socket.socketpair()
        port, guest_port = socket.socketpair()
        self._console = disk.with_suffix(".console")
        self._events: list[dict[str, Any]] = []
        self.disk = disk
        # snapvm's disk flushes nothing until the next snapshot, so the raw file need not either.
        cache = "unsafe" if disk.suffix == ".raw" else "writeback"
        options = [
            ("-machine", "microvm,acpi=on,rtc=on,ioapic2=off" + KVM_INTERRUPTS * recipe.kvm),
            ("-accel", "kvm" if recipe.kvm else "tcg,tb-size=256"),
            ("-cpu", recipe.cpu_model),
            ("-m", f"{MEMORY_MIB}M"),
            ("-display", "none"),
            ("-global", "virtio-mmio.force-legacy=false"),
            ("-serial", f"file:{self._console}"),
            ("-chardev", f"socket,id=monitor,fd={monitor.fileno()}"),
            ("-mon", "chardev=monitor,mode=control"),
            ("-chardev", f"socket,id=port,fd={guest_port.fileno()}"),
            ("-device", "virtio-serial-device,max_ports=2"),
            ("-device", "virtserialport,chardev=port,name=bench"),
            ("-drive", f"if=none,id=disk,format={disk.suffix[1:]},cache={cache},file={disk}"),
            ("-device", "virtio-blk-device,drive=disk"),
            ("-netdev", "user,id=net,ipv6=off"),
            ("-device", "virtio-net-device,netdev=net"),
        ]
        boot = [
            ("-kernel", str(recipe.kernel)),
            ("-initrd", str(recipe.initramfs)),
            ("-append", recipe.command_line),
        ]
        options += [("-incoming", "defer")] if incoming else boot
        if memory:
            share = "on" if memory.shared else "off"
            # With the name of the machine's own memory, so that either kind loads a migration file.
            backend = f"memory-backend-file,id=microvm.ram,size={MEMORY_MIB}M"
            options += [
                ("-object", f"{backend},mem-path={memory.file},share={share}"),
                ("-machine", "memory-backend=microvm.ram"),
            ]
        with monitor, guest_port:
            # A `preexec_fn` would have Python fork, which is slow, and unsafe among threads.
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64"]
                + ["-nodefaults", "-no-user-config", "-no-reboot"]
                + [word for option in options for word in option],
                stdin=subprocess.DEVNULL,
                pass_fds=[monitor.fileno(), guest_port.fileno()],
            )
        for each in (self._monitor, port):
            each.settimeout(TIMEOUT_SECONDS)
        self._replies = self._monitor.makefile("rb")
        self._port = port.makefile("rwb")
        port.close()
        self._command("qmp_capabilities")
        self.migrate_memory(memory is None)
        if not incoming:
            self._read_output()

    def __enter__(self) -> "Machine":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._replies.close()
        self._monitor.close()
        self._port.close()

    @property
    def pid(self) -> int:
        return self._process.pid

    def migrate_memory(self, wanted: bool) -> None:
        """Whether migration files have the memory. Only a shared file can be left out of one."""
        states = {"events": True, "x-ignore-shared": not wanted}
        capabilities = [{"capability": name, "state": state} for name, state in states.items()]
        self._command("migrate-set-capabilities", {"capabilities": capabilities})

    def stop(self) -> None:
        self._command("stop")

    def resume(self) -> None:
        self._command("cont")

    def sh(self, script: str) -> str:
        if "\n" in script:
            line = script.replace("\\", "\\\\").replace("\n", "\\n")
            script = f'eval "$(printf %b {shlex.quote(line)})"'
        self._port.write(script.encode() + b"\n")
        self._port.flush()
        return self._read_output()

    def savevm(self, name: str) -> None:
        """Returns once the snapshot is in the qcow2 file and flushed."""
        self._human_command(f"savevm {name}")

    def loadvm(self, name: str) -> "Machine":
        """Returns once the guest has answered."""
        self._human_command(f"loadvm {name}")
        self.sh("")
        return self

    def delvm(self, name: str) -> None:
        self._human_command(f"delvm {name}")

    def migrate_to(self, file: Path) -> None:
        """Leaves the guest stopped."""
        self._command("migrate-set-parameters", {"max-bandwidth": 1 << 40})
        self.stop()
        self._migrate("migrate", file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)

    def load(self, file: Path) -> None:
        """Leaves the guest stopped."""
        self._migrate("migrate-incoming", file, os.O_RDONLY)

    def restore(self, file: Path) -> "Machine":
        """Returns once the guest has answered."""
        self.load(file)
        self.resume()
        self.sh("")
        return self

    def _human_command(self, line: str) -> None:
        if complaint := self._command("human-monitor-command", {"command-line": line}):
            raise RuntimeError(f"{line} failed: {complaint}")

    def _migrate(self, command: str, file: Path, flags: int) -> None:
        # QEMU gets the file itself: through `exec:cat` it would be slower.
        fd = os.open(file, flags, 0o600)
        self._command("getfd", {"fdname": "state"}, fds=[fd])
        os.close(fd)
        self._events.clear()
        self._command(command, {"uri": "fd:state"})
        while True:
            event = self._events.pop(0) if self._events else self._read_message()
            status = event["data"]["status"] if event.get("event") == "MIGRATION" else None
            if status == "failed":
                raise RuntimeError(f"{command} failed")
            if status == "completed":
                return

    def _command(
        self, name: str, arguments: dict[str, Any] | None = None, fds: list[int] | None = None
    ) -> Any:
        request = json.dumps({"execute": name, "arguments": arguments or {}}).encode()
        socket.send_fds(self._monitor, [request], fds or [])
        while "return" not in (message := self._read_message()):
            if "error" in message:
                raise RuntimeError(f"QEMU refused {name}: {message['error']['desc']}")
            self._events.append(message)
        return message["return"]

    def _read_message(self) -> Any:
        if not (line := self._replies.readline()):
            raise self._failure("QEMU ended")
        return json.loads(line)

    def _read_output(self) -> str:
        output = b""
        while not (line := self._port.readline()).startswith(b"end "):
            if not line:
                raise self._failure("the guest ended")
            output += line
        if line != b"end 0\n":
            raise self._failure(f"a command gave {output[-500:]!r} and {line!r}")
        return output.decode().strip()

    def _failure(self, what: str) -> RuntimeError:
        console = self._console.read_text(errors="replace") if self._console.exists() else ""
        return RuntimeError(f"{what}; the console says {console[-2000:]!r}")
