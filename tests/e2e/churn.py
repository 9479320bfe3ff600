"""Sessions in which tests/probe/churn_probe.cc allocates, checks and frees memory."""

import random
from collections import Counter

from guests import UNFREEZABLE
from harness import BUILD, Daemon, wait_until

CPUS = 2

# Prints without end. Long lines are much quicker.
TEXT = "yes $(seq 999)"

# A kernel with under 512 MiB does not by default.
USE_HUGE_PAGES = "echo always > /sys/kernel/mm/transparent_hugepage/enabled"

# The workers leave the workload's cgroup, so that they are not frozen for a snapshot, and the stop
# can find the kernel in the middle of allocating or freeing for them.
START = f"""
{USE_HUGE_PAGES}
for cpu in $(seq 0 {CPUS - 1}); do
  echo 0 > /dev/shm/laps.$cpu
  ({UNFREEZABLE} && exec churn $cpu $(($0 + cpu))) >> /dev/shm/faults 2>&1 &
done
"""

# The kernel checks its own pages too, as it allocates and frees them.
REPORT = """
cat /dev/shm/laps.* /dev/shm/faults
dmesg | grep -E 'BUG|Oops|Bad page|corrupt|segfault|general protection|WARNING: CPU' || true
"""


def create_churning(daemon: Daemon, seed: int) -> str:
    session = daemon.create("--cpus", CPUS, "--snapshots", "on-request")
    daemon.ctl("cp", BUILD / "tests/churn_probe", f"{session}:/bin/churn")
    daemon.ctl("exec", session, "--", "sh", "-c", START, seed)
    return session


def laps(daemon: Daemon, session: str) -> list[int]:
    """For each CPU. Checks that neither a worker nor the kernel has found a fault."""
    lines = daemon.sh(session, REPORT).text.splitlines()
    assert lines[CPUS:] == [], f"{session} says: {lines[CPUS:]}"
    return [int(line) for line in lines]


def await_laps(daemon: Daemon, session: str, count: int) -> None:
    goals = [done + count for done in laps(daemon, session)]
    wait_until(
        lambda: all(done >= goal for done, goal in zip(laps(daemon, session), goals, strict=True)),
        f"the workers in {session} to go on",
    )


def restore_at_random(daemon: Daemon, chance: random.Random, restores: int) -> Counter[str]:
    """Takes snapshots of a churning guest, and goes on from them in forks and rewinds."""
    done = Counter[str]()
    session = create_churning(daemon, chance.randrange(1 << 30))
    await_laps(daemon, session, 16)
    for _ in range(restores):
        # Within one VM, pages are dropped by one snapshot and in use again at the next.
        snapshots = [daemon.ctl("snapshot", session).text for _ in range(chance.randint(3, 6))]
        done["snapshots"] += len(snapshots)
        snapshot = chance.choice(snapshots[1:])
        if chance.random() < 0.5:
            parent, session = session, daemon.ctl("fork", snapshot).text
            laps(daemon, parent)
            daemon.ctl("rm", parent)
            done["forks"] += 1
        else:
            daemon.ctl("rewind", session, snapshot)
            done["rewinds"] += 1
        # By then a worker has checked most of what it held in the snapshot.
        await_laps(daemon, session, 16)
    done["laps"] = sum(laps(daemon, session))
    daemon.ctl("rm", session)
    return done


def zero_mib_in_new_snapshot(daemon: Daemon, session: str) -> float:
    """How much of its memory and disk a new snapshot stores nothing for."""
    before = int(daemon.ctl_json("stats")["zeroBytes"])
    daemon.ctl("snapshot", session)
    return (int(daemon.ctl_json("stats")["zeroBytes"]) - before) / (1 << 20)
