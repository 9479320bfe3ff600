"""Rules on commands and writes. fake/test_policy.py sets, inherits and narrows policies."""

from policies import events, set_policy


def test_rules_refuse_commands_and_writes_on_record(daemon, session, tmp_path):
    daemon.sh(session, "mkdir -p /etc/keep; echo old > /etc/keep/file")
    set_policy(daemon, session, 'commands.deny = ["reboot*"]\nwrites.deny = ["/etc/keep"]')
    told = daemon.ctl("exec", session, "--", "/sbin/reboot", "-f", status=125).stderr
    assert b"deny reboot*" in told
    (tmp_path / "file").write_text("new")
    refused = (
        ("file", "write", session, "/tmp/../etc/keep/file"),
        ("file", "write", session, "etc/keep/file"),
        ("file", "mkdir", session, "/etc/keep/directory"),
        ("file", "mv", session, "/etc", "/moved"),
        ("file", "mv", session, "/bin/ls", "/etc/keep/file"),
        ("file", "rm", session, "-r", "/etc"),
        ("cp", tmp_path / "file", f"{session}:/etc/keep/"),
    )
    for arguments in refused:
        assert b"refuses" in daemon.ctl(*arguments, status=1).stderr
    daemon.ctl("cp", tmp_path / "file", f"{session}:/etc/other")
    assert daemon.sh(session, "cat /etc/keep/* /etc/other").text == "old\nnew"
    assert len(events(daemon, session, "CALL_REFUSED")) == 1 + len(refused)
    told = daemon.ctl("cp", tmp_path / "file", f"{session}:/etc/", status=1).stderr
    assert b"give the copy's own path" in told
