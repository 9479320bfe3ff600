"""The quota of stored bytes that each agent's token has."""

import random
import shutil
from pathlib import Path

import pytest

from api import Api
from callers import agent_of
from guests import await_state, state
from harness import BUILD, MEMORY, wait_until
from impostor import await_impostor
from outside import NEAR, Server, serving, swallow

MIB = 1 << 20


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    return new_module_daemon(f"--host=a.test={NEAR}")


def noise(mebibytes, path="/dev/shm/noise"):
    return f"dd if=/dev/urandom of={path} bs=1M count={mebibytes} iflag=fullblock conv=notrunc 2>&-"


def stored(caller):
    return int(caller.ctl_json("whoami")["usage"]["storedBytes"])


def snapshots_of(caller, session):
    return caller.ctl_json("snapshot", "ls", session)["snapshots"]


def step_until_refused(agent, session, script):
    """Returns the refusal, and how many steps came before it."""
    for steps in range(40):
        result = agent.sh(session, script, status=None)
        if result.status != 0:
            return result.stderr.decode(), steps
    raise AssertionError("no step was refused")


def test_by_default_a_token_meets_its_quota_before_the_volume_is_full(new_daemon, small_volume):
    daemon = new_daemon(start=False)
    daemon.home = Path(shutil.copytree(daemon.home, small_volume / "home"))
    daemon.start()
    greedy, modest = agent_of(daemon, "greedy"), agent_of(daemon, "modest")
    session = greedy.create()
    refusal, steps = step_until_refused(greedy, session, f"{noise(20)}; echo >> /steps")
    assert "token 'greedy' has stored" in refusal
    assert "snapctl token set greedy --max-bytes" in refusal
    quota = int(greedy.ctl_json("whoami")["quota"]["storedBytes"])
    assert 150 * MIB < quota <= stored(greedy) < quota + 30 * MIB

    assert modest.sh(modest.create(), "echo works").text == "works"
    for words in [
        ("create", "--image", "busybox", "--memory", MEMORY),
        ("fork", session),
        ("snapshot", session),
        ("rewind", session, f"{session}@0"),
        ("file", "write", session, "/new"),
    ]:
        assert "its quota is" in greedy.error(*words), words
    assert len(greedy.ctl("cat", f"{session}@{steps}", "/steps").stdout) == steps
    daemon.ctl("policy", "deny", session, "example.test")

    daemon.kill()
    daemon.start()
    assert b"its quota is" in greedy.sh(session, "true", status=125).stderr
    daemon.ctl("token", "set", "greedy", "--max-bytes", "1G")
    assert greedy.sh(session, "wc -l < /steps").text == str(steps)
    assert "of 1 GiB" in daemon.ctl("token", "ls").text
    assert "greedy: set to 1 GiB stored" in daemon.ctl("audit", "log").text


def test_a_page_counts_once_for_each_token_that_has_it(daemon):
    first, second = (agent_of(daemon, name, "--max-bytes", "24M") for name in ("first", "second"))
    content = random.randbytes(8 * MIB)
    added = []
    for agent in (first, second):
        session = agent.create()
        agent.ctl("file", "write", session, "/dev/shm/same", input=content)
        snapshot = agent.ctl_json("show", session)["headSnapshot"]
        added.append(int(agent.ctl_json("show", snapshot)["cost"]["addedBytes"]))
        # They would pass the quota if their pages, or the image's, counted.
        for fork in agent.ctl("fork", session, "-n", 3).text.split():
            agent.sh(fork, "cp /dev/shm/same /dev/shm/copy")
            agent.ctl("rm", fork)
        agent.sh(session, "true")
        agent.ctl("rm", session)
        assert 8 * MIB < stored(agent) < 24 * MIB
    # The second cannot tell that the store had those pages.
    assert min(added) > 8 * MIB


def test_purging_and_expiry_give_room_back_and_a_hold_still_stops_them(daemon, tmp_path):
    agent = agent_of(daemon, "tidy", "--max-bytes", "30M")
    old, new = agent.create(), agent.create()
    step_until_refused(agent, old, noise(12))
    agent.ctl("rm", old)
    assert b"its quota is" in agent.sh(new, "true", status=125).stderr

    daemon.ctl("audit", "hold", old)
    assert b"audit hold" in daemon.ctl("purge", old, status=1).stderr
    daemon.ctl("audit", "release", old)
    daemon.ctl("audit", "export", old, "-o", tmp_path / "old.bundle")
    daemon.ctl("purge", old)
    assert stored(agent) < 5 * MIB

    step_until_refused(agent, new, noise(12))
    daemon.ctl("gc", "--max-snapshots", 1)
    agent.sh(new, "true")
    agent.ctl("rm", new)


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
    assert all(snapshot.get("diskSynced") for snapshot in snapshots_of(agent, session))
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
