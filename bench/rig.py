"""The sides that are compared: this build, the released one, and stock QEMU.

Each is prepared when a part first uses it. A part works on copies, so that none disturbs another.
"""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import host
import stock_qemu
from builds import Build
from harness import ROOT
from sessions import Service, Session
from stock_guest import StockGuest
from stock_qemu import Machine
from workload import State

# The baseline's name, in a row that compares the two builds.
RELEASED = "released build"


@dataclass
class Rig:
    current: Build
    scratch: Path
    alone: bool  # Whether to leave out the baselines that a part can do without.
    may_build: bool

    @property
    def builds(self) -> dict[str, Build]:
        """This build as "snapvm", and unless it runs `alone`, the released one as RELEASED."""
        return {"snapvm": self.current} | ({} if self.alone else {RELEASED: self._released})

    @property
    def accel(self) -> str:
        return self.current.accel

    @property
    def origin(self) -> str:
        return self.current.origin

    @property
    def ours(self) -> State:
        return self.current.state

    def service(self, *flags: str) -> Service:
        return self.current.service(*flags)

    def session(self, service: Service, **request: Any) -> Session:
        return self.current.session(service, **request)

    @cached_property
    def stock(self) -> StockGuest:
        return StockGuest.like(self.current)

    @property
    def theirs(self) -> State:
        return State.first(self.stock.live_pid, self.current.check_every)

    def scratch_directory(self) -> "tempfile.TemporaryDirectory[str]":
        return tempfile.TemporaryDirectory(dir=self.scratch)

    @contextlib.contextmanager
    def new_disk(self, raw: bool = False) -> Iterator[Path]:
        """A qcow2 overlay on the stock guest's disk, or a raw copy of it."""
        with self.scratch_directory() as directory:
            disk = Path(directory, "disk.raw" if raw else "disk.qcow2")
            if raw:
                host.copy(self.stock.disk, disk)
            else:
                stock_qemu.make_overlay(self.stock.disk, disk)
            yield disk

    @contextlib.contextmanager
    def machine(self, raw: bool = False) -> Iterator[Machine]:
        """A running copy of the stock guest, checked in full."""
        stock = self.stock
        with self.new_disk(raw) as disk, stock.waiting(disk, mapped=False) as machine:
            State.first(stock.live_pid, 1).check(machine.restore(stock.state_file))
            yield machine

    @cached_property
    def _released(self) -> Build:
        command = [str(ROOT / "scripts/build-release"), *([] if self.may_build else ["--no-build"])]
        directory = Path(subprocess.check_output(command, text=True).strip())
        return Build(directory, self.accel, self.current.check_every)
