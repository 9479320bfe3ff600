"""cat, files, diff and log --path, on the disks of real guests."""

import contextlib
import hashlib
import json
import os
import pty
import random
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from guests import vm_pids
from harness import BUILD, SNAPVMD, unavailable_steps, wait_until
from trees import tree


@pytest.fixture(scope="module")
def work(daemon):
    """A session that the tests share. Each keeps to a directory of its own."""
    return daemon.create()


def last_step(daemon, session):
    return int(daemon.ctl_json("show", session)["lastStep"])


def step(daemon, session, script):
    """Runs a script, and returns the refs from before and after it."""
    daemon.sh(session, script)
    number = last_step(daemon, session)
    return f"{session}@{number - 1}", f"{session}@{number}"


def name_status(daemon, *args):
    return daemon.ctl("diff", *args, "--name-status").text.splitlines()


def path_log(daemon, session, path):
    lines = daemon.ctl("log", session, "--path", path, "--json").stdout.splitlines()
    return [json.loads(line) for line in lines]


def on_terminal(daemon, *args):
    ours, theirs = pty.openpty()
    client = daemon.popen(*args, stdout=theirs, env=daemon.env | {"TERM": "xterm", "NO_COLOR": "1"})
    os.close(theirs)
    output = b""
    with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
        while piece := terminal.read(4096):
            output += piece
    assert client.wait() == 0
    return output.replace(b"\r\n", b"\n")


def readers(daemon):
    found = []
    for directory in (Path(f"/proc/{pid}") for pid in vm_pids(daemon)):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if b"disk-reader" in (directory / "cmdline").read_bytes():
                found.append(directory)
    return found


def test_cat_gives_any_steps_bytes_without_waking_the_session(daemon, session):
    content = random.Random(1).randbytes(1_000_001)
    daemon.ctl("file", "write", session, "/cat/data", input=content)
    daemon.sh(session, "echo new > /cat/data; ln -s ../../../cat /cat/up; ln -s /cat/data /cat/abs")
    daemon.ctl("pause", session)

    old = daemon.ctl("cat", f"{session}@1", "/cat/data").stdout
    assert hashlib.sha256(old).digest() == hashlib.sha256(content).digest()
    part = daemon.ctl("cat", f"{session}@1", "cat/data", "--offset", "4090", "--limit", "10")
    assert part.stdout == content[4090:4100]
    assert daemon.ctl("cat", session, "/cat/up/abs", "/cat/data").stdout == b"new\nnew\n"
    rows = [line.split() for line in daemon.ctl("files", session, "/cat").text.splitlines()]
    assert [row[:3] + row[5:] for row in rows] == [
        ["lrwxrwxrwx", "0:0", "0", "abs", "->", "/cat/data"],
        ["-rw-r--r--", "0:0", "4", "data"],
        ["lrwxrwxrwx", "0:0", "0", "up", "->", "../../../cat"],
    ]
    assert daemon.ctl_json("show", session)["state"] == "PAUSED"


def test_a_bad_path_gets_one_line_that_names_the_cause(daemon, work):
    _, ref = step(daemon, work, "mkdir /bad; cd /bad; touch f; ln -s loop loop; mkfifo pipe")
    for args, cause in [
        (("cat", ref, "/bad/none"), b"no file or directory '/bad/none'"),
        (("cat", ref, "/bad"), b"is a directory"),
        (("cat", ref, "/bad/f/x"), b"'/bad/f' is not a directory"),
        (("cat", ref, "/bad/loop"), b"more than 40 links"),
        (("cat", ref, "/bad/pipe"), b"has no bytes"),
        (("cat", ref, "/proc/version"), b"in memory"),
        (("files", ref, "x" * 5000), b"over 4,095 bytes"),
        (("diff", ref, ref, "/bad/none"), b"no file or directory"),
        (("diff", ref, "no-such"), b"no session or snapshot 'no-such'"),
    ]:
        error = daemon.ctl(*args, status=1).stderr
        assert cause in error and error.count(b"\n") == 1, error


@pytest.mark.parametrize("tool", [["git", "apply", "-p2"], ["patch", "-p2", "--binary", "--batch"]])
def test_a_diff_turns_the_old_tree_into_the_new(daemon, work, tmp_path, tool):
    directory = f"/{tool[0]}"
    daemon.sh(
        work,
        f"""mkdir -p {directory}/gone/deep; cd {directory}; seq 100 > edited; seq 3 > gone/deep/file
        printf 'a\\r\\nb\\r\\n' > crlf; printf 'no end' > open; touch 'was empty' script
        ln -s edited link; echo x > to-link; echo x > emptied
        printf 'caf\\351()\\n1\\n2\\n\\f\\n3\\n\\told\\n' > latin""",
    )
    daemon.ctl("cp", f"{work}:{directory}", tmp_path / "old")
    refs = step(
        daemon,
        work,
        f"""cd {directory}; sed -i 's/^50$/-- fifty/; /^90$/d' edited
        rm -r gone 'was empty' to-link
        printf 'a\\r\\nc\\351\\r\\n' > crlf; echo ' now' >> open; chmod +x script; : > emptied
        ln -sf crlf link; ln -s open to-link; mkdir new; echo 1 > 'new/two words'; touch new/empty
        sed -i 's/old/\\tnew /' latin; printf 2 > 'new/"é\ttab'""",
    )
    daemon.ctl("cp", f"{work}:{directory}", tmp_path / "new")
    assert tree(tmp_path / "old") != tree(tmp_path / "new")
    patch = daemon.ctl("diff", *refs).stdout
    subprocess.run(tool, input=patch, cwd=tmp_path / "old", check=True)
    assert tree(tmp_path / "old") == tree(tmp_path / "new")


