"""E2B's commands, terminals and files, in one real guest."""

import base64
import time
from pathlib import Path

import pytest

from gateway.envd import Envd, logged_steps, output_in
from gateway.rig import Gateway, new_key
from harness import wait_until

MIB = 1 << 20


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    return new_module_daemon("--output-cap", "1M", image="debian")


@pytest.fixture(scope="module")
def gateway(daemon):
    key = new_key(daemon, "agent")
    # With memory, so that the agent's sandbox needs no boot of its own.
    session = daemon.create()
    daemon.ctl("image", "commit", session, "base", "--with-memory", "--token", "agent")
    daemon.ctl("rm", session)
    with Gateway(daemon, key) as started:
        yield started


@pytest.fixture(scope="module")
def envd(gateway):
    return Envd(gateway, "base")


def peak_memory_bytes(gateway):
    status = Path(f"/proc/{gateway.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) << 10


def type_line(envd, pid):
    line = {"stdin": base64.b64encode(b"\n").decode()}
    assert envd.process("SendInput", process={"pid": pid}, input=line).status == 200


@pytest.mark.parametrize("topic", ["commands", "files", "git"])
def test_the_sdk(gateway, envd, topic):
    gateway.run_tests(f"{topic}.test.mjs", {"SANDBOX_ID": envd.id})


def test_each_change_is_a_step_of_the_keys(daemon, envd):
    envd.run("echo logged")
    envd.write("logged/a", b"x")
    envd.filesystem("MakeDir", path="logged/b")
    envd.filesystem("Move", source="logged/a", destination="logged/c")
    envd.filesystem("ListDir", path="logged")
    envd.filesystem("Remove", path="logged")
    steps = logged_steps(daemon, envd.id)[-5:]
    assert [(step["kind"], step["summary"].replace("/home/user/", "")) for step in steps] == [
        ("EXEC", "sh -c 'echo logged'"),
        ("WRITE_FILE", "logged/a"),
        ("MAKE_DIRECTORY", "logged/b"),
        ("MOVE_FILE", "logged/a to logged/c"),
        ("REMOVE_FILE", "logged"),
    ]
    assert {step["caller"] for step in steps} == {"agent"}


def test_a_default_user_may_be_numbers(daemon, envd):
    daemon.ctl("label", envd.id, "e2b.user=1000:4")
    try:
        assert envd.write("numbered", b"").json()[0]["path"] == "/home/user/numbered"
        entry = envd.filesystem("MakeDir", path="/numbered").json()["entry"]
        assert (entry["owner"], entry["group"]) == ("user", "adm")
    finally:
        daemon.ctl("label", envd.id, "e2b.user=user")


def test_a_restart_loses_no_command_or_output(daemon, gateway, envd):
    running, first = envd.start("echo one; read x; echo two >&2; exit 4")
    assert output_in([next(first)]) == b"one\n"
    ending, _ = envd.start("until [ -e /tmp/go ]; do sleep 0.1; done; echo unseen")
    long, _ = envd.start("until [ -e /tmp/go ]; do sleep 0.1; done; head -c 5M /dev/zero")
    # It ends while the gateway follows it, and its client never reads that.
    unread, _ = envd.start("echo undelivered")
    wait_until(lambda: daemon.ctl("--json", "ps", envd.id).text.count("RUNNING") == 3, "its end")
    gateway.kill()
    daemon.sh(envd.id, "touch /tmp/go")
    wait_until(lambda: daemon.ctl("--json", "ps", envd.id).text.count("RUNNING") == 1, "two ends")
    gateway.start()

    assert output_in(envd.follow(ending)) == b"unseen\n"
    assert output_in(envd.follow(unread)) == b"undelivered\n"
    replayed = list(envd.follow(long))
    lost = 5 * MIB - len(output_in(replayed))
    assert output_in(replayed, "stderr") == b"\n[snapvm: %d bytes of output were not kept]\n" % lost

    again = envd.follow(running)
    assert next(again) == {"event": {"start": {"pid": running}}}
    type_line(envd, running)
    messages = list(again)
    assert (output_in(messages), output_in(messages, "stderr")) == (b"one\n", b"two\n")
    end = {"exitCode": 4, "exited": True, "status": "exit status 4", "error": "exit status 4"}
    assert messages[-2:] == [{"event": {"end": end}}, {}]


def test_a_watcher_is_polled(gateway, envd):
    envd.filesystem("MakeDir", path="polled")
    watcher = envd.filesystem("CreateWatcher", path="polled", includeEntry=True).json()

    def poll():
        return envd.filesystem("GetWatcherEvents", **watcher)

    envd.write("polled/f", b"12")
    events = poll().json()["events"]
    assert [(each["type"], each["name"], each["entry"]["size"]) for each in events] == [
        (f"EVENT_TYPE_{kind}", "f", "2") for kind in ("CREATE", "CHMOD", "WRITE")
    ]
    assert poll().json() == {"events": []}
    # Not even the key that made the sandbox has it.
    path, other = "/filesystem.Filesystem/GetWatcherEvents", {"E2b-Sandbox-Id": envd.id}
    assert gateway.request("POST", path, watcher, other).status == 404
    assert envd.filesystem("RemoveWatcher", **watcher).status == 200
    assert poll().status == 404

    watcher = envd.filesystem("CreateWatcher", path="polled").json()
    gateway.request("POST", f"/sandboxes/{envd.id}/pause")
    gateway.request("POST", f"/sandboxes/{envd.id}/connect", {"timeout": 3600})
    assert "ended when its sandbox was paused" in poll().json()["message"]
    gateway.kill()
    gateway.start()
    assert "gateway restarts" in poll().json()["message"]


def test_watchers_are_limited_and_those_that_have_ended_make_room(daemon, envd):
    daemon.sh(envd.id, "sysctl fs.inotify.max_user_instances=200; mkdir /tmp/limit")

    def create(path):
        return envd.filesystem("CreateWatcher", path=path)

    assert {create("/tmp/limit").status for _ in range(128)} == {200}
    assert "128 for one key" in create("/srv").json()["message"]
    envd.filesystem("Remove", path="/tmp/limit")
    wait_until(lambda: create("/srv").status == 200, "room")


def test_a_watcher_says_that_it_has_lost_events(envd):
    envd.filesystem("MakeDir", path="/dev/shm/flood")
    watcher = envd.filesystem("CreateWatcher", path="/dev/shm/flood").json()
    envd.run(f"cd /dev/shm/flood; seq -f '%g{'x' * 240}' 3500 | xargs mkdir")
    kept = envd.filesystem("GetWatcherEvents", **watcher).json()["events"]
    assert 2000 < len(kept) < 3500
    assert [each["name"].rstrip("x") for each in kept] == [str(n + 1) for n in range(len(kept))]
    assert envd.filesystem("GetWatcherEvents", **watcher).json()["code"] == "data_loss"

    # This listing has several pages, and its answer several pieces.
    listing = envd.filesystem("ListDir", path="/dev/shm/flood")
    assert listing.headers["Transfer-Encoding"] == "chunked"
    assert len({entry["path"] for entry in listing.json()["entries"]}) == 3500


def test_slow_readers_hold_up_the_guest_and_not_memory(gateway, envd):
    gateway.kill()
    gateway.start()
    envd.run("truncate -s 1G /tmp/sparse")
    before = peak_memory_bytes(gateway)
    pid, output = envd.start("cat /dev/zero")
    with envd.open("GET", "/files?path=/tmp/sparse", None, {}) as download:
        # Reading fast at first lets gRPC's windows grow.
        assert download.read(32 * MIB) == bytes(32 * MIB)
        assert all(output_in([next(output)]) for _ in range(200))

        def printed():
            commands = gateway.daemon.ctl_json("ps", envd.id)["commands"]
            return [each["outputBytes"] for each in commands if each.get("pid") == pid]

        wait_until(lambda: printed() == (time.sleep(1) or printed()), "the command to stall")
        assert peak_memory_bytes(gateway) - before < 32 * MIB
    output.close()
    envd.process("SendSignal", process={"pid": pid}, signal="SIGNAL_SIGKILL")


def test_last_refusals_a_pause_and_a_kill(daemon, gateway, envd):
    daemon.ctl("policy", "deny", envd.id, "--command", "touch *forbidden")
    daemon.ctl("policy", "deny", envd.id, "--write", "/home/user/locked")
    gateway.run_tests("interruptions.test.mjs", {"SANDBOX_ID": envd.id})
    daemon.ctl("audit", "verify", envd.id)
