"""The agent outlives what a workload does to its guest, and the result names the cause."""

import json

import pytest

# Keeps one more megabyte after another.
HOG = """awk 'BEGIN { s = "x"; for (i = 0; i < 20; i++) s = s s; for (i = 0; ; i++) a[i] = s i }'"""


def exit_of(daemon, session, script, *flags):
    result = daemon.ctl("--json", "exec", session, *flags, "--", "sh", "-c", script, status=None)
    return json.loads(result.stdout.splitlines()[-1])["ended"]["command"]["exit"]


def assert_works(daemon, session):
    result = daemon.sh(session, "echo alive | cat")
    assert (result.stdout, result.stderr) == (b"alive\n", b"")


@pytest.fixture(scope="module")
def smallest(daemon):
    """A session with the least memory that is allowed, and a small disk."""
    return daemon.create("--disk", "128M", memory="128M")


def test_one_process_that_takes_all_memory_is_killed_alone(daemon, session):
    bystander = daemon.sh(session, "sleep 600 & echo $!").text
    ending = exit_of(daemon, session, f"exec {HOG}")
    assert (ending["status"], ending["cause"]) == (137, "OUT_OF_MEMORY")
    assert ending["shortages"] == ["MEMORY"] and "ran out of memory" in ending["detail"]
    assert_works(daemon, session)
    daemon.sh(session, f"kill -0 {bystander}")


def test_a_hundred_processes_that_take_all_memory(daemon, session):
    hog = "dd if=/dev/zero of=/dev/null bs=32M count=1000000"
    script = f"""
        for i in $(seq 100); do (read -r _ < /run/go; {hog} || echo >> /run/killed) & done
        exec 3<> /run/go; seq 100 >&3
        until [ "$(wc -l < /run/killed)" -ge 10 ]; do sleep 1; done
    """
    daemon.sh(session, "mkfifo /run/go; touch /run/killed")
    ending = exit_of(daemon, session, script, "--timeout", "60s")
    assert (ending["status"], ending["shortages"]) == (0, ["MEMORY"])
    # Most of them are still at it.
    assert_works(daemon, session)


def test_files_that_take_all_memory_can_be_removed(daemon, smallest):
    fill = "dd if=/dev/zero bs=64k of="
    result = daemon.sh(smallest, f"{fill}/dev/shm/f; {fill}/run/f; {fill}/dev/f", status=1)
    assert result.stderr.count(b"No space left") == 3
    ending = exit_of(daemon, smallest, f"mkdir /m; mount -t tmpfs -o size=1g m /m; {fill}/m/f")
    assert ending["cause"] == "OUT_OF_MEMORY"
    daemon.sh(smallest, "rm /m/f /dev/shm/f /run/f /dev/f")
    assert_works(daemon, smallest)


def test_running_out_of_processes_leaves_room_for_the_next_command(daemon, smallest):
    ending = exit_of(daemon, smallest, "for i in $(seq 2000); do sleep 600 & done")
    assert "PROCESSES" in ending["shortages"] and "ran out of processes" in ending["detail"]
    assert_works(daemon, smallest)
    daemon.sh(smallest, "kill -9 -1")
    assert_works(daemon, smallest)


def test_a_timeout_ends_processes_that_multiply_without_end(daemon, smallest):
    script = "f() { f | f & }; f 2>/dev/null; exec sleep 600"
    ending = exit_of(daemon, smallest, script, "--timeout", "8s")
    assert ending["cause"] == "TIMED_OUT" and "PROCESSES" in ending["shortages"]
    assert daemon.sh(smallest, "ps -o args | grep -c 'f() [{]'", status=1).text == "0"


def test_a_full_disk_is_named_and_the_session_still_forks(daemon, smallest):
    ending = exit_of(daemon, smallest, "dd if=/dev/zero of=/big bs=1M")
    assert (ending["status"], ending["shortages"]) == (1, ["DISK"])
    child = daemon.ctl("fork", smallest).text
    for each in (child, smallest):
        daemon.ctl("exec", each, "--shell", "main", "--", "rm /big; sync")
        assert_works(daemon, each)
    daemon.ctl("rm", child)


def test_busy_processes_do_not_keep_another_command_from_the_cpu(daemon, session):
    daemon.sh(session, "for i in $(seq 100); do (sleep 3; while :; do :; done) & done; sleep 4")
    # With a hundredth of the CPU, this would take minutes.
    daemon.sh(session, "i=0; while [ $((i += 1)) -lt 20000 ]; do :; done", "--timeout", "30s")


def test_a_guest_with_every_file_removed_still_answers_and_forks(daemon, session):
    busybox = daemon.ctl("file", "read", session, "/bin/busybox").stdout
    daemon.sh(session, "rm -rf /bin /sbin /usr /etc /dev /run /tmp 2>/dev/null", status=None)
    child = daemon.ctl("fork", session).text
    daemon.ctl("exec", child, "--", "sh", status=127)
    daemon.ctl("file", "write", child, "/echo", "--mode", "755", input=busybox)
    assert daemon.ctl("exec", child, "--", "/echo", "back").stdout == b"back\n"
    assert daemon.ctl("exec", child, "-t", "--", "/echo", "back").stdout == b"back\r\n"
