"""`snapctl mcp --wrap`, with the server in mcp/server.sh."""

import json

import pytest

from harness import wait_until
from mcp.clients import HERE, bare_client, sdk_client
from outside import NEAR, Resolver, Site, serving
from policies import await_requests, events, set_policy, token

SERVER = ["--", "sh", "/srv/server.sh"]


@pytest.fixture(scope="module")
def resolver():
    with serving() as start:
        yield start(Resolver())


@pytest.fixture(scope="module")
def daemon(new_module_daemon, resolver):
    return new_module_daemon("--resolver", f"{NEAR}:{resolver.port}")


def tool(name, *hosts, **more):
    meta = {"snapvm/hosts": list(hosts)}
    return {"name": name, "inputSchema": {"type": "object"}, "_meta": meta, **more}


def install(daemon, session, *tools):
    manifest = json.dumps(
        {"tools": [tool(each) if isinstance(each, str) else each for each in tools]}
    )
    daemon.ctl("file", "write", session, "/srv/tools.json", input=manifest.encode())
    daemon.ctl("cp", HERE / "server.sh", f"{session}:/srv/server.sh")


def last_step(daemon, session):
    return events(daemon, session, "STEP_ENDED")[-1]["step"]


def grants(daemon, session):
    policy = daemon.ctl_json("policy", "show", session)["policy"]
    return {each["name"]: [rule["host"] for rule in each["network"]] for each in policy["tools"]}


def test_each_call_is_a_durable_step_with_its_arguments_and_result(new_daemon):
    daemon = new_daemon()
    session = daemon.create()
    install(daemon, session, "large")
    flags = ["--env", "GREETING=hello", "--cwd", "/srv", "--label", "chat=7"]
    with sdk_client(daemon, "--wrap", session, *flags, *SERVER) as mcp:
        described = mcp.ask("describe")["result"]
        assert described["info"] == {"name": "sample", "version": "hello"}
        assert described["capabilities"] == {"tools": {}, "resources": {}}
        assert [each["name"] for each in mcp.ask("listTools")["result"]["tools"]] == [
            "count",
            "large",
        ]

        assert mcp.call("count", note="first") == "1 first"
        daemon.kill()
        daemon.start()
        step = last_step(daemon, session)
        ref = f"{session}@{step['number']}"
        assert (step["tool"], step["state"], step["labels"]["chat"]) == ("count", "DONE", "7")
        assert step["summary"].endswith("""tools/call count '{"note":"first"}'""")
        assert daemon.ctl("cat", ref, "/srv/count").text == "1"
        only = ["--from", step["number"], "--to", step["number"]]
        played = daemon.ctl("play", session, "--speed", "max", "--input", *only).text
        assert '"name":"count"' in played and '"text":"1 first"' in played
        assert "1 same" in daemon.ctl("replay", session, *only).text

        # The server's memory has outlived the daemon, and goes back with a rewind.
        together = [mcp.start("count", note="") for _ in range(2)]
        assert sorted(map(mcp.text, together)) == ["2 ", "3 "]
        daemon.ctl("rewind", session, ref)
        assert mcp.call("count", note="again") == "2 again"
        assert mcp.call("large") == "x" * 300_000
        assert mcp.ask("readResource", uri="a:b")["result"]["contents"][0]["text"] == "/srv"
        assert mcp.ask("callTool", name="unlisted")["error"]["code"] == -32602

        daemon.ctl("set", session, "--snapshots", "on-request")
        assert "held back" in mcp.fail("count")
    left = "ls /dev/shm; ps | grep '[s]erver.sh'"
    wait_until(lambda: not daemon.sh(session, f"{left}; true").stdout, "the server to end")
    assert b"every-step" in daemon.ctl("mcp", "--wrap", session, *SERVER, status=1).stderr


