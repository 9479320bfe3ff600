"""What stays of a removed session. fake/test_removal.py has names, purges and expiry."""

import json


def log(daemon, session, *flags):
    lines = daemon.ctl("--json", "log", session, *flags).stdout.splitlines()
    return [json.loads(line) for line in lines]


def removed(daemon, **options):
    return daemon.ctl("ls", "--removed", "-q", **options).text.split()


def test_a_removed_session_is_read_by_name_and_refuses_every_change(daemon, session):
    daemon.sh(session, "echo evidence > /file")
    session_id = daemon.ctl_json("show", session)["id"]
    daemon.ctl("rm", session)
    daemon.restart()
    assert session not in daemon.sessions() and session_id in removed(daemon)
    shown = daemon.ctl_json("show", session)
    assert (shown["state"], shown["owner"]) == ("REMOVED", "local") and shown["removeTime"]
    before = log(daemon, session)
    assert (before[-1]["kind"], before[-1]["caller"]) == ("REMOVED", "local")

    for words in (
        ["exec", session, "--", "true"],
        ["file", "mkdir", session, "/d"],
        ["resume", session],
        ["resume", session, "--cold"],
        ["pause", session],
        ["set", session, "--idle", "1h"],
        ["snapshot", session],
        ["rewind", session, f"{session}@0"],
        ["rm", session],
    ):
        result = daemon.ctl(*words, status=None)
        assert result.status != 0 and b"has been removed" in result.stderr, words
    assert daemon.sh(daemon.ctl("fork", f"{session}@1").text, "cat /file").text == "evidence"
    assert log(daemon, session_id) == before
