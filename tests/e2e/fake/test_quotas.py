"""The quota of stored bytes that each agent's token has."""

import random
import shutil
from pathlib import Path

from callers import agent_of, stored
from harness import MEMORY

MIB = 1 << 20


def noise(mebibytes):
    return f"head -c {mebibytes * MIB} /dev/urandom > /dev/shm/noise"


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
    assert len(daemon.ctl("inspect", f"{session}@{steps}", "--", "cat", "/steps").stdout) == steps
    assert greedy.ctl("cat", f"{session}@{steps}", "/etc/passwd").stdout.startswith(b"root:")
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
            agent.sh(fork, "cat /dev/shm/same > /dev/shm/copy")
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


def test_what_is_stored_ahead_of_a_snapshot_counts_once(daemon):
    agent = agent_of(daemon, "writer", "--max-bytes", "4G", "--max-sessions", "1")
    session = agent.create()
    agent.sh(session, f"head -c {70 * MIB} /dev/urandom > /noise")
    snapshot = agent.ctl_json("show", session)["headSnapshot"]
    # The fake has a file in its memory and on its disk.
    assert 140 * MIB < int(agent.ctl_json("show", snapshot)["cost"]["addedBytes"]) < 150 * MIB
    assert 70 * MIB < stored(agent) < 150 * MIB
    agent.ctl("rm", session)
