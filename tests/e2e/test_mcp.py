"""`snapctl mcp` as a sandbox, through the official SDK's client and as bare JSON-RPC."""

import json
import re
import signal

import pytest

from harness import MEMORY, wait_until
from mcp.clients import bare_client, sdk_client
from policies import await_requests, events, set_policy


def found(pattern, text):
    match = re.search(pattern, text)
    assert match, text
    return match[1]


def steps(daemon, session):
    return [event["step"] for event in events(daemon, session, "STEP_ENDED")]


def running(daemon, session):
    commands = daemon.ctl_json("ps", session).get("commands", [])
    return [command for command in commands if command["state"] == "RUNNING"]


def call(client, tool, **arguments):
    return client.begin("tools/call", name=tool, arguments=arguments)


@pytest.fixture
def mcp(daemon, session):
    with sdk_client(daemon, session, "--max-output", "2K", "--label", "chat=7") as client:
        yield client


def test_the_tools_are_what_their_annotations_say(daemon, session, mcp):
    hints = {tool["name"]: tool["annotations"] for tool in mcp.ask("listTools")["result"]["tools"]}
    readers = {name for name in hints if hints[name]["readOnlyHint"]}
    destroyers = {name for name in hints if hints[name]["destructiveHint"]}
    assert readers == {"read", "list", "output", "diff", "history"}
    assert destroyers == {"run", "kill", "write", "edit", "rewind", "discard"}
    assert set(hints) - readers - destroyers == {"snapshot", "fork"}
    assert [name for name in hints if hints[name]["openWorldHint"]] == ["run"]

    assert mcp.call("run", command="echo hi | tee note") == f"hi\n[exit status 0; {session}@1]"
    step = steps(daemon, session)[-1]
    assert step["labels"] == {"chat": "7", "mcp.tool": "run"}
    assert mcp.call("read", path="note") == "1\thi\n"
    assert "-rw-r--r-- 0:0 3 note\n" in mcp.call("list")
    assert mcp.call("output", command_id=step["commandId"]).startswith("hi\n[exit status 0")
    assert "+hi\n" in mcp.call("diff")
    assert "@1 exec (exit 0" in mcp.call("history")
    assert steps(daemon, session)[-1] == step

    assert "it takes: command, cwd" in mcp.fail("run", command="true", tool="deploy")
    assert "needs the argument path" in mcp.fail("read")
    assert "from 1 to 86400" in mcp.fail("run", command="true", timeout_seconds="5")
    assert mcp.ask("callTool", name="approve")["error"]["code"] == -32602


def test_long_and_binary_output_is_bounded_and_can_all_be_had(mcp):
    text = mcp.fail("run", command="seq 1500; exit 3")
    assert len(text) < 2048 + 400
    assert text.startswith("1\n2\n") and "\n1500\n[exit status 3" in text
    command, whole = found(r"command_id (\w+)", text), text.partition("[")[0]
    while "offset" in text:
        text = mcp.call("output", command_id=command, offset=int(found(r"offset (\d+)", text)))
        whole += text.partition("[")[0]
    assert whole.split() == [str(number) for number in range(1, 1501)]

    text = mcp.call("run", command=r"printf 'é\377\033[2J\n'; head -c 99999 /dev/zero >&2")
    assert len(text) < 2048 + 400 and r"\x00" in text
    assert mcp.call("run", command=r"printf 'é\377\033[2J'").startswith("é\\xff\\x1b[2J\n")


def test_commands_take_turns_time_out_and_run_in_the_background(daemon, session, mcp):
    mcp.call("run", command="cd /etc; export KEPT=yes")
    together = [mcp.start("run", command=f"echo {n} $KEPT $PWD") for n in range(3)]
    assert [mcp.text(each).split("\n")[0] for each in together] == [f"{n} yes /" for n in range(3)]
    assert "cannot enter the directory '/none'" in mcp.fail("run", command="true", cwd="none")

    script = "pwd; until [ -e /go ]; do sleep 0.1; done; echo went"
    waiter = found(r"command (\w+)", mcp.call("run", command=script, cwd="/etc", background=True))
    sleeper = found(r"command (\w+)", mcp.call("run", command="sleep 999", background=True))
    assert f"{sleeper} sleep 999" in mcp.call("history")
    assert "is running" in mcp.call("output", command_id=waiter)
    waiting = mcp.start("output", command_id=waiter, wait_seconds=100)

    text = mcp.fail("run", command="echo so far; sleep 999", timeout_seconds=3)
    assert text.startswith("so far\n[exit status 124") and "set background" in text
    mcp.call("write", path="/go", content="")
    reply = mcp.reply(waiting)
    assert reply["result"]["content"][0]["text"].startswith("/etc\nwent\n[exit status 0")
    assert reply["progress"] > 0
    assert "exit status 143" in mcp.call("kill", command_id=sleeper)

    cancelled = mcp.start("run", command="sleep 999")
    wait_until(lambda: running(daemon, session), "the command")
    mcp.cancel(cancelled)
    assert mcp.call("run", command="pidof sleep || echo gone").startswith("gone\n")


