"""Under KVM the guest's kernel is at random addresses, and a stop can follow any instruction."""

import random

from churn import TEXT, restore_at_random, zero_mib_in_new_snapshot


def test_freed_memory_leaves_snapshots(start_daemon):
    daemon = start_daemon()
    session = daemon.create("--snapshots", "on-request")
    idle = zero_mib_in_new_snapshot(daemon, session)
    daemon.sh(session, f"{TEXT} | head -c 20m > /dev/shm/file")
    assert zero_mib_in_new_snapshot(daemon, session) < idle - 19
    daemon.sh(session, "rm /dev/shm/file")
    assert zero_mib_in_new_snapshot(daemon, session) > idle - 3


def test_memory_in_use_survives_forks_and_rewinds(start_daemon):
    restore_at_random(start_daemon(), random.Random(1), 2)
