"""The jail of a real VM, as the host's kernel describes it. tests/unit/jail tries its walls."""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest

from guests import is_alive, vm_pids
from harness import SNAPVMD, unavailable_steps, wait_until

NAMESPACES = ("mnt", "pid", "ipc", "uts", "net")
LIMITS = {"memory-limit": "memory", "cpu-limit": "cpu", "process-limit": "pids"}


def status_of(directory):
    lines = (line.partition(":") for line in Path(directory, "status").read_text().splitlines())
    return {name: value.split() for name, _, value in lines}


def namespace(pid, kind):
    return os.readlink(f"/proc/{pid}/ns/{kind}")


def cgroups_of(pid):
    """The directories of the cgroups that were made for a VM."""
    lines = (line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines())
    directories = [
        Path("/sys/fs/cgroup", controllers, path[1:])
        for _, controllers, path in lines
        if "/snapvm-vm-" in path
    ]
    assert directories or set(LIMITS) <= set(unavailable_steps())
    return directories


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    return new_module_daemon("--spares", 0)


@pytest.fixture
def vm(daemon, session):
    """The pid of the session's VM, after a step and its snapshot."""
    daemon.sh(session, "true")
    (pid,) = vm_pids(daemon)
    return pid


def test_a_vm_has_an_empty_room_and_no_privileges(vm):
    for thread in Path(f"/proc/{vm}/task").iterdir():
        status = status_of(thread)
        for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb"):
            assert int(status[f"Cap{kind}"][0], 16) == 0
        assert status["NoNewPrivs"] == ["1"]
        assert status["Seccomp_filters"] == status_of(f"/proc/{vm}")["Seccomp_filters"] != ["0"]
    assert os.listdir(f"/proc/{vm}/root") == []
    (mount,) = Path(f"/proc/{vm}/mounts").read_text().splitlines()
    assert " / tmpfs ro," in mount
    for link in Path(f"/proc/{vm}/fd").iterdir():
        assert str(link.readlink()).startswith(
            ("socket:", "pipe:", "anon_inode:", "/dev/null", "/dev/kvm")
        )


def test_a_vm_has_no_socket_that_can_send_to_another_address(vm):
    links = (str(link.readlink()) for link in Path(f"/proc/{vm}/fd").iterdir())
    held = {link[len("socket:[") : -1] for link in links if link.startswith("socket:")}
    rows = (line.split() for line in Path("/proc/net/unix").read_text().splitlines()[1:])
    kinds = {row[6]: int(row[4], 16) for row in rows}
    assert {kinds.get(inode) for inode in held} == {socket.SOCK_STREAM, socket.SOCK_SEQPACKET}


def test_a_fork_shares_no_user_namespace_or_cgroup_with_its_parent(daemon, session, vm):
    daemon.ctl("fork", session)
    (fork,) = vm_pids(daemon) - {vm}
    processes = (daemon.pid, vm, fork)
    for kind in NAMESPACES:
        assert len({namespace(pid, kind) for pid in processes}) == 3
    for ids in ("Uid", "Gid"):
        distinct = {status_of(f"/proc/{pid}")[ids][0] for pid in processes}
        assert len(distinct) == (1 if "user" in unavailable_steps() else 3)
    assert not set(cgroups_of(vm)) & set(cgroups_of(fork))


def test_a_vm_has_limits_that_go_when_it_does(daemon, session, vm):
    directories = cgroups_of(vm)
    names = ("memory.max", "memory.limit_in_bytes", "cpu.max", "cpu.cfs_quota_us", "pids.max")
    limits = {
        name.partition(".")[0]: int((directory / name).read_text().split()[0])
        for directory in directories
        for name in names
        if (directory / name).exists()
    }
    assert set(limits) == {LIMITS[step] for step in set(LIMITS) - set(unavailable_steps())}
    most = {"memory": 2 << 30, "cpu": 200_000, "pids": 33}
    assert all(0 < limit <= most[controller] for controller, limit in limits.items())

    daemon.ctl("pause", session)
    wait_until(lambda: not any(map(Path.exists, directories)), "the cgroups to go")
    assert "jail" not in daemon.ctl_json("show", session)


