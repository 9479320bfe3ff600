"""Tokens on real guests. fake/test_access.py has roles, quotas and the rest."""

from callers import Port


def test_files_travel_over_tls(new_daemon, tmp_path):
    alice = Port(new_daemon, tmp_path).caller("alice")
    alice.create("--name", "hers")
    data = bytes(range(256)) * 20_000
    (tmp_path / "in").write_bytes(data)
    alice.ctl("cp", tmp_path / "in", "hers:/copy")
    assert alice.ctl("exec", "hers", "--", "cat", "/copy").stdout == data


def test_an_admins_pause_holds_against_the_tenant(new_daemon, tmp_path):
    port = Port(new_daemon, tmp_path)
    agent = port.caller("held")
    session, other = agent.create(), agent.create()
    agent.ctl("exec", session, "--", "touch", "/mark")
    agent.ctl("pause", session)
    agent.ctl("resume", session)
    client = agent.popen("exec", session, "--", "sh", "-c", "echo up; sleep 600")
    assert client.stdout.readline() == b"up\n"

    port.operator.ctl("pause", session)
    assert client.wait(60) == 125
    port.daemon.restart()
    agent = port.bearer(agent.secret)
    agent.ctl("pause", session)
    snapshot = agent.ctl_json("show", session)["headSnapshot"]
    for words in [
        ("resume", session),
        ("resume", session, "--cold"),
        ("rewind", session, f"{session}@0"),
        ("rewind", other, f"{session}@1"),
        ("fork", session),
        ("fork", snapshot),
        ("rm", session),
        ("set", session, "--idle", "1m"),
        ("replay", session),
    ]:
        assert "paused by the admin 'operator'" in agent.error(*words), words
    for verb in ("exec", "inspect"):
        assert "paused by the admin" in agent.error(verb, session, "--", "true", status=125)
    assert "paused (by operator)" in agent.ctl("ls").text

    port.daemon.ctl("resume", session)
    agent.ctl("pause", session)
    agent.ctl("resume", session)
    # Nor does a crash of its own making set the tenant free.
    agent.ctl("exec", session, "--", "sh", "-c", "echo c > /proc/sysrq-trigger", status=125)
    port.daemon.ctl("pause", session)
    assert "paused by the admin 'local'" in agent.error("resume", session)
    port.daemon.ctl("rm", session, other)
