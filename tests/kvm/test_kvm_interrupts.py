"""Part of an interrupt's state is in the host's kernel, and a snapshot may come at any point."""

from guests import UNFREEZABLE

ROUNDS = 6


def test_a_disk_that_was_interrupting_at_each_stop_still_does_after_each_restore(start_daemon):
    daemon = start_daemon()
    session = daemon.create("--snapshots", "on-request")
    # The first layout loses an interrupt's end too rarely for these rounds to show it.
    assert daemon.ctl_json("show", session)["platform"]["deviceLayout"] > 1
    read = "dd if=/dev/vda of=/dev/null iflag=direct bs=512 status=none"
    # Outside the workload's cgroup it is not frozen for the snapshots.
    daemon.sh(
        session,
        f"({UNFREEZABLE} && while {read}; do :; done) >/dev/null 2>&1 &",
    )
    for _ in range(ROUNDS):
        daemon.ctl("pause", session)
        daemon.ctl("resume", session)
        daemon.sh(session, f"{read} count=1", timeout=30)
    daemon.sh(session, "pidof dd")