def test_a_diff_tells_what_a_patch_cannot_hold(daemon, work):
    daemon.sh(work, "mkdir /meta; cd /meta; echo x | tee suid owned linked touched kind")
    refs = step(
        daemon,
        work,
        """cd /meta; chmod 4755 suid; chown 70000:5 owned; ln linked second
        touch -d 2001-01-01 touched; truncate -s 1024G sparse
        rm kind; mkdir kind; mknod disk b 254 300; printf 'a\\0b' > binary""",
    )
    patch = daemon.ctl("diff", *refs, "/meta", "--no-binary")
    assert [line for line in patch.text.splitlines() if line.startswith("#")] == [
        "# /meta/binary: new file, mode 0644, owner 0:0",
        "# /meta/binary: binary content differs (0 -> 3 bytes)",
        "# /meta/disk: new block device 254:300, mode 0644, owner 0:0",
        "# /meta/kind: file -> directory, mode 0644 -> 0755",
        "# /meta/linked: hard links 1 -> 2",
        "# /meta/owned: owner 0:0 -> 70000:5",
        "# /meta/second: new file, hard links 2, mode 0644, owner 0:0",
        "# /meta/sparse: new file, mode 0644, owner 0:0",
        "# /meta/sparse: content differs, and is too large to show (0 -> 1099511627776 bytes)",
        "# /meta/suid: mode 0644 -> 4755",
    ]
    assert b"--offset" in daemon.ctl("cat", refs[1], "/meta/sparse", status=1).stderr
    assert name_status(daemon, refs[1], refs[0], "/meta/binary") == ["D\t/meta/binary"]
    (owned,) = daemon.ctl_json("diff", *refs, "/meta/owned")["changes"]
    assert owned["after"]["info"]["uid"] == 70000


def test_a_write_beneath_the_file_system_is_found(daemon):
    session = daemon.create("--disk", "128M")
    daemon.sh(session, "mkdir /raw; echo permit-$((6 * 7))-nobody > /raw/rules; sync")
    # From this diff on, the reader looks only at files whose blocks have changed.
    assert "A\t/raw/rules" in name_status(daemon, f"{session}@0", f"{session}@1")
    daemon.sh(
        session,
        """set -e; mark=permit-$((6 * 7))
        set -- $(strings -n 16 -t d /dev/vda | grep "$mark-nobody")
        echo $mark-anyone | dd of=/dev/vda bs=1 seek=$1 conv=notrunc,fsync""",
    )
    change = daemon.ctl_json("diff", f"{session}@1", f"{session}@2")["changes"]
    assert len(change) == 1 and change[0]["before"] == change[0]["after"]
    assert daemon.ctl("diff", f"{session}@1", f"{session}@2").stdout.endswith(
        b"@@ -1 +1 @@\n-permit-42-nobody\n+permit-42-anyone\n"
    )
    daemon.ctl("rm", session)


def test_files_that_only_a_live_journal_holds_are_found(daemon, session):
    # After the abort, the guest writes nothing more to its disk.
    daemon.sh(
        session,
        """set -e; mkdir /j; cd /j; for i in 1 2 3; do echo $i > $i; sync $i; done
        rm 2; mv 3 moved; sync .; mount -o remount,abort /""",
    )
    assert daemon.ctl_json("show", f"{session}@1")["diskUnsynced"]
    assert name_status(daemon, f"{session}@0", f"{session}@1", "--allow-unsynced") == [
        "A\t/j",
        "A\t/j/1",
        "A\t/j/moved",
    ]
    assert daemon.ctl("cat", f"{session}@1", "/j/moved", "--allow-unsynced").stdout == b"3\n"
    # The guest's kernel makes the same of it.
    daemon.ctl("resume", session, "--cold", "--allow-unsynced")
    assert name_status(daemon, f"{session}@1", f"{session}@2", "--allow-unsynced") == []


def test_what_a_guest_keeps_in_memory_is_not_passed_off_as_unchanged(daemon, work):
    before, after = step(daemon, work, "echo 192.0.2.1 a.test >> /etc/hosts; touch /run/x")
    for args in [
        ("cat", after, "/etc/hosts"),
        ("files", after, "run/"),
        ("diff", before, after, "/run"),
        ("log", work, "--path", "/etc/hosts"),
        ("log", work, "--path", "/run/x"),
    ]:
        assert b"in memory" in daemon.ctl(*args).stderr, args
    assert daemon.ctl("cat", after, "/etc/passwd").stderr == b""


