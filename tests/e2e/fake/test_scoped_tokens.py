"""Tokens that may do a part of what their maker may, in one session."""

import re
import threading
import time

import pytest

from callers import Port, method_names, path_of
from harness import wait_until
from scopes import parsed, scoped, signed

from .test_access import FILE, USES_GUESTS, call_on, naming_fields

PROGRAM = b"/bin/echo"
MAY_CALL = {
    "guest": f"{USES_GUESTS} Attach ListCommands GetSession",
    "all ports": "Connect",
    "one port": "Connect",
    "published": "Connect",
    "program": "Exec",
    "ports and program": "Connect Exec",
    "read": "GetSession ReadFile StatFile",
    "write": "GetSession WriteFile",
}


def secret_of(kind, maker, session):
    if kind in ("read", "write"):
        return signed(scoped(maker, session, guest=True), FILE["path"], write=kind == "write")
    scopes = {
        "guest": {"guest": True},
        "all ports": {"all_ports": True},
        "one port": {"port": 80},
        "published": {"port": 80, "seconds": 600, "published": True},
        "program": {"program": PROGRAM},
        "ports and program": {"all_ports": True, "program": PROGRAM},
    }
    return scoped(maker, session, **scopes[kind])


@pytest.fixture(scope="module")
def port(new_module_daemon, tmp_path_factory):
    return Port(new_module_daemon, tmp_path_factory.mktemp("tls"), "--spares", "0")


@pytest.fixture(scope="module")
def alice(port):
    """An agent with two paused sessions, which a call that is let in finds paused."""
    caller = port.caller("alice")
    for name in ("hers", "other"):
        caller.ctl("pause", caller.create("--name", name))
    return caller


def attempt(caller, method, session):
    if method == "Exec":
        return caller.call(method, session=session, spec={"argv": [PROGRAM]})
    if fields := naming_fields(method):
        return call_on(caller, method, fields[0], session, session)
    return caller.call(method)


def reason(port, secret, method="GetCaller", **fields):
    return port.on_socket(secret).call(method, **fields).reason


@pytest.mark.parametrize("kind", MAY_CALL)
def test_a_scope_allows_its_methods_in_its_session_and_nothing_else(port, alice, kind):
    other_id = alice.ctl_json("show", "other")["id"]
    allowed = set(MAY_CALL[kind].split())
    for maker, way_in in [(alice, port.bearer), (port.on_socket(None), port.on_socket)]:
        caller = way_in(secret_of(kind, maker, "hers"))
        answers = {method: attempt(caller, method, "hers") for method in method_names()}
        admitted = {name: each for name, each in answers.items() if each.reason != "NOT_PERMITTED"}
        assert set(admitted) == allowed | {"GetCaller"}
        found = {"", "SESSION_PAUSED", "COMMAND_NOT_FOUND"}
        assert all(each.code == "OK" or each.reason in found - {""} for each in admitted.values())
        for method in allowed:
            for target in ("other", other_id):
                assert attempt(caller, method, target).reason == "SESSION_NOT_FOUND", method


def test_a_scope_of_one_port_or_program_allows_no_other(port, alice):
    one_port = scoped(alice, "hers", port=80)
    assert (
        reason(port, one_port, "Connect", start={"session": "hers", "port": 81}) == "NOT_PERMITTED"
    )
    secret = scoped(alice, "hers", program=PROGRAM)

    def run(spec=(), **more):
        spec = {"argv": [PROGRAM, b"x"], **dict(spec)}
        return reason(port, secret, "Exec", session="hers", spec=spec, **more)

    assert run({"timeout": {"seconds": 5}}, labels={"a": "b"}, request_id="r") == "SESSION_PAUSED"
    for spec in [
        *({"argv": argv} for argv in ([], [b"echo"], [PROGRAM + b"2"], [b"/bin/sh", PROGRAM])),
        {"environment": [b"LD_PRELOAD=/x"]},
        {"session_environment": [b"A=1"]},
        {"directory": b"/"},
        {"user": "root"},
        {"shell": "main"},
        {"terminal": {}},
        {"open_input": True},
    ]:
        assert run(spec) == "NOT_PERMITTED", spec
    assert run(detach=True) == run(tool="web") == "NOT_PERMITTED"


