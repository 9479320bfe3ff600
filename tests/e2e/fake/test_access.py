"""Tokens, roles and quotas, over TLS."""

import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from callers import Port, method_names, path_of, request_type
from harness import MEMORY, wait_until

READS_SESSIONS = """
    Attach DiffDisks GetImage GetSnapshot GetStep ListCommands ListDiskFiles ListEvents ListImages
    ListPathChanges ListSessions ListSnapshots ListSteps OpenCopy ReadDiskFile ReadRecording Replay
    ListSecrets ReadTranscript SuggestPolicy VerifyRecord
"""
# An auditor may make these calls only on a throw-away copy of its own.
USES_GUESTS = """
    Connect CopyIn CopyOut Exec ListFiles MakeDirectory MoveFile ReadFile RemoveFile ResizeTerminal
    SignalCommand StatFile WatchFiles WriteFile WriteInput
"""
DELEGATES = "CreateScopedToken"
CHANGES_SESSIONS = """
    CreateSession CreateSnapshot DeleteSession DeleteSnapshot ForkSession PauseSession ResumeSession
    HoldLease RestoreFiles RewindSession SetLease SetPolicy UpdateSession
"""
CHANGES_IMAGES = "BuildImage CommitImage DeleteImage ImportImage RenameImage"
ANYONE = "GetCaller GetDaemon GetPolicy GetSession GetSigningKey ListApprovals WatchApprovals"
OVERSEES = """
    CheckStore ExportBundle GetStats ImportBundle ListDaemonEvents ListHolds ListTokens PlaceHold
    ListRemoteItems ListRemotes ReleaseHold
"""
ADMIN_ONLY = """
    BackUpStore CollectGarbage CreateToken PurgeSession
    AddRemote DeleteRemote Pull Push RevokeToken RotateToken DeleteSecret SetSecret UpdateToken
"""
MAY_CALL = {
    "agent": set(f"{ANYONE} {READS_SESSIONS} {USES_GUESTS} {CHANGES_SESSIONS}".split())
    | set(f"{CHANGES_IMAGES} {DELEGATES}".split()),
    "auditor": set(f"{ANYONE} {READS_SESSIONS} {USES_GUESTS} {DELEGATES} {OVERSEES}".split()),
    "approver": set(f"{ANYONE} DecideApproval".split()),
}
MAY_CALL["admin"] = set(ADMIN_ONLY.split()).union(*MAY_CALL.values())

# What a request needs besides its session, so as not to be refused as malformed first.
FILE = {"path": b"/secret"}
WELL_FORMED = {
    "CommitImage": {"name": "made"},
    "Connect": {"port": 80},
    "CopyIn": {"destination": FILE},
    "CopyOut": {"source": FILE},
    "Exec": {"spec": {"argv": [b"true"]}},
    "ListFiles": {"directory": FILE},
    "ListPathChanges": FILE,
    "MakeDirectory": {"directory": FILE},
    "MoveFile": {"source": FILE, "destination": b"/moved"},
    "ReadDiskFile": FILE,
    "ReadFile": {"file": FILE},
    "RemoveFile": {"file": FILE},
    "ResizeTerminal": {"size": {"rows": 24, "columns": 80}},
    "RestoreFiles": FILE,
    "SetPolicy": {"policy": {}},
    "SignalCommand": {"signal": 15},
    "StatFile": {"file": FILE},
    "WatchFiles": {"directory": FILE},
    "WriteFile": {"file": FILE},
}


@pytest.fixture(scope="module")
def port(new_module_daemon, tmp_path_factory):
    return Port(new_module_daemon, tmp_path_factory.mktemp("tls"), "--spares", "0")


@pytest.fixture(scope="module")
def alice(port):
    """An agent with the running session "hers", and a snapshot of it named "her-snapshot"."""
    caller = port.caller("alice")
    caller.create("--name", "hers")
    caller.ctl("exec", "hers", "--", "sh", "-c", "echo private > /secret")
    caller.ctl("snapshot", "hers", "--name", "her-snapshot")
    return caller


