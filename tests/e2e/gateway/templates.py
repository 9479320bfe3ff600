"""Template builds by plain HTTP. A build is named by its path."""

from collections.abc import Sequence
from typing import Any

from gateway.rig import Gateway
from harness import IMAGE_BUILD_TIMEOUT_SECONDS, wait_until


def start_build(gateway: Gateway, name: str, tags: Sequence[str] = (), **plan: Any) -> str:
    request = {"name": name, "tags": list(tags), "cpuCount": 1, "memoryMB": 256}
    made = gateway.request("POST", "/v3/templates", request)
    assert made.status == 202, made.body
    build = "/templates/{templateID}/builds/{buildID}".format(**made.json())
    started = gateway.request("POST", f"/v2{build}", {"fromImage": "busybox"} | plan)
    assert started.status == 202, started.body
    return build


def status_of(gateway: Gateway, build: str, query: str = "") -> Any:
    reply = gateway.request("GET", f"{build}/status{query}")
    assert reply.status == 200, reply.body
    return reply.json()


def finish(gateway: Gateway, build: str) -> Any:
    """Waits for the build's end, and returns its status."""
    wait_until(
        lambda: str(status_of(gateway, build, "?limit=0")["status"]) != "building",
        "the build's end",
        IMAGE_BUILD_TIMEOUT_SECONDS,
    )
    return status_of(gateway, build)


def messages(gateway: Gateway, build: str) -> list[str]:
    lines: list[str] = []
    while page := status_of(gateway, build, f"?logsOffset={len(lines)}")["logEntries"]:
        lines += [entry["message"] for entry in page]
    return lines
