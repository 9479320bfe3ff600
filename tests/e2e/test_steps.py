"""Steps: numbering, rewinding, and what is durable when. fake/test_steps.py has retries."""

import signal

from api import Api
from guests import ADDER, add
from harness import wait_until
from soak import sized


def steps_of(daemon, session):
    with Api(daemon) as api:
        return list(api.ListSteps(session=session).steps)


def kinds_of(steps):
    return [type(step).Kind.Name(step.kind) for step in steps]


def test_each_change_is_a_step_whose_state_can_be_forked(daemon, session):
    daemon.sh(session, "echo one > /file", "--label", "turn=7")
    daemon.ctl("file", "write", session, "/file", input=b"two\n")
    daemon.ctl("file", "read", session, "/file")
    daemon.sh(session, "rm /file; exit 3", status=3)

    steps = steps_of(daemon, session)
    assert kinds_of(steps) == ["CREATE", "EXEC", "WRITE_FILE", "EXEC"]
    assert dict(steps[1].labels) == {"turn": "7"}
    assert steps[3].exit_status == 3
    assert [step.snapshot_before for step in steps[1:]] == [step.snapshot for step in steps[:-1]]
    for number, content in enumerate(["", "one", "two", ""]):
        fork = daemon.ctl("fork", f"{session}@{number}").text
        assert daemon.sh(fork, "cat /file || true").text == content
        assert daemon.ctl_json("show", fork)["origin"]["step"] == str(number)
    assert b"its latest is 3" in daemon.ctl("fork", f"{session}@4", status=1).stderr


def test_a_rewind_is_a_new_step_and_loses_nothing(daemon, session):
    daemon.sh(session, ADDER)
    pid, _ = add(daemon, session, 1)
    add(daemon, session, 10)
    daemon.sh(session, "(sleep 1; echo late > /late) >/dev/null 2>&1 &")
    wait_until(lambda: daemon.ctl("file", "stat", session, "/late", status=None).status == 0)

    rewind = daemon.ctl_json("rewind", session, f"{session}@2")["step"]
    assert (rewind["number"], rewind["kind"]) == ("5", "REWIND")
    assert add(daemon, session, 100) == (pid, 101)

    daemon.ctl("rewind", session, f"{session}@3")
    assert add(daemon, session, 0) == (pid, 11)
    # Even what happened after the last step.
    daemon.ctl("rewind", session, rewind["snapshotBefore"])
    assert daemon.sh(session, "cat /late").text == "late"


def test_a_result_that_a_client_saw_survives_a_crash_and_stands_on_the_disk_alone(new_daemon):
    daemon = new_daemon()
    session = daemon.create()
    daemon.sh(session, "echo memory > /dev/shm/file; echo disk > /file")
    daemon.kill()
    daemon.start()
    assert daemon.ctl_json("show", session)["pauseReason"] == "DAEMON_DIED"
    fork = daemon.ctl("fork", f"{session}@1").text
    assert daemon.sh(fork, "cat /dev/shm/file /file").text == "memory\ndisk"

    daemon.ctl("resume", session, "--cold")
    assert daemon.sh(session, "test ! -e /dev/shm/file && cat /file").text == "disk"


def test_a_command_and_its_client_go_on_through_a_restart(new_daemon):
    daemon = new_daemon()
    session = daemon.create()
    script = "for i in $(seq 30); do echo $i; sleep 0.1; done; exit 7"
    client = daemon.popen("exec", session, "--", "sh", "-c", script)
    assert client.stdout.readline() == b"1\n"
    daemon.restart()
    assert client.stdout.read().split() == [b"%d" % i for i in range(2, 31)]
    assert client.wait(60) == 7
    assert [step.exit_status for step in steps_of(daemon, session)[1:]] == [7]


def test_background_work_is_saved_at_the_interval_and_an_idle_guest_is_not(new_daemon):
    daemon = new_daemon()
    session = daemon.create("--snapshot-interval", "1s")

    def snapshot_count():
        return len(daemon.ctl_json("snapshot", "ls", session)["snapshots"])

    daemon.sh(session, "(sleep 2; echo late > /late) >/dev/null 2>&1 &")
    wait_until(lambda: daemon.ctl("file", "stat", session, "/late", status=None).status == 0)

    def has_gone_quiet():
        before = snapshot_count()
        with Api(daemon) as api:
            last = api.ListEvents(session=session).events[-1].sequence
            api.ListEvents(session=session, after_sequence=last, wait={"seconds": 4})
        return snapshot_count() == before

    wait_until(has_gone_quiet, "the snapshots to stop")
    daemon.kill()
    daemon.start()
    assert daemon.sh(session, "cat /late").text == "late"


def test_forks_taken_in_mid_transfer_work_first_time(daemon, session):
    """The agent's channel then holds half a message in each direction."""
    daemon.sh(session, "head -c 4000000 /dev/urandom > /dev/shm/data")
    loop = "while :; do cat /dev/shm/data; done"
    with open("/dev/zero", "rb") as zeros, open("/dev/null", "wb") as null:
        upload = daemon.popen(
            "exec", session, "-i", "--", "sh", "-c", "cat >/dev/null", stdin=zeros
        )
        download = daemon.popen("exec", session, "--", "sh", "-c", loop, stdout=null)
    wait_until(lambda: len(daemon.ctl_json("ps", session)["commands"]) == 2, "both transfers")
    with Api(daemon) as api:
        snapshots = [api.CreateSnapshot(session=session).id for _ in range(sized(10, 50))]
        assert (upload.poll(), download.poll()) == (None, None)
        for client in (upload, download):
            client.send_signal(signal.SIGTERM)
            assert client.wait(60) == 128 + signal.SIGTERM

        for snapshot in snapshots:
            fork = api.ForkSession(ref=snapshot).sessions[0].name
            assert daemon.ctl("exec", fork, "--", "echo", snapshot).text == snapshot
            api.DeleteSession(session=fork)


def test_what_a_client_saw_before_a_pause_is_what_the_command_has_printed(daemon, session):
    script = "while :; do read -r id < /proc/sys/kernel/random/uuid; echo $id; done"
    command = daemon.sh(session, script, "-d").text
    client = daemon.popen("attach", session, command)
    seen = client.stdout.readline()
    assert seen
    pause = daemon.popen("pause", session)
    seen += client.stdout.read()
    assert pause.wait(60) == 0

    daemon.ctl("resume", session)
    daemon.ctl("kill", session, command)
    assert daemon.ctl("attach", session, command, status=143).stdout.startswith(seen)