@pytest.fixture(scope="module")
def bob(port):
    """An agent with the paused session "his". The name "ali" is a prefix of Alice's."""
    caller = port.caller("ali")
    caller.ctl("pause", caller.create("--name", "his"))
    return caller


def naming_fields(method):
    """The fields by which the method's request, or its `start`, names a session or a snapshot."""
    message = request_type(method).DESCRIPTOR
    if "start" in message.fields_by_name:
        message = message.fields_by_name["start"].message_type
    names = [field.name for field in message.fields if field.type == field.TYPE_STRING]
    return [name for name in names if name.split("_")[-1] in ("session", "sessions", "ref")]


def call_on(caller, method, field, target, otherwise):
    """Calls with `target` in `field`, and with `otherwise` wherever else a session is named."""
    fields = dict.fromkeys(naming_fields(method), otherwise) | {field: target}
    fields |= WELL_FORMED.get(method, {})
    known = request_type(method).DESCRIPTOR.fields_by_name
    if "start" in known:
        return caller.call(method, start=fields)
    for name, value in fields.items():
        if known[name].label == known[name].LABEL_REPEATED and isinstance(value, str):
            fields[name] = [value]
    return caller.call(method, **fields)


def test_every_method_rejects_a_wrong_token(port):
    revoked = port.caller("revoked", "--role", "admin").secret
    port.operator.ctl("token", "revoke", "revoked")
    secrets = ["wrong", port.operator.secret[:-1], revoked]
    callers = [make(secret) for secret in secrets for make in (port.bearer, port.on_socket)]
    for caller in [*callers, port.bearer(None)]:
        codes = {method: caller.call(method).code for method in method_names()}
        assert codes == dict.fromkeys(method_names(), "UNAUTHENTICATED"), caller.env


@pytest.mark.parametrize("role", MAY_CALL)
def test_a_role_may_call_its_methods_and_no_others(port, role):
    assert MAY_CALL["admin"] == set(method_names()), "say here who may call a new method"
    caller = port.caller(f"some-{role}", "--role", role)
    answers = {method: caller.call(method) for method in method_names()}
    admitted = {method for method, answer in answers.items() if answer.reason != "NOT_PERMITTED"}
    assert admitted == MAY_CALL[role]
    assert not {answer.code for answer in answers.values()} & {"UNIMPLEMENTED", "INTERNAL"}


def test_to_an_agent_anothers_session_is_one_that_does_not_exist(alice, bob):
    before = alice.ctl_json("show", "hers")
    snapshot = alice.ctl_json("show", "her-snapshot")["id"]
    sessions = ["hers", before["id"]]
    refs = [*sessions, "hers@0", "hers@1", f"{before['id']}@1", "hers@99"]
    refs += ["her-snapshot", snapshot, snapshot[:8], snapshot[:8].upper()]
    tried = 0
    for method in sorted(MAY_CALL["agent"] & set(method_names())):
        for field in naming_fields(method):
            for target in refs if field.endswith("ref") else sessions:
                name, at, step = target.partition("@")
                real = call_on(bob, method, field, target, "his")
                absent = call_on(bob, method, field, f"nothing{at}{step}", "his")
                assert real.reason in ("SESSION_NOT_FOUND", "SNAPSHOT_NOT_FOUND"), (method, real)
                assert real.message == absent.message.replace("'nothing", f"'{name}"), method
                tried += 1
    assert tried > 100
    assert alice.ctl_json("show", "hers")["lastStep"] == before["lastStep"]


def test_an_agent_lists_only_what_is_its_own(port, alice, bob):
    assert [session["name"] for session in bob.ctl_json("ls")["sessions"]] == ["his"]
    snapshots = bob.ctl_json("snapshot", "ls")["snapshots"]
    assert {snapshot["sessionName"] for snapshot in snapshots} == {"his"}
    tree = bob.ctl("tree").text
    assert "his" in tree and "hers" not in tree
    alice.ctl("rm", alice.ctl("fork", "hers", "--name", "her-fork").text)
    assert b"her-fork" in alice.call("ListSessions", removed=True).data
    removed = bob.call("ListSessions", removed=True)
    assert removed.code == "OK" and b"her-fork" not in removed.data
    assert {"hers", "his"} <= set(port.daemon.sessions())


