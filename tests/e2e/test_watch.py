"""Watching a guest's directory."""

import pytest

from snapctl import error_line
from snapvm import DeadlineExceededError, SessionPausedError

pytest_plugins = ["python_fixtures"]


def until(events, path):
    """What happened before `path` was made."""
    seen = []
    for event in events:
        if event.path == path:
            return seen
        seen.append((event.kind, event.path, event.old_path))
    raise AssertionError(f"the watch ended after {seen}")


def test_changes_come_in_order_also_from_new_and_renamed_directories(vm):
    vm.files.make_dir("/w/old")
    with vm.files.watch("/w", recursive=True, timeout=60) as events:
        vm.commands.run("cd /w; echo a > old/a; chmod 600 old/a; mv old/a b; rm b; touch 1")
        assert until(events, "1") == [
            ("CREATED", "old/a", ""),
            ("MODIFIED", "old/a", ""),
            ("ATTRIBUTES", "old/a", ""),
            ("MOVED", "b", "old/a"),
            ("REMOVED", "b", ""),
        ]
        vm.commands.run("cd /w; mkdir -p new/deep; : > new/deep/c; mv old moved")
        vm.commands.run("cd /w; : > moved/d; : > 2")
        assert {("CREATED", "new/deep/c", ""), ("CREATED", "moved/d", "")} <= set(
            until(events, "2")
        )
        vm.commands.run("rm -r /w")
        assert [(event.kind, event.path) for event in events][-1] == ("REMOVED", "")


def test_it_ends_when_the_directory_is_replaced_under_a_process_that_is_in_it(vm):
    vm.commands.run("mkdir /w; cd /w; sleep 600 &")
    with vm.files.watch("/w", timeout=60) as events:
        vm.commands.run("rmdir /w; mkdir /w")
        assert [(event.kind, event.path) for event in events][-1] == ("REMOVED", "")


def test_it_finds_a_directory_that_was_at_first_unreadable_or_renamed_at_once(vm):
    vm.files.make_dir("/w")
    with vm.files.watch("/w", recursive=True, user="user", timeout=60) as events:
        vm.commands.run("cd /w; mkdir -m 700 shut; mkdir open; : > 1")
        until(events, "1")
        vm.commands.run("cd /w; chmod 755 shut; mkdir -m 700 open/sub; : > 2")
        until(events, "2")
        vm.commands.run("cd /w; mv open moved; chmod 755 moved/sub; : > 3")
        until(events, "3")
        vm.commands.run("cd /w; : > shut/a; : > moved/sub/b")
        assert ("CREATED", "shut/a", "") in until(events, "moved/sub/b")


def test_a_watch_can_time_out_and_ends_with_a_pause(vm):
    vm.files.make_dir("/w/below")
    with vm.files.watch("/w", timeout=0.5) as events, pytest.raises(DeadlineExceededError):
        vm.commands.run("touch /w/below/unseen")
        next(events)
    with vm.files.watch("/w", timeout=60) as events, pytest.raises(SessionPausedError):
        vm.pause()
        next(events)


def test_snapctl_prints_names_as_text_and_names_what_it_cannot_watch(daemon, session):
    daemon.sh(session, "mkdir /w")
    watcher = daemon.popen("file", "watch", session, "/w")
    assert b"watching" in watcher.stderr.readline()
    daemon.sh(session, "mkdir \"/w/$(printf 'a\\033\\nb')\"; rm -r /w")
    assert watcher.stdout.read().decode().splitlines() == [
        "created a\\x1b\\nb/",
        "removed a\\x1b\\nb/",
        "removed ./",
    ]
    assert watcher.wait(60) == 0
    for path, flags, cause in [
        ("/w", [], "No such file"),
        ("/etc/passwd", [], "Not a directory"),
        ("/root", ["--user", "user"], "Permission denied"),
    ]:
        assert cause in error_line(daemon.ctl("file", "watch", session, path, *flags, status=1))
