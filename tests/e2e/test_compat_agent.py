"""Today's daemon resumes a snapshot with an earlier release's agent in it, and uses each call."""

import json
import socket

import pytest

from api import Api
from compat import PROGRAMS, RELEASES, daemons
from guests import ADDER, add
from harness import AGENT, wait_until


@pytest.fixture(scope="module", params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def daemon(new_module_daemon, release, tmp_path_factory):
    """With the paused session "old", which has a process and a command from before."""
    daemon = new_module_daemon("--spares", "0", start=False)
    agent = PROGRAMS / f"{release.name}-agent"
    daemons.start_with_agent(daemon, agent, tmp_path_factory.mktemp("programs"))
    daemon.create("--name", "old")
    daemon.sh("old", ADDER)
    add(daemon, "old", 40)
    daemon.sh("old", "echo before; read line; echo $line", "-d", "-i")
    daemon.restart()
    size = int(daemon.sh("old", "stat -L -c %s /proc/1/exe").text)
    assert size == agent.stat().st_size != AGENT.stat().st_size
    return daemon


def test_the_vm_has_the_devices_that_the_release_s_snapshots_have(daemon, release):
    devices = "\n".join(daemons.devices_of_a_vm(daemon))
    if release.name == "v1":
        # tests/unit/vmm/command_line_test.cc checks that its snapshots get just these differences.
        devices = devices.replace(",ioapic2=off", "").replace(",discard=on", ",discard=off")
    assert devices.splitlines() == (release / "devices.txt").read_text().splitlines()


def test_a_fork_has_the_memory_and_a_name_of_its_own(daemon):
    fork = daemon.ctl("fork", "old").text
    assert add(daemon, fork, 2)[1] == 42
    assert daemon.sh(fork, "hostname").text == fork
    daemon.ctl("rm", fork)


def test_snapshots_go_on_if_the_agent_cannot_tell_of_free_memory(daemon, release):
    for _ in range(2):
        daemon.ctl("snapshot", "old")
    if release.name == "v1":
        since_start = daemon.log().rpartition(" is ready in ")[2]
        assert since_start.count("keep its free memory: its agent is of an earlier release") == 1


def test_files_are_restored_with_their_owners(daemon):
    daemon.sh("old", "mkdir /tree; echo a > /tree/a; chown -R 7:7 /tree")
    whole = f"old@{daemon.ctl_json('show', 'old')['lastStep']}"
    daemon.sh("old", "rm -r /tree")
    daemon.ctl("rewind", "old", whole, "--files", "--path", "/tree")
    assert daemon.sh("old", "stat -c %u /tree /tree/a; cat /tree/a").text == "7\n7\na"


def test_a_command_from_before_takes_input_and_ends(daemon):
    command = daemon.ctl_json("ps", "old")["commands"][0]["id"]
    assert daemon.ctl("attach", "old", command, "-i", input=b"after\n").text == "before\nafter"


def test_a_terminal_is_resized_and_signalled(daemon):
    script = "trap 'stty size' WINCH; echo ready; while :; do sleep 0.1; done"
    command = daemon.sh("old", script, "-d", "-t").text

    def output():
        return daemon.ctl("attach", "old", command, "--no-wait").text

    wait_until(lambda: "ready" in output(), "the trap")
    with Api(daemon) as api:
        api.ResizeTerminal(session="old", command_id=command, size={"rows": 50, "columns": 132})
    wait_until(lambda: "50 132" in output(), "the new size")
    daemon.ctl("kill", "old", command, "--signal", "KILL")
    daemon.ctl("attach", "old", command, status=137)


def test_a_shell_keeps_its_state_and_much_output_flows(daemon):
    daemon.ctl("exec", "old", "--shell", "kept", "--", "size=1500000")
    output = daemon.ctl("exec", "old", "--shell", "kept", "--", "head -c $size /dev/zero").stdout
    assert output == bytes(1_500_000)


def test_files_are_changed_read_and_copied(daemon, tmp_path):
    content = bytes(range(256)) * 400
    daemon.ctl("file", "mkdir", "old", "/directory")
    daemon.ctl("file", "write", "old", "/draft", input=content)
    daemon.ctl("file", "mv", "old", "/draft", "/directory/data")
    daemon.ctl("cp", "old:/directory", tmp_path / "out")
    daemon.ctl("cp", tmp_path / "out", "old:/back")
    daemon.ctl("file", "rm", "old", "/directory", "-r")
    assert b"/directory" in daemon.ctl("file", "stat", "old", "/directory", status=1).stderr
    assert "data" in daemon.ctl("file", "ls", "old", "/back").text
    assert daemon.ctl("file", "read", "old", "/back/data").stdout == content
    assert daemon.ctl("cat", "old", "/back/data").stdout == content


def test_its_ports_and_its_network_work(daemon):
    daemon.sh("old", "nc -ll -p 7000 -e cat >/dev/null 2>&1 &")
    wait_until(lambda: ":7000 " in daemon.sh("old", "netstat -ltn").text, "the server")
    forward = daemon.popen("--json", "forward", "old", "0:7000")
    host, port = json.loads(forward.stdout.readline())["address"].split(":")
    with socket.create_connection((host, int(port)), timeout=60) as connection:
        connection.sendall(b"!")
        assert connection.recv(1) == b"!"
    assert b"no rule allows a.test" in daemon.sh("old", "nc a.test 80", status=1).stderr
