"""E2B's template builds, on real guests."""

import io
import tarfile
from urllib.parse import urlsplit

import pytest

from gateway.rig import Gateway, new_key
from gateway.templates import finish, messages, start_build, status_of
from harness import wait_until

HASH = "ab" * 32


@pytest.fixture(scope="module")
def gateway(daemon):
    with Gateway(daemon, new_key(daemon, "agent")) as gateway:
        yield gateway


def run(script):
    return {"type": "RUN", "args": [script]}


def builds_left(daemon):
    return [
        session
        for kind in ("record", "steps")
        for session in daemon.ctl("ls", "-q", "--selector", f"e2b.build={kind}").text.split()
    ]


def test_the_sdk(daemon, gateway):
    daemon.ctl("image", "cp", "busybox", "base")
    gateway.run_tests("templates.test.mjs")
    daemon.ctl("image", "rm", "base")
    assert builds_left(daemon) == []


def test_a_build_goes_on_after_a_restart_and_nothing_runs_or_is_logged_twice(daemon, gateway):
    wait = "echo ran >> count; echo before; until [ -e /go ]; do sleep 0.1; done; echo after"
    build = start_build(gateway, "restarted", steps=[run(wait), run("cat count")])
    wait_until(lambda: any(line.endswith(": before") for line in messages(gateway, build)))
    gateway.kill()
    (worker,) = daemon.ctl("ls", "-q", "--selector", "e2b.build=steps").text.split()
    daemon.sh(worker, "touch /go")
    gateway.start()
    assert finish(gateway, build)["status"] == "ready"
    printed = [line.split("]: ")[1] for line in messages(gateway, build) if "[stdout]" in line]
    assert printed == ["before", "after", "ran"]
    assert builds_left(daemon) == []


def test_a_build_goes_on_after_the_daemons_restart(daemon, gateway):
    build = start_build(gateway, "patient", steps=[run("echo begun; sleep 3; echo ended")])
    wait_until(lambda: any(line.endswith(": begun") for line in messages(gateway, build)))
    daemon.restart()
    wait_until(lambda: gateway.request("GET", f"{build}/status").status == 200)
    assert finish(gateway, build)["status"] == "ready"
    assert sum(line.endswith(": ended") for line in messages(gateway, build)) == 1


def test_a_long_log_is_read_from_any_offset(gateway):
    build = start_build(gateway, "talkative", steps=[run("seq 3000")])
    assert finish(gateway, build)["status"] == "ready"
    lines = messages(gateway, build)
    assert [line.split()[-1] for line in lines[3:3003]] == [str(n) for n in range(1, 3001)]
    page = status_of(gateway, build, "?logsOffset=1234&limit=7")["logEntries"]
    assert [entry["message"] for entry in page] == lines[1234:1241]
    assert status_of(gateway, build, "?level=warn")["logEntries"] == []
    last = gateway.request("GET", f"{build}/logs?direction=backward&limit=2").json()["logs"]
    assert [entry["message"] for entry in last] == lines[:-3:-1]


def test_an_upload_link_writes_one_file_and_is_no_key(gateway):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(tarfile.TarInfo("file"))
    ask = f"/templates/linked/files/{HASH}"
    link = gateway.request("GET", ask).json()
    url = urlsplit(link["url"])
    secret = url.query.removeprefix("signature=")
    assert not link["present"] and gateway.key not in link["url"]
    for wrong in ("", f"signature={gateway.key}", url.query[:-4] + "AAAA"):
        assert gateway.request("PUT", f"{url.path}?{wrong}", b"x", key="").status == 401
    assert gateway.request("GET", "/templates", key=secret).status == 403

    steps = [{"type": "COPY", "args": ["file", "/"], "filesHash": HASH}]
    failed = finish(gateway, start_build(gateway, "linked", steps=steps))
    assert "were not uploaded" in failed["reason"]["message"]
    put = gateway.request("PUT", f"{url.path}?{url.query}", archive.getvalue(), key="")
    assert put.status == 200 and gateway.request("GET", ask).json()["present"]
    assert finish(gateway, start_build(gateway, "linked", steps=steps))["status"] == "ready"


def test_tokens_share_no_template_build_upload_or_step(daemon, gateway):
    other, admin = new_key(daemon, "other"), new_key(daemon, "boss", "--role", "admin")
    plan = {"steps": [{"type": "ENV", "args": ["KEY", "hunter2"]}, run("true")]}
    build = start_build(gateway, "private", **plan)
    assert finish(gateway, build)["status"] == "ready"
    for path in ("/templates/aliases/private", "/templates/agent%2Fprivate", f"{build}/status"):
        assert gateway.request("GET", path).status == 200
        assert gateway.request("GET", path, key=other).status == 404
    assert gateway.request("DELETE", "/templates/private", key=other).status == 404
    assert gateway.request("DELETE", "/templates/busybox", key=other).status == 403

    # An admin sees every session, and still takes nothing from them.
    with Gateway(daemon, admin) as boss:
        assert boss.request("GET", f"{build}/status").status == 404
        assert boss.request("POST", "/v3/templates", {"name": "busybox"}).status == 409
        shared = start_build(boss, "bosses", **plan, startCmd="true", readyCmd="true")
        assert finish(boss, shared)["status"] == "ready"
        assert not any(line.startswith("CACHED") for line in messages(boss, shared))
    listed = gateway.request("GET", "/v2/templates", key=other).json()
    assert [template["templateID"] for template in listed] == ["busybox"]
    assert gateway.request("POST", "/sandboxes", {"templateID": "bosses"}, key=other).status == 403
    described = gateway.request(
        "POST", "/snapvm.v1.ImageService/GetImage", {"name": "bosses"}, key=other
    )
    assert described.status == 200 and b"hunter2" not in described.body
    assert "config" not in described.json()


def test_deleting_a_template_removes_its_tags_and_cancels_its_build(daemon, gateway):
    done = start_build(gateway, "doomed", tags=["default", "v1"])
    assert finish(gateway, done)["status"] == "ready"
    template = gateway.request("GET", "/templates/doomed").json()
    assert (template["memoryMB"], template["public"]) == (256, False)
    assert [build["buildID"] for build in template["builds"]] == [done.split("/")[-1]]

    build = start_build(gateway, "doomed", steps=[run("echo begun; sleep 1000")])
    wait_until(lambda: any(line.endswith(": begun") for line in messages(gateway, build)))
    assert gateway.request("DELETE", "/templates/doomed").status == 204
    assert "cancelled" in status_of(gateway, build)["reason"]["message"]
    assert builds_left(daemon) == [] and "doomed" not in daemon.ctl("image", "ls").text
    assert gateway.request("DELETE", "/templates/doomed").status == 404


def test_a_template_outlives_the_sessions_that_built_it(daemon, gateway):
    name = "long-" * 15
    assert finish(gateway, start_build(gateway, name, steps=[run("true")]))["status"] == "ready"
    daemon.ctl("purge", *daemon.ctl("ls", "-q", "--removed").text.split())
    tagged = gateway.request("POST", "/templates/tags", {"target": name, "tags": ["v1"]})
    assert tagged.status == 201, tagged.body
    again = start_build(gateway, "again", fromImage="", fromTemplate=f"{name}:v1")
    assert finish(gateway, again)["status"] == "ready"
