"""The signed record of real sessions. tests/unit/audit tampers with the store itself."""

import json
import threading

from api import Api, _schema


def events(daemon, session):
    return [json.loads(line) for line in daemon.ctl("--json", "log", session).stdout.splitlines()]


def test_every_result_has_a_head_that_the_record_keeps(daemon, session, tmp_path):
    heads = [daemon.ctl_json("show", session)["recordHead"]]
    with Api(daemon) as api:
        updates = list(api.Exec(session=session, spec={"argv": [b"true"]}))
        heads.append(updates[-1].ended.step.record_head)
        heads.append(api.MakeDirectory(session=session, directory={"path": b"/d"}).step.record_head)
        heads.append(api.PauseSession(session=session).record_head)
    log = events(daemon, session)
    assert len(set(heads)) == 4
    assert set(heads) <= {event["recordHead"] for event in log}
    assert all(event["recordHead"].startswith(f"{event['sequence']}:") for event in log)
    assert {event["caller"] for event in log} == {"local"}

    key = tmp_path / "daemon.pub"
    key.write_bytes(b"\xef\xbb\xbf" + daemon.ctl("audit", "key").text.upper().encode() + b" \r\n")
    for head in heads:
        result = daemon.ctl_json("audit", "verify", session, "--key", key, "--head", head)
        assert result["intact"] and result["keysTrusted"] and result["headMatched"]
    assert "No head was given" in daemon.ctl("audit", "verify", session).text

    def finding(*flags):
        return daemon.ctl_json("audit", "verify", session, *flags, status=1)["finding"]["kind"]

    sequence, digest = heads[-1].split(":")
    assert finding("--head", f"{int(sequence) + 1}:{digest}") == "CUT_OFF"
    assert finding("--head", f"1:{digest}") == "REWRITTEN"
    assert finding("--key", digest) == "UNTRUSTED_KEY"
    assert b"not the head" in daemon.ctl("audit", "verify", session, "--head", "7", status=2).stderr
    assert b"--key" in daemon.ctl("audit", "verify", session, "--key", "", status=2).stderr


def test_a_record_verifies_while_it_grows(daemon, session):
    steps = threading.Thread(target=lambda: [daemon.sh(session, "date") for _ in range(6)])
    steps.start()
    entries = set()
    while steps.is_alive():
        entries.add(daemon.ctl_json("audit", "verify", session)["records"][0]["entries"])
    steps.join()
    assert len(entries) > 1


def test_a_caller_cannot_spoil_its_record_with_fields_that_nobody_reads(daemon, session):
    command = daemon.sh(session, "sleep 600", "-d", "-t").text
    # One row, one column, and 3 MiB in field 15.
    padded = b"\x08\x01\x10\x01\x7a\x80\x80\xc0\x01" + b"x" * (3 << 20)
    size = _schema()[0]["snapvm.v1.TerminalSize"].FromString(padded)
    with Api(daemon) as api:
        for _ in range(6):
            api.ResizeTerminal(session=session, command_id=command, size=size)
    daemon.ctl("pause", session)
    daemon.ctl("audit", "verify", session, "--pages")


def test_a_whole_life_verifies_with_its_pages(new_daemon):
    daemon = new_daemon()
    key = daemon.ctl("audit", "key").text
    work = daemon.create("--name", "work", "--label", "a=1", "--label", "b=2")
    daemon.sh(work, "cat > /note", "-i", input=b"typed\n" * 1000)
    daemon.ctl("cp", "-", "work:/copied", input=bytes(range(256)) * 64)
    daemon.sh(work, "while echo tick; do sleep 1; done", "-d")
    daemon.ctl("snapshot", work, "--name", "good")
    daemon.ctl("fork", "work@1", "--name", "fork")
    daemon.ctl("rewind", "fork", "good")
    daemon.ctl("set", work, "--idle", "1h")
    daemon.kill()
    daemon.start()
    daemon.sh(work, "true")
    daemon.ctl("snapshot", "rm", "work@2")
    daemon.ctl("rm", work)

    result = daemon.ctl_json("audit", "verify", work, "--pages", "--key", key)
    assert result["records"][0]["removedSnapshots"] == "1"
    assert int(result["checkedPages"]) > 1000
    records = daemon.ctl_json("audit", "verify", "fork")["records"]
    assert [record["sessionName"] for record in records] == ["fork", "work"]

    daemon.ctl("purge", work)
    assert "not there to be checked" in daemon.ctl("audit", "verify", "fork", "--pages").text
    assert "work (session" in daemon.ctl("audit", "log").text
    assert daemon.ctl_json("audit", "verify", "--daemon", "--key", key)["intact"]
    assert (daemon.home / "signing.key").stat().st_mode & 0o777 == 0o600
