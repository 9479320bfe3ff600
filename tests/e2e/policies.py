"""What the tests of policies, approvals and tools share."""

import json
import subprocess
from typing import Any

from harness import Argument, Daemon, wait_until

# Asks before `touch` runs, and before /held is written.
HELD = 'commands.ask = ["touch *"]\nwrites.ask = ["/held"]\n'


def token(daemon: Daemon, name: str, *flags: Argument) -> dict[str, str]:
    """Makes a token, and returns the environment in which snapctl calls with it."""
    return {"SNAPVM_TOKEN": daemon.ctl_json("token", "create", name, *flags)["secret"]}


def set_policy(daemon: Daemon, session: str, toml: str) -> None:
    daemon.ctl("policy", "set", session, "-", input=toml.encode())


def events(daemon: Daemon, session: str, kind: str) -> list[dict[str, Any]]:
    lines = daemon.ctl("--json", "log", session).stdout.splitlines()
    return [event for event in map(json.loads, lines) if event["kind"] == kind]


def pending(daemon: Daemon, **options: Any) -> list[dict[str, Any]]:
    return list(daemon.ctl_json("approvals", **options).get("approvals", []))


def await_requests(daemon: Daemon, count: int = 1) -> list[dict[str, Any]]:
    """Returns the requests that wait, once there are this many."""

    def waiting() -> list[dict[str, Any]]:
        # Those of an earlier test's session are withdrawn a moment after its removal.
        live = {session["id"] for session in daemon.ctl_json("ls").get("sessions", [])}
        return [request for request in pending(daemon) if request["sessionId"] in live]

    wait_until(lambda: len(waiting()) == count, f"{count} requests")
    return waiting()


def outcomes(daemon: Daemon, session: str) -> list[str]:
    return [event["approval"]["state"] for event in events(daemon, session, "APPROVAL_ENDED")]


def touch(
    daemon: Daemon, session: str, path: str = "/made", **options: Any
) -> subprocess.Popen[bytes]:
    return daemon.popen("exec", session, "--", "touch", path, **options)


def exists(daemon: Daemon, session: str, path: str = "/made") -> bool:
    result = daemon.ctl("exec", session, "--", "test", "-e", path, status=None)
    assert result.status in (0, 1), result
    return result.status == 0