def test_files_are_read_in_pages_and_edited_in_place(daemon, session, mcp):
    def put(content):
        daemon.ctl("file", "write", session, "/f", input=content)

    put(b"\xef\xbb\xbfone\r\ntwo\r\ncaf\xe9\r\nthree")
    assert "2\ttwo\n3\tcaf\\xe9\n4\tthree\n[lines end in CRLF" in mcp.call("read", path="/f")
    edits = [("one\ntwo", "1\n1.5\n2"), ("three", "3\n4")]
    for each in [mcp.start("edit", path="/f", old_text=old, new_text=new) for old, new in edits]:
        mcp.text(each)
    assert (
        daemon.ctl("cat", session, "/f").stdout == b"\xef\xbb\xbf1\r\n1.5\r\n2\r\ncaf\xe9\r\n3\r\n4"
    )
    assert "at lines 1, 2" in mcp.fail("edit", path="/f", old_text="1", new_text="x")

    lines = [f"line {number}" for number in range(1, 500)]
    mcp.call("write", path="/new/f", content="\n".join(lines))
    text, seen = "with line 1]", []
    while "with line" in text:
        text = mcp.call("read", path="/new/f", line=int(found(r"with line (\d+)", text)))
        assert len(text) < 2048 + 100
        seen += re.findall(r"^\d+\t(.*)", text, re.MULTILINE)
    assert seen == lines
    assert mcp.call("read", path="/new/f", line=7, max_lines=1).startswith("7\tline 7\n[there is")
    assert "ends before line 900" in mcp.fail("read", path="/new/f", line=900)

    put("é".encode() * 1500 + b"!\n")
    text = mcp.call("read", path="/f")
    rest = mcp.call("read", path="/f", offset=int(found(r"offset (\d+)", text)))
    assert text[2:].split("\n")[0] + rest == "é" * 1500 + "!\n"
    put("text".encode("utf-16"))
    assert "UTF-16" in mcp.fail("edit", path="/f", old_text="text", new_text="x")
    assert "binary" in mcp.fail("read", path="/bin/busybox")
    assert mcp.call("read", path="/bin/busybox", offset=0).startswith("\\x7fELF")
    assert "Call list" in mcp.fail("read", path="/etc")
    assert "Call list" in mcp.fail("read", path="/none")

    text = mcp.call("list", path="/bin")
    head = text.partition("\n[")[0].split("\n")
    page = mcp.call("list", path="/bin", offset=int(found(r"offset (\d+)", text)))
    names = sorted(daemon.sh(session, "ls /bin").text.split())
    assert [line.split()[3] for line in [*head, page.split("\n")[0]]] == names[: len(head) + 1]


