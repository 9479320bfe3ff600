"""Building and removing images. test_image_import.py and test_image_commit.py have the rest."""

import os
import pty

from harness import wait_until


def test_the_busybox_preset_has_its_tools_and_an_ordinary_user(daemon, session):
    script = "id -un; /usr/bin/env touch ~/mine /tmp/shared && pwd -P; touch /etc/denied"
    result = daemon.sh(session, script, "--user", "user", "--cwd", "/home/user", status=1)
    assert result.text.splitlines() == ["user", "/home/user"]
    assert b"Permission denied" in result.stderr


def test_sessions_outlive_their_image(new_daemon):
    daemon = new_daemon()
    session = daemon.create()
    daemon.sh(session, "echo kept > /file")
    daemon.ctl("image", "rm", "busybox")
    assert daemon.ctl_json("image", "ls").get("images", []) == []
    assert b"'busybox'" in daemon.ctl("create", "--image", "busybox", status=1).stderr
    assert b"'busybox'" in daemon.ctl("image", "rm", "busybox", status=1).stderr

    child = daemon.ctl("fork", session).text
    assert daemon.sh(child, "cat /file").text == "kept"
    daemon.restart()
    daemon.ctl("resume", session, "--cold")
    assert daemon.sh(session, "cat /file").text == "kept"


def test_bad_requests_are_refused_before_any_long_work(daemon, session, tmp_path):
    # Long work needs a scratch directory, so with none it would fail in other words.
    no_scratch = {"TMPDIR": str(tmp_path / "absent")}
    debian = ("--preset", "debian")
    for status, cause, *args in [
        (1, b"already an image named 'busybox'", "build", "busybox", *debian),
        (1, b"already an image named 'busybox'", "pull", "127.0.0.1:1/busybox"),
        (1, b"'busybox'", "commit", session, "busybox"),
        (2, b"not a name", "build", "my image", *debian),
        (2, b"no preset 'alpine'", "build", "new", "--preset", "alpine"),
        (2, b"not a package's name", "build", "new", *debian, "--include", "a;b"),
        (1, b"bzImage", "build", "new", *debian, "--kernel", __file__),
        (1, b"No such file", "import", "new", tmp_path / "absent.tar"),
        (2, b"not an image's reference", "pull", "--", "--src-tls-verify=false"),
    ]:
        error = daemon.ctl("image", *args, env=no_scratch, status=status).stderr
        assert cause in error, args
    assert [line.split()[0] for line in daemon.ctl("image", "ls").text.splitlines()] == [
        "NAME",
        "busybox",
    ]


def test_progress_shows_only_on_a_terminal(daemon):
    build = ("image", "build", "--preset", "busybox")
    assert daemon.ctl(*build, "quiet").stderr == b""
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        client = daemon.popen(*build, "shown", stderr=terminal, env=daemon.env | {"TERM": "xterm"})
        assert client.communicate(timeout=60)[0] == b"shown\n"
        os.set_blocking(ours, False)
        wait_until(lambda: b"Sending" in (screen.read(65536) or b""), "a progress bar", timeout=5)
    daemon.ctl("image", "rm", "quiet", "shown")
