"""E2B's commands and files: what the SDK for JavaScript does not send, and bad requests."""

import base64
import gzip
import hashlib
import os
from urllib.parse import urlencode

import pytest

from gateway.envd import Envd, envelope, logged_steps, messages_of
from gateway.rig import Gateway, new_key
from harness import wait_until

FORM = {"Content-Type": "multipart/form-data; boundary=B"}
PART = b'--B\r\nContent-Disposition: form-data; name="file"; filename="%s"\r\n\r\n%s\r\n'


@pytest.fixture(scope="module")
def gateway(daemon):
    with Gateway(daemon, new_key(daemon, "agent")) as started:
        yield started


@pytest.fixture(scope="module")
def envd(gateway):
    return Envd(gateway, "busybox")


def test_health_wakes_nothing_and_a_command_does(daemon, gateway):
    assert gateway.request("GET", "/health", key="").status == 204
    envd = Envd(gateway, "busybox", autoPause=True, autoResume={"enabled": True})
    assert envd.request("GET", "/health").status == 204
    gateway.request("POST", f"/sandboxes/{envd.id}/pause")
    assert envd.request("GET", "/health").status == 502
    assert daemon.ctl_json("show", envd.id)["pauseReason"] == "STANDBY"
    assert envd.run("echo awake") == b"awake\n"
    assert envd.request("GET", "/health").status == 204


def test_a_token_opens_only_its_own_sandbox(gateway, envd):
    other = Envd(gateway, "busybox")
    other.headers["E2b-Sandbox-Id"] = envd.id
    assert other.write("/stolen", b"x").status in (403, 502)
    other.headers["X-Access-Token"] = "snapvm_" + "0" * 64
    assert other.write("/stolen", b"x").status == other.process("List").status == 401
    assert envd.read("/stolen").status == 404


def test_a_signed_url_never_names_another_file_than_a_call_would(daemon, gateway):
    envd = Envd(gateway, "busybox")
    envd.write("/work/f", b"content")
    daemon.ctl("label", envd.id, "e2b.directory=/work")
    assert envd.filesystem("ListDir").json()["entries"][0]["path"] == "/work/f"

    def download(path, headers=None):
        digest = hashlib.sha256(f"{path}:read::{envd.headers['X-Access-Token']}".encode()).digest()
        signature = "v1_" + base64.b64encode(digest).decode().rstrip("=")
        query = urlencode({"path": path, "signature": signature})
        return gateway.request("GET", f"/files?{query}", headers=headers, key="")

    assert download("/work/f").body == b"content"
    assert "needs an absolute path" in download("f").json()["message"]
    assert download("/work/f", {"E2b-Sandbox-Id": "0" * 32}).status == 401


def test_a_silent_stream_has_keepalives_until_its_timeout(envd):
    pid, started = envd.start("sleep 100", {"Keepalive-Ping-Interval": "1"})
    followed = envd.follow(pid, {"Connect-Timeout-Ms": "200"})
    assert list(followed)[-1]["error"]["code"] == "deadline_exceeded"
    assert next(started) == {"event": {"keepalive": {}}}
    assert envd.process("SendSignal", process={"pid": pid}, signal=15).status == 200
    end = list(started)[-2]["event"]["end"]
    assert (end["exitCode"], end["exited"], end["error"]) == (-1, False, "signal: terminated")


def test_a_timeout_kills_a_command(envd):
    _, messages = envd.start("sleep 100", {"Connect-Timeout-Ms": "100"})
    assert list(messages)[-1]["error"]["code"] == "deadline_exceeded"
    assert envd.process("List").json() == {"processes": []}