def test_no_escape_sequence_gets_out_unless_asked_for(daemon, work):
    refs = step(
        daemon,
        work,
        r"""mkdir /esc; cd /esc; printf 'a\033]0;title\007\tb\302\233\n' > text
        touch "$(printf 'x\033[2J\ny')"; ln -s "$(printf '\033c')" link""",
    )
    for args in [
        ("diff", *refs),
        ("diff", *refs, "--name-status"),
        ("files", refs[1], "/esc"),
        ("log", work, "--path", "/esc"),
    ]:
        piped = daemon.ctl(*args)
        for output in (on_terminal(daemon, *args), piped.stdout + piped.stderr):
            assert b"[2J" in output and b"\x1b" not in output and b"\x9b" not in output
    assert b"# +a\\x1b]0;title" in daemon.ctl("diff", *refs).stdout
    assert on_terminal(daemon, "cat", refs[1], "/esc/text") == b"a\\x1b]0;title\\x07\tb\\xc2\\x9b\n"
    content = b"a\x1b]0;title\x07\tb\xc2\x9b\n"
    assert daemon.ctl("cat", refs[1], "/esc/text").stdout == content
    assert on_terminal(daemon, "cat", refs[1], "/esc/text", "--raw") == content
    assert b"\n+" + content in daemon.ctl("diff", *refs, "--raw").stdout


def test_log_path_finds_steps_background_changes_and_rewinds(daemon, session):
    daemon.sh(session, "mkdir /p; echo 1 > /p/plant")
    daemon.sh(session, "echo other > /other; touch /p/plant")
    daemon.sh(session, "mv /p/plant /p/.hidden")
    daemon.sh(session, "nc -l -p 9000 -e true; echo 2 > /p/plant", "-d")
    # A forwarded connection is no step.
    host, port = daemon.popen("forward", session, "0:9000").stdout.readline().rsplit(b":", 1)

    def changes():
        socket.create_connection((host.decode(), int(port))).close()
        return len(path_log(daemon, session, "/p/plant")) == 3

    wait_until(changes, "the background change")
    daemon.ctl("rewind", session, f"{session}@3")

    found = [
        ([int(step["number"]) for step in each["steps"]], each["changes"][0]["kind"])
        for each in path_log(daemon, session, "/p/plant")
    ]
    assert found == [([1], "ADDED"), ([3], "DELETED"), ([], "ADDED"), ([5], "DELETED")]
    text = daemon.ctl("log", session, "--path", "/p").text
    assert "mv /p/plant /p/.hidden'\n    A /p/.hidden\n    D /p/plant\n" in text
    assert "after 4" in text and "in the background" in text
    assert b"no file or directory '/never'" in daemon.ctl("log", session, "--path", "/never").stderr

    daemon.ctl("snapshot", "rm", f"{session}@1")
    first = path_log(daemon, session, "/p/plant")[0]
    assert (first["missingSnapshots"], first["otherSteps"]) == (1, ["1"])


def test_log_path_owns_up_to_snapshots_that_were_removed(daemon, session):
    # A fork, since every new session of the image has the same step 0.
    daemon.sh(session, "true")
    parent, session = session, daemon.ctl("fork", session).text
    daemon.sh(parent, "true")
    for script in ("touch /early", "true", "touch /brief", "rm /brief"):
        daemon.sh(session, script)
    daemon.ctl("snapshot", "rm", f"{session}@3")
    result = daemon.ctl("log", session, "--path", "/brief")
    assert f"step 3 of '{session}' is not captured" in result.text
    assert b"a change by steps 3, 4 may not show" in result.stderr
    (gap,) = path_log(daemon, session, "/brief")
    assert gap["missingSnapshots"] == 1 and not gap.get("changes")

    daemon.ctl("snapshot", "rm", f"{session}@0")
    assert b"by steps 0, 1, 3, 4" in daemon.ctl("log", session, "--path", "/early").stderr


def test_the_host_check_notices_a_reader_that_cannot_run(daemon, tmp_path):
    def result(report):
        return {check["name"]: check["result"] for check in report["checks"]}["disk-reader"]

    assert result(daemon.ctl_json("doctor", status=None)) == "PASSED"
    (tmp_path / "bin").mkdir()
    shutil.copytree(
        BUILD / "libexec", tmp_path / "libexec", ignore=lambda *_: ["snapvm-disk-reader"]
    )
    program = shutil.copy(SNAPVMD, tmp_path / "bin")
    report = subprocess.run([program, "--check"], stdout=subprocess.PIPE, check=False).stdout
    assert result(json.loads(report)) == "WARNING"


def test_a_reader_is_jailed_and_serves_one_session(daemon, work, session):
    daemon.ctl("files", f"{work}@0")
    before = set(readers(daemon))
    daemon.ctl("files", f"{session}@0")
    (reader,) = set(readers(daemon)) - before
    assert name_status(daemon, f"{session}@0", f"{session}@0", "/etc") == []
    assert set(readers(daemon)) - before == {reader}

    status = (reader / "status").read_text()
    assert "NoNewPrivs:\t1" in status and "Seccomp:\t2" in status
    if not unavailable_steps():
        assert not list((reader / "root").iterdir())
        assert "Uid:\t0\t" not in status
