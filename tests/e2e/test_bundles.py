"""Bundles of real sessions, from one daemon to another. tests/unit/audit has the hostile ones."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
import types
from pathlib import Path

import grpc
import pytest

from api import Api, reason_of
from guests import vm_pids
from harness import BUILD, SLOWDOWN, SNAPVMD, unavailable_steps, wait_until


@pytest.fixture(scope="module")
def case(daemon, tmp_path_factory):
    """A removed session with a fork, and their bundle."""
    daemon.create("--name", "work")
    daemon.sh("work", "echo planted > /evidence; seq 2000; sleep 1000 >/dev/null 2>&1 &")
    daemon.ctl("cp", "-", "work:/copied", input=bytes(range(256)) * 64)
    daemon.sh("work", "md5sum", "-i", input=b"typed\n" * 1000)
    daemon.ctl("fork", "work", "--name", "branch")
    daemon.ctl("rm", "work")
    path = tmp_path_factory.mktemp("bundles") / "work.bundle"
    bundle = daemon.ctl_json("audit", "export", "work", "-o", path)
    trust = ["--key", bundle["key"], "--head", bundle["head"]]
    return types.SimpleNamespace(path=path, content=path.read_bytes(), bundle=bundle, trust=trust)


def damaged(content, offset):
    return content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]


def test_a_bundle_verifies_with_no_daemon_and_no_changed_byte_does(daemon, case, tmp_path):
    nowhere = {"SNAPVM_HOME": str(tmp_path / "no-daemon")}
    result = daemon.ctl_json("audit", "verify", case.path, *case.trust, env=nowhere)
    assert result["bundle"] == case.bundle
    assert [record["sessionName"] for record in result["records"]] == ["work", "branch"]
    assert result["caveats"] == []
    assert case.path.stat().st_mode & 0o777 == 0o600

    size = len(case.content)
    for offset in (3, 30, 400, 3000, size // 2, size - 1):
        changed = damaged(case.content, offset)
        daemon.ctl("audit", "verify", "-", input=changed, env=nowhere, status=1)
    cut = daemon.ctl("audit", "verify", "-", input=case.content[:100_000], status=1)
    assert "cut short" in cut.text


def test_a_failed_export_leaves_the_old_file(daemon, case, tmp_path):
    path = tmp_path / "old"
    path.write_text("precious")
    assert b"no-such" in daemon.ctl("audit", "export", "no-such", "-o", path, status=1).stderr
    assert b"regular" in daemon.ctl("audit", "export", "work", "-o", tmp_path, status=1).stderr
    assert path.read_text() == "precious"
    assert os.listdir(tmp_path) == ["old"]


def test_a_refused_bundle_leaves_nothing_behind(new_daemon, case):
    fresh = new_daemon(image=None)
    for content, flags, why in [
        (damaged(case.content, len(case.content) - 1), [], b"signature"),
        (case.content[:-5000], [], b"cut short"),
        (b"#!/bin/sh\n" * 100_000, [], b"not an audit bundle"),
        (case.content, ["--key", fresh.ctl("audit", "key").text], b"not among those given"),
    ]:
        assert why in fresh.ctl("audit", "import", "-", *flags, input=content, status=1).stderr
    with Api(fresh) as api:
        with pytest.raises(grpc.RpcError) as error:
            list(api.ImportBundle([{"start": {"size_bytes": 1 << 40}}]))
        assert reason_of(error.value) == "LIMIT_EXCEEDED"
        assert api.GetStats().unique_bytes == 0
    assert fresh.sessions() == []
    assert fresh.ctl("--json", "audit", "log").stdout == b""


def stopped_reader(daemon):
    """Waits for the reader that has a bundle, stops it, and returns its directory in /proc."""
    deadline = time.monotonic() + 60 * SLOWDOWN
    # It is soon done, so there is no pause between tries.
    while time.monotonic() < deadline:
        for pid in vm_pids(daemon):
            directory = Path(f"/proc/{pid}")
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                program = (directory / "cmdline").read_bytes().split(b"\0")[0]
                if b"bundle-reader" in program and "(deleted)" in os.readlink(directory / "fd/4"):
                    os.kill(pid, signal.SIGSTOP)
                    return directory
    raise TimeoutError("no reader was started")


def test_a_bundle_is_parsed_in_a_jail_whose_death_costs_only_that_import(new_daemon, case):
    fresh = new_daemon(image=None)
    client = fresh.popen("audit", "import", case.path)
    reader = stopped_reader(fresh)
    assert "Seccomp:\t2" in (reader / "status").read_text()
    if not unavailable_steps():
        assert list((reader / "root").iterdir()) == []
        assert reader.stat().st_uid != os.getuid() or os.getuid() != 0
    held = sorted(os.readlink(each) for each in (reader / "fd").iterdir())
    (file,) = [each for each in held if each != "/dev/null" and not each.startswith("socket:")]
    assert file.endswith("(deleted)")
    flags = (reader / "fdinfo/4").read_text().split("flags:")[1].split()[0]
    assert int(flags, 8) & os.O_ACCMODE == os.O_RDONLY

    os.kill(int(reader.name), signal.SIGKILL)
    assert b"the bundle's reader was killed" in client.communicate(timeout=60)[1]
    assert fresh.sessions() == []

    # Nor can a reader that says nothing outlast its caller.
    client = fresh.popen("audit", "import", case.path)
    reader = stopped_reader(fresh)
    client.kill()
    wait_until(lambda: not reader.exists(), "the reader to end")
    assert fresh.ctl("audit", "import", case.path).text.split() == ["work", "branch"]


def test_the_host_check_notices_a_bundle_reader_that_cannot_run(daemon, tmp_path):
    def result(report):
        return {check["name"]: check["result"] for check in report["checks"]}["bundle-reader"]

    assert result(daemon.ctl_json("doctor", status=None)) == "PASSED"
    (tmp_path / "bin").mkdir()
    shutil.copytree(
        BUILD / "libexec", tmp_path / "libexec", ignore=lambda *_: ["snapvm-bundle-reader"]
    )
    program = shutil.copy(SNAPVMD, tmp_path / "bin")
    report = subprocess.run([program, "--check"], stdout=subprocess.PIPE, check=False).stdout
    assert result(json.loads(report)) == "WARNING"


def test_an_imported_session_is_read_and_inspected_on_a_fresh_daemon(daemon, new_daemon, case):
    fresh = new_daemon(image=None)
    assert fresh.ctl("audit", "import", case.path, *case.trust).text.split() == ["work", "branch"]
    log = daemon.ctl("--json", "log", "work").stdout
    assert b"planted" in log and fresh.ctl("--json", "log", "work").stdout == log
    assert fresh.ctl_json("audit", "verify", "work", "--pages", *case.trust)["intact"]
    assert b"sleep 1000" in fresh.ctl("inspect", "work@1", "--", "ps").stdout
    assert fresh.ctl("cat", "work@1", "/evidence").text == "planted"
    assert "A\t/evidence" in fresh.ctl("diff", "work@0", "work@1", "--name-status").text
    assert "2000" in fresh.ctl("play", "work", "--speed", "100").text
    assert "2 same" in fresh.ctl("replay", "work", "--from", "2").text
    assert "planted" in fresh.ctl("bisect", "work", "--", "test", "!", "-e", "/evidence").text
    assert b"imported" in fresh.sh("work", "true", status=125).stderr
    assert case.bundle["head"] in fresh.ctl("audit", "log").text

    daemon.sh("branch", "echo later > /later")
    longer = daemon.ctl("audit", "export", "branch", "-o", "-").stdout
    done = fresh.ctl_json("audit", "import", "-", input=longer)["sessions"]
    assert [each["outcome"] for each in done] == ["EXTENDED", "UNCHANGED"]
    assert fresh.ctl("cat", "branch", "/later").text == "later"
    fresh.restart()
    assert fresh.ctl_json("audit", "verify", "branch")["intact"]


def test_a_second_bundle_leaves_out_the_image_that_the_first_brought(
    daemon, new_daemon, case, tmp_path
):
    daemon.create("--name", "second")
    daemon.sh("second", "echo planted too > /evidence; sleep 2000 >/dev/null 2>&1 &")
    path = tmp_path / "second.bundle"
    bundle = daemon.ctl_json("audit", "export", "second", "-o", path, "--without-image")
    with Api(daemon) as api:
        assert bundle["leftOut"]["snapshot"] == api.GetSnapshot(ref="second@0").id
    assert path.stat().st_size < len(case.content) / 8
    assert daemon.ctl_json("audit", "verify", path)["bundle"] == bundle
    shown = daemon.ctl("audit", "verify", path).text
    assert f"Left out    {bundle['leftOut']['pages']} pages of the image 'busybox'" in shown

    fresh = new_daemon(image=None)
    assert b"first import a complete" in fresh.ctl("audit", "import", path, status=1).stderr
    with Api(fresh) as api:
        assert api.GetStats().unique_bytes == 0
    fresh.ctl("audit", "import", case.path)
    assert fresh.ctl("audit", "import", path).text == "second"
    for earlier in ("branch", "work"):
        fresh.ctl("purge", earlier, "--reason", "done")
    fresh.ctl("gc")
    assert fresh.ctl_json("audit", "verify", "second", "--pages")["intact"]
    assert b"sleep 2000" in fresh.ctl("inspect", "second@1", "--", "ps").stdout
    assert "A\t/evidence" in fresh.ctl("diff", "second@0", "second@1", "--name-status").text
