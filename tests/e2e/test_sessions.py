"""Snapshots, forks, pauses and restarts."""

import resource
import time

import pytest

from api import Api
from guests import ADDER, add, await_state, state
from harness import ACCEL


@pytest.mark.parametrize("tracking", ["protect", "compare"])
def test_every_copy_has_the_process_and_the_file_and_then_goes_its_own_way(new_daemon, tracking):
    daemon = new_daemon("--write-tracking", tracking)
    daemon.create("--name", "first")
    daemon.sh("first", ADDER + "echo one > /file")
    pid, _ = add(daemon, "first", 40)
    daemon.ctl("snapshot", "first", "--name", "mark")
    daemon.ctl("fork", "first", "--name", "live")
    daemon.ctl("pause", "first")

    daemon.restart()
    assert state(daemon, "first") == "PAUSED"
    daemon.ctl("resume", "first")
    daemon.ctl("fork", "mark", "--name", "later")

    copies = {"first": 1, "live": 2, "later": 3}
    for name, number in copies.items():
        assert add(daemon, name, number) == (pid, 40 + number)
        daemon.sh(name, f"echo {name} >> /file; echo {name} >> /dev/shm/file")
    for name, number in copies.items():
        assert add(daemon, name, 0) == (pid, 40 + number)
        from_disk = daemon.sh(name, "echo 3 > /proc/sys/vm/drop_caches; cat /file /dev/shm/file")
        assert from_disk.text.split() == ["one", name, name]


def test_forks_live_on_when_their_parent_and_its_snapshots_are_removed(daemon, session):
    daemon.sh(session, ADDER + "echo kept > /file")
    pid, _ = add(daemon, session, 5)
    running, paused = daemon.ctl("fork", session, "-n", 2).text.split()
    daemon.ctl("pause", paused)
    daemon.sh(running, "true")
    snapshots = [each["id"] for each in daemon.ctl_json("snapshot", "ls", session)["snapshots"]]
    daemon.ctl("rm", session)
    daemon.ctl("snapshot", "rm", *snapshots)

    daemon.ctl("resume", paused)
    for fork in (running, paused):
        assert add(daemon, fork, 1) == (pid, 6)
        assert daemon.sh(fork, "cat /file").text == "kept"


def test_ten_pauses_and_a_restart_keep_the_latest_files_and_the_process(daemon, session):
    daemon.sh(session, ADDER + "mkdir /d; touch /d/0")
    pid, _ = add(daemon, session, 0)
    for turn in range(1, 11):
        daemon.sh(session, f"touch /d/{turn}; echo {turn} > /d/same; rm /d/{turn - 1}")
        daemon.ctl("pause", session)
        if turn == 5:
            daemon.restart()
        daemon.ctl("resume", session)
        assert daemon.sh(session, "ls /d; cat /d/same").text == f"{turn}\nsame\n{turn}"
        assert add(daemon, session, 1) == (pid, turn)


def test_after_a_pause_the_clock_is_right_and_monotonic_time_has_not_gone_back(daemon, session):
    daemon.sh(session, "while :; do cut -d' ' -f1 /proc/uptime; sleep 0.1; done >/ticks 2>&1 &")
    daemon.ctl("pause", session)
    time.sleep(3)
    daemon.ctl("resume", session)
    before = time.time()
    guest_time = int(daemon.sh(session, "date +%s").text)
    assert int(before) - 1 <= guest_time <= time.time() + 1

    count = int(daemon.sh(session, "wc -l < /ticks").text)
    ticks = [float(tick) for tick in daemon.sh(session, "sleep 1; cat /ticks").text.split()]
    assert len(ticks) > count
    assert ticks == sorted(ticks)


def test_the_clock_makes_up_the_time_that_snapshots_take(new_daemon):
    # Comparing this much memory stops the guest for long, and its clock with it. It does so every
    # time, since the daemon may not make the file to which it would remap the pages.
    daemon = new_daemon("--write-tracking", "compare")
    resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (256 << 20, 256 << 20))
    session = daemon.create()
    daemon.sh(session, "head -c 60000000 /dev/zero > /dev/shm/ballast")
    stopped_seconds = 0.0
    with Api(daemon) as api:
        while stopped_seconds < 4:
            pause = api.CreateSnapshot(session=session).cost.pause_time
            stopped_seconds += pause.seconds + pause.nanos / 1e9
    before = time.time()
    assert int(daemon.sh(session, "date +%s").text) >= int(before) - 2
    assert daemon.log().count("cannot remap a guest's memory") == 1


