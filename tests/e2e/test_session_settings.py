"""A session's variables and size, and what its commands and steps cost."""

import json

from callers import agent_of
from snapctl import error_line, fields


def test_variables_reach_every_command_and_forks_and_can_change(daemon, session):
    made = daemon.create("--env", "A=1", "--env", "B=two\nlines")
    show = 'echo "$A|${B-none}"'
    assert daemon.sh(made, show).text == "1|two\nlines"
    assert daemon.sh(made, show, "--env", "A=own").text == "own|two\nlines"
    child = daemon.ctl("fork", made, "--env", "A=2").text
    daemon.ctl("set", made, "--unset", "B")
    assert [daemon.sh(each, show).text for each in (made, child)] == ["1|none", "2|two\nlines"]
    assert daemon.ctl("inspect", child, "--", "sh", "-c", "echo $A").text == "2"
    daemon.ctl("set", made, "--env", "A=later")
    daemon.ctl("replay", made)


def test_the_disk_grows_at_once_and_memory_and_cpus_at_a_cold_boot_that_was_asked_for(
    daemon, session
):
    def size(where):
        script = """df -m / | awk 'NR == 2 {print int($2 / 1024 + .5)}'; nproc
        awk '/MemTotal/ {print int($2 / 262144 + .5)}' /proc/meminfo"""
        return [int(word) for word in daemon.sh(where, script).text.split()]

    daemon.ctl("policy", "allow", session, "a.test")
    daemon.sh(session, "echo kept > /file")
    sleeper = daemon.ctl("exec", session, "-d", "--", "sleep", "600").text
    before = daemon.ctl("snapshot", session).text
    changed = daemon.ctl("set", session, "--disk", "8G", "--memory", "512M", "--cpus", "2")
    assert f"snapctl resume {session} --cold" in error_line(changed)
    assert "2 CPUs, 512" in fields(daemon.ctl("show", session))["after a cold boot"]
    assert size(session) == size(daemon.ctl("fork", session).text) == [8, 1, 1]
    assert (
        sleeper in daemon.ctl("ps", session).text and "sleep 600" in daemon.sh(session, "ps").text
    )
    assert "shrink" in error_line(daemon.ctl("set", session, "--disk", "4G", status=1))

    daemon.ctl("set", session, "--disk", "10G", "--cold")
    assert size(session) == [10, 2, 2]
    assert daemon.ctl("cat", session, "/file").text == "kept"
    assert "a.test" in daemon.ctl("policy", "show", session).text
    daemon.ctl("rewind", session, before)
    assert size(session) == [4, 1, 1]
    daemon.ctl("audit", "verify", session)


def test_a_pending_size_counts_against_the_quota(daemon):
    agent = agent_of(daemon, "growing", "--max-memory", "1G")
    first, second = agent.create(), agent.create()
    agent.ctl("set", first, "--memory", "640M")
    assert "quota" in agent.error("set", second, "--memory", "640M")
    agent.ctl("set", first, "--memory", "512M")
    agent.ctl("set", second, "--memory", "512M", "--cold")
    agent.ctl("rm", first, second)


def test_a_result_has_its_cpu_time_and_peak_memory(daemon, session):
    def usage(script, *flags):
        last = daemon.ctl("--json", "exec", session, *flags, "--", *script).stdout.splitlines()[-1]
        ended = json.loads(last)["ended"]["command"]["exit"]
        return float(ended["cpuTime"].removesuffix("s")), int(ended["peakMemoryBytes"]) >> 20

    busy = "dd if=/dev/zero of=/dev/null bs=60M count=1; timeout 1 sh -c 'while :; do :; done'; :"
    for flags, words in [([], ["sh", "-c"]), (["--shell", "main"], [])]:
        seconds, mebibytes = usage([*words, busy], *flags)
        assert 0.3 < seconds < 60 and 60 <= mebibytes < 80
        idle_seconds, mebibytes = usage([*words, "sleep 1"], *flags)
        assert idle_seconds < seconds / 2 and mebibytes < 10
    assert {"CPU time", "peak memory"} <= fields(daemon.ctl("show", f"{session}@1")).keys()


def test_a_long_step_costs_all_its_snapshots(daemon, session):
    daemon.ctl("set", session, "--snapshot-interval", "1s")
    daemon.sh(session, "head -c 8388608 /dev/urandom > /dev/shm/noise; sleep 4")
    step = daemon.ctl_json("show", f"{session}@2")
    last = daemon.ctl_json("show", step["snapshot"])["cost"]
    assert step["cost"]["snapshots"] > 1
    assert int(last["addedBytes"]) < 8 << 20 <= int(step["cost"]["total"]["addedBytes"])
    assert "MiB stored" in fields(daemon.ctl("show", f"{session}@2"))["cost"]
