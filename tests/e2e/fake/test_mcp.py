"""`snapctl mcp`: its command line, its protocol, and a client's end."""

import pytest

from harness import wait_until
from mcp.clients import bare_client

STATELESS = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}


def running(daemon, session):
    commands = daemon.ctl_json("ps", session).get("commands", [])
    return [command for command in commands if command["state"] == "RUNNING"]


def call(client, tool, **arguments):
    return client.begin("tools/call", name=tool, arguments=arguments)


def test_a_client_that_dies_takes_only_its_foreground_command_along(daemon, session):
    client = bare_client(daemon, session)
    client.reply(call(client, "run", command="sleep 888", background=True))
    call(client, "run", command="sleep 999")
    wait_until(lambda: len(running(daemon, session)) == 2, "the command")
    client.process.stdout.close()
    assert client.close() == 0
    wait_until(lambda: [each["summary"] for each in running(daemon, session)] == ["sleep 888"])


def test_versions_are_agreed_and_bad_messages_are_survived(daemon, session):
    client = bare_client(daemon, session)
    for asked, given in (
        ("2024-11-05", "2024-11-05"),
        ("2031-01-01", "2025-11-25"),
        (5, "2025-11-25"),
    ):
        assert client.ask("initialize", protocolVersion=asked)["result"]["protocolVersion"] == given
    assert (
        "2026-07-28"
        in client.ask("server/discover", _meta=STATELESS)["result"]["supportedVersions"]
    )
    listed = client.ask("tools/list", _meta=STATELESS)["result"]
    assert (listed["resultType"], listed["ttlMs"], listed["cacheScope"]) == (
        "complete",
        0,
        "private",
    )
    error = client.ask("tools/list", _meta=dict.fromkeys(STATELESS, "2031-01-01"))["error"]
    assert error["code"] == -32022 and "2026-07-28" in error["data"]["supported"]

    for line, request, code in (
        (b"{", None, -32700),
        (b'{"jsonrpc":"2.0","id":"x","method":"\xff"}', "x", -32700),
        (b'{"id":8,"method":"ping"}', 8, -32600),
        (b'{"jsonrpc":"2.0","id":9,"method":"resources/list"}\r', 9, -32601),
        (b"[" * 100_000, None, -32600),
        (b" " * (17 << 20), None, -32600),
    ):
        client.send(line)
        reply = client.receive()
        assert (reply["id"], reply["error"]["code"]) == (request, code)
    methods = {"a": "ping", "b": "tools/list"}
    client.send([{"jsonrpc": "2.0", "id": key, "method": methods[key]} for key in methods])
    assert {reply["id"] for reply in client.receive() if "result" in reply} == {"a", "b"}

    waiting = [call(client, "run", command="sleep 999") for _ in range(64)]
    assert "64 calls are in progress" in client.ask("tools/list")["error"]["message"]
    assert client.ask("ping")["result"] == {}
    for each in reversed(waiting):
        params = {"requestId": each}
        client.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})
    assert client.close() == 0 and client.process.stdout.read() == b""


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("", 2, "either a SESSION"),
        ("work --image busybox", 2, "either a SESSION"),
        ("work --allow a.test", 2, "--allow is only for a new session"),
        ("work -- server", 2, "give --wrap"),
        ("work --trust-manifest", 2, "only for --wrap"),
        ("work --max-output 10", 2, "from 1 KiB to 1 MiB"),
        ("work --cwd src", 2, "not a full path"),
        ("--image busybox --policy -", 2, "needs a file"),
        ("--wrap work", 2, "--wrap SESSION -- SERVER"),
        ("--wrap work --timeout never -- server", 2, "from 1s to 24h"),
        ("none", 1, "'none'"),
        ("--image none", 1, "'none'"),
    ],
)
def test_a_wrong_command_line_is_refused_before_any_message(daemon, words, status, message):
    result = daemon.ctl("mcp", *words.split(), status=status)
    assert message in result.stderr.decode() and result.stdout == b""
