"""An image's start command and readiness check."""

import pytest

from callers import agent_of
from harness import MEMORY
from images import add_busybox, new_image, new_layer, run
from snapctl import error_line, fields

# Leaves a key that it made up, its variables, and whether it had a network.
START = """env > /run/variables; head -c 16 /dev/urandom | md5sum > /run/key; echo boot >> /boots
nslookup a.test > /dev/null 2>&1; echo $? > /run/lookup; sleep 1
echo serving; exec httpd -f -h /run"""
READY = "wget -qO- localhost/key"


@pytest.fixture(scope="module")
def blank(daemon):
    return daemon.create()


@pytest.fixture(scope="module")
def served(daemon, blank):
    daemon.ctl(
        "image", "commit", blank, "served", "--start", START, "--ready", READY, "--env", "OF=image"
    )
    return "served"


def test_it_runs_once_before_any_session_and_again_after_a_cold_boot(daemon, served):
    first = daemon.create("--env", "OF=session", "--allow", "a.test", image=served)
    second = daemon.create(image=served)
    key = daemon.sh(first, READY).text
    assert (
        daemon.sh(second, f"{READY}; cat /boots /run/snapvm/start.log").text
        == f"{key}\nboot\nserving"
    )
    seen = "grep ^OF= /run/variables; cat /run/lookup"
    assert daemon.sh(first, seen).text == "OF=image\n1"

    daemon.ctl("resume", first, "--cold")
    assert daemon.sh(first, READY).text != key
    assert daemon.sh(first, f"cat /boots; {seen}").text == "boot\nboot\nOF=image\n1"


def test_tokens_do_not_share_what_it_generates(daemon, served):
    keys = []
    for agent in (agent_of(daemon, "one"), agent_of(daemon, "two")):
        made = [agent.ctl("create", "--image", served, "--memory", MEMORY).text for _ in range(2)]
        (key,) = {agent.sh(session, READY).text for session in made}
        keys.append(key)
    assert keys[0] != keys[1]


def test_a_failure_is_named_with_its_output_and_leaves_no_session(daemon, blank):
    before = daemon.sessions()
    for flags, cause in [
        (
            ["--start", "printf 'no \\33[2Jconfig'; exit 3", "--ready", "false"],
            "exited with 3; it printed: no \\x1b[2Jconfig",
        ),
        (["--ready", "echo not yet; false", "--ready-timeout", "1s"], "did not succeed in 1"),
    ]:
        daemon.ctl("image", "commit", blank, "broken", "--replace", *flags)
        assert cause in error_line(
            daemon.ctl("create", "--image", "broken", "--memory", MEMORY, status=1)
        )
    assert daemon.sessions() == before


def test_a_session_whose_start_command_it_broke_still_boots(daemon, blank):
    daemon.ctl("image", "commit", blank, "picky", "--start", "test ! -e /broken")
    session = daemon.create(image="picky")
    daemon.sh(session, "touch /broken")
    assert b"exited with 1" in daemon.ctl("resume", session, "--cold").stderr
    assert "exited with 1" in fields(daemon.ctl("show", session))["start failed"]
    daemon.sh(session, "rm /broken")


def test_entrypoint_and_cmd_start_only_when_asked_for(daemon, tmp_path):
    image = new_image(tmp_path / "layout", "v1")
    with new_layer(image, tmp_path) as root:
        add_busybox(root)
    run(
        "umoci",
        "config",
        "--image",
        image,
        "--config.entrypoint=/bin/sh",
        "--config.entrypoint=-c",
        "--config.cmd=echo up > /up",
    )
    plain = daemon.ctl("image", "import", "plain", tmp_path / "layout")
    assert b"--entrypoint would start its ENTRYPOINT and CMD: /bin/sh -c echo up" in plain.stderr
    assert not [
        one
        for one in daemon.ctl_json("image", "ls")["images"]
        if one["name"] == "plain" and one["config"]["startCommand"]
    ]
    asked = daemon.ctl("image", "import", "asked", tmp_path / "layout", "--entrypoint")
    assert b"its start command is: /bin/sh -c echo up" in asked.stderr
    assert daemon.sh(daemon.create(image="asked"), "cat /up").text == "up"
