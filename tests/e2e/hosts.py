"""Two daemons that share a place in a bucket, each over a wire of its own."""

import contextlib
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

from buckets import Minio, Wire, add_remote
from harness import Argument, Daemon, wait_until

FLAGS = ("--remote-timeout", "3s", "--push-interval", "1s")


class Hosts(contextlib.ExitStack):
    """`a` is called alpha, and has the image "busybox". `b` is beta, with no image and another key.

    Both know the place as the encrypted remote "team".
    """

    def __init__(
        self, new_daemon: Callable[..., Daemon], server: Minio, directory: Path, *flags: Argument
    ) -> None:
        super().__init__()
        self.server = server
        self.prefix = secrets.token_hex(4)
        self.key_file = directory / "team.key"
        self.key_file.write_text(secrets.token_hex(32) + "\n")
        self.wire_a = self.enter_context(Wire(server))
        self.wire_b = self.enter_context(Wire(server))
        self.a = new_daemon(*FLAGS, "--host-name", "alpha", *flags)
        self.b = new_daemon(*FLAGS, "--host-name", "beta", image=None)
        for daemon, wire in ((self.a, self.wire_a), (self.b, self.wire_b)):
            add_remote(daemon, wire.url(self.prefix), "--key-file", self.key_file)

    def files(self, directory: str) -> list[str]:
        return self.server.files(f"{self.prefix}/{directory}")


def error_of(daemon: Daemon, *args: Argument, status: int = 1) -> str:
    """The one line with which snapctl fails."""
    (line,) = daemon.ctl(*args, status=status).stderr.decode().splitlines()
    return line


def refusal_to_add(
    daemon: Daemon, url: str, *flags: Argument, status: int = 1, **options: Any
) -> str:
    return add_remote(daemon, url, *flags, status=status, **options).stderr.decode()


def remote_of(daemon: Daemon) -> Any:
    (remote,) = daemon.ctl_json("remote", "ls")["remotes"]
    return remote


def item_of(daemon: Daemon, name: str) -> Any:
    """What the bucket has of that name, or nothing."""
    items = daemon.ctl_json("remote", "ls", "team")["items"]
    return next((item for item in items if item["name"] == name), {})


def hand_over(session: str, source: Daemon, target: Daemon, *pull_flags: Argument) -> None:
    source.ctl("pause", session)
    source.ctl("push", session)
    target.ctl("pull", session, *pull_flags)


def await_arrival(daemon: Daemon) -> None:
    wait_until(lambda: int(remote_of(daemon)["arriving"]) == 0, "all pages to arrive")