def test_a_tool_gets_what_it_declares_and_the_session_no_more(daemon, session, tmp_path):
    (tmp_path / "page").write_text("hello")
    with serving() as start:
        site = start(Site(tmp_path))
        a, b, near = (f"{host}:{site.port}" for host in ("a.test", "b.test", NEAR))
        set_policy(
            daemon,
            session,
            f'network.allow = ["{a}"]\ntools.fetch_own.network.allow = ["{a}", "{near}"]',
        )
        destructive = tool("wipe", annotations={"destructiveHint": True})
        declared = [tool("fetch_a", a), tool("fetch_b", b), tool("fetch_own", b)]
        install(daemon, session, "fetch_none", destructive, *declared)

        with sdk_client(daemon, "--wrap", session, *SERVER) as mcp:
            expected = {"count": [], "wipe": [], "fetch_none": [], "fetch_a": ["a.test"]}
            expected["fetch_own"] = ["a.test", NEAR]
            assert grants(daemon, session) == expected
            assert mcp.call("fetch_own", url=f"http://{a}/page") == "hello"
            assert "[blocked: dns b.test" in mcp.call("fetch_own", url=f"http://{b}/page")
            assert "[blocked: dns a.test" in mcp.call("fetch_none", url=f"http://{a}/page")
            text = mcp.fail("fetch_b", url=f"http://{b}/page")
            assert "withheld" in text and f"would allow {b}" in text
            assert site.requests == [("a.test", "/page")]

            held = mcp.start("wipe", what="all")
            [request] = await_requests(daemon)
            assert request["subject"].endswith("""wipe '{"what":"all"}'""")
            daemon.ctl("approve", request["id"])
            assert mcp.text(held) == "done"

        daemon.ctl("mcp", "--wrap", session, "--trust-manifest", *SERVER)
        assert grants(daemon, session) == expected | {"fetch_b": ["b.test"]}


def test_an_agent_runs_only_the_tools_that_its_session_declares(daemon, tmp_path):
    agent = token(daemon, "agent")
    (tmp_path / "policy").write_text("[tools.count]")
    flags = ["--image", "busybox", "--memory", "256M", "--policy", tmp_path / "policy"]
    session = daemon.ctl("create", *flags, env=agent).text
    install(daemon, session, "other")
    words = ["--wrap", session, "--trust-manifest", *SERVER, "stateless"]
    with sdk_client(daemon, *words, env=agent) as mcp:
        assert mcp.call("count") == "2026-07-28"
        assert "withheld" in mcp.fail("other")
    assert grants(daemon, session) == {"count": []}
    daemon.ctl("rm", session)


def test_a_server_that_misbehaves_fails_one_call(daemon, session):
    install(daemon, session, "sample", "elicit", "garble", "nest", "crash", "slow")
    client = bare_client(daemon, "--wrap", session, *SERVER)

    def call(name):
        request = client.begin("tools/call", name=name)
        reply = client.receive()
        assert reply["id"] == request
        return reply["result"]["content"][0]["text"] if "result" in reply else reply["error"]

    assert call("sample") == "there is no method 'sampling/createMessage'"
    assert call("elicit")["code"] == -32603

    slow = client.begin("tools/call", name="slow")
    wait_until(lambda: daemon.ctl("file", "stat", session, "/srv/slow", status=None).status == 0)
    client.send(
        {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": slow}}
    )
    assert call("count") == "1 "
    assert daemon.ctl("cat", session, "/srv/heard").text == "notifications/cancelled"

    assert "not JSON" in call("garble")
    assert "128 levels" in call("nest")
    text = call("crash")
    assert "out of \\x1b[2Jluck" in text and "status 7" in text and "afresh" in text
    assert call("count") == "1 "
    assert client.close() == 0
    wait_until(lambda: b"sleep" not in daemon.sh(session, "ps").stdout, "its child to be killed")
    remarks = client.process.stderr.read()
    assert b"server: out of \\x1b[2Jluck" in remarks and b"\x1b" not in remarks


def test_a_server_that_cannot_start_says_why_and_leaves_nothing(daemon, session):
    def refusal(*words):
        result = daemon.ctl("mcp", "--wrap", session, *words, status=1)
        assert result.stdout == b""
        return result.stderr.decode().splitlines()[-1]

    assert "not found" in refusal("--", "no-such-server")
    assert "--timeout of 1s" in refusal("--timeout", "1s", "--", "sleep", "999")
    assert "past the limit of 16 MiB" in refusal("--", "cat", "/dev/zero")
    install(daemon, session, tool("bad", "not a host"))
    assert "manifest: tool bad" in refusal(*SERVER)
    left = daemon.sh(
        session, "ls /dev/shm; ps | grep -E '[s]erver.sh|[s]leep 999|[z]ero'", status=1
    )
    assert left.stdout == b"" and grants(daemon, session) == {}
