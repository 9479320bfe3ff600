"""`changes`, `apply` and `sync` on real guests. tests/unit/worktree has the merge's many cases."""

import json
import shutil

import pytest

from harness import MEMORY, QUICK_DEBIAN
from runs import NOTES, User

SMALL = ["--memory", MEMORY, "--disk", "4G"]


@pytest.fixture
def user(daemon, tmp_path):
    yield User(daemon, tmp_path)
    if sessions := daemon.sessions():
        daemon.ctl("rm", *sessions)


def run(user, script, image="busybox"):
    return user.ctl("run", "--image", image, "--name", "w", *SMALL, "--", "sh", "-ec", script)


def sh(user, script, session="w"):
    flags = ("--user", "user", "--cwd", "/workspace")
    return user.daemon.sh(session, "set -e; " + script, *flags).text


def edit(user, old, new):
    notes = user.repository / "notes"
    notes.write_text(notes.read_text().replace(old, new))


def test_only_the_safe_work_of_a_hostile_guest_comes_back_with_no_vm(user):
    run(
        user,
        r"""test ! -e .env; sed -i 's/line 9/guest/' notes; rm -r src; printf '\0\1' > bin
        chmod 4755 bin; echo hidden > .gitignore; echo x > hidden; echo EVIL > .env; echo x > .envrc
        ln -s /etc out; mkfifo pipe; mkdir -p .git/hooks deep/.Git; echo x > deep/.Git/config
        echo x > .git/hooks/post-merge; printf '\033[2J' > "$(printf 'a\033[2Jb')"
        """,
    )
    user.daemon.sh("w", "rm -r /var/lib/snapvm")
    user.ctl("rm", "w")
    user.ctl("gc", "--max-snapshots", "1")
    edit(user, "line 1", "host")

    shown = user.ctl("changes", "w")
    assert "-line 9\n+guest" in shown.text
    assert b"\x1b" not in shown.stdout + shown.stderr
    for notice in ("left out 'out'", "left out 'pipe'", "review '.envrc'", "in ignored files"):
        assert notice in shown.stderr.decode()
    assert "7 files changed" in user.ctl("changes", "w", "--stat").text
    names = user.ctl("changes", "w", "--name-status").text
    assert user.git("status", "--short") == " M notes\n"

    assert b"go there first" in user.ctl("apply", "w", cwd="../home", status=1).stderr
    assert user.ctl("changes", "w", "--name-status", cwd="../home").text == names
    assert user.ctl("apply", "w").text == names
    listed = {line.split("\t")[1] for line in names.splitlines()}
    status = user.git("status", "--short", "--ignored")
    assert listed == {line[3:] for line in status.splitlines()} - {".env"}
    notes = NOTES.replace("line 1", "host").replace("line 9", "guest")
    assert (user.repository / "notes").read_text() == notes
    assert (user.repository / ".env").read_text() == "A=1\n"
    assert (user.repository / "bin").read_bytes() == b"\0\1"
    assert (user.repository / "bin").stat().st_mode & 0o7100 == 0o100
    assert not (user.repository / ".git/hooks/post-merge").exists()
    assert json.loads(user.ctl("--json", "apply", "w").stdout)["files"] == []


def test_the_base_follows_syncs_forks_and_rewinds(user):
    run(user, "sed -i 's/line 9/guest/' notes")
    before = user.ctl("snapshot", "w").text
    edit(user, "line 1", "host")
    user.git("commit", "-qam", "Host")
    assert "M\tnotes" in user.ctl("sync", "w").text
    assert sh(user, "grep -v line notes") == "host\nguest"
    assert sh(user, "cat .git/$(cut -c6- .git/HEAD)") == user.git("rev-parse", "HEAD").strip()
    assert b"nothing new" in user.ctl("sync", "w").stderr

    # The host's edit is never taken for the guest's, nor its absence for a change.
    user.ctl("fork", "w", "--name", "copy")
    edit(user, "host", "later")
    user.ctl("rewind", "w", before, "--files")
    user.ctl("rewind", "copy", "copy@0")
    for ref in ("w", "copy", before):
        patch = user.ctl("changes", ref).text.splitlines()
        assert [line for line in patch if line[0] in "+-"][2:] == ["-line 9", "+guest"], ref
    assert b"from before it" in user.ctl("changes", "w@0", status=1).stderr
    user.ctl("rewind", "copy", "w", "--files", "--path", "notes")
    assert user.ctl("changes", "copy").text == user.ctl("changes", "w").text

    # A restore of the whole work tree takes back nothing that was applied.
    sh(user, "echo new > new")
    assert user.ctl("apply", "w").text == "A\tnew\nM\tnotes"
    user.ctl("rewind", "w", before, "--files")
    assert user.ctl("apply", "w").text == ""


def test_a_plain_directory_gets_conflict_markers(user):
    shutil.rmtree(user.repository / ".git")
    run(user, "test ! -e .git; sed -i 's/line 1/guest/' notes; echo new > src/new")
    edit(user, "line 1", "host")
    assert "Merge conflict in notes" in user.ctl("apply", "w", cwd="src", status=1).text
    markers = "<<<<<<< host\nhost\n=======\nguest\n>>>>>>> guest\n"
    assert (user.repository / "notes").read_text().startswith(markers)
    assert (user.repository / "src/new").read_text() == "new\n"


def test_commits_go_both_ways(new_daemon, tmp_path):
    user = User(new_daemon(image=QUICK_DEBIAN), tmp_path)
    script = "git status --short; echo 1 > one; git add .; git commit -qm Guest; echo 2 > two"
    assert run(user, script, image=QUICK_DEBIAN).text == ""
    edit(user, "line 1", "host")
    user.git("commit", "-qam", "Host")
    user.ctl("apply", "w", "--branch", "agent")
    assert user.git("log", "--format=%an %s", "agent^") == "Ada Guest\nAda Start\n"
    assert user.git("status", "--short") == ""

    user.ctl("sync", "w")
    head = sh(user, "git fsck; git status --short; git rev-parse HEAD")
    user.ctl("apply", "w")
    assert head + "\n" == user.git("status", "--short") + user.git("rev-parse", "HEAD")
    assert len(user.git("log", "--oneline").splitlines()) == 4
