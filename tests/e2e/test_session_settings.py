"""A session's variables and size, and what its commands and steps cost."""

import json

from callers import Caller, agent_of, path_of, request_type
from harness import wait_until
from scopes import scoped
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


def test_a_published_port_wakes_a_session_that_its_ttl_has_paused(daemon, session):
    server = "setsid nc -ll -p 80 -e sh -c 'cat /dev/shm/page; sleep $(cat /dev/shm/wait)'"
    daemon.sh(
        session,
        f"""echo kept > /dev/shm/page; echo 0 > /dev/shm/wait; {server} >/dev/null 2>&1 &
        until nc 127.0.0.1 80 </dev/null; do sleep 0.1; done; echo 600 > /dev/shm/wait""",
    )
    daemon.ctl("set", session, "--ttl", "1s", "--at-ttl", "pause", "--auto-resume", "on")
    wait_until(lambda: daemon.ctl_json("show", session).get("pauseReason") == "STANDBY", "a pause")
    daemon.ctl("set", session, "--ttl", "1h")

    address = f"unix:{daemon.socket_path}"
    admin = Caller(daemon, address, None)
    visitor = Caller(daemon, address, scoped(admin, session, 600, published=True, port=80))
    start = request_type("Connect")(start={"session": session, "port": 80})
    stream = visitor.open(path_of("Connect"), start.SerializeToString())
    assert any(b"kept" in message for message in stream)
    assert "ttl 1h" in fields(daemon.ctl("show", session))["expires"]

    scoped(admin, session, 600, published=True, port=81)
    assert stream.code().name == "CANCELLED"
