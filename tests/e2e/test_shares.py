"""Threads, descriptors and calls: each token has a share, and running out ends nothing."""

import contextlib
import queue
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from callers import Port, agent_of
from harness import MEMORY, wait_until
from outside import NEAR, Server, recorded, serving, swallow

REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"


def limited(new_daemon, limit, *flags):
    return new_daemon("--spares", 0, *flags, wrapper=["prlimit", limit])


def threads_of(daemon):
    names = []
    for task in Path(f"/proc/{daemon.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            names.append((task / "comm").read_text().strip())
    return names


def start_sleepers(caller, session, count):
    script = "read -r _ < /run/go; echo woken"
    caller.sh(session, "mkfifo /run/go")
    with ThreadPoolExecutor(5) as pool:
        return list(pool.map(lambda _: caller.sh(session, script, "-d").text, range(count)))


@contextlib.contextmanager
def connections(count, family, address):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with contextlib.ExitStack() as stack:
        opened = [stack.enter_context(socket.socket(family)) for _ in range(count)]
        for each in opened:
            each.connect(address)
        yield opened


def test_idle_commands_take_no_threads_even_in_forks(new_daemon):
    daemon = limited(new_daemon, f"--as={4 << 30}")
    session = daemon.create()
    commands = start_sleepers(daemon, session, 100)
    forks = daemon.ctl("fork", session, "-n", 5).text.split()
    wait_until(lambda: "command" not in threads_of(daemon), "the commands to give up their threads")
    assert len(threads_of(daemon)) < 100

    daemon.sh(forks[0], "exec 3<> /run/go; seq 100 >&3; sleep 1")
    assert daemon.ctl("attach", forks[0], commands[-1]).text == "woken"
    daemon.stop()


@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_NOFILE])
def test_what_the_host_refuses_fails_one_call_and_not_the_daemon(new_daemon, kind):
    daemon = new_daemon("--spares", 0)
    session = daemon.create()
    command = daemon.sh(session, "until [ -e /go ]; do sleep 0.1; done; echo done", "-d").text
    usual = resource.prlimit(daemon.pid, kind)
    pages = int(Path(f"/proc/{daemon.pid}/statm").read_text().split()[0])
    descriptors = len(list(Path(f"/proc/{daemon.pid}/fd").iterdir()))
    tight = pages * 4096 + (400 << 20) if kind == resource.RLIMIT_AS else descriptors + 8
    resource.prlimit(daemon.pid, kind, (tight, usual[1]))

    assert b"at a limit of its host's" in daemon.ctl("fork", session, "-n", 3, status=1).stderr
    assert daemon.sessions() == [session]
    resource.prlimit(daemon.pid, kind, usual)
    daemon.sh(session, "touch /go")
    assert daemon.ctl("attach", session, command).text == "done"
    daemon.ctl("fork", session)
    daemon.stop()


def test_a_tokens_share_of_threads_holds_for_commands_forks_and_resumes(new_daemon):
    # Root is exempt from this limit, but the daemon takes its measure from it: a share is 64.
    daemon = limited(new_daemon, "--nproc=256")
    greedy, other = agent_of(daemon, "greedy"), agent_of(daemon, "other")
    session = greedy.create()
    start_sleepers(greedy, session, 30)
    share = "threads for sessions and commands, and its share of the daemon's is"
    assert share in greedy.error("fork", session)

    greedy.ctl("pause", session)
    fork = greedy.ctl("fork", session).text
    assert share in greedy.error("resume", session)
    results = [greedy.sh(fork, "sleep 600", "-d", status=None) for _ in range(30)]
    assert share in results[-1].stderr.decode()
    assert other.sh(other.create(), "echo works").text == "works"
    greedy.ctl("rm", fork)
    wait_until(lambda: greedy.ctl("resume", session, status=None).status == 0, "its share")


