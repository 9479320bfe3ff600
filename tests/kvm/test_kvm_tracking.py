"""Under KVM a guest writes through page tables of KVM's own. Snapshots must see those writes."""

import platform
import re

import pytest

from test_remapping import ARENA_PAGES, Arena, backing_mib

LINUX = tuple(int(number) for number in re.findall(r"\d+", platform.release())[:2])

NEEDS_6_7 = pytest.mark.skipif(LINUX < (6, 7), reason="'protect' is NOT TESTED: needs Linux 6.7")


@pytest.fixture(params=[pytest.param("protect", marks=NEEDS_6_7), "compare"])
def tracking(request):
    return request.param


@pytest.fixture
def daemon(tracking, start_daemon):
    return start_daemon("--write-tracking", tracking)


def test_each_snapshot_restores_the_pages_that_the_cpu_and_the_disk_wrote(daemon, tracking):
    session = daemon.create()
    arena = Arena(daemon, session)
    # Few enough that each is written again and again, after it has been protected or remapped.
    scattered = arena.chance.sample(range(ARENA_PAGES), 90)
    expected = {}

    def change_and_snapshot(others):
        """With enough other pages, 'compare' remaps them all."""
        pages = arena.chance.sample(scattered, 60) + arena.chance.sample(range(ARENA_PAGES), others)
        arena.change(session, sorted(set(pages)))
        expected[daemon.ctl("snapshot", session).text] = arena.expected()

    for others in (0, 700, 0):
        change_and_snapshot(others)
    assert (backing_mib(daemon) > 16) == (tracking == "compare")
    assert arena.actual(session) == arena.expected()
    # From here on a first write copies a page of the snapshot's file, and not fresh memory.
    daemon.ctl("pause", session)
    daemon.ctl("resume", session)
    for others in (700, 0):
        change_and_snapshot(others)
    assert (backing_mib(daemon) > 2) == (tracking == "compare")
    assert arena.actual(session) == arena.expected()

    for snapshot, digest in expected.items():
        daemon.ctl("rewind", session, snapshot)
        assert arena.actual(session) == digest


def test_a_small_step_stores_few_pages(daemon):
    session = daemon.create("--snapshots", "on-request")

    def changed_pages(script):
        daemon.sh(session, script)
        return int(daemon.ctl_json("snapshot", session)["cost"]["changedMemoryPages"])

    assert changed_pages("yes | head -c 32m > /dev/shm/ballast") > 8192
    counts = [changed_pages(f"echo {step} > /file") for step in range(3)]
    print("changed pages:", counts)
    assert all(0 < count < 1500 for count in counts)
