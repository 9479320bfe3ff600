"""Setting, inheriting and narrowing policies. ../test_network.py shows them enforced."""

import json
import tomllib

from policies import events, set_policy, token

POLICY = """
ask_timeout = "30s"
[network]
allow = ["A.test", { host = "*.b.test", ports = [22], note = "git" }]
deny = ["x.b.test"]
[commands]
deny = ["reboot*"]
[writes]
deny = ["/etc/keep"]
"""


def shown(daemon, session, **options):
    return tomllib.loads(daemon.ctl("policy", "show", session, **options).text)


def allowed(daemon, session):
    return shown(daemon, session)["network"].get("allow", [])


def test_what_show_prints_can_be_set_and_each_change_is_a_step(daemon, session):
    assert allowed(daemon, session) == []
    set_policy(daemon, session, POLICY)
    daemon.ctl("pause", session)
    daemon.ctl("policy", "allow", session, "@pypi", "--label", "why=pip")
    text = daemon.ctl("policy", "show", session).text
    assert '"pypi.org:443"' in text
    daemon.ctl("policy", "set", session, "--none")
    assert allowed(daemon, session) == []
    set_policy(daemon, session, text)
    assert daemon.ctl("policy", "show", session).text == text

    assert daemon.ctl_json("show", session)["state"] == "PAUSED"
    steps = [event["step"] for event in events(daemon, session, "STEP_ENDED")]
    assert [step["kind"] for step in steps] == ["CREATE"] + 4 * ["SET_POLICY"]
    assert steps[2]["labels"] == {"why": "pip"}
    changes = events(daemon, session, "POLICY_SET")
    assert [len(event["policy"]["network"]) for event in changes] == [0, 3, 5, 0, 5]
    assert {event["caller"] for event in changes} == {"local"}


def test_changes_at_the_same_time_all_hold_and_a_retry_is_not_run_again(daemon, session):
    hosts = [f"h{number}.test" for number in range(8)]
    clients = [daemon.popen("policy", "allow", session, host) for host in hosts]
    assert [client.wait(60) for client in clients] == [0] * len(hosts)
    assert sorted(allowed(daemon, session)) == hosts

    grant = ("policy", "allow", session, "once.test", "--request-id", "r1")
    daemon.ctl(*grant)
    daemon.ctl("policy", "deny", session, "once.test")
    daemon.ctl(*grant)
    assert shown(daemon, session)["network"]["deny"] == ["once.test"]


def test_a_bad_policy_is_refused_with_its_cause_and_changes_nothing(daemon, session, tmp_path):
    set_policy(daemon, session, POLICY)
    before = shown(daemon, session)
    path = tmp_path / "bad.toml"
    path.write_text('[network]\nallow = [\n  "https://a.test",\n]\nalow = []\n')
    for arguments, status, cause in (
        (("policy", "set", session, path), 1, "bad.toml: line 3: 'https://a.test' is a URL"),
        (("policy", "check", path), 1, "line 5: 'alow'"),
        (("policy", "set", session, tmp_path / "missing"), 1, "missing"),
        (("policy", "set", session), 2, "--none"),
        (("policy", "allow", session, "a.test:http"), 2, "'http' is not a port"),
        (("policy", "allow", session, "x.b.test:22"), 1, "'deny x.b.test' wins"),
        (("policy", "deny", session, "--write", "etc"), 1, "must begin with /"),
        (("fork", session, "--policy", path), 1, "line 3"),
    ):
        told = daemon.ctl(*arguments, status=status).stderr.decode()
        assert cause in told
        assert told.count("\n") == 1
    assert shown(daemon, session) == before


def test_neither_a_rewind_nor_an_old_step_brings_back_a_wider_policy(daemon, session):
    daemon.ctl("policy", "allow", session, "a.test", "b.test")
    daemon.ctl("policy", "set", session, "--allow", "a.test")
    daemon.ctl("rewind", session, f"{session}@1")
    assert allowed(daemon, session) == ["a.test"]
    assert allowed(daemon, daemon.ctl("fork", f"{session}@1").text) == ["a.test"]

    other = daemon.ctl("fork", session, "--allow", "c.test").text
    assert allowed(daemon, other) == ["a.test", "c.test"]
    daemon.ctl("rewind", other, f"{session}@1")
    assert allowed(daemon, other) == ["a.test", "c.test"]

    snapshot = daemon.ctl("snapshot", session).text
    daemon.ctl("rm", session)
    assert allowed(daemon, daemon.ctl("fork", snapshot).text) == ["a.test"]
    wider = daemon.ctl("fork", snapshot, "--allow", "d.test").text
    assert allowed(daemon, wider) == ["a.test", "d.test"]


def test_an_agent_stays_under_its_ceiling_and_only_narrows(daemon, session, tmp_path):
    (tmp_path / "ceiling.toml").write_text(POLICY)
    agent = token(daemon, "capped", "--policy", tmp_path / "ceiling.toml")
    create = ("create", "--image", "busybox", "--memory", "256M")

    def refused(*arguments, cause, env=agent):
        assert cause in daemon.ctl(*arguments, env=env, status=1).stderr.decode()

    refused(*create, "--allow", "a.test", cause="ceiling", env=token(daemon, "bare"))
    refused(*create, "--allow", "a.test:22", cause="it would allow a.test:22")
    own = daemon.ctl(*create, "--allow", "a.test", "--allow", "y.b.test:22", env=agent).text
    assert shown(daemon, own, env=agent)["commands"] == {"deny": ["reboot*"]}
    refused("policy", "allow", own, "z.b.test:22", cause="only an admin")
    refused("policy", "allow", own, "--command", "reboot*", cause="ceiling")
    refused("policy", "allow", own, "z.test", cause="ceiling", env={})
    refused("policy", "deny", session, "a.test", cause="no session")
    daemon.ctl("policy", "allow", own, "z.b.test:22")

    daemon.ctl("policy", "deny", own, "a.test")
    refused("policy", "allow", own, "a.test", cause="only an admin")
    refused("fork", f"{own}@0", "--allow", "a.test", cause="only an admin")
    daemon.ctl("policy", "set", own, "--ask", "y.b.test:22", env=agent)
    refused("policy", "allow", own, "y.b.test:22", cause="without asking")
    assert shown(daemon, daemon.ctl("fork", f"{own}@0", env=agent).text) == shown(daemon, own)


def test_from_mcp_and_presets_need_no_daemon(new_daemon):
    absent = new_daemon(image=None, start=False)
    tools = [{"name": "get", "_meta": {"snapvm/hosts": ["a.test", "*"]}}, {"name": "add"}]
    result = absent.ctl("policy", "from-mcp", "-", input=json.dumps({"tools": tools}).encode())
    assert tomllib.loads(result.text)["tools"] == {
        "add": {"action": "allow"},
        "get": {"action": "allow", "network": {"allow": ["a.test"], "ask": ["*"]}},
    }
    assert b"tool get wants *" in result.stderr
    assert absent.ctl("policy", "check", "-", input=result.stdout).stdout == result.stdout
    assert "files.pythonhosted.org:443" in absent.ctl("policy", "presets").text
