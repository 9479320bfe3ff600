"""For tests of a session's life: a process with state in memory, and views of the host."""

import contextlib
from pathlib import Path

from harness import Daemon, wait_until

# Answers each line with its pid and the sum of the numbers that it has been sent. The sum is in the
# shell's memory and nowhere else.
ADDER = """
mkfifo /run/ask /run/answer
(sum=0; read -r pid _ < /proc/self/stat
 while :; do read -r n < /run/ask; sum=$((sum + n)); echo "$pid $sum" > /run/answer; done
) >/dev/null 2>&1 &
"""

# Takes a shell out of the workload's cgroup, so that a snapshot finds it running and not frozen.
UNFREEZABLE = """for open in /proc/1/fd/*; do test -d $open/../workload && root=$open/..; done
    echo 0 > $root/cgroup.procs"""


def add(daemon: Daemon, session: str, number: int) -> tuple[int, int]:
    """Sends the adder a number, and returns its pid and its sum."""
    pid, total = daemon.sh(session, f"echo {number} > /run/ask; cat /run/answer").text.split()
    return int(pid), int(total)


def state(daemon: Daemon, session: str) -> str:
    return str(daemon.ctl_json("show", session)["state"])


def await_state(daemon: Daemon, session: str, wanted: str) -> None:
    wait_until(lambda: state(daemon, session) == wanted, f"{session} to be {wanted}")


def vm_pids(daemon: Daemon) -> set[int]:
    """The daemon's child processes. With `--spares 0`, one for each running session."""
    pids: set[int] = set()
    for thread in Path(f"/proc/{daemon.pid}/task").iterdir():
        try:
            pids.update(int(pid) for pid in (thread / "children").read_text().split())
        except (FileNotFoundError, ProcessLookupError):
            continue
    return pids


def qemu_pids(daemon: Daemon) -> set[int]:
    """Those that are QEMU. While a VM starts, its jailer is a child too."""
    pids = set()
    for pid in vm_pids(daemon):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if Path(f"/proc/{pid}/comm").read_text().startswith("qemu"):
                pids.add(pid)
    return pids


def is_alive(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def holds_at_most(daemon: Daemon, limits: tuple[int, int]) -> bool:
    """`limits` is from `holdings`."""
    return all(held <= limit for held, limit in zip(holdings(daemon), limits, strict=True))


def holdings(daemon: Daemon) -> tuple[int, int]:
    """How many processes the daemon has, and how many descriptors besides the store's files."""
    descriptors = 0
    for link in Path(f"/proc/{daemon.pid}/fd").iterdir():
        try:
            descriptors += "/store" not in str(link.readlink())
        except FileNotFoundError:
            continue
    return len(vm_pids(daemon)), descriptors
