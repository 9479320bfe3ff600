"""What makes snapshots and restores quick, shown by counts. The timings are in bench/."""

from guests import is_alive, qemu_pids, vm_pids
from harness import wait_until


def pages_read(daemon):
    return int(daemon.ctl_json("stats").get("pagesRead", 0))


def test_an_idle_guest_stops_its_tick_also_after_a_fork(daemon, session):
    fork = daemon.ctl("fork", session).text
    ticks = "grep LOC: /proc/interrupts"
    lines = daemon.sh(fork, f"{ticks}; sleep 4; {ticks}").text.splitlines()
    before, after = (int(line.split()[1]) for line in lines)
    # A periodic tick would make it 1,000.
    assert 0 < after - before < 500


def test_a_fork_of_a_new_snapshot_reads_little_but_what_its_step_changed(new_daemon):
    daemon = new_daemon()
    session = daemon.create()
    costs = []
    for step in range(4):
        daemon.sh(session, f"echo {step} > /step")
        before = pages_read(daemon)
        fork = daemon.ctl("fork", session).text
        assert daemon.sh(fork, "cat /step").text == str(step)
        costs.append(pages_read(daemon) - before)
    # The kernel's and the agent's code alone are over 1,000 pages.
    assert 0 < costs[-1] < 800, costs


def test_a_new_daemon_has_spares_of_the_shape_that_was_used_last(new_daemon):
    daemon = new_daemon()
    session = daemon.create()
    daemon.sh(session, "echo kept > /note")
    daemon.restart()
    # They start one after the other, so the first is then ready.
    spares = wait_until(lambda: len(pids := qemu_pids(daemon)) == 2 and pids, "two spares")
    assert daemon.sh(session, "cat /note").text == "kept"
    daemon.ctl("pause", session)
    wait_until(lambda: len(spares - vm_pids(daemon)) == 1, "the session to have used up a spare")


def test_memory_and_files_that_are_fetched_ahead_are_right(daemon, session):
    fill = "head -c 24m /dev/urandom | tee /dev/shm/data > /data; md5sum < /data"
    wanted = daemon.sh(session, fill).text
    assert daemon.sh(session, "wc -c < /data").text == str(24 << 20)
    daemon.sh(session, "echo 1 > /proc/sys/vm/drop_caches")
    fork = daemon.ctl("fork", session).text
    # A write in the middle of the file must show through what was read ahead beneath it.
    patch = "printf x | dd of={} bs=1 seek=9999999 conv=notrunc,fsync 2>/dev/null"
    script = f"""
        md5sum < /dev/shm/data; md5sum < /data
        {patch.format("/data")}; {patch.format("/dev/shm/data")}
        echo 1 > /proc/sys/vm/drop_caches; cmp /data /dev/shm/data
    """
    assert daemon.sh(fork, script).text.splitlines() == [wanted, wanted]


def test_a_daemon_that_is_killed_while_it_fetches_ahead_ends_at_once(new_daemon):
    daemon = new_daemon()
    session = daemon.create()
    daemon.sh(session, "head -c 48m /dev/urandom > /dev/shm/data")
    daemon.restart()

    def kill_in_mid_read():
        reader = daemon.popen("exec", session, "--", "sh", "-c", "echo; cat /dev/shm/data | wc -c")
        assert reader.stdout.readline() == b"\n"
        enough = pages_read(daemon) + 2000
        wait_until(lambda: pages_read(daemon) > enough or reader.poll() is not None, "the read")
        vms = vm_pids(daemon)
        assert vms
        daemon.kill()
        wait_until(lambda: not any(map(is_alive, vms)), "the VMs to end")

    for _ in range(4):
        kill_in_mid_read()
        daemon.start()
    assert daemon.sh(session, "cat /dev/shm/data | wc -c").text == str(48 << 20)
