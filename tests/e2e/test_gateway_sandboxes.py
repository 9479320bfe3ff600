"""E2B's own SDK, unmodified, on sandboxes that are real guests."""

import contextlib
import json
import subprocess

import pytest

from gateway.rig import Gateway, new_key
from harness import wait_until
from outside import NEAR, Server, greet_and_echo, serving

NAMES = ("one.test", "two.test")


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    daemon = new_module_daemon(*(f"--host={name}={NEAR}" for name in NAMES), image="debian")
    # With memory, so that the agent's sandboxes need no boot of their own.
    session = daemon.create()
    new_key(daemon, "agent", *(f"--allow={host}:*" for host in (*NAMES, NEAR)))
    daemon.ctl("image", "commit", session, "base", "--with-memory", "--token", "agent")
    daemon.ctl("rm", session)
    return daemon


@pytest.fixture(scope="module")
def gateway(daemon):
    with Gateway(daemon, daemon.ctl_json("token", "rotate", "agent")["secret"]) as started:
        yield started


@pytest.mark.parametrize("package", ["e2b", "e2b-before-v2", "@e2b/code-interpreter"])
def test_first_that_the_sdks_can_reach_only_loopback(gateway, package):
    def create(**env):
        script = f"""
            import {{ Sandbox }} from "{package}";
            await Sandbox.create("none").catch((error) => console.log(error.message));"""
        env["E2B_API_KEY"] = gateway.key.replace("snapvm_", "e2b_")
        run = gateway.node("--input-type=module", "-e", script, env=env)
        return subprocess.run(**run, capture_output=True, timeout=60)

    assert "template 'none' not found" in create().stdout
    # Anywhere else, the process ends before it has looked up a name or sent a packet.
    elsewhere = create(E2B_API_URL="http://api.e2b.invalid")
    assert (elsewhere.returncode, elsewhere.stdout) == (99, "")
    assert "refused to reach api.e2b.invalid" in elsewhere.stderr


def test_sandboxes(gateway, daemon):
    with serving() as start:
        site = start(Server(greet_and_echo))
        gateway.run_tests("sandboxes.test.mjs", {"SITE_PORT": str(site.port), "SITE_ADDRESS": NEAR})
    assert daemon.sessions() == []

    removed = daemon.ctl_json("ls", "--removed", "--selector", "ünï=✓")["sessions"]
    first = min(removed, key=lambda session: session["createTime"])
    assert first["owner"] == "agent"
    assert "whoami" in daemon.ctl("log", first["id"]).text
    daemon.ctl("audit", "verify", first["id"])


def test_a_first_boot_goes_on_for_the_next_attempt_when_its_client_gives_up(gateway, daemon):
    session = daemon.create(image="base")
    daemon.ctl("image", "commit", session, "unbooted", "--start", "true", "--ready", "sleep 2")
    daemon.ctl("rm", session)
    body = {"templateID": "unbooted"}
    with contextlib.closing(gateway.connect()) as impatient:
        fields = {"X-API-Key": gateway.key, "Content-Type": "application/json"}
        impatient.request("POST", "/v2/sandboxes", json.dumps(body), fields)
        wait_until(lambda: "unbooted: booting" in daemon.log(), "the boot")

    reply = gateway.request("POST", "/v2/sandboxes", body)
    assert reply.status == 201, reply.body
    assert daemon.log().count("unbooted: booting") == 1
    daemon.ctl("rm", reply.json()["sandboxID"])
    wait_until(lambda: daemon.sessions() == [], "the removal of the sandbox that nobody waited for")
