"""Clients that race on one session, and vanish in mid-call. Long: scripts/soak races."""

import contextlib
import statistics
from concurrent.futures import ThreadPoolExecutor

import grpc

import leaks
from api import Api, reason_of
from harness import wait_until
from racer import HUNG_SECONDS, MARK, TARGET, Racer, run_command
from soak import CHECK_SECONDS, Soak, total

CLIENTS = 3
CYCLES_PER_CENSUS = 100
# The store's buffers and the allocator's arenas fill during the first cycles.
WARM_UP_CYCLES = 500
MAX_GROWTH_KIB = 16 << 10


def remove_all(api, but=None):
    """Returns whether `but` exists. The call of a client that has vanished may yet remove it."""
    names = [session.name for session in api.ListSessions().sessions]
    for name in set(names) - {but}:
        try:
            api.DeleteSession(session=name)
        except grpc.RpcError as error:
            assert reason_of(error) == "SESSION_NOT_FOUND", error
    return but in names


def check_target_works(api):
    def works():
        try:
            if not remove_all(api, but=TARGET):
                api.ForkSession(ref=MARK, name=TARGET)
            api.ResumeSession(session=TARGET)
            run_command(api)
        except grpc.RpcError as error:
            lost_a_race = ("SESSION_NOT_FOUND", "SESSION_PAUSED", "STEP_INTERRUPTED")
            assert reason_of(error) in lost_a_race, error
            return False
        return True

    wait_until(works, "the session to run a command")


def test_racing_clients_get_documented_errors_and_the_daemon_stays_level(new_daemon):
    soak = Soak(short_count=40)
    daemon = new_daemon("--spares", 1, "--store-memory", "32M")
    daemon.create("--name", TARGET)
    daemon.ctl("snapshot", TARGET, "--name", MARK)
    with contextlib.ExitStack() as stack:
        api, *apis = [stack.enter_context(Api(daemon, HUNG_SECONDS)) for _ in range(1 + CLIENTS)]
        for each in (api, *apis):
            remove_all(each)
        baseline = leaks.settled_census(daemon)
        racers = [Racer(daemon, each, soak.random(f"client{n}")) for n, each in enumerate(apis)]
        pool = stack.enter_context(ThreadPoolExecutor(CLIENTS))

        heaps = {}
        for cycle in range(1, soak.count + 1):
            if not remove_all(api, but=TARGET):
                api.ForkSession(ref=MARK, name=TARGET)
            list(pool.map(Racer.move, racers))
            daemon.kill_clients()
            if cycle % CYCLES_PER_CENSUS == 0 or cycle == soak.count:
                check_target_works(api)
                census = leaks.await_level(daemon, baseline, meanwhile=lambda: remove_all(api))
                heaps[cycle] = leaks.heap_kib(daemon)
                figures = {
                    "descriptors": census.descriptors.total(),
                    "threads": census.threads.total(),
                    "KiB of heap": heaps[cycle],
                }
                soak.report(f"after {cycle} cycles", figures)

        outcomes = total([racer.outcomes for racer in racers])
        soak.report(f"{outcomes.total()} calls", outcomes)
        assert any(outcome.endswith("vanished") for outcome in outcomes)
        removed = daemon.ctl_json("ls", "--removed")["sessions"]
        assert removed
        for session in removed:
            events = api.ListEvents(session=session["id"], kinds=["FAILED"]).events
            assert not events, f"{session['name']} failed: {events}"
    daemon.ctl("fsck", "--read-data", timeout=CHECK_SECONDS)

    warm = [heap for cycle, heap in heaps.items() if cycle > WARM_UP_CYCLES]
    if len(warm) < 6:
        soak.report("too few cycles to judge the heap; scripts/soak races does")
    else:
        third = len(warm) // 3
        early, late = statistics.median(warm[:third]), statistics.median(warm[-third:])
        assert late - early < MAX_GROWTH_KIB, heaps
