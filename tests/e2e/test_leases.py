"""Real guests that end by themselves. fake/test_lifetimes.py has the details."""

import os
import signal
import time

from callers import agent_of
from guests import vm_pids
from harness import MEMORY, wait_until
from lessees import python_lessee


def test_a_killed_python_clients_quota_comes_back(new_daemon):
    daemon = new_daemon("--lease-grace", "1s")
    agent = agent_of(daemon, "ci", "--max-sessions", "3")
    with python_lessee(agent, "with session.fork(2): wait()") as client:
        assert "quota" in agent.error("create", "--image", "busybox", "--memory", MEMORY)
        client.kill()
    wait_until(lambda: not daemon.sessions(), "its sessions to go")
    assert agent.ctl_json("whoami")["usage"]["sessions"] == "0"
    assert agent.sh(agent.create(), "echo again").text == "again"


def test_a_session_that_is_renewed_during_its_last_snapshot_goes_on(new_daemon):
    daemon = new_daemon("--lease-grace", "1s", "--spares", 0, "--hang-timeout", "1h")
    session = daemon.create()
    daemon.sh(session, "sleep 600 >/dev/null 2>&1 &")
    vm = vm_pids(daemon).pop()
    os.kill(vm, signal.SIGSTOP)
    daemon.ctl("set", session, "--ttl", "1s")
    time.sleep(3)  # The removal now waits for the guest's sync.
    daemon.ctl("set", session, "--ttl", "1h")
    os.kill(vm, signal.SIGCONT)
    assert daemon.sh(session, "pidof sleep").text.isdigit()
    assert daemon.sessions() == [session]
    daemon.ctl("audit", "verify", session)
