"""snapvm.v1 through the gateway, in Connect's JSON."""

import base64
import json
import struct
import time

import pytest

from api import _schema
from gateway.rig import Gateway, new_key
from harness import wait_until

UNARY = {"Content-Type": "application/json"}
STREAM = {"Content-Type": "application/connect+json"}


@pytest.fixture(scope="module")
def daemon(new_module_daemon):
    return new_module_daemon("--lease-grace", "1s")


@pytest.fixture(scope="module")
def gateway(daemon):
    with Gateway(daemon, new_key(daemon, "root", "--role", "admin")) as running:
        yield running


def envelope(message):
    return struct.pack(">BI", 0, len(message)) + message


def next_message(response):
    _, length = struct.unpack(">BI", response.read(5))
    return json.loads(response.read(length))


def unary(gateway, method, body, headers=None, key=None):
    return gateway.request("POST", f"/snapvm.v1.{method}", body, UNARY | (headers or {}), key)


def open_stream(gateway, method, request, headers=None, key=None):
    connection = gateway.connect()
    login = {"Authorization": f"Bearer {key or gateway.key}"} if key != "" else {}
    body = envelope(request if isinstance(request, bytes) else json.dumps(request).encode())
    connection.request("POST", f"/snapvm.v1.{method}", body, STREAM | login | (headers or {}))
    return connection, connection.getresponse()


def stream(gateway, method, request, headers=None, key=None):
    """The messages, of which the last says how the call ended."""
    connection, response = open_stream(gateway, method, request, headers, key)
    assert response.status == 200
    body, messages = response.read(), []
    connection.close()
    while body:
        end = 5 + struct.unpack(">I", body[1:5])[0]
        messages.append(json.loads(body[5:end]))
        body = body[end:]
    return messages


def shell(session, script):
    argv = [base64.b64encode(word.encode()).decode() for word in ("sh", "-c", script)]
    return {"session": session, "spec": {"argv": argv}}


def test_every_method_is_routed_and_needs_a_token(daemon, gateway):
    def error_of(name, method, body, key=None):
        if method.client_streaming or method.server_streaming:
            end = stream(gateway, name, body, key=key)[-1]
            return end["error"] | {"reason": end["metadata"]["snapvm-reason"][0]}
        reply = unary(gateway, name, body, key=key)
        return reply.json() | {"reason": reply.headers["snapvm-reason"]}

    methods = _schema()[1].values()
    assert len(methods) > 80
    for service, method in methods:
        name = f"{service.removeprefix('snapvm.v1.')}/{method.name}"
        for key in ("", "snapvm_" + "0" * 64):
            error = error_of(name, method, b"{}", key)
            assert (error["code"], error["reason"]) == ("unauthenticated", "TOKEN_INVALID"), name
        error = error_of(name, method, b'{"noSuch": 1}')
        if method.client_streaming:
            assert error["code"] == "unimplemented", name
            assert f"{method.name} takes a stream of requests" in error["message"]
        else:
            assert error["message"] == f"'noSuch' is no field of {method.input_type[1:]}"


def test_every_method_reaches_the_daemon_as_the_caller(daemon, gateway):
    # A token for one port may call next to nothing, so this changes nothing.
    name = daemon.create()
    scope = {"scope": {"session": name, "port": 80}}
    key = unary(gateway, "TokenService/CreateScopedToken", scope).json()["secret"]
    for service, method in _schema()[1].values():
        path = f"{service.removeprefix('snapvm.v1.')}/{method.name}"
        if method.client_streaming or method.name == "GetCaller":
            continue
        if method.server_streaming:
            error = stream(gateway, path, {}, key=key)[-1]["error"]
        else:
            error = unary(gateway, path, {}, key=key).json()
        assert error["code"] == "permission_denied", (path, error)
    daemon.ctl("rm", name)


def test_an_answer_is_what_snapctl_prints(daemon, gateway, session):
    reply = unary(gateway, "SessionService/GetSession", {"session": session})
    assert (reply.status, reply.headers["Content-Type"]) == (200, "application/json")
    assert reply.json() == daemon.ctl_json("show", session)


def test_fields_go_by_either_name(daemon, gateway, session):
    daemon.sh(session, "true")
    for name in ("pageSize", "page_size"):
        page = unary(gateway, "SessionService/ListSteps", {"session": session, name: 1}).json()
        assert len(page["steps"]) == 1 and page["nextPageToken"]


def test_the_daemon_judges_the_caller(daemon, gateway, session):
    key = new_key(daemon, "stranger")
    reply = unary(gateway, "SessionService/GetSession", {"session": session}, key=key)
    assert (reply.status, reply.json()["code"]) == (404, "not_found")
    assert reply.headers["snapvm-reason"] == "SESSION_NOT_FOUND"
    assert unary(gateway, "TokenService/ListTokens", {}, key=key).status == 403


