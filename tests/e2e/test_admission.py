"""Sessions pause, or are refused, when memory is short."""

import contextlib
import os
from pathlib import Path

import pytest

import harness
from conda import cannot_run
from guests import ADDER, add, await_state, state, vm_pids
from harness import wait_until


def running(daemon):
    sessions = daemon.ctl_json("ls")["sessions"]
    return {session["name"] for session in sessions if session["state"] == "RUNNING"}


def keep_busy(daemon, session, script="sleep 600"):
    return daemon.ctl("exec", session, "-d", "--", "sh", "-c", script).text


def test_the_least_recently_used_idle_session_makes_way(new_daemon):
    daemon = new_daemon("--guest-memory", "768M", "--spares", "0")
    for name in ("a", "b", "c"):
        daemon.create("--name", name)
    daemon.sh("b", ADDER)
    pid, _ = add(daemon, "b", 3)
    daemon.sh("c", "true")
    daemon.sh("a", "true")

    daemon.create("--name", "d", "--idle", "never")
    assert running(daemon) == {"a", "c", "d"}
    assert "paused (low memory)" in daemon.ctl("ls").text
    assert "the host was short of memory" in daemon.ctl("log", "b").text
    assert add(daemon, "b", 4) == (pid, 7)
    assert running(daemon) == {"a", "b", "d"}

    # Nothing pauses for a call that would be refused all the same.
    keep_busy(daemon, "a")
    assert b"--guest-memory is 768 MiB" in daemon.ctl("fork", "c", "-n", "2", status=1).stderr
    assert running(daemon) == {"a", "b", "d"}
    keep_busy(daemon, "b")
    assert b"no room" in daemon.sh("c", "true", status=125).stderr
    scores = [Path(f"/proc/{pid}/oom_score_adj").read_text() for pid in vm_pids(daemon)]
    assert scores == ["1000\n"] * 3


@pytest.fixture
def free_memory(tmp_path, monkeypatch):
    """Sets what new daemons read in /proc/meminfo, which is a file of ours in their namespace."""
    meminfo = tmp_path / "meminfo"
    meminfo.touch()

    def set_free(mebibytes):
        with meminfo.open("r+") as file:
            file.write(f"MemTotal: 16777216 kB\nMemAvailable: {mebibytes * 1024:12} kB\n")

    set_free(8000)
    wrapper = tmp_path / "snapvmd"
    wrapper.write_text(
        f"""#!/bin/sh
exec unshare --mount sh -c 'mount --bind "$0" /proc/meminfo && exec "$@"' \\
  {meminfo} {harness.SNAPVMD} "$@"
"""
    )
    wrapper.chmod(0o700)
    return set_free, lambda: monkeypatch.setattr(harness, "SNAPVMD", wrapper)


def test_sessions_pause_as_the_hosts_memory_runs_low(new_daemon, free_memory):
    set_free, use_it = free_memory
    daemon = new_daemon("--spares", "0", start=False)
    use_it()
    daemon.start()
    for name in ("idle", "small", "large"):
        daemon.create("--name", name)
    keep_busy(daemon, "small")
    daemon.sh("large", "mount -t tmpfs none /tmp; dd if=/dev/zero of=/tmp/ballast bs=1M count=60")
    command = keep_busy(daemon, "large", "until [ -e /go ]; do sleep 0.1; done; echo finished")

    set_free(900)  # Of the sixteenth that is kept free, more than half is left.
    await_state(daemon, "idle", "PAUSED")
    refusal = daemon.ctl("create", "--image", "busybox", "--memory", "256M", status=1).stderr
    assert b"the host has only 900 MiB of memory free, and --min-free-memory is 1 GiB" in refusal
    assert running(daemon) == {"small", "large"}

    set_free(400)
    wait_until(lambda: not running(daemon), "the busy sessions to pause")
    wait_until(lambda: daemon.log().count(": paused") == 3, "the last pause to be logged")
    assert daemon.log().index("large: paused") < daemon.log().index("small: paused")

    set_free(8000)
    daemon.sh("large", "touch /go")
    assert daemon.ctl("attach", "large", command).text == "finished"
    assert state(daemon, "small") == "PAUSED"


@pytest.fixture
def memory_cgroup():
    """A cgroup of 1 GiB under this process's, and the file through which a process joins it."""
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    paths = {line.split(":")[1]: line.split(":", 2)[2] for line in lines}
    version_1 = "memory" in paths
    parent = "/sys/fs/cgroup" + (f"/memory{paths['memory']}" if version_1 else paths[""])
    cgroup = Path(parent) / f"snapvm-test-{os.getpid()}"
    try:
        cgroup.mkdir()
        (cgroup / ("memory.limit_in_bytes" if version_1 else "memory.max")).write_text(str(1 << 30))
    except OSError as error:
        with contextlib.suppress(OSError):
            cgroup.rmdir()
        cannot_run(f"cannot make a cgroup with a memory limit: {error}")
    yield cgroup / "cgroup.procs"

    def remove():
        with contextlib.suppress(OSError):
            for each in [*(path for path in cgroup.iterdir() if path.is_dir()), cgroup]:
                each.rmdir()
        return not cgroup.exists()

    wait_until(remove, "the cgroup to be empty")


def test_sessions_pause_before_the_daemons_cgroup_runs_out_of_memory(memory_cgroup, new_daemon):
    join = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', memory_cgroup]
    daemon = new_daemon("--spares", 0, "--min-free-memory", "600M", wrapper=join)
    assert (
        b"--guest-memory is 4 GiB"
        in daemon.ctl("create", "--image", "busybox", "--memory", "5G", status=1).stderr
    )
    for name in ("a", "b", "c", "d"):
        daemon.create("--name", name)
        daemon.sh(name, "mount -t tmpfs none /tmp; dd if=/dev/zero of=/tmp/ballast bs=1M count=90")
    assert "paused (low memory)" in daemon.ctl("ls").text
    assert daemon.sh("a", "stat -c %s /tmp/ballast").text == str(90 << 20)