def test_a_signature_is_for_its_file_user_and_time(port, alice):
    signer = scoped(alice, "hers", guest=True)

    def read(secret, path, user=""):
        return reason(port, secret, "ReadFile", session="hers", file={"path": path, "user": user})

    def write(secret, path, **more):
        return reason(
            port, secret, "WriteFile", start={"session": "hers", "file": {"path": path}, **more}
        )

    let_in, refused = "SESSION_PAUSED", "NOT_PERMITTED"
    secret = signed(signer, b"~/a", user="ann", expiry=int(time.time()) + 600)
    assert read(secret, b"~/a", "ann") == read(secret, b"a", "ann") == let_in
    assert read(secret, b"/a", "ann") == read(secret, b"a", "root") == read(secret, b"a") == refused
    assert read(signed(signer, b"~//etc/shadow"), b"/etc/shadow") == refused
    assert read(signed(signer, b""), b"/a") == refused
    assert write(signed(signer, b"", write=True), b"/a") == let_in
    assert write(signed(signer, b"/b", write=True), b"/a") == refused
    assert write(signed(signer, b"/a", write=True), b"/a", mode=0o4755) == refused

    for wrong in [
        signed(signer, b"/a", as_path=b"/b"),
        signed(signer, b"/a", as_write=True),
        signed(signer, b"/a", user="ann", as_user=""),
        signed(signer, b"/a", expiry=1, as_expiry=None),
        signed(signer, b"/a:write", as_path=b"/a", as_write=True, as_user="read:"),
        signed(alice.secret, b"/a"),
        signed(scoped(alice, "hers", guest=True, seconds=600), b"/a"),
        signed(scoped(alice, "hers", all_ports=True), b"/a"),
    ]:
        assert "invalid signature" in port.bearer(wrong).call("GetCaller").message
    late = port.bearer(signed(signer, b"/a", expiry=int(time.time()) - 2)).call("GetCaller")
    assert late.code == "UNAUTHENTICATED" and "signature is already expired" in late.message


def test_a_signature_tells_its_session_and_not_that_sessions_variables(port, alice):
    name = alice.create("--env", "KEY=hidden", "--label", "e2b.user=ann", "--label", "note=hidden")
    caller = port.bearer(signed(scoped(alice, name, guest=True), b"/a"))
    token = parsed(caller.call("GetCaller"), "Token")
    assert token.scope.session == alice.ctl_json("show", name)["id"]
    assert (token.scope.file.path, token.scope.file.digest, token.scope.guest) == (
        b"/a",
        b"",
        False,
    )
    assert token.expire_time.seconds == pytest.approx(time.time() + 86400, abs=120)
    answer = caller.call("GetSession", session=token.scope.session)
    assert dict(parsed(answer, "Session").labels) == {"e2b.user": "ann"}
    assert b"hidden" not in answer.data


def test_an_altered_secret_is_refused(port, alice):
    secret = scoped(alice, "hers", port=80, seconds=600)
    assert re.fullmatch(r"snapvm_[\w-]+", secret, re.ASCII) and reason(port, secret) == ""
    wrong = [secret[:size] for size in range(1, len(secret), 7)]
    wrong += [secret[:i] + "AB"[secret[i] == "A"] + secret[i + 1 :] for i in range(len(secret))]
    wrong += [secret + "=", secret + "A", f"snapvm_public_{alice.ctl_json('show', 'other')['id']}"]
    caller = port.on_socket(None)
    for caller.secret in wrong:
        assert caller.call("GetCaller").reason == "TOKEN_INVALID", caller.secret


def test_a_request_for_a_scoped_token_is_checked(port, alice):
    def refusal(caller=alice, session="hers", scope=(("guest", True),), **more):
        answer = caller.call("CreateScopedToken", scope={"session": session, **dict(scope)}, **more)
        return answer.reason

    minute = {"seconds": 60}
    assert refusal(port.caller("bob")) == "SESSION_NOT_FOUND"
    assert refusal(port.caller("review", "--role", "auditor")) == "NOT_PERMITTED"
    for scope in [{}, {"port": 65536}, {"program": b"echo"}, {"guest": True, "file": {}}]:
        assert refusal(scope=scope) == "INVALID_REQUEST", scope
    assert refusal(published=True, lifetime=minute) == "INVALID_REQUEST"
    assert refusal(scope={"port": 80}, published=True) == "INVALID_REQUEST"
    assert refusal(scope={"program": b"/" * 1025}) == "LIMIT_EXCEEDED"
    assert refusal(lifetime={}) == refusal(lifetime={"seconds": 7 * 86400 + 1}) == "LIMIT_EXCEEDED"


