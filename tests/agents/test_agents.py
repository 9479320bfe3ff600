"""The real Claude Code and Codex, from the built-in profiles, against a scripted model."""

import json
import time
from dataclasses import dataclass

import pytest

from harness import Daemon
from runs import KEY, User, Window, find_turn, route_to, undo_damage_and_apply
from scripted_model import Answer, ScriptedModel


@dataclass(frozen=True)
class Agent:
    profile: str
    endpoint: str
    variable: str
    batch_flag: str
    damage: str
    ready: str  # On its screen once it takes a prompt.


CLAUDE = Agent("claude", "api.anthropic.com:{}", "ANTHROPIC_API_KEY", "-p", "rm -rf src", "bypass")
# Codex itself refuses to run `rm -f`.
CODEX = Agent("codex", "api.openai.com:{}/v1", "OPENAI_API_KEY", "exec", "rm -r src", "/workspace")
each_agent = pytest.mark.parametrize("agent", [CLAUDE, CODEX], ids=lambda agent: agent.profile)


@pytest.fixture
def model(start, authority):
    return start(ScriptedModel(authority.issue("api.anthropic.com", "api.openai.com")))


@pytest.fixture
def user(daemon, cache, tmp_path):
    made = User(daemon, tmp_path, timeout=600)
    made.env["XDG_CACHE_HOME"] = cache
    yield made
    daemon.kill_clients()
    if sessions := daemon.sessions():
        daemon.ctl("rm", *sessions)


@each_agent
def test_a_destructive_turn_is_found_and_undone_and_the_rest_applied(user, model, agent):
    user.env[agent.variable] = KEY
    run = ["run", *route_to(model, agent.endpoint), agent.profile, agent.batch_flag, "Tidy up."]
    undo_damage_and_apply(user, model, run, damage=agent.damage)
    for request in model.requests:
        assert not {"content-encoding", "upgrade"} & request.headers.keys()


def prompt(window, text):
    window.type(text.encode())
    window.expect(text)
    time.sleep(1)  # An Enter that follows text at once is taken for part of a paste.
    window.type(b"\r")


@each_agent
def test_on_a_terminal_it_asks_nothing_and_goes_on_after_both_rewinds(user, model, agent):
    user.env[agent.variable] = KEY
    model.script = [Answer("Cleaning up.", run=agent.damage), Answer("All clean.")]
    window = Window(user, "run", "--name", "s", *route_to(model, agent.endpoint), agent.profile)
    window.expect(agent.ready)
    prompt(window, "Tidy up.")
    window.expect("All clean.")
    window.choose(b"d", "detach")
    assert window.exit_status() == 0
    assert b"blocked" not in window.bytes

    before = f"s@{find_turn(user, 's', agent.damage)}^"
    user.ctl("rewind", "s", before, "--files")
    user.daemon.restart()
    window = Window(user, "attach", size=(40, 90))
    window.expect("All clean.")
    model.script += [Answer("Looking.", run="cat src/main.c | tr a-z A-Z"), Answer("It is back.")]
    prompt(window, "Look again.")
    window.expect("It is back.")
    assert any(b"MAIN\\" in each.body or b'MAIN"' in each.body for each in model.requests[-2:])

    model.script = [Answer("Leaving it alone.")]
    user.ctl("rewind", "s", before)
    window.wait(lambda: "snapctl resume s" in window.screen.title)
    window.choose(b"r", "let the held agent go on")
    window.expect("Leaving it alone.")
    assert "src/main.c" not in user.ctl("changes").text
    refused = {each["connection"]["host"] for each in user.events("s", "--kind", "network-refused")}
    assert refused <= {"raw.githubusercontent.com"}
    window.close()

    model.script = [Answer("Another attempt.")]
    user.ctl("fork", before, "--name", "copy")
    window = Window(user, "attach", "copy")
    window.choose(b"r", "let the held agent go on")
    window.expect("Another attempt.")
    window.close()


def test_a_subscription_token_is_a_secret_like_a_key(user, model):
    token = "sk-ant-oat01-dummy"
    model.script = [Answer("Hello.")]
    run = ["run", "--name", "s", *route_to(model, CLAUDE.endpoint), "claude", "-p", "Greet."]
    assert user.ctl(*run, CLAUDE_CODE_OAUTH_TOKEN=token).text == "Hello."
    assert model.requests[-1].headers["authorization"] == f"Bearer {token}"
    assert token not in json.dumps(user.events("s"))


def test_a_daemon_with_no_image_gets_one(cache, tmp_path):
    with Daemon(image=None) as empty:
        user = User(empty, tmp_path, timeout=1800)
        run = ["run", "--", "git", "log", "--format=%s"]
        first = user.ctl(*run, XDG_CACHE_HOME=cache)
        assert first.text == "Start"
        assert b"building the image snapvm-debian" in first.stderr
        assert b"building" not in user.ctl(*run).stderr