def test_a_stream_of_input_ends_at_its_timeout(envd):
    pid, output = envd.start("cat")
    connection = envd.gateway.connect()
    connection.putrequest("POST", "/process.Process/StreamInput")
    fields = {"Content-Type": "application/connect+json", "Connect-Timeout-Ms": "500"}
    for name, value in (envd.headers | fields | {"Content-Length": "9999"}).items():
        connection.putheader(name, value)
    data = {"input": {"stdin": base64.b64encode(b"x").decode()}}
    sent = [{"start": {"process": {"pid": pid}}}, {"keepalive": {}}, {"data": data}]
    connection.endheaders(b"".join(map(envelope, sent)))
    assert next(messages_of(connection.getresponse()))["error"]["code"] == "deadline_exceeded"
    assert next(output)["event"]["data"] == {"stdout": data["input"]["stdin"]}
    assert envd.process("CloseStdin", process={"pid": pid}).status == 200
    assert list(output)[-2]["event"]["end"]["exitCode"] == 0


@pytest.mark.parametrize(
    ("path", "message", "status", "cause"),
    [
        ("process.Process/SendInput", {}, 400, "process.pid is missing"),
        ("process.Process/SendInput", {"process": {"pid": "x"}}, 400, "process.pid"),
        ("process.Process/SendSignal", {"process": {"tag": "a"}}, 501, "tags"),
        ("process.Process/Update", {"pty": {"size": {"cols": 1 << 16}}}, 400, "pty.size.cols"),
        ("filesystem.Filesystem/Stat", {"path": 1}, 400, "path"),
        ("filesystem.Filesystem/Stat", {"path": "a" * 5000}, 400, "4095 bytes"),
        ("filesystem.Filesystem/Stat", {"path": "/a\0"}, 400, "NUL"),
        ("filesystem.Filesystem/ListDir", {"path": "/", "depth": -1}, 400, "depth"),
        ("filesystem.Filesystem/Move", {"source": "/a"}, 400, "destination is empty"),
        ("files/compose", {}, 501, "/files/compose"),
    ],
)
def test_a_bad_request_is_told_why(envd, path, message, status, cause):
    reply = envd.request("POST", f"/{path}", message)
    assert (reply.status, cause in reply.json()["message"]) == (status, True), reply.body


def test_ranges_and_gzip(envd):
    content = os.urandom(600_000)
    assert envd.write("/f", gzip.compress(content), {"Content-Encoding": "gzip"}).status == 200
    assert envd.read("/f", {"Accept-Encoding": "gzip, deflate"}).body == content
    assert gzip.decompress(envd.read("/f", {"Accept-Encoding": "gzip"}).body) == content
    part = envd.read("/f", {"Range": "bytes=100-"})
    assert (part.status, part.body) == (206, content[100:])
    assert part.headers["Content-Range"] == "bytes 100-599999/600000"
    assert envd.read("/f", {"Range": "bytes=600000-"}).status == 416
    assert envd.read("/f", {"Range": "bytes=0-1", "If-Range": '"old"'}).body == content


@pytest.mark.parametrize(
    ("body", "headers", "cause"),
    [
        (gzip.compress(b"new")[:-3], {"Content-Encoding": "gzip"}, "cut short"),
        (b"new", {"Content-Encoding": "br"}, "'br'"),
        (b"new", {"Content-Type": "text/plain"}, "'text/plain'"),
        (PART % (b"x", b"new"), FORM, "before its last boundary"),
        (b"--B--", FORM, "no part named 'file'"),
        (b"--B\r\n\r\n\r\n" * 10_001 + b"--B--", FORM, "at most 10000 parts"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_upload_leaves_the_old_content(envd, body, headers, cause):
    envd.write("/kept", b"old")
    reply = envd.write("/kept", body, headers)
    assert (reply.status, cause in reply.json()["message"]) == (400, True), reply.body
    assert envd.read("/kept").body == b"old"


def test_an_upload_whose_client_leaves_writes_nothing(daemon, envd):
    def broken():
        yield b"part"
        wait_until(lambda: "/left" in daemon.ctl("log", envd.id).text, "the step")
        raise InterruptedError

    with pytest.raises(InterruptedError):
        envd.write("/left", broken())
    wait_until(lambda: logged_steps(daemon, envd.id)[-1]["summary"] == "/left", "its end")
    assert envd.read("/left").status == 404
