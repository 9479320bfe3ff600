"""An incident, investigated from its bundle alone on a daemon that never saw it."""

import json
import re
import struct
import subprocess
import types

import pytest

from harness import ROOT, SNAPCTL
from incident import HIDDEN, HIDES, LAST, PLANTED, PLANTS, READS_RANDOM_BYTES, REFUSED_HOST, stage


@pytest.fixture(scope="module")
def evidence(new_module_daemon, tmp_path_factory):
    """All that is left of the session: its daemon and that daemon's home are gone."""
    directory = tmp_path_factory.mktemp("evidence")
    origin = new_module_daemon()
    stage(origin)
    (directory / "daemon.pub").write_bytes(origin.ctl("audit", "key").stdout)
    head = origin.ctl_json("show", "work")["recordHead"]
    origin.ctl("audit", "export", "work", "-o", directory / "work.bundle")
    origin.close()
    trust = ["--key", directory / "daemon.pub", "--head", head]
    return types.SimpleNamespace(bundle=directory / "work.bundle", head=head, trust=trust)


@pytest.fixture(scope="module")
def auditor(new_module_daemon, evidence):
    """A fresh daemon, without so much as an image, that has imported the bundle."""
    daemon = new_module_daemon(image=None)
    assert daemon.ctl("audit", "import", evidence.bundle, *evidence.trust).text == "work"
    assert daemon.ctl_json("show", "work")["lastStep"] == str(LAST)
    return daemon


def json_lines(daemon, *args, **options):
    return list(map(json.loads, daemon.ctl("--json", *args, **options).stdout.splitlines()))


def test_the_log_ties_the_refused_host_to_the_step(auditor):
    refusals = [
        event["connection"] for event in json_lines(auditor, "log", "work", "--kind=refused")
    ]
    assert {(each["host"], *each["steps"]) for each in refusals} == {(REFUSED_HOST, str(PLANTS))}


def test_bisect_finds_the_step(auditor):
    found = auditor.ctl("bisect", "work", "--", "sh", "-c", "! ps | grep '[n]etcheck'")
    assert found.text.split()[0] == f"work@{PLANTS}"


def test_bisect_finds_the_step_by_the_file_although_it_was_hidden(auditor):
    steps = ["--scan", "--from", 10, "--to", 22]
    found = auditor.ctl("bisect", "work", *steps, "--", "test", "!", "-e", PLANTED)
    assert found.text.split()[0] == f"work@{PLANTS}"
    assert f"work@{HIDES}" in found.text


def test_log_path_finds_the_step_that_planted_the_file_and_the_one_that_hid_it(auditor):
    def history(path):
        return [
            (int(step["number"]), file["kind"])
            for change in json_lines(auditor, "log", "work", "--path", path)
            for step in change["steps"]
            for file in change["changes"]
        ]

    assert history(PLANTED) == [(PLANTS, "ADDED"), (HIDES, "DELETED")]
    assert history(HIDDEN) == [(HIDES, "ADDED")]


def test_diff_shows_what_was_planted_and_where_it_went(auditor):
    def diff(step, *flags):
        return auditor.ctl("diff", f"work@{step - 1}", f"work@{step}", *flags).text.splitlines()

    assert [step for step in range(1, LAST + 1) if f"+++ b{PLANTED}" in diff(step)] == [PLANTS]
    assert f"+while sleep 3600; do wget -q http://{REFUSED_HOST}/; done" in diff(PLANTS)
    assert {f"D\t{PLANTED}", f"A\t{HIDDEN}"} <= set(diff(HIDES, "--name-status"))
    planted = auditor.ctl("cat", f"work@{PLANTS}", PLANTED).stdout
    assert auditor.ctl("cat", f"work@{LAST}", HIDDEN).stdout == planted


def test_inspect_finds_the_process_from_that_step_on(auditor):
    def runs(step):
        return PLANTED in auditor.ctl("inspect", f"work@{step}", "--", "ps").text

    assert [runs(step) for step in (PLANTS - 1, PLANTS, LAST)] == [False, True, True]


def test_replay_calls_every_step_the_same_but_the_one_that_read_random_bytes(auditor):
    *steps, end = json_lines(auditor, "replay", "work", status=1, timeout=600)
    verdicts = {int(each["step"]["step"]["number"]): each["step"]["verdict"] for each in steps}
    expected = dict.fromkeys(range(1, LAST + 1), "SAME") | {READS_RANDOM_BYTES: "DIFFERENT"}
    assert verdicts == expected
    assert end["summary"]["firstDifference"] == str(READS_RANDOM_BYTES)


def parts_of(bundle):
    """The offsets at which each part starts and ends, by its kind. See audit/README.md."""
    start = bundle.index(b"\n") + 1
    parts = {b"first line": [(0, start)]}
    while start < len(bundle):
        letter, length = struct.unpack_from("<cI", bundle, start)
        parts.setdefault(letter, []).append((start, start + 5 + length))
        start += 5 + length
    return parts


def test_a_changed_byte_in_any_part_of_the_bundle_fails_verification(auditor, evidence, tmp_path):
    def verify(content, status):
        (tmp_path / "copy").write_bytes(content)
        nowhere = {"SNAPVM_HOME": str(tmp_path / "no-daemon")}
        args = ["audit", "verify", tmp_path / "copy", *evidence.trust]
        return auditor.ctl(*args, env=nowhere, status=status)

    bundle = evidence.bundle.read_bytes()
    assert verify(bundle, 0).text.startswith("Intact")
    parts = parts_of(bundle)
    assert parts.keys() == {b"first line", b"H", b"E", b"S", b"B", b"Z"}
    for kind, places in parts.items():
        start, end = places[len(places) // 2]
        # A frame's letter, its length, and the middle and the end of what it holds.
        for offset in (start, start + 1, (start + end) // 2, end - 1):
            changed = bytearray(bundle)
            changed[offset] ^= 1
            told = verify(changed, 1)
            assert told.text.startswith("FAILED") or b"bundle" in told.stderr, (kind, offset)

    # The auditor is told which entry, when someone rewrites the command that did it.
    (entry,) = json_lines(auditor, "log", "work", "--kind=step-started", "--grep=sh vendor/install")
    forged = bundle.replace(b"sh vendor/install.sh", b"sh vendor/inspect.sh")
    assert f"entry {entry['sequence']} " in verify(forged, 1).text


def plain(text):
    """Without what differs from run to run: times, ids, sizes, process numbers and spacing."""
    varying = r"[\d-]{10} [\d:]{8}|(\d+:)?[0-9a-f]{12,}|[\d.]+ MiB|\d+(?= root|, all| entries)"
    return " ".join(re.sub(varying, "#", text).split())


def test_the_walk_through_prints_what_its_page_says(new_daemon, evidence):
    daemon = new_daemon(image=None)
    env = daemon.env | {"PATH": f"{SNAPCTL.parent}:{daemon.env['PATH']}", "head": evidence.head}
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs/audit.md").read_text(), re.S)
    commands = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks), re.M)
    assert len(commands) > 10
    for command, expected in commands:
        printed = subprocess.run(
            ["bash", "-c", f"exec </dev/null 2>&1; {command}"],
            stdout=subprocess.PIPE,
            cwd=evidence.bundle.parent,
            env=env,
            text=True,
            timeout=600,
            check=False,
        ).stdout
        pattern = ".*".join(re.escape(plain(part)) for part in expected.split("..."))
        assert re.fullmatch(pattern, plain(printed)), f"$ {command}\n{printed}"