def test_a_process_that_was_running_never_draws_the_same_randomness_in_two_forks(daemon, session):
    # It draws without ever sleeping, and notes the first UUID after the host name has changed. The
    # shell reads a byte at a time, so the name that ends the loop can be partly the parent's.
    daemon.sh(
        session,
        f"""(name={session}
             while [ "$name" = {session} ]; do
               read -r name < /proc/sys/kernel/hostname
               read -r uuid < /proc/sys/kernel/random/uuid
             done
             echo "$(hostname) $uuid" > /dev/shm/first) >/dev/null 2>&1 &""",
    )
    daemon.ctl("pause", session)
    forks = daemon.ctl("fork", session, "-n", 8).text.split()
    read = "until [ -s /dev/shm/first ]; do sleep 0.1; done; cat /dev/shm/first"
    notes = [daemon.sh(fork, read).text.split() for fork in forks]
    assert [name for name, _ in notes] == forks
    assert len({uuid for _, uuid in notes}) == 8


def test_a_small_step_stores_little_and_a_fork_reads_little(daemon, session):
    daemon.sh(session, "head -c 40000000 /dev/urandom > /dev/shm/ballast")
    daemon.sh(session, "echo 0 > /file")
    with Api(daemon) as api:
        before = api.GetStats()
        daemon.sh(session, "echo 1 > /file")
        after = api.GetStats()
        grown = after.compressed_bytes + after.index_bytes
        assert 0 < grown - before.compressed_bytes - before.index_bytes < 1 << 20

        head = api.GetSession(session=session).head_snapshot
        api.ForkSession(ref=head)
        forked = api.GetStats()
        assert forked.unique_bytes == after.unique_bytes
        assert 0 < (forked.pages_read - after.pages_read) * 4096 < 16 << 20


def test_sessions_and_snapshots_say_what_they_run_under(daemon, session):
    snapshot = daemon.ctl("snapshot", session).text
    for ref in (session, snapshot, snapshot[:8].upper()):
        platform = daemon.ctl_json("show", ref)["platform"]
        assert platform["accelerator"] == f"ACCELERATOR_{ACCEL.upper()}"
        assert platform["vmmVersion"]


def test_a_snapshot_keeps_its_cpu_model_until_a_cold_resume(new_daemon):
    daemon = new_daemon()
    session = daemon.create()
    has_aes = "grep -qw aes /proc/cpuinfo"
    daemon.sh(session, f"{has_aes} && echo kept > /file")
    daemon.restart("--cpu-model", "qemu64")
    daemon.sh(session, has_aes)

    daemon.ctl("resume", session, "--cold")
    assert daemon.ctl_json("show", session)["platform"]["cpuModel"] == "qemu64"
    assert daemon.sh(session, f"! {has_aes} && cat /file").text == "kept"


def test_an_idle_session_pauses_with_its_unsynced_files_and_wakes_when_used(daemon, session):
    # Written after the step's own snapshot.
    script = "mkdir /d; (sleep 1; for i in $(seq 200); do echo $i > /d/$i; done) >/dev/null 2>&1 &"
    daemon.sh(session, script)
    daemon.ctl("set", session, "--idle", "6s")
    await_state(daemon, session, "PAUSED")
    assert daemon.ctl_json("show", session)["pauseReason"] == "IDLE"

    daemon.ctl("set", session, "--idle", "never")
    numbers = daemon.sh(session, "cat /d/*").text.split()
    assert sorted(map(int, numbers)) == list(range(1, 201))
    assert state(daemon, session) == "RUNNING"


def test_a_running_command_is_not_idleness(daemon, session):
    command = daemon.ctl("exec", session, "-d", "--", "sleep", "600").text
    daemon.ctl("set", session, "--idle", "1s")
    time.sleep(3)
    assert state(daemon, session) == "RUNNING"
    daemon.ctl("kill", session, command)
    await_state(daemon, session, "PAUSED")


def test_a_session_paused_by_hand_stays_paused_and_says_how_to_resume(daemon, session):
    daemon.ctl("pause", session)
    assert f"snapctl resume {session}" in daemon.sh(session, "true", status=125).stderr.decode()
    daemon.ctl("file", "ls", session, "/", status=1)
    assert state(daemon, session) == "PAUSED"
