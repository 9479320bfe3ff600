"""The quota of stored bytes that each agent's token has."""

import pytest

from api import Api
from callers import agent_of, stored
from guests import await_state, state
from harness import BUILD, wait_until
from impostor import await_impostor
from outside import NEAR, Server, serving, swallow

MIB = 1 << 20


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    return new_module_daemon(f"--host=a.test={NEAR}")


def noise(mebibytes, path="/dev/shm/noise"):
    return f"dd if=/dev/urandom of={path} bs=1M count={mebibytes} iflag=fullblock conv=notrunc 2>&-"


def snapshots_of(caller, session):
    return caller.ctl_json("snapshot", "ls", session)["snapshots"]


def test_background_work_is_paused_at_the_quota_and_goes_on_when_it_is_raised(daemon):
    agent = agent_of(daemon, "busy", "--max-bytes", "20M", "--thin-snapshots", "allow")
    session = agent.create("--snapshots", "on-request")
    script = f"""for i in $(seq 40); do {noise(4, "/noise$i")}; sync; done
        until [ -e /go ]; do sleep 0.1; done; cat /noise* | wc -c"""
    command = agent.sh(session, script, "-d").text
    await_state(daemon, session, "PAUSED")
    assert "paused (over quota)" in agent.ctl("ls").text
    assert "its quota is" in agent.error("resume", session)
    # The limit on unsaved writes is 32 MiB. Each is charged twice, since the guest caches it.
    assert stored(agent) < 180 * MIB

    daemon.ctl("token", "set", "busy", "--max-bytes", "1G")
    agent.sh(session, "touch /go")
    assert agent.ctl("attach", session, command).text == str(160 * MIB)
    assert {snapshot.get("diskSynced") for snapshot in snapshots_of(agent, session)} == {True}
    agent.ctl("rm", session)


def test_a_guest_that_stalls_its_snapshots_cannot_write_on_uncounted(new_daemon):
    daemon = new_daemon("--hang-timeout", "1h")
    agent = agent_of(daemon, "staller", "--max-bytes", "1G")
    session = agent.ctl("create", "--image", "busybox", "--memory", "128M").text
    agent.ctl("cp", BUILD / "tests/impostor", f"{session}:/impostor")
    script = f"""/impostor & until grep -q 'tracing stop' /proc/1/status; do sleep 0.1; done
        for round in 1 2 3 4; do {noise(8)}
            for i in $(seq 200); do dd if=/dev/shm/noise of=/copy$i bs=1M oflag=direct 2>&-; done
        done"""
    agent.popen("exec", session, "--", "sh", "-c", script)

    def saved_bytes():
        costs = [snapshot.get("cost", {}) for snapshot in snapshots_of(agent, session)]
        return max(int(cost.get("changedDiskPages", 0)) for cost in costs) * 4096

    with Api(daemon) as api:
        await_impostor(api, session, "stall-snapshots")
    # Twice its memory for the sync, and again for the freeze.
    wait_until(lambda: saved_bytes() > 4 * 128 * MIB, "a snapshot without the agent's help")
    assert saved_bytes() < 5 * 128 * MIB


def test_a_throw_away_copy_cannot_fill_the_volume_either(daemon):
    agent = agent_of(daemon, "copier", "--max-bytes", "20M")
    session = agent.create()
    script = f"{noise(30, '/noise')}; sync; sleep 60"
    result = agent.ctl("inspect", session, "--", "sh", "-c", script, status=125)
    assert b"its quota is" in result.stderr
    wait_until(lambda: stored(agent) < 5 * MIB, "the copy's writes to stop counting")
    assert state(daemon, session) == "RUNNING"
    agent.ctl("rm", session)


def test_nor_can_a_replay(daemon):
    # With no network, a replay writes what the step did not.
    with serving() as start:
        port = start(Server(swallow)).port
        grants = ["--allow", f"a.test:{port}", "--allow", f"{NEAR}:{port}"]
        agent = agent_of(daemon, "replayer", "--max-bytes", "20M", *grants)
        session = agent.create(*grants)
        agent.sh(
            session, f"nc a.test {port} </dev/null || {{ {noise(30, '/noise')}; sync; sleep 60; }}"
        )
    replay = agent.ctl("replay", session, "--from", 1, status=1)
    assert b"its quota is" in replay.stderr
    agent.ctl("rm", session)


def test_boots_at_ever_new_sizes_count_against_the_token(daemon):
    agent = agent_of(daemon, "sizes", "--max-bytes", "2M")
    for mebibytes in range(128, 133):
        agent.ctl("rm", agent.ctl("create", "--image", "busybox", "--memory", f"{mebibytes}M").text)
    assert "its quota is" in agent.error("create", "--image", "busybox", "--memory", "133M")
