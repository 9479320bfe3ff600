"""What an agent and its model said: `transcript`, `log --grep` and the report, on a real guest."""

import json
import threading

import pytest

from browser import Browser
from harness import QUICK_DEBIAN, wait_until
from outside import NEAR, Server, serving
from scripted_model import Answer, ScriptedModel
from shell_agent import HOST, agent_argv, agent_policy, url
from snapvm import Client, Session, v1

pytest_plugins = ["web_fixtures", "python_fixtures"]

KEY = "a-dummy-key-for-the-model"
HOSTILE = "</script><img src=x onerror=window.taken=1>\x1b[2J\nStep 99  forged\u202e"
LONG = f"true {'x' * 20_000}; echo 'Deep Inside' > /dev/null"
ASK = 'curl -sS -H "x-api-key: $KEY" --data-binary @- '
MARK = "curl -sS -d 'tests pass' http://snapvm.internal/mark"
WRITE, DESTROY, DONE, STREAM, LARGE, REWIND = 2, 3, 4, 6, 8, 10


@pytest.fixture(scope="module")
def daemon(new_module_daemon, web_flags):
    return new_module_daemon(*web_flags, image=QUICK_DEBIAN)


@pytest.fixture(scope="module")
def case(daemon, authority):
    """A removed session: an agent's three turns, two requests by hand, a mark and a rewind."""
    with serving() as start:
        model = start(ScriptedModel(authority.issue(HOST)))
        responses = f"POST {HOST}:{model.port}/v1/responses"
        flags = [*agent_policy(daemon, model), "--allow", responses, "--turn", responses]
        daemon.create("--name", "work", "--work-tree", "/w", *flags)
        write = (
            "mkdir -p src .git; echo good > src/a; touch .git/index /elsewhere; seq 100000 100999"
        )
        model.script = [
            Answer("Writing.", run=write),
            Answer("Cleaning up.", run="rm -rf src"),
            Answer(HOSTILE),
        ]
        in_tree = ["sh", "-c", 'mkdir -p /w; cd /w; exec "$@"', "sh"]
        agent = agent_argv(model, "Tidy the tree.")
        daemon.ctl("exec", "work", "--", *in_tree, *agent, status=7)

        model.script = [Answer("Streamed.", run=LONG)]
        asked = {
            "model": "other",
            "stream": True,
            "instructions": "Never run rm -rf.",
            "tools": [{"name": "exec_command"}],
            "input": [{"role": "user", "content": f"My key is {KEY}."}],
        }
        target = url(model).replace("messages", "responses")
        daemon.sh("work", ASK + target, "-i", input=json.dumps(asked).encode())

        # Together, these are more than one message of the API may hold.
        large = {"model": "m", "messages": 2 * [{"role": "user", "content": "|"}]}
        first, second, last = json.dumps(large).split("|")
        fill = "printf %s \"$1\"; head -c 2560K /dev/zero | tr '\\0' $2; shift 2"
        script = f'({fill}; {fill}; printf %s "$1") | {ASK}{url(model)}; {MARK}'
        daemon.ctl("exec", "work", "--", "sh", "-c", script, "sh", first, "a", second, "b", last)

        daemon.ctl("rewind", "work", f"work@{DESTROY}^")
        daemon.ctl("rm", "work")


def transcript(daemon, session, *flags):
    lines = daemon.ctl("--json", "transcript", session, *flags).stdout.splitlines()
    return {int(step["step"]["number"]): step for step in map(json.loads, lines)}


def said(step):
    return [(item["kind"], item["text"]) for item in step["items"] if item["source"] != "CONTEXT"]


def only(daemon, step, *flags):
    return daemon.ctl("transcript", "work", "--from", str(step), "--to", str(step), *flags).text


def found(daemon, session, text):
    lines = daemon.ctl("--json", "log", session, "--grep", text).stdout.splitlines()
    steps = [event.get("step") or {} for event in map(json.loads, lines)]
    return sorted({int(step["number"]) for step in steps if step.get("kind") == "TURN"})


def test_each_turn_has_what_was_said_once_and_the_files_that_it_changed(daemon, case):
    steps = transcript(daemon, "work")
    assert said(steps[WRITE])[:2] == [("PROMPT", "Tidy the tree."), ("ANSWER", "Writing.")]
    assert [item["kind"] for item in steps[DESTROY]["items"]] == [
        "TOOL_RESULT",
        "ANSWER",
        "TOOL_CALL",
    ]
    assert said(steps[STREAM]) == [
        ("PROMPT", "My key is <value of secret KEY>."),
        ("ANSWER", "Streamed."),
        ("TOOL_CALL", f"cmd: {LONG}\nyield_time_ms: 30000"),
    ]
    assert [len(text) for _, text in said(steps[LARGE])[:2]] == [5 << 19, 5 << 19]
    undone = {number: step.get("undoneBy") for number, step in steps.items()}
    assert undone == {WRITE: None, REWIND: None} | dict.fromkeys([3, 4, 6, 8, 9], str(REWIND))

    heading, result, more, *rest = only(daemon, DESTROY).splitlines()
    assert heading.endswith(f"turn  undone by step {REWIND}  (m, 100 tokens in, 10 out)")
    assert result.startswith("  result    100000100001") and "--full shows it" in more
    assert rest == [
        "  answer    Cleaning up.",
        "  call      Bash",
        "            command: rm -rf src",
        "  files     D /w/src",
        "            D /w/src/a",
    ]
    assert "100999" in only(daemon, DESTROY, "--full")
    work, everything = only(daemon, WRITE), only(daemon, WRITE, "--all")
    assert "A /w/src/a" in work and "1 path hidden" in work
    for path in ("A /w/.git/index", "A /elsewhere"):
        assert path in everything and path not in work
    assert only(daemon, LARGE + 1).endswith("the guest says: tests pass")
    assert b"--to" in daemon.ctl("transcript", "work", "--from", "3", "--to", "2", status=2).stderr
    daemon.ctl("transcript", "work", "--from", "99", status=1)


