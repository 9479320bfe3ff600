"""Sessions that end by themselves: after their time to live, or with their client."""

import asyncio
import signal
import time

import pytest

from callers import Port, agent_of
from harness import MEMORY, wait_until
from lessees import python_lessee
from mcp.clients import bare_client
from snapctl import fields
from snapvm import AsyncClient, AsyncSession

pytest_plugins = ["python_fixtures"]

GRACE_SECONDS = 1


@pytest.fixture
def daemon(new_daemon):
    return new_daemon("--lease-grace", f"{GRACE_SECONDS}s")


def await_only(daemon, *names):
    wait_until(lambda: sorted(daemon.sessions()) == sorted(names), f"only {names} to be left")


def outlast_the_grace(daemon):
    """Returns once the daemon has swept up a session that expired later than any lease would."""
    canary = daemon.create("--ttl", f"{2 * GRACE_SECONDS}s")
    wait_until(lambda: canary not in daemon.sessions(), "a session to expire")


def test_a_session_goes_at_the_end_of_its_ttl_which_can_be_renewed(daemon):
    renewed, endless, paused = (daemon.create("--ttl", "1h") for _ in range(3))
    daemon.ctl("set", renewed, "--ttl", "3s")
    daemon.ctl("set", renewed, "--ttl", "1h")
    daemon.ctl("set", endless, "--ttl", "never")
    daemon.ctl("pause", paused)
    daemon.ctl("set", paused, "--ttl", "3s")
    child = daemon.ctl("fork", renewed).text
    assert "ttl 1h" in fields(daemon.ctl("show", child))["expires"]
    assert (
        daemon.ctl_json("show", child)["expireTime"]
        > daemon.ctl_json("show", renewed)["expireTime"]
    )
    daemon.restart()
    await_only(daemon, renewed, endless, child)
    assert "lifetime" in daemon.ctl("log", paused).text.splitlines()[-1]
    daemon.ctl("audit", "verify", paused)


def test_only_what_a_block_would_remove_goes_with_a_killed_client(daemon):
    code = """
session.fork(name="outside")
with session.fork(2, name="inside") as forks:
    forks[0].keep()
    wait()"""
    with python_lessee(agent_of(daemon, "ci"), code) as client:
        outlast_the_grace(daemon)
        assert len(daemon.sessions()) == 4 and "lease" in fields(daemon.ctl("show", "inside-2"))
        client.kill()
    await_only(daemon, "outside", "inside-1")


def test_a_lease_does_not_run_down_while_the_daemon_is_stopped(daemon):
    with python_lessee(agent_of(daemon, "ci"), "wait()") as client:
        (session,) = daemon.sessions()
        daemon.kill()
        time.sleep(2 * GRACE_SECONDS)
        daemon.start()
        outlast_the_grace(daemon)
        assert daemon.sessions() == [session]
        daemon.stop()
        client.kill()
    daemon.start()
    await_only(daemon)


def test_remote_clients_have_longer_to_find_a_restarted_daemon(new_daemon, tmp_path):
    daemon = Port(new_daemon, tmp_path, "--lease-grace", f"{GRACE_SECONDS}s").daemon
    with python_lessee(agent_of(daemon, "ci"), "wait()") as client:
        (session,) = daemon.sessions()
        daemon.kill()
        client.kill()
    daemon.start()
    outlast_the_grace(daemon)
    assert daemon.sessions() == [session]


@pytest.mark.parametrize("change", ["rotate", "revoke"])
def test_a_token_that_loses_its_secret_keeps_its_sessions(daemon, change):
    with python_lessee(agent_of(daemon, "ci"), "wait()") as client:
        (session,) = daemon.sessions()
        daemon.ctl("token", change, "ci")
        outlast_the_grace(daemon)
        client.kill()
    assert daemon.sessions() == [session]


def test_a_blocked_event_loop_keeps_its_lease(daemon, no_variables):
    async def main():
        client = AsyncClient(home=daemon.home)
        async with await AsyncSession.create("busybox", memory=MEMORY, client=client) as session:
            outlast_the_grace(daemon)
            assert (await session.refresh()).leased

    asyncio.run(main())
    assert daemon.sessions() == []


def test_a_lease_is_its_callers_alone(daemon):
    one, two = agent_of(daemon, "one"), agent_of(daemon, "two")
    session = one.create()
    assert two.call("SetLease", session=session, lease_id="a").reason == "SESSION_NOT_FOUND"
    assert one.call("SetLease", session=session, lease_id="a b").reason == "INVALID_REQUEST"
    held = two.open("/snapvm.v1.LeaseService/HoldLease", b"\n\x01a")
    next(held)
    assert one.call("SetLease", session=session, lease_id="a").code == "OK"
    await_only(daemon)
    held.cancel()


@pytest.mark.parametrize("ending", ["kill", "keep", "signals"])
def test_the_sessions_of_mcp_go_however_it_ends_unless_they_are_kept(daemon, ending):
    client = bare_client(
        daemon, "--image", "busybox", "--memory", MEMORY, *["--keep"] * (ending == "keep")
    )
    assert not client.ask("tools/call", name="fork", arguments={})["result"]["isError"]
    outlast_the_grace(daemon)
    made = daemon.sessions()
    assert len(made) == 2
    if ending == "signals":
        client.process.send_signal(signal.SIGINT)
        client.process.send_signal(signal.SIGTERM)
        assert client.process.wait(60) == 0 and daemon.sessions() == []
        return
    client.process.kill()
    outlast_the_grace(daemon)
    await_only(daemon, *(made if ending == "keep" else []))