@pytest.mark.parametrize(("prefix", "each"), [("", 1), ("inspect:", 5)])
def test_a_tokens_guests_cannot_take_every_socket(new_daemon, prefix, each):
    daemon = limited(new_daemon, "--nofile=512", f"--host=a.test={NEAR}")
    with serving() as start:
        server = start(Server(swallow))
        rules = ["--allow", f"{prefix}a.test:{server.port}", "--allow", f"{NEAR}:{server.port}"]
        greedy, other = agent_of(daemon, "greedy", *rules), agent_of(daemon, "other", *rules)
        flood = f"for i in $(seq {60 // each}); do sleep 600 | nc a.test {server.port} & done; wait"
        sessions = [greedy.create(*rules) for _ in range(2)]
        for session in sessions:
            greedy.sh(session, flood, "-d")

        def refusals():
            return [c for s in sessions for c in recorded(daemon, s, "NETWORK_REFUSED")]

        assert "token 'greedy' would have" in wait_until(refusals, "a refusal")[0]["detail"]
        assert "sockets" in greedy.error("create", "--image", "busybox", "--memory", MEMORY)
        bystander = other.create(*rules)
        other.sh(bystander, f"nc a.test {server.port} < /dev/null")
        assert not recorded(daemon, bystander, "NETWORK_REFUSED")


def test_streams_that_grpc_serves_itself_count_against_their_token(new_daemon, tmp_path):
    # For 32 calls, of which a share is 16.
    port = Port(new_daemon, tmp_path, image=None, wrapper=["prlimit", "--nproc=256"])
    greedy, other = port.caller("greedy"), port.caller("other")
    silence = queue.Queue()
    metadata = [("authorization", f"Bearer {greedy.secret}")]
    streams = [
        greedy.channel.stream_stream(REFLECTION)(iter(silence.get, None), metadata=metadata)
        for _ in range(40)
    ]
    try:
        wait_until(lambda: sum(stream.done() for stream in streams) >= 24, "refusals")
        assert greedy.call("GetCaller").reason == "QUOTA_EXCEEDED"
        other.ctl("whoami")
    finally:
        for stream in streams:
            stream.cancel()
            silence.put(None)
    wait_until(lambda: greedy.call("GetCaller").code == grpc.StatusCode.OK.name, "room for a call")
    for _ in range(50):
        greedy.ctl("whoami")


def test_the_socket_goes_on_after_more_connections_than_descriptors(new_daemon):
    daemon = limited(new_daemon, "--nofile=1024")
    session = daemon.create()
    client = daemon.popen("exec", session, "-i", "--", "sh", "-c", "echo up; cat > /note")
    assert client.stdout.readline() == b"up\n"
    with connections(1100, socket.AF_UNIX, str(daemon.socket_path)):
        wait_until(lambda: "clients must wait" in daemon.log(), "the limit")
        client.communicate(b"stored meanwhile", timeout=60)
    assert daemon.sh(session, "cat /note").text == "stored meanwhile"


def test_the_listener_survives_a_failed_accept(new_daemon):
    daemon = new_daemon(image=None)
    usual = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, usual[1]))
    client = daemon.popen("ls")
    wait_until(lambda: "Too many open files" in daemon.log(), "a failed accept")
    resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, usual)
    assert client.wait(60) == 0


def test_a_flood_on_the_port_displaces_only_itself(new_daemon, tmp_path):
    port = Port(new_daemon, tmp_path, wrapper=["prlimit", "--nofile=1024"])
    agent = port.caller("agent")
    session = agent.create()
    watch = agent.open("/snapvm.v1.ApprovalService/WatchApprovals", b"")
    agent.call("GetCaller")
    host, _, number = port.address.partition(":")
    with connections(1100, socket.AF_INET, (host, int(number))) as flood:
        assert agent.sh(session, "echo works").text == "works"
        flood[0].settimeout(10)
        assert flood[0].recv(1) == b""
        assert not watch.done()

        # The kernel probes each connection, and so finds a peer whose host has gone.
        rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
        ours = [row for row in rows if row[1].endswith(f":{int(number):04X}") and row[3] == "01"]
        assert len(ours) < 200 and sum(row[5].startswith("02:") for row in ours) > 100
    watch.cancel()