def test_an_agent_cannot_remove_the_snapshot_that_others_start_from(alice, bob):
    assert "not taken of one of your sessions" in bob.error("snapshot", "rm", "his@0")
    alice.ctl("show", "hers@0")


def test_an_auditor_reads_a_session_and_cannot_touch_it(port, alice):
    auditor = port.caller("auditor", "--role", "auditor")
    before = alice.ctl_json("show", "hers")["lastStep"]
    assert "/secret" in auditor.ctl("log", "hers").text
    assert auditor.ctl_json("show", "hers")["owner"] == "alice"
    for method in USES_GUESTS.split():
        answer = call_on(auditor, method, "session", "hers", "hers")
        assert answer.reason == "NOT_PERMITTED", (method, answer)
    assert alice.ctl_json("show", "hers")["lastStep"] == before


def test_a_request_id_is_not_a_way_to_anothers_result(alice, bob):
    words = ("exec", "hers", "--request-id", "shared", "--", "cat", "/secret")
    assert alice.ctl(*words).text == "private"
    assert "there is no session" in bob.error(*words, status=125)


def test_quotas_count_sessions_until_they_are_removed(port):
    agent = port.caller("small", "--max-sessions", "2", "--max-memory", "600M", "--max-cpus", "2")
    first = agent.create()
    create = ("create", "--image", "busybox", "--memory")
    assert "768 MiB of memory, and its quota is 600 MiB" in agent.error(*create, "512M")
    assert "3 CPUs" in agent.error(*create, MEMORY, "--cpus", "2")
    assert "of disk" in agent.error(*create, MEMORY, "--disk", "1T")
    assert "3 sessions" in agent.error("fork", first, "-n", "2")

    agent.ctl("pause", first)
    with ThreadPoolExecutor(4) as pool:
        racers = list(pool.map(lambda _: agent.call("ForkSession", ref=first), range(4)))
    assert sorted(racer.reason for racer in racers) == ["", *["QUOTA_EXCEEDED"] * 3]
    assert agent.ctl_json("whoami")["usage"]["sessions"] == "2"

    agent.ctl("rm", first)
    agent.create()
    agent.ctl("rm", *(session["name"] for session in agent.ctl_json("ls")["sessions"]))
    assert "0 of 2" in agent.ctl("whoami").text


def test_an_agents_policy_stays_under_its_ceiling(port):
    agent = port.caller("capped", "--allow", "*.allowed.test")
    assert "*.allowed.test" in agent.ctl("whoami").text
    create = ("create", "--image", "busybox", "--memory", MEMORY)
    assert "other.test" in agent.error(*create, "--allow", "other.test")
    session = agent.create("--allow", "www.allowed.test")
    assert "only an admin may widen" in agent.error("policy", "allow", session, "api.allowed.test")
    agent.ctl("rm", session)
    assert "only an agent" in port.operator.error(
        "token", "create", "odd", "--role", "auditor", "--allow", "a.test"
    )


@pytest.mark.parametrize("verb", ["revoke", "rotate"])
def test_ending_a_secret_cuts_its_open_streams(port, alice, verb):
    admin = port.caller(f"to-{verb}", "--role", "admin")
    client = admin.popen("exec", "hers", "--", "sh", "-c", "echo up; sleep 600")
    assert client.stdout.readline() == b"up\n"
    fresh = port.operator.ctl("token", verb, f"to-{verb}").text
    assert client.wait(60) == 125
    assert b"revoked or rotated" in client.stderr.read()
    assert admin.call("GetCaller").code == "UNAUTHENTICATED"
    if verb == "rotate":
        assert port.bearer(fresh).ctl_json("whoami")["name"] == "to-rotate"


