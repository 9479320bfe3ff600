"""What the tests of the command line share."""

import re
import subprocess

from harness import Argument, Daemon, Result


def error_line(result: Result) -> str:
    assert result.stdout == b""
    assert re.fullmatch(rb"snapctl: [^\n]+\n", result.stderr), result.stderr
    return result.stderr.decode()


def fields(result: Result) -> dict[str, str]:
    """The first two columns of a table without headings."""
    rows = (re.split(r"  +", line.strip()) for line in result.text.splitlines() if line)
    return {row[0]: row[1] for row in rows}


def running(daemon: Daemon, session: str) -> list[str]:
    commands = daemon.ctl_json("ps", session)["commands"]
    return [command["id"] for command in commands if command["state"] == "RUNNING"]


def start(daemon: Daemon, session: str, script: str, *flags: Argument) -> subprocess.Popen[bytes]:
    """Runs a script, up to the line "ready" that it prints."""
    client = daemon.popen("exec", session, *flags, "--", "sh", "-c", script)
    assert client.stdout is not None and client.stdout.readline() == b"ready\n"
    return client
