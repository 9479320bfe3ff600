"""Sessions that have probe.cc in them."""

from guests import UNFREEZABLE
from harness import BUILD, Argument, Daemon, wait_until


def create_probed(daemon: Daemon, *flags: Argument) -> str:
    session = daemon.create(*flags)
    daemon.ctl("cp", BUILD / "tests/kvm_probe", f"{session}:/bin/probe")
    return session


def start_worker(daemon: Daemon, session: str, cpu: int, rest_microseconds: int = 0) -> None:
    """It leaves the workload's cgroup, so that it is not frozen when a snapshot stops the VM."""
    daemon.sh(
        session,
        f"({UNFREEZABLE} && exec probe work {cpu} {rest_microseconds}) >> /dev/shm/faults 2>&1 &",
    )


def laps(daemon: Daemon, session: str) -> list[int]:
    """For each CPU. Checks that no worker has found a fault."""
    lines = daemon.sh(session, "probe laps; cat /dev/shm/faults").text.splitlines()
    assert lines[2:] == [], f"a worker in {session} says: {lines[2:]}"
    return [int(line) for line in lines]


def await_work(daemon: Daemon, session: str, cpus: int) -> list[int]:
    """Waits until the first `cpus` workers have each made a whole new lap, and returns the laps."""
    before = laps(daemon, session)

    def advanced() -> list[int]:
        now = laps(daemon, session)
        return now if all(now[cpu] > before[cpu] + 1 for cpu in range(cpus)) else []

    return wait_until(advanced, f"the workers in {session} to go on")