def test_a_models_text_stays_text(daemon, case):
    text = only(daemon, DONE)
    assert "\x1b" not in text and "\u202e" not in text
    assert "\\x1b[2J\n            Step 99  forged" in text


def test_grep_finds_only_the_turn_that_has_the_text(daemon, case):
    assert found(daemon, "work", "rm -rf") == [DESTROY]
    assert found(daemon, "work", "tidy the TREE") == [WRITE]
    assert found(daemon, "work", "100998100999") == [DESTROY]
    assert found(daemon, "work", "echo 'deep inside' > /dev") == [STREAM]
    assert found(daemon, "work", KEY) == []


def test_the_python_sdk_gives_whole_steps(daemon, case, no_variables):
    with Client(home=daemon.home) as client:
        session = Session.connect("work", client=client)
        (large,) = session.transcript(first=LARGE, last=LARGE)
        assert [item.text[:3] for item in large.items] == ["aaa", "bbb", "An "]
        (cut,) = session.transcript(first=DESTROY, last=DESTROY, max_text_bytes=11)
    call = cut.items[-1]
    assert (call.kind, call.text) == (v1.TranscriptItem.Kind.TOOL_CALL, "command: rm")
    assert (call.omitted_bytes, cut.undone_by) == (8, REWIND)


def test_the_report_shows_and_searches_the_turns(daemon, case, tmp_path):
    path = tmp_path / "work.html"
    daemon.ctl("audit", "report", "work", "-o", path, "--work")
    with Browser() as page:
        page.open(path)
        assert "only those under /w" in page.text("#notes")
        page.click("#filters button", "Turns")
        assert len(page.texts(".row")) == 5
        page.type("#search", "rm -rf")
        (row,) = page.texts(".row")
        assert "Bash: rm -rf src" in row and "undone" in row
        assert page.texts("#detail .code")[1:3] == ["Cleaning up.", "Bash\ncommand: rm -rf src"]
        assert page.texts("#detail .path") == ["/w/src", "/w/src/a"]
        page.type("#search", "Tidy the tree")
        assert "1 path hidden" in page.text("#detail") and "/elsewhere" not in page.texts(".path")
        page.type("#search", "onerror")
        assert "</script><img" in page.text("#detail") and not page.run("window.taken ?? false")
        assert page.seen("Runtime.exceptionThrown") == []


def test_a_running_turn_is_shown_and_found_and_a_lost_request_is_a_gap(daemon, start, authority):
    model = start(ScriptedModel(authority.issue(HOST)))
    model.script = [Answer("A moment, please.", run="touch /begun; sleep 600")]
    session = daemon.create(*agent_policy(daemon, model))
    daemon.ctl("exec", session, "--detach", "--", *agent_argv(model))
    wait_until(lambda: "A /begun" in daemon.ctl("transcript", session).text, "the turn's file")
    assert transcript(daemon, session)[2]["step"]["state"] == "RUNNING"
    assert wait_until(lambda: found(daemon, session, "a moment")) == [2]

    crashed = threading.Event()

    def answer_too_late(_):
        crashed.wait(120)
        return 500, "application/json", "{}"

    model.respond = answer_too_late
    daemon.sh(session, f"echo '{{}}' | {ASK}{url(model)}", "--detach")
    gap = "the prompt and answer of a request are missing: no end is on record"
    wait_until(lambda: f"{gap} yet" in daemon.ctl("transcript", session, "--no-files").text)
    daemon.kill()
    crashed.set()
    daemon.start()
    *_, last = transcript(daemon, session).values()
    # The crash may have come before the request's own turn was on record.
    kind, text = said(last)[-1]
    assert kind == "GAP" and text.startswith(gap)


def test_a_bundle_carries_the_transcript(new_daemon, start, tmp_path):
    answer = json.dumps({"choices": [{"message": {"role": "assistant", "content": 100 * "Yes. "}}]})

    def complete(client):
        received = b""
        while not received.endswith(b"]}") and (more := client.recv(4096)):
            received += more
        client.sendall(f"HTTP/1.1 200 OK\r\nContent-Length: {len(answer)}\r\n\r\n{answer}".encode())

    daemon, port = new_daemon(f"--host={HOST}={NEAR}"), start(Server(complete)).port
    place = f"{HOST}:{port}/v1/chat/completions"
    rules = ["--allow", f"POST {place}", "--allow", f"{NEAR}:{port}", "--turn", f"POST {place}"]
    session = daemon.create(*rules)
    asked = json.dumps({"messages": [{"role": "user", "content": "Are you there?"}]})
    daemon.sh(session, f"wget -qO /answer --post-data '{asked}' http://{place}")
    bundle, auditor = tmp_path / "work.bundle", new_daemon(image=None)
    daemon.ctl("audit", "export", session, "-o", bundle)
    auditor.ctl("audit", "import", bundle, "--key", daemon.ctl("audit", "key").text)
    auditor.ctl("gc")
    (turn,) = transcript(auditor, session).values()
    assert said(turn) == [("PROMPT", "Are you there?"), ("ANSWER", 100 * "Yes. ")]
    assert "A /answer" in auditor.ctl("transcript", session).text
    assert found(auditor, session, "you there") == [2]
    assert "Are you there?" in auditor.ctl("audit", "report", session, "-o", "-").text
