"""A patch carries every file's content and git's modes, or there is none."""

import random
import re
import shutil
import subprocess
import types

import pytest

import snapvm
from harness import MEMORY
from trees import tree

pytest_plugins = ["python_fixtures"]

BEFORE = r"""set -e; mkdir -p /src/to-file /src/to-link; cd /src
for name in binary gone-binary run-binary binary-to-link binary-to-directory binary-to-text emptied
do head -c 3000 /dev/urandom > $name; done
echo text | tee text-to-binary controls to-file/x to-link/x; printf 'caf\351\n' > latin
touch gone-empty filled empty-to-link; ln -s latin link-to-binary; ln -s a link
ln -s a to-directory
yes 'a line of text that is there many times' | head -c 8500000 > large
"""
AFTER = r"""set -e; cd /src; random() { head -c $1 /dev/urandom; printf '\0'; }
random 70000 > binary; random 0 > new-binary; chmod +x new-binary; random 5 > run-binary
chmod +x run-binary; rm -r gone-* binary-to-link binary-to-directory empty-to-link link* to-*
ln -s latin binary-to-link; ln -s latin empty-to-link; mkdir binary-to-directory to-directory
random 9 | tee binary-to-directory/x to-directory/x link-to-binary text-to-binary filled > to-file
ln -s binary to-link; echo text > binary-to-text; : > emptied; touch new-empty
printf 'a\033[2J\rb\302\233\n' > controls; printf '\351t\351\n' >> latin; echo more >> large
ln -s "$(printf '\033c\nx')" link
for name in 'two words' "$(printf '\377\033"\\\n\t.')" é ' '; do random 3 > "$name"; done
"""


@pytest.fixture(scope="module")
def copies(daemon, tmp_path_factory):
    """Copies of /src as it is in work@1 and in work@2."""
    directory = tmp_path_factory.mktemp("trees")
    daemon.create("--name", "work")
    for name, script in (("old", BEFORE), ("new", AFTER)):
        daemon.sh("work", script)
        daemon.ctl("cp", "work:/src", directory / name)
    assert tree(directory / "old") != tree(directory / "new")
    return types.SimpleNamespace(old=directory / "old", new=directory / "new")


def applied(patch, start, scratch, tool=("git", "apply", "-p2")):
    """What the tool makes of a copy of `start`, or None if it fails."""
    shutil.copytree(start, scratch, symlinks=True)
    done = subprocess.run(tool, input=patch, cwd=scratch, check=False)
    return tree(scratch) if done.returncode == 0 else None


@pytest.mark.parametrize("maker", ["plain", "raw", "python"])
def test_git_makes_either_tree_of_the_other(daemon, client, copies, tmp_path, maker):
    def patch(before, after):
        if maker == "python":
            return snapvm.Session.connect("work", client=client).patch(before, after, path="/src")
        return daemon.ctl("diff", before, after, "/src", *["--raw"] * (maker == "raw")).stdout

    forward = patch("work@1", "work")
    assert applied(forward, copies.old, tmp_path / "forward") == tree(copies.new)
    assert applied(patch("work@2", "work@1"), copies.new, tmp_path / "back") == tree(copies.old)
    assert bool(re.search(rb"[\x00\x1b\r\x9b]", forward)) == (maker == "raw")


@pytest.mark.parametrize("tool", [("git", "apply", "-p2"), ("patch", "-p2", "--batch")])
@pytest.mark.parametrize("name", ["new-binary", "gone-binary", "run-binary", "large", "controls"])
def test_no_tool_accepts_a_patch_that_only_names_a_file(daemon, copies, tmp_path, tool, name):
    text, named = (
        daemon.ctl("diff", "work@1", "work@2", f"/src/{each}", "--no-binary").stdout
        for each in ("latin", name)
    )
    assert applied(text, copies.old, tmp_path / "text", tool) is not None
    assert applied(text + named, copies.old, tmp_path / "both", tool) is None


def test_a_file_that_no_patch_can_carry_leaves_no_patch(daemon, client, session):
    daemon.sh(session, "echo first > /a; truncate -s 5G /sparse")
    result = daemon.ctl("diff", f"{session}@0", session, status=1)
    assert result.stdout == b"" and b"no patch can carry '/sparse'" in result.stderr
    with pytest.raises(snapvm.ResourceExhaustedError, match="no patch can carry '/sparse'"):
        snapvm.Session.connect(session, client=client).patch()


def test_an_agent_gets_a_patch_from_its_images_files(daemon, tmp_path):
    agent = {"SNAPVM_TOKEN": daemon.ctl("token", "create", "worker").text}
    session = daemon.ctl("create", "--image", "busybox", "--memory", MEMORY, env=agent).text
    (tmp_path / "old").mkdir()
    daemon.ctl("cp", f"{session}:/etc/passwd", tmp_path / "old/passwd")
    content = random.Random(1).randbytes(100_000)
    daemon.ctl("file", "write", session, "/etc/passwd", input=content, env=agent)
    patch = daemon.ctl("diff", f"{session}@0", session, env=agent).stdout
    assert [*applied(patch, tmp_path / "old", tmp_path / "new").values()] == [(content, 0)]