def test_output_arrives_while_the_command_runs(daemon, gateway, session):
    request = shell(session, "echo first; await /go; seq 100000; exit 3")
    connection, response = open_stream(gateway, "CommandService/Exec", request)
    assert "started" in next_message(response)
    assert base64.b64decode(next_message(response)["output"]["data"]) == b"first\n"
    daemon.sh(session, "touch /go")
    rest = b""
    while "output" in (message := next_message(response)):
        rest += base64.b64decode(message["output"]["data"])
    assert rest.split() == [b"%d" % number for number in range(1, 100_001)]
    assert message["ended"]["command"]["exit"]["status"] == 3
    assert next_message(response) == {}
    connection.close()


def test_a_timeout_ends_either_kind_of_call(gateway, session):
    limit = {"Connect-Timeout-Ms": "300"}
    began = time.monotonic()
    wait = {"session": session, "afterSequence": "1000", "wait": "50s"}
    error = unary(gateway, "SessionService/ListEvents", wait, limit).json()
    end = stream(gateway, "CommandService/Exec", shell(session, "await /never"), limit)[-1]
    assert 0.6 <= time.monotonic() - began < 30
    assert error["code"] == end["error"]["code"] == "deadline_exceeded"
    assert "Connect-Timeout-Ms of 300" in error["message"]


def test_hanging_up_cancels_the_call(daemon, gateway):
    lease = "tab"
    connection, response = open_stream(gateway, "LeaseService/HoldLease", {"leaseId": lease})
    assert next_message(response) == {}
    request = {"image": "busybox", "machine": {"memoryBytes": 256 << 20}, "leaseId": lease}
    name = unary(gateway, "SessionService/CreateSession", request).json()["name"]
    assert name in daemon.sessions()
    response.close()
    connection.close()
    wait_until(lambda: name not in daemon.sessions(), "the end of the lease")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"machine": {"cpu": 2}}', "'machine.cpu' is no field of snapvm.v1.Machine"),
        (b'{"\\u001b[2J": 1}', "'\\x1b[2J' is no field"),
        (b"[]", "the request must be an object"),
        (b"{image: 'busybox'}", "malformed at byte"),
        (b'{"image": "\xff"}', "malformed at byte"),
        (b'{"image": 1e999}', "malformed at byte"),
        (b'{"image": ["a"]}', "'image' must be a single value"),
        (b'{"image": 7}', "image"),
        (b'{"requestId": "a", "request_id": "b"}', "also given as requestId"),
        (b'{"labels": {"a": null}}', "'labels[]' must be a single value"),
        (b'{"labels": [{"key": "a"}]}', "'labels' must be an object"),
        (b'{"machine": {"cpus": -1}}', "cpus"),
        (b'{"machine": {"cpus": 1.5}}', "cpus"),
        (b'{"machine": {"cpus": 4294967297}}', "cpus"),
        (b'{"settings": {"ttl": {"seconds": 1}}}', "'settings.ttl' must be a string"),
        (b'{"settings": {"ttl": "1h"}}', "ttl"),
        (b'{"settings": {"ttl": "99999999999999999999s"}}', "ttl"),
        (b'{"settings": {"snapshotMode": "SOMETIMES"}}', "SOMETIMES"),
        (b'{"settings": {"environment": "QT0x"}}', "must be an array"),
        (b'{"settings": {"environment": [["QT0x"]]}}', "must be a single value"),
        (b'{"settings": {"environment": ["A=1!"]}}', "environment"),
        pytest.param(b'{"policy":' * 100_000, "nested past 64 levels", id="deep"),
        pytest.param(b"[" + b"0," * 1_000_000 + b"0]", "more than 200000 values", id="wide"),
        pytest.param(b'{"machine": {"cpus": "%s"}}' % (b"9" * 3_000_000), "cpus", id="long"),
    ],
)
def test_bad_json_is_refused_with_its_cause(gateway, body, cause):
    reply = unary(gateway, "SessionService/CreateSession", body)
    assert (reply.status, reply.headers["snapvm-reason"]) == (400, "INVALID_REQUEST")
    assert cause in reply.json()["message"] and len(reply.body) < 1000


def test_a_request_past_the_daemons_limit_is_refused(gateway):
    reply = unary(gateway, "SessionService/GetSession", {"session": "a" * (5 << 20)})
    assert reply.headers["snapvm-reason"] == "LIMIT_EXCEEDED"


def test_a_wrong_method_says_what_is_wrong(gateway):
    reply = unary(gateway, "SessionService/Frobnicate", {})
    assert (reply.status, reply.json()["code"]) == (501, "unimplemented")
    assert "stream of requests" in unary(gateway, "FileService/WriteFile", {}).json()["message"]
    assert unary(gateway, "CommandService/Exec", {}).status == 415
    reply = gateway.request("GET", "/snapvm.v1.SessionService/ListSessions")
    assert (reply.status, reply.headers["Allow"]) == (405, "POST")
