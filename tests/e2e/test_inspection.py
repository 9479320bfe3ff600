"""Throw-away copies: inspect and bisect."""

import json
import re

import pytest

from guests import ADDER, vm_pids
from harness import wait_until

# The steps of the session "work", from 1 on.
STORY = [
    ADDER + "echo one > /file",
    "echo 40 > /run/ask; cat /run/answer",
    "echo two > /file; printf '#!/bin/sh\\ntest ! -e /broken\\n' > /check; chmod +x /check",
    "touch /planted",
    "touch /broken",
    "rm /planted",
    "true",
]


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    daemon = new_module_daemon("--spares", "0")
    daemon.create("--name", "work")
    for script in STORY:
        daemon.sh("work", script)
    daemon.ctl("rm", "work")
    return daemon


def records(daemon):
    views = (["ls"], ["ls", "--removed"], ["snapshot", "ls"], ["log", "work"])
    return [daemon.ctl("--json", *view).stdout for view in views]


def open_copy(daemon, ref, **options):
    """A client whose copy lasts until its input is closed, and the copy's id."""
    script = "head -c 32 /run/snapvm/session; echo; exec cat"
    client = daemon.popen("inspect", ref, "-i", "--", "sh", "-c", script, **options)
    copy = client.stdout.readline().decode().strip()
    assert re.fullmatch("[0-9a-f]{32}", copy), client.stderr.read()
    return client, copy


def test_a_copy_has_the_moments_files_and_processes_and_leaves_nothing(daemon):
    before = records(daemon)
    script = "cat /file; echo 2 > /run/ask; cut -d' ' -f2 /run/answer; echo mine > /file; exit 7"
    result = daemon.ctl("inspect", "work@2", "--", "sh", "-c", script, status=7)
    assert result.text.split() == ["one", "42"]
    wait_until(lambda: not vm_pids(daemon), "the VMs to be gone")
    # With no ARGV, it is a shell.
    assert daemon.ctl("inspect", "work@2", input=b"cat /file\n").text == "one"
    assert records(daemon) == before


def test_a_copy_refuses_all_that_would_keep_it_and_goes_with_its_client(daemon):
    before = records(daemon)
    client, copy = open_copy(daemon, "work")
    assert daemon.ctl("file", "read", copy, "/file").text == "two"
    assert daemon.ctl_json("show", copy)["throwAway"]
    for words in (
        ["snapshot", copy],
        ["pause", copy],
        ["resume", copy, "--cold"],
        ["set", copy, "--snapshots", "every-step"],
        ["fork", copy],
        ["fork", f"{copy}@0"],
        ["rewind", copy, "work@1"],
        ["image", "commit", copy, "kept"],
        ["purge", copy],
    ):
        assert b"throw-away copy" in daemon.ctl(*words, status=1).stderr, words
    assert records(daemon) == before

    client.kill()
    wait_until(lambda: daemon.ctl("show", copy, status=None).status == 1, "the copy to go")
    wait_until(lambda: not vm_pids(daemon), "the VMs to be gone")


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_copy_does_not_outlive_its_daemon(daemon, end):
    before = records(daemon)
    client, copy = open_copy(daemon, "work@1")
    getattr(daemon, end)()
    daemon.start()
    assert client.wait(60) == 125
    assert b"there is no session" in daemon.ctl("log", copy, status=1).stderr
    assert records(daemon) == before


def test_an_auditors_copy_counts_against_its_quota_and_spares_the_original(daemon, session):
    secret = daemon.ctl("token", "create", "review", "--role", "auditor", "--max-sessions", 1).text
    auditor = {"SNAPVM_TOKEN": secret}
    head = daemon.ctl_json("show", session)["recordHead"]
    client, _ = open_copy(daemon, session, env=daemon.env | auditor)
    second = daemon.ctl("inspect", session, "--", "true", env=auditor, status=125)
    assert b"quota" in second.stderr
    assert b"may not use" in daemon.sh(session, "true", env=auditor, status=125).stderr
    client.communicate(timeout=60)
    daemon.ctl("inspect", session, "--", "true", env=auditor)
    assert daemon.ctl_json("show", session)["recordHead"] == head

    stranger = {"SNAPVM_TOKEN": daemon.ctl("token", "create", "stranger").text}
    refused = daemon.ctl("inspect", "work@1", "--", "true", env=stranger, status=125)
    assert b"there is no session" in refused.stderr


def test_bisect_names_the_step_and_shows_the_checks_output_as_text(daemon):
    check = r"printf '\033[2Jlooking\n'; test ! -e /broken"
    result = daemon.ctl("bisect", "work", "--", "sh", "-c", check)
    assert result.text.split()[0] == "work@5"
    assert "touch /broken" in result.text and r"\x1b[2Jlooking" in result.text
    assert b"assumes one change" in result.stderr
    wait_until(lambda: not vm_pids(daemon), "the VMs to be gone")


def test_bisect_offers_a_scan_which_finds_what_a_later_step_hid(daemon):
    words = ("bisect", "work", "--from", 3, "--to", 6)
    check = ("--", "test", "!", "-e", "/planted")
    assert b"--scan" in daemon.ctl(*words, *check, status=1).stderr
    lines = daemon.ctl(*words, "--scan", *check).text.splitlines()
    assert lines[0].startswith("work@4 ") and lines[-1] == "It passes again after work@6."


def test_bisect_skips_steps_at_which_the_check_cannot_run(daemon):
    result = daemon.ctl_json("bisect", "work", "--from", 2, "--to", 5, "--", "/check")
    assert result["suspectSteps"] == ["5"]
    assert (result["checks"][0]["step"], result["checks"][0]["verdict"]) == ("2", "SKIPPED")
    nowhere = daemon.ctl("bisect", "work", "--to", 0, "--", "/check", status=1)
    assert b"no answer" in nowhere.stderr and b"/check" in nowhere.stderr


def test_a_check_that_hangs_fails_and_one_that_always_fails_names_no_step(daemon):
    result = daemon.ctl("--json", "bisect", "work", "--timeout", "1s", "--", "sleep", 99, status=1)
    assert b"fails from the start" in result.stderr
    (check,) = json.loads(result.stdout)["checks"]
    assert check["exit"]["cause"] == "TIMED_OUT"


def test_bisect_refuses_a_range_that_is_not_there(daemon):
    assert b"no step 99" in daemon.ctl("bisect", "work", "--to", 99, "--", "true", status=1).stderr
    daemon.ctl("bisect", "work", "--from", 3, "--to", 2, "--", "true", status=2)


def test_steps_without_a_snapshot_stay_suspects(daemon, session):
    daemon.ctl("set", session, "--snapshots", "on-request")
    daemon.sh(session, "touch /broken")
    daemon.ctl("set", session, "--snapshots", "every-step")
    daemon.sh(session, "true")
    result = daemon.ctl("bisect", session, "--", "test", "!", "-e", "/broken")
    assert "Any of 2 steps" in result.text and "touch /broken" in result.text