def test_a_start_sweeps_the_cgroups_of_a_killed_daemon_and_no_others(daemon, session, new_daemon):
    (bystander,) = vm_pids(daemon)
    other = new_daemon("--spares", 0)
    other.create()
    (pid,) = vm_pids(other)
    left = cgroups_of(pid)
    other.kill()
    wait_until(lambda: not is_alive(pid), "the VM to end")

    def swept():
        subprocess.run([SNAPVMD, "--check"], capture_output=True, check=False)
        return not any(map(Path.exists, left))

    wait_until(swept, "the cgroups to go")
    assert all(map(Path.exists, cgroups_of(bystander)))
    daemon.sh(session, "true")


def test_a_waived_step_is_left_out_and_shows_everywhere(new_daemon):
    daemon = new_daemon("--spares", 0, "--waive", "uts-namespace")
    session = daemon.create()
    (pid,) = vm_pids(daemon)
    assert [k for k in NAMESPACES if namespace(pid, k) == namespace(daemon.pid, k)] == ["uts"]

    jail = daemon.ctl_json("show", session)["jail"]
    assert set(jail["waived"]) == {"uts-namespace", *unavailable_steps()}
    assert "seccomp" in jail["inForce"]
    assert "uts-namespace" not in jail["inForce"]
    (shown,) = (line for line in daemon.ctl("show", session).text.split("\n") if "waived" in line)
    assert "uts-namespace" in shown
    assert "'uts-namespace' is waived" in daemon.ctl("doctor").text
    assert "'uts-namespace' is waived" in daemon.log()


def test_a_step_that_fails_stops_the_daemon_until_it_is_waived(new_daemon):
    daemon = new_daemon(image=None, start=False)
    # The root of a user namespace with one id has no other user to give a VM.
    argv = ["unshare", "--map-root-user", "--mount", SNAPVMD, "--allow-emulation"]

    def run(*flags):
        return subprocess.run(
            [*argv, *flags], env=daemon.env, capture_output=True, text=True, timeout=60, check=False
        )

    refused = run()
    assert refused.returncode == 1
    assert "the jail's step" in refused.stderr
    assert not daemon.home.exists()
    steps = refused.stderr.strip().rpartition("--waive ")[2]
    assert "user" in steps.split(",")

    checks = json.loads(run("--check", "--waive", steps).stdout)["checks"]
    results = {check["name"]: check["result"] for check in checks}
    assert (results["jail"], results["jail:user"]) == ("PASSED", "WARNING")
    assert "FAILED" not in results.values()


def test_no_vm_starts_without_a_user_of_its_own(new_daemon):
    only = 2_100_000_000 + os.getpid()
    first, second = (new_daemon("--spares", 0, "--jail-users", f"{only}-{only}") for _ in range(2))
    session = first.create()
    refusal = second.ctl("create", "--image", "busybox", "--memory", "256M", status=None).stderr
    assert (b"--waive user" in refusal) == ("user" not in unavailable_steps())
    first.ctl("rm", session)
    wait_until(lambda: not vm_pids(first), "the VM to end")
    second.create()


FLOODS = {
    "console": "timeout 40 yes flood > /dev/ttyS0",
    "output": "timeout 40 yes flood",
    "disk": "timeout 40 sh -c 'while :; do yes $RANDOM | head -c 16000000 > /flood; sync; done'",
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_in_one_session_leaves_another_working(daemon, session, flood):
    noisy = daemon.create()
    script = f"echo begun >&2; {FLOODS[flood]}"
    client = daemon.popen("exec", noisy, "--", "sh", "-c", script, stdout=subprocess.DEVNULL)
    assert client.stderr.readline() == b"begun\n"
    for count in range(1, 6):
        done = daemon.sh(session, "echo line >> /file; sync; wc -l < /file", timeout=20)
        assert done.text == str(count)
    fork = daemon.ctl("fork", session, timeout=20).text
    assert daemon.sh(fork, "wc -l < /file", timeout=20).text == "5"
    assert client.poll() is None, "the flood ended too soon to show anything"
