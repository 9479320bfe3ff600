"""A client that is killed loses its sessions. fake/test_lifetimes.py has the details."""

from callers import agent_of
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
