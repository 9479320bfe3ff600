"""A snapshot holds exactly what its VM did."""

import os
import signal
import subprocess

import pytest

from guests import qemu_pids
from harness import ACCEL, BUILD, MEMORY, die_with_parent, wait_until


def run_guest_test(daemon, suite, tracking):
    settings = {
        "SNAPVM_TEST_HOME": str(daemon.home),
        "SNAPVM_TEST_ACCEL": ACCEL,
        "SNAPVM_TEST_TRACKING": tracking,
    }
    done = subprocess.run(
        [BUILD / "tests/guest_test", f"--gtest_filter={suite}.*"],
        env=daemon.env | settings,
        capture_output=True,
        text=True,
        timeout=600,
        preexec_fn=die_with_parent,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "[  PASSED  ] 1 test" in done.stdout


@pytest.mark.parametrize("tracking", ["protect", "compare"])
def test_snapshots_under_heavy_writes_match_a_full_read_of_the_vm(new_daemon, tracking):
    run_guest_test(new_daemon(start=False), "FidelityTest", tracking)


def test_a_snapshot_leaves_out_as_many_pages_as_the_guest_s_kernel_counts_free(new_daemon):
    run_guest_test(new_daemon(start=False), "FreeMemoryTest", "protect")


def test_a_new_session_cannot_be_paused_before_it_is_on_record(new_daemon):
    run_guest_test(new_daemon(start=False), "NewSessionTest", "compare")


def test_each_snapshot_of_a_5_gib_guest_restores_its_own_scattered_pages(daemon):
    session = daemon.create("--cpus", 2, memory="5G")
    # The guest has 2 GiB above the hole at 3 GiB and uses that first, so this file has pages on
    # both sides. Allocating them does not write them.
    daemon.sh(session, "mount -o remount,size=3G /dev/shm && fallocate -l 2500M /dev/shm/big")
    pages = [7 + 31_991 * i for i in range(20)]
    contents = dict.fromkeys(pages, bytes(4096))
    expected = {}
    for round_ in range(5):
        script = []
        for index, page in enumerate(pages):
            turn = (index + round_) % 3
            if turn == 2:
                continue
            line = f"{round_}:{page:013d}"
            contents[page] = f"{line}\n".encode() * 256 if turn == 0 else bytes(4096)
            source = f"yes {line}" if turn == 0 else "cat /dev/zero"
            script.append(
                f"{source} | dd of=/dev/shm/big bs=4096 seek={page} count=1"
                " iflag=fullblock conv=notrunc status=none"
            )
        daemon.sh(session, "\n".join(script))
        expected[daemon.ctl("snapshot", session).text] = b"".join(contents.values())

    read = "; ".join(f"dd if=/dev/shm/big bs=4096 skip={p} count=1 status=none" for p in pages)
    for snapshot, content in expected.items():
        daemon.ctl("rewind", session, snapshot)
        assert daemon.sh(session, read).stdout == content
    daemon.ctl("rm", session)


@pytest.mark.parametrize(("memory", "cpus"), [("128M", 1), ("32G", 8)])
def test_the_smallest_and_the_largest_machines_fork(new_daemon, memory, cpus):
    daemon = new_daemon("--guest-memory", "64G", "--hang-timeout", "3m")
    session = daemon.ctl(
        "create", "--image", "busybox", "--memory", memory, "--cpus", cpus, timeout=600
    ).text
    daemon.sh(session, "echo kept > /dev/shm/note")
    fork = daemon.ctl("fork", session).text
    note, seen_cpus, total_kib = daemon.sh(
        fork, "cat /dev/shm/note; nproc; awk '/MemTotal/ {print $2}' /proc/meminfo"
    ).text.split()
    asked_kib = int(daemon.ctl_json("show", fork)["machine"]["memoryBytes"]) // 1024
    assert (note, int(seen_cpus)) == ("kept", cpus)
    assert 0.6 * asked_kib < int(total_kib) < asked_kib


def test_an_emulated_boot_on_several_processors_gets_a_second_try(new_daemon):
    daemon = new_daemon("--spares", "0")
    client = daemon.popen("create", "--image", "busybox", "--memory", MEMORY, "--cpus", 2)
    (pid,) = wait_until(lambda: qemu_pids(daemon), "the VM's process")
    wait_until(lambda: len(os.listdir(f"/proc/{pid}/task")) >= 4, "its processors")
    os.kill(pid, signal.SIGKILL)
    assert client.wait(300) == (0 if ACCEL == "emulation" else 1)
    assert daemon.log().count("trying once more") == (ACCEL == "emulation")