def test_a_model_forks_compares_and_rewinds(daemon, session):
    with sdk_client(daemon, session) as mcp:
        mcp.call("run", command="echo old > /f; export STATE=old")
        assert mcp.call("snapshot", name="green").endswith("green")
        first, second = mcp.call("fork", count=2).split("\n")[:2]
        mcp.call("run", session=first, command="echo new > /f; STATE=$STATE-new")
        assert mcp.call("read", session=second, path="/f") == "1\told\n"
        assert "-old\n+new\n" in mcp.call("diff", **{"from": "green", "to": first})
        assert mcp.call("diff", session=first, names_only=True) == "M\t/f\n[1 path differs]"

        undo = found(r"rewind to (\w+)", mcp.call("rewind", to=first))
        assert mcp.call("run", command="echo $STATE $(cat /f)").startswith("old-new new\n")
        mcp.call("rewind", to=undo)
        assert mcp.call("read", path="/f") == "1\told\n"
        history = mcp.call("history", count=2)
        assert "before 3]" in history and "green (after step 1)" in history and second in history

        mcp.fail("run", session=first, command="poweroff -f")
        assert "rewind to a step" in mcp.fail("list", session=first)
        mcp.call("rewind", session=first, to="@1")
        assert mcp.call("read", session=first, path="/f") == "1\tnew\n"
        assert "Restored 1 path." in mcp.call("rewind", session=first, to="@1^", path="/f")
        assert mcp.call("run", session=first, command="echo $STATE $(cat /f)").startswith(
            "old-new old\n"
        )

        mcp.call("discard", session=first)
        assert "main session" in mcp.fail("discard", session=session)
        assert "you have 1 fork" in mcp.fail("fork", count=16)
        assert set(daemon.sessions()) == {session, second}
    wait_until(lambda: daemon.sessions() == [session], "the fork to be removed")


def test_a_model_reaches_no_other_session_and_no_wider_policy(daemon, session):
    daemon.ctl("policy", "allow", session, "wide.test")
    secret = daemon.ctl("snapshot", session, "--name", "secret").text
    own = daemon.ctl("fork", session, "--policy", "-", input=b'network.allow = ["own.test"]').text
    with sdk_client(daemon, own) as mcp:
        for ref in (session, "secret", secret, secret[:6]):
            unknown = mcp.fail("rewind", to="none").replace("none", ref)
            assert mcp.fail("rewind", to=ref) == unknown
            assert mcp.fail("fork", **{"from": ref}) == mcp.fail("diff", to=ref) == unknown
        assert "you have no session" in mcp.fail("fork", **{"from": f"{session}@0"})
        for tool, arguments in (("run", {"command": "true"}), ("history", {}), ("discard", {})):
            assert "you have no session" in mcp.fail(tool, session=session, **arguments)

        # Step 0 ended in a snapshot of the wider session.
        fork = mcp.call("fork", **{"from": "@0"}).split("\n")[0]
        assert daemon.ctl("policy", "show", fork).text == daemon.ctl("policy", "show", own).text

        set_policy(daemon, own, 'commands = { deny = ["reboot*"], ask = ["echo push*"] }')
        assert "is now wider" in mcp.fail("run", session=fork, command="true")
        assert "is now wider" in mcp.fail("fork", **{"from": fork})
        mcp.call("rewind", to=fork)
        assert "Only the user" in mcp.fail("run", command="reboot -f 2>&1")
        held = mcp.start("run", command='echo push "it"', background=True)
        daemon.ctl("reject", await_requests(daemon)[0]["id"], "-m", "not today")
        assert "not today" in mcp.text(held, is_error=True)
        text = mcp.fail("run", command="wget -q http://own.test/")
        assert "[blocked: dns own.test" in text and "snapctl" not in text

        daemon.ctl("pause", own)
        for tool, arguments in (("rewind", {"to": "@0"}), ("fork", {}), ("list", {})):
            assert "Ask the user to resume" in mcp.fail(tool, **arguments)


def test_a_new_session_is_made_at_the_first_call_and_goes_with_the_client(daemon):
    flags = ["--image", "busybox", "--memory", MEMORY, "--allow", "a.test", "--cwd", "/tmp"]
    client = bare_client(daemon, *flags, "--user", "65534", "--env", "A=b")
    assert client.ask("tools/list")["result"]["tools"] and daemon.sessions() == []
    reply = client.reply(call(client, "run", command="echo $A $(id -u) | tee f"))
    [made] = daemon.sessions()
    assert "a.test" in daemon.ctl("policy", "show", made).text
    assert reply["result"]["content"][0]["text"].startswith("b 65534\n")
    client.process.send_signal(signal.SIGTERM)
    assert client.process.wait(60) == 0 and daemon.sessions() == []
    assert daemon.ctl("cat", made, "/tmp/f").text == "b 65534"

    # From a script, whose input ends before the answer.
    params = {"name": "run", "arguments": {"command": "echo hi"}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    assert not json.loads(daemon.ctl("mcp", *flags, "--keep", input=request.encode()).stdout)[
        "result"
    ]["isError"]
    [kept] = daemon.sessions()
    daemon.ctl("rm", kept)
