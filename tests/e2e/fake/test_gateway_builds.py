"""The sessions in which a template's build is kept."""

import json

from gateway.rig import Gateway, new_key


def post(gateway, path, body, key=None):
    reply = gateway.request("POST", path, body, key=key)
    assert reply.status < 300, reply.body
    return reply.json()


def test_a_build_is_never_kept_on_another_tokens_image(new_daemon):
    daemon = new_daemon()
    keys = {"boss": new_key(daemon, "boss", "--role", "admin"), "ci": new_key(daemon, "ci")}
    with Gateway(daemon, "") as gateway:
        sandbox = post(gateway, "/sandboxes", {"templateID": "busybox"}, keys["ci"])["sandboxID"]
        post(gateway, f"/sandboxes/{sandbox}/snapshots", {"name": "of-ci"}, keys["ci"])
        daemon.ctl("image", "rm", "busybox")
        build = post(gateway, "/v3/templates", {"name": "web"}, keys["ci"])["buildID"]
        assert daemon.ctl_json("show", build.replace("-", ""))["image"] == "ci/of-ci"

        # That guest could alter the archives of an admin's builds.
        refused = gateway.request("POST", "/v3/templates", {"name": "web"}, key=keys["boss"])
        assert b"needs some image" in refused.body


def test_a_log_that_its_owner_has_blown_up_is_not_read_into_memory(daemon):
    with Gateway(daemon, new_key(daemon, "forger")) as gateway:
        build = post(gateway, "/v3/templates", {"name": "web"})["buildID"]
        entry = {"level": "info", "text": "x" * 250_000}
        progress = json.dumps({"logEntries": 80, "logPieces": 80})
        for offset in range(-1, 80):
            labels = {"e2b.log": json.dumps({"entries": [entry]}), "e2b.log-offset": str(offset)}
            update = {
                "session": build.replace("-", ""),
                "labels": labels,
                "setSessionLabels": {"e2b.progress": progress},
            }
            post(gateway, "/snapvm.v1.SessionService/UpdateSession", update)
        logs = gateway.request("GET", f"/templates/web/builds/{build}/logs")
        assert (logs.status, b"has been changed" in logs.body) == (500, True)
