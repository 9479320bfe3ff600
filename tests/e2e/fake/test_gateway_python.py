"""What E2B's Python SDK sends and demands, where the one for JavaScript does not."""

from datetime import datetime, timedelta, timezone
from urllib.parse import urlencode

import pytest

from gateway.envd import Envd, envelope, messages_of, output_in
from gateway.rig import Gateway, new_key

# Its models raise if one of these is missing.
IDENTITY = {"templateID": str, "sandboxID": str, "clientID": str, "envdVersion": str}
LISTED = IDENTITY | {"startedAt": str, "endAt": str, "state": str}
LISTED |= {"cpuCount": int, "memoryMB": int, "diskSizeMB": int}


@pytest.fixture(scope="module")
def gateway(daemon):
    with Gateway(daemon, new_key(daemon, "agent")) as started:
        yield started


def check_members(answer, types):
    assert {name: type(answer.get(name)) for name in types} == types


def test_answers_have_the_members_that_its_models_need(gateway):
    def call(method, path, status, body=None):
        reply = gateway.request(method, path, body)
        assert reply.status == status, reply.body
        return reply.json()

    # It sends its defaults, where JavaScript leaves them out.
    defaults = {"autoPause": False, "secure": True, "allow_internet_access": True, "mcp": None}
    body = {"templateID": "busybox", "timeout": 86400, "metadata": {}, "envVars": {}, **defaults}
    created = call("POST", "/sandboxes", 201, body)
    path = f"/sandboxes/{created['sandboxID']}"
    connected = call("POST", f"{path}/connect", 200, {"timeout": 300})
    [fork] = call("POST", f"{path}/fork", 201, {})
    for access in (created, connected, fork["sandbox"]):
        check_members(access, IDENTITY | {"envdAccessToken": str, "domain": str})

    detail = call("GET", path, 200)
    check_members(detail, LISTED | {"network": dict, "volumeMounts": list})
    check_members(detail["lifecycle"], {"autoResume": bool, "onTimeout": str})
    started, end = (datetime.fromisoformat(detail[name]) for name in ("startedAt", "endAt"))
    assert abs(end - started - timedelta(days=1)) < timedelta(minutes=1)

    # Its times are in the local zone, with microseconds.
    local = started.astimezone(timezone(timedelta(hours=5, minutes=30))).isoformat()
    query = urlencode({"startedAfter": local, "limit": 1000, "order": "asc"})
    first, _ = call("GET", f"/v2/sandboxes?{query}", 200)
    assert first["sandboxID"] == created["sandboxID"]
    check_members(first, LISTED)

    check_members(call("POST", f"{path}/snapshots", 201, {}), {"snapshotID": str, "names": list})
    check_members(call("GET", "/sandboxes/gone", 404), {"code": int, "message": str})


def test_a_sandboxs_token_is_enough_to_name_it(gateway):
    envd, other = Envd(gateway, "busybox"), Envd(gateway, "busybox")
    headers = envd.headers
    envd.headers = {"X-Access-Token": headers["X-Access-Token"]}
    assert envd.run("echo content > /mine") == b""
    assert envd.read("/mine").body == b"content\n"
    assert envd.request("GET", "/files?path=/mine", None, headers).status == 200
    assert other.read("/mine").status == 404

    assert envd.request("GET", "/health").status == 204
    gateway.request("DELETE", f"/sandboxes/{envd.id}")
    assert envd.request("GET", "/health").status == envd.read("/mine").status == 502
    assert "names no sandbox" in gateway.request("GET", "/files?path=/mine").json()["message"]


def test_a_command_knows_its_sandbox_also_in_a_fork(gateway):
    script = "echo $E2B_SANDBOX $E2B_TEMPLATE_ID $E2B_SANDBOX_ID"
    envd = Envd(gateway, "busybox")
    assert envd.run(script).decode() == f"true busybox {envd.id}\n"

    fork = gateway.request("POST", f"/sandboxes/{envd.id}/fork").json()[0]["sandbox"]
    envd.headers = {"X-Access-Token": fork["envdAccessToken"]}
    process = {"cmd": "sh", "args": ["-c", script], "envs": {"E2B_SANDBOX": "own"}}
    headers = {"Content-Type": "application/connect+json", "Connect-Content-Encoding": "identity"}
    answer = envd.open("POST", "/process.Process/Start", envelope({"process": process}), headers)
    assert output_in(messages_of(answer)).decode() == f"own busybox {fork['sandboxID']}\n"