def test_its_calls_are_its_makers_and_it_ends_with_its_session(port, alice):
    name = alice.create()
    secrets = {kind: secret_of(kind, alice, name) for kind in MAY_CALL}
    guest = port.bearer(secrets["guest"])
    token = parsed(guest.call("GetCaller"), "Token")
    assert token.name == "alice" and not token.HasField("quota") and token.scope.guest
    assert guest.sh(name, "echo hello").text == "hello"
    assert parsed(alice.call("GetStep", session=name, number=1), "Step").caller == "alice"

    alice.ctl("rm", name)
    for kind, secret in secrets.items():
        for method in {"GetCaller", *MAY_CALL[kind].split()} - {"GetSession"}:
            answer = attempt(port.on_socket(secret), method, token.scope.session)
            assert answer.reason == "SESSION_NOT_FOUND", (kind, method)
    assert (
        alice.call("CreateScopedToken", scope={"session": name, "guest": True}).code == "NOT_FOUND"
    )
    alice.create("--name", name)
    assert attempt(guest, "Exec", name).reason == "SESSION_NOT_FOUND"


@pytest.mark.parametrize("end", ["revoke", "rotate", "its own expiry", "its maker's expiry"])
def test_its_end_cancels_its_calls(port, end):
    name = re.sub(r"\W", "-", end)
    maker = port.caller(name)
    session = maker.create()
    if end == "its maker's expiry":
        maker = port.bearer(port.operator.ctl("token", "rotate", name, "--expires", "2s").text)
    secrets = [scoped(maker, session, 2 if end == "its own expiry" else None, guest=True)]
    if end != "its own expiry":
        secrets += [secret_of(kind, maker, session) for kind in ("read", "published")]
    client = port.bearer(secrets[0]).popen("exec", session, "--", "sh", "-c", "echo up; sleep 600")
    assert client.stdout.readline() == b"up\n"
    if end in ("revoke", "rotate"):
        port.operator.ctl("token", end, name)
    assert client.wait(60) == 125
    assert {reason(port, secret) for secret in secrets} == {"TOKEN_INVALID"}


def test_strangers_cannot_use_up_the_calls_of_a_tokens_maker(port, alice):
    secret = secret_of("one port", alice, "hers")
    login, done = [("authorization", f"Bearer {secret}")], threading.Event()
    connect = port.on_socket(secret).channel.stream_stream(path_of("Connect"))
    calls = [connect(iter(done.wait, True), metadata=login) for _ in range(520)]
    try:
        wait_until(lambda: reason(port, secret) == "QUOTA_EXCEEDED", "the limit")
        assert alice.call("GetSession", session="hers").code == "OK"
    finally:
        done.set()
        for call in calls:
            call.cancel()


def test_publishing_replaces_the_earlier_token_and_is_on_record(port, alice):
    name = alice.create()
    alice.ctl("pause", name)

    def publishings():
        page = parsed(port.operator.call("ListDaemonEvents"), "ListDaemonEventsResponse")
        events = "\n".join(event.detail for event in page.events if event.caller == "alice")
        return re.findall(rf"(port \d+|every port) of {name} ", events)

    def connect(number):
        return reason(port, secret, "Connect", start={"session": name, "port": number})

    secret = scoped(alice, name, 600, published=True, port=80)
    assert secret == f"snapvm_public_{alice.ctl_json('show', name)['id']}"
    scoped(alice, name, 700, published=True, port=80)
    scoped(alice, name, 600, published=True, port=81)
    assert (connect(80), connect(81)) == ("NOT_PERMITTED", "SESSION_PAUSED")
    scoped(alice, name, 7200, published=True, port=81)
    assert publishings() == ["port 80", "port 81", "port 81"]
    scoped(alice, name, 1, published=True, port=81)
    wait_until(lambda: connect(81) == "TOKEN_INVALID", "it to expire")


def test_they_outlive_a_crash_but_not_the_key_or_the_operators_secret(new_daemon, tmp_path):
    port = Port(new_daemon, tmp_path)
    daemon = port.daemon
    makers = [port.caller("ci"), port.on_socket(None), port.operator]
    sessions = [maker.create() for maker in makers]
    secrets = [
        [secret_of(kind, maker, session) for kind in ("guest", "read", "published")]
        for maker, session in zip(makers, sessions, strict=True)
    ]

    def in_force():
        return [{reason(port, secret) == "" for secret in each} for each in secrets]

    daemon.kill()
    daemon.start()
    assert in_force() == [{True}, {True}, {True}]
    assert scoped(port.on_socket(None), sessions[1], guest=True) == secrets[1][0]
    daemon.ctl("fsck")
    (tmp_path / "token").write_text("another-operator-secret")
    daemon.restart()
    assert in_force() == [{True}, {True}, {False}]
    (daemon.home / "secrets.key").unlink()
    daemon.restart()
    assert in_force() == [{False}, {False}, {False}]
