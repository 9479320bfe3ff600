"""Tools' grants, held connections and drafts, against servers on loopback."""

import tomllib

import pytest

from harness import wait_until
from outside import NEAR, Server, Site, greet_and_echo, recorded, serving
from policies import await_requests, events, set_policy

NAMES = ("plain", "one", "two", "shared", "held")

TOOLS = f"""
network.allow = ["plain.test:*", "shared.test:*", "{NEAR}:*"]
tools.one.network.allow = ["one.test:*", "shared.test:*", "{NEAR}:*"]
tools.two.network.allow = ["two.test:*", "shared.test:*", "{NEAR}:*"]
tools.offline = {{}}
tools.careful = {{ action = "ask", network.allow = ["one.test:*", "{NEAR}:*"] }}
"""


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    return new_module_daemon(*(f"--host={name}.test={NEAR}" for name in NAMES))


@pytest.fixture
def site(tmp_path):
    (tmp_path / "page").write_text("hello\n")
    with serving() as start:
        yield start(Site(tmp_path))


def fetch(site, name):
    return f"wget -qO /dev/null http://{name}.test:{site.port}/page"


def reached(daemon, session, site, *flags):
    """The names from which a command can fetch a page."""
    script = "".join(f"{fetch(site, name)} && echo {name};" for name in NAMES)
    return set(daemon.sh(session, script + "true", *flags).text.split())


def test_a_tool_gets_its_grants_and_overlapping_commands_what_all_have(daemon, session, site):
    set_policy(daemon, session, TOOLS)
    assert reached(daemon, session, site) == {"plain", "shared"}
    assert reached(daemon, session, site, "--tool", "one") == {"one", "shared"}
    assert reached(daemon, session, site, "--tool", "offline") == set()
    told = daemon.ctl("exec", session, "--tool", "three", "--", "true", status=125).stderr
    assert b"declares no tool 'three'" in told

    sleeper = daemon.ctl("exec", session, "--tool", "two", "-d", "--", "sleep", "999").text
    assert reached(daemon, session, site, "--tool", "one") == {"shared"}
    daemon.ctl("pause", session)
    daemon.ctl("resume", session)
    assert reached(daemon, session, site) == {"shared"}
    assert reached(daemon, daemon.ctl("fork", session).text, site) == {"shared"}
    daemon.ctl("kill", session, sleeper)
    daemon.ctl("attach", session, sleeper, status=143)
    assert reached(daemon, session, site) == {"plain", "shared"}


def test_a_child_that_outlives_its_tool_loses_the_grants(daemon, session):
    set_policy(daemon, session, TOOLS)
    with serving() as start:
        echo = start(Server(greet_and_echo))
        child = f"sleep 999 | nc one.test {echo.port} > /greeting &"
        daemon.sh(session, child + "until test -s /greeting; do sleep 0.1; done", "--tool", "one")
        wait_until(lambda: echo.ended == 1, "the connection to be cut")
    (cut,) = recorded(daemon, session, "NETWORK_REFUSED", refusal="POLICY_CHANGED")
    assert cut["host"] == "one.test"


def test_a_fork_does_not_inherit_the_approval_of_a_running_tool(daemon, session, site):
    set_policy(daemon, session, TOOLS)
    script = f"until test -e /go; do sleep 0.1; done; {fetch(site, 'one')}"
    client = daemon.popen("exec", session, "--tool", "careful", "-d", "--", "sh", "-c", script)
    daemon.ctl("approve", await_requests(daemon)[0]["id"])
    command = client.stdout.readline().decode().strip()
    for each, status in ((daemon.ctl("fork", session).text, 1), (session, 0)):
        daemon.ctl("file", "write", each, "/go")
        daemon.ctl("attach", each, command, status=status)
    assert len(site.requests) == 1


def test_an_approved_tool_keeps_its_grants_over_a_pause_and_not_over_a_rewind(
    daemon, session, site
):
    set_policy(daemon, session, TOOLS)
    script = f"until test -e /go; do sleep 0.1; done; {fetch(site, 'one')}"
    client = daemon.popen("exec", session, "--tool", "careful", "-d", "--", "sh", "-c", script)
    daemon.ctl("approve", await_requests(daemon)[0]["id"])
    command = client.stdout.readline().decode().strip()
    running = daemon.ctl("snapshot", session).text
    for status in (0, 1):
        daemon.ctl("pause", session)
        daemon.ctl("resume", session)
        daemon.ctl("file", "write", session, "/go")
        daemon.ctl("attach", session, command, status=status)
        daemon.ctl("rewind", session, running)
    assert len(site.requests) == 1


def test_a_held_connection_is_refused_with_the_approvers_words(daemon, session, site):
    daemon.ctl("policy", "set", session, "--ask", "held.test:*")
    client = daemon.popen("exec", session, "--", "sh", "-c", fetch(site, "held"))
    daemon.ctl("reject", await_requests(daemon)[0]["id"], "--session", "-m", "use the mirror")
    assert b"for the rest of the session: use the mirror" in client.stderr.read()
    assert recorded(daemon, session, "NETWORK_REFUSED", refusal="NOT_APPROVED")


def test_a_connection_that_nobody_approved_is_not_suggested(daemon, session, site):
    daemon.ctl("policy", "set", session, "--ask", "held.test:*")
    daemon.ctl("exec", session, "-d", "--", "sh", "-c", fetch(site, "held"))
    await_requests(daemon)
    daemon.ctl("pause", session)
    assert recorded(daemon, session, "NETWORK_REFUSED", refusal="NOT_APPROVED")
    assert "held.test" not in daemon.ctl("policy", "suggest", session, "--refused").text


def test_connections_to_one_place_share_a_request(daemon, session, site):
    daemon.ctl("policy", "set", session, "--ask", "held.test:*", "--allow", f"{NEAR}:{site.port}")
    thrice = f"for i in 1 2 3; do ({fetch(site, 'held')} && echo got) & done; wait"
    client = daemon.popen("exec", session, "--", "sh", "-c", thrice)
    (request,) = await_requests(daemon)
    assert request["subject"] == f"held.test:{site.port}"
    assert request["id"] in client.stderr.readline().decode()
    assert site.connections == 0
    daemon.ctl("approve", request["id"], "--session")
    assert client.stdout.read().split() == [b"got"] * 3
    daemon.sh(session, fetch(site, "held"))
    assert len(events(daemon, session, "APPROVAL_REQUESTED")) == 1

    daemon.ctl("policy", "deny", session, "*.test")
    daemon.sh(session, fetch(site, "held"), status=1)


def test_the_suggested_policy_allows_what_was_done_and_no_more(daemon, session, site):
    set_policy(daemon, session, TOOLS)
    daemon.sh(session, fetch(site, "plain"))
    daemon.sh(session, fetch(site, "one"), "--tool", "one")
    daemon.sh(session, fetch(site, "held"), status=1)
    draft = daemon.ctl("policy", "suggest", session).text
    assert tomllib.loads(draft)["network"]["allow"] == [
        f"{NEAR}:{site.port}",
        f"plain.test:{site.port}",
    ]
    assert "#   held.test" in draft
    assert '"held.test"' in daemon.ctl("policy", "suggest", session, "--refused").text

    set_policy(daemon, session, draft)
    assert reached(daemon, session, site) == {"plain"}
    assert reached(daemon, session, site, "--tool", "one") == {"one"}
