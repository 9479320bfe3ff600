"""A guest whose agent has been replaced by tests/impostor harms only its own session."""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import leaks
from api import Api, reason_of
from churn import zero_mib_in_new_snapshot
from guests import ADDER, add, await_state, state
from harness import BUILD
from impostor import await_impostor

# What vmm/README.md lets one guest's messages take.
MAX_GROWTH_MIB = 64


def prepare(daemon):
    daemon.create("--name", "bystander", "--idle", "never")
    daemon.sh("bystander", ADDER)
    armed = daemon.ctl("fork", "bystander", "--snapshot-interval", "never").text
    daemon.ctl("cp", BUILD / "tests/impostor", f"{armed}:/impostor")
    daemon.ctl("snapshot", armed, "--name", "armed")
    daemon.ctl("rm", armed)
    return daemon


FLAGS = ("--spares", 0, "--store-memory", "32M", "--output-cap", "1M")


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    """It waits for a silent guest for ever, so that nothing here is owed to the watchdog."""
    return prepare(new_module_daemon(*FLAGS, "--hang-timeout", "1h"))


def check_bystander(daemon):
    pid, before = add(daemon, "bystander", 0)
    assert add(daemon, "bystander", 1) == (pid, before + 1)
    daemon.ctl("gc")


def stat(api, trick):
    return api.StatFile(session="bad", file={"path": trick.encode()})


def read(api, trick):
    return api.ReadFile(session="bad", file={"path": trick.encode()})


def run(api, trick):
    return api.Exec(session="bad", spec={"argv": [trick.encode()]})


def failure_of(call):
    with pytest.raises(grpc.RpcError) as caught:
        call()
    return reason_of(caught.value), caught.value.details()


@contextlib.contextmanager
def taken_over(daemon, max_growth_mib=MAX_GROWTH_MIB):
    """Yields an Api, while the session "bad" is the impostor's. Then checks what harm it did."""
    with Api(daemon) as api:
        api.ListSessions()
        baseline = leaks.settled_census(daemon)
        daemon.ctl("fork", "armed", "--name", "bad")
        try:
            # Its step never ends, so the session's latest snapshot has the real agent.
            starter = daemon.popen("exec", "bad", "--", "/impostor")
            await_impostor(api, "bad")
            with leaks.growth_limited(daemon, max_growth_mib):
                yield api
                check_bystander(daemon)
        finally:
            daemon.ctl("rm", "bad")
        assert starter.wait(60) == 125
        daemon.ctl("audit", "verify", "bad")
        leaks.await_level(daemon, baseline)


@pytest.mark.parametrize(
    ("trick", "cause"),
    [
        ("oversized-message", "a message is too long"),
        ("oversized-frame", "a frame is too long"),
        ("beyond-credit", "more than its credit"),
        ("end-before-start", "longer than it said"),
        ("call-to-the-daemon", "the wrong type"),
    ],
)
def test_a_breach_of_the_channel_fails_the_session_at_once_and_it_resumes(daemon, trick, cause):
    with taken_over(daemon) as api:
        reason, message = failure_of(lambda: stat(api, trick))
        assert reason == "SESSION_FAILED"
        assert state(daemon, "bad") == "FAILED"
        assert cause in message
        daemon.ctl("resume", "bad")
        assert add(daemon, "bad", 7)[1] == 7


def test_a_wrong_reply_fails_only_its_call(daemon):
    with taken_over(daemon) as api:
        for trick in ("not-protobuf", "dropped-call", "blame-the-store"):
            reason, message = failure_of(lambda trick=trick: stat(api, trick))
            assert reason == "GUEST_ERROR", trick
            assert message.isprintable() and len(message) < 2000, trick
        for trick, cause in [
            ("output-out-of-order", "malformed output"),
            ("oversized-output", "malformed output"),
            ("no-exit-status", "no exit status"),
        ]:
            assert cause in daemon.ctl("exec", "bad", "--", trick, status=125).stderr.decode()
        assert state(daemon, "bad") == "RUNNING"


def test_a_reply_that_would_swell_when_parsed_is_refused(daemon):
    with taken_over(daemon) as api:
        for trick in ("millions-of-files", "millions-of-unknowns"):
            reason, message = failure_of(lambda trick=trick: stat(api, trick))
            assert (reason, "too many fields" in message) == ("GUEST_ERROR", True), trick


def test_endless_replies_take_bounded_memory_whether_or_not_they_are_read(daemon):
    with taken_over(daemon) as api:
        command = run(api, "endless-output")
        unread = [read(api, "endless-file"), command]
        for update in run(api, "endless-output"):
            if update.output.offset > (2 * MAX_GROWTH_MIB << 20):
                break
        else:
            pytest.fail("the output ended")
        assert len(list(itertools.islice(read(api, "endless-file"), 8))) == 8
        unread += [read(api, "endless-nothing"), run(api, "endless-nothing")]
        daemon.ctl("snapshot", "bad")
        assert not any(call.done() for call in unread)
        # Its output outlives the guest, so its call would keep a thread. The file's must not.
        command.cancel()


def test_replies_that_never_come_or_never_end_are_waited_for_until_rm(daemon):
    with Api(daemon) as api:
        api.ListSessions()
        with taken_over(daemon):
            # Together these claim twice the memory that the daemon may take.
            tricks = ["unfinished-message"] * (MAX_GROWTH_MIB // 2) + ["no-reply"]
            waiting = [read(api, trick) for trick in tricks]
            stat(api, "stall-snapshots")
            pause = daemon.popen("pause", "bad")
            waiting.append(read(api, "endless-frame"))
            check_bystander(daemon)
            assert pause.poll() is None
            assert not any(call.done() for call in waiting)
        # `rm` cuts short the wait for the agent, so the pause ends first.
        assert pause.wait(60) == 0
        assert {failure_of(call.next)[0] for call in waiting} == {"SESSION_PAUSED"}


def test_an_agent_that_stalls_snapshots_is_shaken_off_by_a_cold_resume(daemon):
    # The first snapshot after a boot copies all of the guest's memory.
    with taken_over(daemon, MAX_GROWTH_MIB + 256) as api:
        stat(api, "stall-snapshots")
        daemon.ctl("resume", "bad", "--cold")
        daemon.sh("bad", "test -x /impostor")


def test_a_guest_that_calls_all_its_memory_free_spoils_only_its_own_snapshots(daemon):
    with taken_over(daemon):
        honest = zero_mib_in_new_snapshot(daemon, "bad")
        daemon.ctl("pause", "bad")
        daemon.ctl("resume", "bad")
        assert zero_mib_in_new_snapshot(daemon, "bad") > honest + 30
        assert b"did not start" in daemon.ctl("fork", "bad", status=1).stderr
        # It had most of its pages in common with the liar.
        sibling = daemon.ctl("fork", "armed").text
        assert add(daemon, sibling, 7)[1] == 7
        daemon.ctl("rm", sibling)
        daemon.ctl("fsck")


def test_a_silent_agent_is_found_out_by_the_watchdog(new_daemon):
    daemon = prepare(new_daemon(*FLAGS, "--hang-timeout", "10s"))
    with taken_over(daemon) as api, ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(failure_of, lambda: stat(api, "mute"))
        await_state(daemon, "bad", "FAILED")
        reason, message = waiting.result()
        assert (reason, "did not answer" in message) == ("SESSION_FAILED", True)
