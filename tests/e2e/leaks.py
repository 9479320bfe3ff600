"""What one daemon holds on the host. Other daemons may be running, and are not looked at."""

import contextlib
import ctypes
import os
import re
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from guests import vm_pids
from harness import Daemon, wait_until

_GONE = (FileNotFoundError, ProcessLookupError)

_CORES = os.cpu_count() or 1
# How many idle threads gRPC's pools may keep. One that is stuck in a call is beside these.
_POOLS = Counter(
    {
        "grpcpp_sync_ser": 2,
        "grpc_global_tim": 8,
        "default-executo": 2 * _CORES,
        "event_engine": max(_CORES, 2) + 2,
    }
)


def _status(pid: int, field: str) -> str:
    found = re.search(rf"^{field}:\s*(\S+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    assert found is not None, f"process {pid} has no {field}"
    return found[1]


def heap_kib(daemon: Daemon) -> int:
    """Its resident memory, less its program and other files."""
    return int(_status(daemon.pid, "RssAnon"))


@contextlib.contextmanager
def growth_limited(daemon: Daemon, limit_mib: int) -> Iterator[None]:
    """Fails if its resident memory is ever more than this above what it began with."""
    reset_peak = "5"
    Path(f"/proc/{daemon.pid}/clear_refs").write_text(reset_peak)
    before_kib = int(_status(daemon.pid, "VmRSS"))
    yield
    growth_mib = (int(_status(daemon.pid, "VmHWM")) - before_kib) // 1024
    print(f"the daemon grew by at most {growth_mib} MiB")
    assert growth_mib <= limit_mib, f"the daemon grew by {growth_mib} MiB"


def open_files(daemon: Daemon) -> list[str]:
    """Where its descriptors lead, but for the store's files, which come and go by themselves."""
    targets = []
    for link in Path(f"/proc/{daemon.pid}/fd").iterdir():
        with contextlib.suppress(*_GONE):
            targets.append(str(link.readlink()))
    return [target for target in targets if not target.startswith(f"{daemon.home}/store")]


def cgroups(daemon: Daemon) -> set[Path]:
    """Those of its VMs, each of which it keeps open."""
    return {Path(target) for target in open_files(daemon) if "/snapvm-vm-" in target}


def mounts(daemon: Daemon) -> set[str]:
    """The mounts in our namespace that could be its own: of guest memory, or of a namespace."""
    lines = Path("/proc/self/mountinfo").read_text().splitlines()
    return {line for line in lines if str(daemon.home) in line or re.search(" - fuse|nsfs", line)}


@dataclass(frozen=True)
class Census:
    """Counts by kind. A namespace or a scratch file that is kept alive shows as a descriptor."""

    processes: int
    descriptors: Counter[str]
    threads: Counter[str]

    @staticmethod
    def of(daemon: Daemon) -> "Census":
        threads = Counter[str]()
        for thread in Path(f"/proc/{daemon.pid}/task").iterdir():
            with contextlib.suppress(*_GONE):
                threads[(thread / "comm").read_text().strip()] += 1
        kinds = (re.sub(r"(?<=snapvm-vm-)\w+|\d+", "N", target) for target in open_files(daemon))
        return Census(len(vm_pids(daemon)), Counter(kinds), threads)

    def beyond(self, other: "Census") -> dict[str, int]:
        """All that this has more of."""
        processes = Counter(process=self.processes) - Counter(process=other.processes)
        threads = self.threads - (other.threads | _POOLS)
        return {
            **processes,
            **(self.descriptors - other.descriptors),
            **{f"thread {name}": count for name, count in threads.items()},
        }


def settled_census(daemon: Daemon) -> Census:
    """Waits until the counts have stood still for a moment."""
    censuses = [Census.of(daemon)]

    def has_settled() -> bool:
        time.sleep(0.5)
        censuses.append(Census.of(daemon))
        return censuses[-1] == censuses[-2]

    wait_until(has_settled, "the daemon to come to rest")
    return censuses[-1]


def await_level(
    daemon: Daemon, baseline: Census, meanwhile: Callable[[], object] = lambda: None
) -> Census:
    """Waits until the daemon holds no more than `baseline`, and returns what it does hold."""
    latest = baseline

    def is_level() -> bool:
        nonlocal latest
        meanwhile()
        latest = Census.of(daemon)
        return not latest.beyond(baseline)

    with contextlib.suppress(TimeoutError):
        wait_until(is_level)
    assert not latest.beyond(baseline), f"the daemon has leaked {latest.beyond(baseline)}"
    return latest


def kill_vmm(daemon: Daemon, pid: int) -> bool:
    """Sends SIGKILL, unless `pid` is not, or no longer, one of this daemon's QEMUs."""
    with contextlib.suppress(*_GONE), contextlib.ExitStack() as stack:
        # Opened before the look, so that the number cannot pass to a stranger after it.
        process = os.pidfd_open(pid)
        stack.callback(os.close, process)
        ours = _status(pid, "PPid") == str(daemon.pid) and _status(pid, "Name").startswith("qemu")
        if ours and _status(pid, "State") != "Z":
            signal.pidfd_send_signal(process, signal.SIGKILL)
            return True
    return False


def _children() -> set[int]:
    """Those of our first thread, which is the one that orphans are given to."""
    return set(map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()))


def kill_and_reap(daemon: Daemon) -> int:
    """Kills the daemon, and waits for all that it started to end. Returns how many those were.

    They become this process's children, so even one that it was just starting is seen.
    """
    pr_set_child_subreaper = 36
    prctl = ctypes.CDLL(None).prctl
    strangers = _children()
    assert prctl(pr_set_child_subreaper, 1, 0, 0, 0) == 0
    reaped = 0

    def all_have_ended() -> bool:
        nonlocal reaped
        orphans = _children() - strangers
        reaped += sum(os.waitpid(pid, os.WNOHANG)[0] == pid for pid in orphans)
        return not orphans

    try:
        daemon.kill()
        wait_until(all_have_ended, "the killed daemon's processes to end")
    finally:
        prctl(pr_set_child_subreaper, 0, 0, 0, 0)
    return reaped
