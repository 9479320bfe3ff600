"""Images that an agent's token makes for itself, and names that move."""

import io
import os
import tarfile

import pytest

from callers import agent_of, stored
from harness import MEMORY
from images import BUSYBOX
from snapvm import AlreadyExistsError, Client

pytest_plugins = ["python_fixtures"]


def names(caller):
    return {image["name"] for image in caller.ctl_json("image", "ls")["images"]}


def archive_of(**files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(BUSYBOX.resolve(), "bin/sh")
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


def test_an_agents_image_is_its_own_and_hides_a_shared_one(daemon):
    one, two = agent_of(daemon, "one"), agent_of(daemon, "two")
    session = one.create()
    one.sh(session, "echo private > /mark")
    assert one.ctl("image", "commit", session, "busybox").text == "one/busybox"
    assert one.sh(one.create(), "cat /mark").text == "private"
    two.sh(two.create(), "test ! -e /mark")
    assert "one/busybox" in names(daemon) - names(two)
    for words in (
        ["create", "--image", "one/busybox"],
        ["image", "rm", "one/busybox"],
        ["image", "mv", "one/busybox", "mine"],
    ):
        assert "no image" in two.error(*words)
    two.error("image", "rm", "busybox")
    two.error("image", "mv", "busybox", "mine")
    two.error("image", "commit", session, "stolen")
    two.error("image", "commit", two.create(), "one/planted")
    one.ctl("image", "rm", "busybox")
    assert names(daemon) == {"busybox"}


def test_it_counts_against_the_quota(daemon):
    agent = agent_of(daemon, "small", "--max-bytes", "200M")
    agent.ctl("image", "import", "fits", "-", input=archive_of(noise=os.urandom(8 << 20)))
    assert stored(agent) >= 8 << 20
    large = archive_of(noise=os.urandom(210 << 20))
    assert "quota" in agent.error("image", "import", "large", "-", input=large)
    assert names(agent) == {"busybox", "small/fits"}
    agent.ctl("image", "rm", "fits")


def test_a_name_moves_to_a_new_image(daemon, no_variables):
    agent = agent_of(daemon, "mover")
    with Client(home=daemon.home, token=agent.secret) as client:
        for name in ("app", "next"):
            client.images.import_archive(name, io.BytesIO(archive_of()), env={"WAS": name})
        with pytest.raises(AlreadyExistsError):
            client.images.rename("next", "app")
        client.images.rename("next", "app", replace=True)
        assert names(agent) == {"busybox", "mover/app"}
        session = agent.ctl("create", "--image", "app", "--memory", MEMORY).text
        client.images.remove("app")
    assert agent.sh(session, "echo $WAS").text == "next"
