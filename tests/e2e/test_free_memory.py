"""Snapshots leave out the memory that a guest's kernel has freed, and nothing else."""

import pytest

from churn import TEXT, USE_HUGE_PAGES, restore_at_random, zero_mib_in_new_snapshot
from soak import CHECK_SECONDS, Soak


@pytest.fixture(scope="module", params=["protect", "compare"])
def daemon(request, daemon):
    daemon.restart("--write-tracking", request.param)
    return daemon


def test_memory_in_use_survives_forks_and_rewinds_of_a_guest_that_allocates_and_frees(daemon):
    soak = Soak(3)
    soak.report("restored", restore_at_random(daemon, soak.random("restores"), soak.count))
    assert "keep its free memory" not in daemon.log()
    daemon.ctl("fsck", "--read-data", timeout=CHECK_SECONDS)


@pytest.mark.parametrize(
    ("hold", "release"),
    [
        (f"{TEXT} | head -c 40m > /dev/shm/file", "rm /dev/shm/file"),
        (
            # It waits to write its buffer, which has huge pages.
            f"{TEXT} | dd bs=40M iflag=fullblock 2>&-"
            " | (head -c 1 > /run/full; sleep 1000) >&- 2>&- &"
            " until test -s /run/full; do sleep 0.1; done",
            "killall -9 dd yes sleep; while pidof dd; do sleep 0.1; done",
        ),
    ],
    ids=["file", "process"],
)
def test_memory_that_earlier_snapshots_had_leaves_the_first_after_it_is_freed(
    daemon, hold, release
):
    session = daemon.create("--snapshots", "on-request")
    idle = zero_mib_in_new_snapshot(daemon, session)
    daemon.sh(session, f"{USE_HUGE_PAGES}; {hold}")
    assert zero_mib_in_new_snapshot(daemon, session) < idle - 39
    # The fork never writes those pages, and only the kernel's notes on them change.
    for guest in (daemon.ctl("fork", session).text, session):
        daemon.sh(guest, release)
        assert zero_mib_in_new_snapshot(daemon, guest) > idle - 3
        daemon.ctl("rm", guest)


def test_a_page_that_was_dropped_is_stored_when_it_gets_its_old_bytes_again(daemon):
    session = daemon.create()
    for _ in range(2):
        daemon.sh(session, "rm -f /dev/shm/file")
        daemon.sh(session, f"{TEXT} | head -c 8m > /dev/shm/file")
    fork = daemon.ctl("fork", session).text
    daemon.sh(fork, f"{TEXT} | head -c 8m | cmp - /dev/shm/file")
    daemon.ctl("rm", session, fork)