def test_a_token_can_rotate_and_revoke_itself(port):
    admin = port.caller("own", "--role", "admin")
    admin = port.bearer(admin.ctl("token", "rotate", "own").text)
    admin.ctl("token", "revoke", "own")
    assert "has been revoked" in admin.error("whoami")
    assert "there has been a token" in port.operator.error("token", "create", "own")
    assert "has been revoked" in port.operator.error("token", "rotate", "own")


def test_a_token_expires_and_can_be_renewed(port):
    agent = port.caller("brief", "--expires", "1s")
    time.sleep(1)
    assert "has expired" in agent.error("ls")
    (row,) = [row for row in port.operator.ctl("token", "ls").text.splitlines() if "brief" in row]
    assert row.split()[:3] == ["brief", "agent", "expired"]
    port.bearer(port.operator.ctl("token", "rotate", "brief", "--expires", "1h").text).ctl("ls")


def test_one_token_cannot_take_every_thread(port, alice):
    auditor = port.caller("greedy", "--role", "auditor")
    wait = request_type("ListEvents")(session="hers", after_sequence=10**9, wait={"seconds": 60})
    calls = [auditor.open(path_of("ListEvents"), wait.SerializeToString()) for _ in range(513)]
    refused = wait_until(lambda: [call for call in calls if call.done()], "a refusal")
    assert [call.code() for call in refused] == [grpc.StatusCode.RESOURCE_EXHAUSTED]
    alice.ctl("ls")
    for call in calls:
        call.cancel()
    wait_until(lambda: auditor.call("GetCaller").code == "OK", "room for a call")


def test_wrong_requests_for_tokens_are_refused_by_name(port):
    for words, status, cause in [
        (["Local"], 1, "built in"),
        (["a/b"], 1, "not a valid token name"),
        (["x", "--role", "root"], 2, "admin, agent, auditor, approver"),
        (["x", "--role", "admin", "--max-sessions", "1"], 1, "has a quota"),
        (["x", "--max-memory", "0"], 2, "must not be 0"),
        (["x", "--max-bytes", "0"], 2, "must not be 0"),
        (["x", "--role", "auditor", "--max-bytes", "1G"], 1, "only an agent's token"),
        (["x", "--thin-snapshots", "maybe"], 2, "neither allow nor deny"),
        (["x", "--expires", "1ms"], 1, "from 1 second"),
    ]:
        assert cause in port.operator.error("token", "create", *words, status=status)
    assert "there is no token 'x'" in port.operator.error("token", "revoke", "x")
    assert "there is no token 'x'" in port.operator.error("token", "set", "x", "--max-cpus", "1")
    assert "nothing to change" in port.operator.error("token", "set", "x", status=2)


def test_tokens_outlast_the_daemon_and_only_their_hashes_are_kept(new_daemon, tmp_path):
    port = Port(new_daemon, tmp_path, "--log-level", "debug", image=None)
    kept, revoked = port.caller("kept-token").secret, port.caller("gone").secret
    port.operator.ctl("token", "revoke", "gone")
    port.bearer(revoked).error("ls")
    listed = port.operator.ctl("--json", "token", "ls").text
    assert "kept-token" in listed and kept not in listed
    port.daemon.kill()
    # The store's log of recent writes is not compressed, as the name's being there shows.
    files = [path for path in port.daemon.home.rglob("*") if path.is_file()]
    written = b"".join(path.read_bytes() for path in [*files, port.daemon.log_path])
    assert b"token/kept-token" in written
    for secret in (kept, revoked, port.operator.secret):
        digits = secret.removeprefix("snapvm_")
        assert digits.encode() not in written
        assert bytes.fromhex(digits) not in written
    port.daemon.start()
    assert port.bearer(kept).ctl_json("whoami")["name"] == "kept-token"
    assert "has been revoked" in port.bearer(revoked).error("ls")
