"""Many sessions at once: idle forks, and paused ones."""

import contextlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

import bounds
import host
from parts.restores import FILE, MAPPED
from results import Floor, Row, Samples, Stopwatch, Target
from rig import Rig
from scale import Scale
from sessions import TIMEOUT_SECONDS, Service, Session
from stock_qemu import Machine
from workload import expect

# As many as the daemon itself restores at once.
AT_ONCE = 2 * host.CORES
SPARES = 2  # The daemon's default.
IDLE_SECONDS = 5
# Upper bounds, for refusing what would not fit.
FORK_MIB, STOCK_COPY_MIB, PAUSED_DISK_MIB = 80, 400, 1
PAUSED_AT_ONCE = 20


def fan_out(rig: Rig, scale: Scale) -> Iterator[Row]:
    count, copies = scale.forks, scale.baseline_forks
    host.need_memory(count * FORK_MIB, "--forks")
    host.need_memory(copies * STOCK_COPY_MIB, "--baseline-forks")
    ours, idle, fanned = _our_crowd(rig, count), f"{count} idle forks", f"Fan-out of {count}"
    for name, memory_target, time_target in (
        (FILE, Target("gain", 20), Target("gain", 6)),
        (MAPPED, None, None),
    ):
        theirs = _their_crowd(rig, copies, mapped=name == MAPPED)
        measure, floor = f"{idle}: memory of each", bounds.IDLE_MEMORY
        yield Row(measure, "MiB", [ours.mib], name, [theirs.mib], memory_target, floor)
        # Of fewer copies, the time is scaled up.
        their_ms, floor = theirs.ms * count / copies, bounds.fan_out(count, SPARES)
        yield Row(f"{fanned}: all answer", "ms", [ours.ms], name, [their_ms], time_target, floor)
        yield Row(f"{idle}: CPU time of each, a second", "ms", [ours.cpu], name, [theirs.cpu])


class Crowd(NamedTuple):
    ms: float  # Until all answer.
    cpu: float  # Milliseconds a second, for each idle guest.
    mib: float  # Pss, for each idle guest.

    @classmethod
    def watch(cls, ms: float, count: int, find_processes: Callable[[], list[int]]) -> "Crowd":
        time.sleep(IDLE_SECONDS)
        pids = find_processes()
        before = host.cpu_ms(pids)
        time.sleep(IDLE_SECONDS)
        cpu = (host.cpu_ms(pids) - before) / IDLE_SECONDS
        return cls(ms, cpu / count, host.pss_mib(pids) / count)


def _our_crowd(rig: Rig, count: int) -> Crowd:
    """Counts the daemon and all that it has started."""
    with rig.service("--guest-memory", f"{count + 1}G") as service:
        host.settle()
        watch = Stopwatch()
        forks = service.api.ForkSession(ref=rig.origin, count=count).sessions
        crowd = Crowd.watch(watch.ms, count, lambda: host.family_of(service.pid))
        with ThreadPoolExecutor(host.CORES) as pool:
            list(pool.map(rig.ours.check, [Session(service.api, fork.name) for fork in forks]))
    return crowd


def _their_crowd(rig: Rig, count: int, mapped: bool) -> Crowd:
    with contextlib.ExitStack() as stack:
        # First, so that its threads outlast the machines that they start.
        pool = stack.enter_context(ThreadPoolExecutor(AT_ONCE))
        stock, disks = rig.stock, [stack.enter_context(rig.new_disk()) for _ in range(count)]

        if mapped:
            # Its guest's memory can have none, and QEMU's own would be mostly unused.
            stack.enter_context(host.without_huge_pages())

        def start(disk: Path) -> Machine:
            return stack.enter_context(stock.waiting(disk, mapped))

        def restore(disk: Path) -> Machine:
            return stock.restore(spares.get(disk) or start(disk), mapped)

        spares = {disk: start(disk) for disk in disks[:SPARES]}
        host.settle()
        watch = Stopwatch()
        restores = [pool.submit(restore, disk) for disk in disks]
        wait(restores)
        machines = [each.result() for each in restores]
        crowd = Crowd.watch(watch.ms, count, lambda: [machine.pid for machine in machines])
        list(pool.map(rig.theirs.check, machines))
    return crowd


