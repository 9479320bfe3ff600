"""A session's life under KVM."""

from pathlib import Path

from guests import ADDER, add, state
from outside import Site, grant, recorded, serving


def assert_under_kvm(daemon, session):
    assert daemon.ctl_json("show", session)["platform"]["accelerator"] == "ACCELERATOR_KVM"
    clock, line, log = daemon.sh(
        session,
        "cat /sys/devices/system/clocksource/clocksource0/available_clocksource /proc/cmdline;"
        " dmesg | grep 'Hypervisor detected'",
    ).text.splitlines()
    assert "kvm-clock" in clock
    assert log.endswith("KVM")
    assert "console=" in line
    # Only emulated guests give these up.
    assert not {"mitigations=off", "nokaslr", "norandmaps"} & set(line.split())


def test_a_process_and_a_file_live_through_forks_a_rewind_a_pause_and_a_restart(start_daemon):
    daemon = start_daemon()
    assert b"--allow-emulation" not in Path(f"/proc/{daemon.pid}/cmdline").read_bytes()
    daemon.create("--name", "main")
    assert_under_kvm(daemon, "main")
    daemon.sh("main", ADDER + "echo one > /file")
    pid, _ = add(daemon, "main", 40)
    daemon.ctl("snapshot", "main", "--name", "mark")

    def expect(session, total, words):
        assert add(daemon, session, 0) == (pid, total)
        from_disk = daemon.sh(session, "echo 3 > /proc/sys/vm/drop_caches; cat /file")
        assert from_disk.text.split() == words

    daemon.ctl("fork", "mark", "--name", "fork")
    for number, session in enumerate(("main", "fork"), 1):
        add(daemon, session, number)
        daemon.sh(session, f"echo {session} >> /file")
    expect("main", 41, ["one", "main"])
    daemon.ctl("rewind", "main", "mark")
    expect("main", 40, ["one"])

    add(daemon, "main", 5)
    daemon.ctl("pause", "main")
    daemon.restart()
    assert [state(daemon, session) for session in ("main", "fork")] == ["PAUSED", "PAUSED"]
    daemon.ctl("resume", "main")
    expect("main", 45, ["one"])
    expect("fork", 42, ["one", "fork"])
    assert_under_kvm(daemon, "fork")
    daemon.ctl("audit", "verify", "main")


def test_forks_of_one_snapshot_draw_different_random_numbers(start_daemon):
    daemon = start_daemon()
    session = daemon.create()
    # The kernel reseeds by itself too, so the first draw is that of a process that was running.
    daemon.sh(
        session,
        f"""(while read -r name < /proc/sys/kernel/hostname; [ $name = {session} ]; do :; done
             read -r uuid < /proc/sys/kernel/random/uuid; echo $uuid > /dev/shm/first
            ) >/dev/null 2>&1 &""",
    )
    daemon.ctl("pause", session)
    forks = daemon.ctl("fork", session, "-n", 3).text.split()
    read = "until [ -s /dev/shm/first ]; do sleep 0.1; done; cat /dev/shm/first"
    assert len({daemon.sh(fork, read).text for fork in forks}) == 3


def test_a_guest_and_its_fork_reach_only_the_server_that_was_granted(start_daemon, tmp_path):
    daemon = start_daemon("--host", "granted.test=127.0.0.1", "--host", "other.test=127.0.0.1")
    session = daemon.create()
    page = "".join(f"{number}\n" for number in range(20_000))
    (tmp_path / "page").write_text(page)
    with serving() as start:
        site = start(Site(tmp_path))
        fetch = f"wget -qO- http://{{}}.test:{site.port}/page"
        grant(daemon, session, "granted.test", site)
        assert daemon.sh(session, fetch.format("granted")).stdout.decode() == page
        fork = daemon.ctl("fork", session).text
        assert daemon.sh(fork, fetch.format("granted")).stdout.decode() == page
        daemon.sh(fork, fetch.format("other"), status=1)
    assert recorded(daemon, fork, "NETWORK_REFUSED")
    assert site.requests == [("granted.test", "/page")] * 2