def paused(rig: Rig, scale: Scale) -> Iterator[Row]:
    host.need_disk(scale.paused * PAUSED_DISK_MIB, "lower --paused")
    got = Samples()
    with rig.service() as full, Service(rig.accel) as empty:
        names = _make_paused(rig, full, scale.paused)
        maker_mib = host.proc_mib(f"{full.pid}/status", "VmRSS")
        full.stop()
        empty.stop()
        for number in range(scale.restore_rounds + 1):
            empty.start()
            got["empty"].append(empty.ready_ms)
            empty.stop()
            full.start()
            got["ready"].append(full.ready_ms)
            _list_by_pages(full, names, got)
            watch = Stopwatch()
            printed = full.ctl("ls", timeout=TIMEOUT_SECONDS).text
            got["ls"].append(watch.ms)
            expect("the names that `snapctl ls` left out", set(names) - set(printed.split()), set())
            got["memory"].append(host.proc_mib(f"{full.pid}/status", "VmHWM"))
            full.stop()
            if number == 0:
                got.clear()
        full.start()
        for name in {names[0], names[len(names) // 2], names[-1]}:
            rig.ours.check(Session(full.api, name).resume())

    empty_daemon = Floor("an empty daemon's: no paused session needs memory")
    name, under = f"{scale.paused:,} paused", Target("limit", 512)
    yield Row(
        f"{name}: daemon ready",
        "ms",
        got["ready"],
        "empty",
        got["empty"],
        Target("within", 2),
        bounds.CONSTANT,
    )
    yield Row(
        f"{name}: longest page of the list",
        "sessions",
        got["page"],
        target=Target("limit", 1000),
        floor=Floor("none: it is a limit of the API"),
    )
    yield Row(
        f"{name}: memory of the daemon that made them",
        "MiB",
        [maker_mib],
        target=under,
        floor=empty_daemon,
    )
    yield Row(
        f"{name}: peak memory of a new daemon",
        "MiB",
        got["memory"],
        target=under,
        floor=empty_daemon,
    )
    yield Row(f"{name}: first page of the list", "ms", got["first page"])
    yield Row(f"{name}: `snapctl ls`", "ms", got["ls"])


def _make_paused(rig: Rig, service: Service, count: int) -> list[str]:
    """Each has run, and has a snapshot of its own."""
    names: list[str] = []
    with ThreadPoolExecutor(AT_ONCE) as pool:
        while batch := min(count - len(names), PAUSED_AT_ONCE):
            made = [
                one.name for one in service.api.ForkSession(ref=rig.origin, count=batch).sessions
            ]
            list(pool.map(lambda name: Session(service.api, name).pause(), made))
            names += made
            if len(names) % 1000 == 0:
                host.say(f"{len(names):,} sessions are paused")
    return names


def _list_by_pages(service: Service, names: list[str], got: Samples) -> None:
    """Asks for all at once, and checks that the pages hold each session exactly once."""
    watch = Stopwatch()
    service.api.ListSessions()
    got["first page"].append(watch.ms)
    pages = [service.api.ListSessions(page_size=len(names))]
    while token := pages[-1].next_page_token:
        pages.append(service.api.ListSessions(page_size=len(names), page_token=token))
    got["page"].append(max(len(page.sessions) for page in pages))
    listed = [one.name for page in pages for one in page.sessions if one.state == one.PAUSED]
    if sorted(listed) != sorted(names):
        raise RuntimeError(
            f"a check failed: the {len(listed):,} sessions listed are not those made"
        )
