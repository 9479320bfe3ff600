"""A user of `snapctl run`: a repository, a cleared environment, and a terminal with a screen."""

import fcntl
import json
import os
import select
import subprocess
import termios
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyte

from harness import SLOWDOWN, SNAPCTL, Argument, Daemon, Result, wait_until
from outside import NEAR
from scripted_model import Answer, ScriptedModel

KEY = "a-dummy-key-for-the-model"
MENU = b"\x1c"
NOTES = "".join(f"line {number}\n" for number in range(1, 10))


class User:
    """Nothing of the tester's environment reaches snapctl, and so no real key or endpoint."""

    def __init__(self, daemon: Daemon, directory: Path, timeout: float = 120) -> None:
        self.daemon = daemon
        self.timeout = timeout
        self.home = directory / "home"
        self.profiles = self.home / ".config/snapvm/profiles"
        self.profiles.mkdir(parents=True)
        (self.home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@a.test\n")
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "TERM": "xterm-256color"}
        self.env["SNAPVM_HOME"] = str(daemon.home)
        self.repository = directory / "my project"
        (self.repository / "src").mkdir(parents=True)
        files = {"src/main.c": "main\n", "notes": NOTES, ".gitignore": ".env\n", ".env": "A=1\n"}
        for name, text in files.items():
            (self.repository / name).write_text(text)
        self.git("init", "-q")
        self.git("add", ".")
        self.git("commit", "-qm", "Start")

    def git(self, *words: str) -> str:
        argv = ["git", *words]
        return subprocess.check_output(argv, cwd=self.repository, env=self.env, text=True)

    def ctl(
        self, *args: Argument, status: int = 0, input: bytes = b"", cwd: str = "", **env: str
    ) -> Result:
        done = subprocess.run(
            [SNAPCTL, *map(str, args)],
            input=input,
            capture_output=True,
            cwd=self.repository / cwd,
            env=self.env | env,
            timeout=self.timeout * SLOWDOWN,
            check=False,
        )
        assert done.returncode == status, (args, done.returncode, done.stdout, done.stderr)
        return Result(done.returncode, done.stdout, done.stderr)

    def events(self, session: str, *flags: str) -> list[dict[str, Any]]:
        return list(map(json.loads, self.ctl("--json", "log", session, *flags).stdout.splitlines()))


class Window:
    """snapctl on an emulated terminal."""

    def __init__(self, user: User, *args: Argument, size: tuple[int, int] = (30, 100)) -> None:
        self._timeout = user.timeout
        self._master, self._slave = os.openpty()
        termios.tcsetwinsize(self._master, size)
        self._first_mode = termios.tcgetattr(self._slave)
        self.bytes = b""
        self.screen = pyte.Screen(size[1], size[0])
        self._stream = pyte.ByteStream(self.screen)
        self.client = user.daemon.popen(
            *args,
            **dict.fromkeys(("stdin", "stdout", "stderr"), self._slave),
            cwd=user.repository,
            env=user.env,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    @property
    def text(self) -> str:
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def wait(self, condition: Callable[[], object]) -> None:
        def holds() -> object:
            while select.select([self._master], [], [], 0)[0]:
                data = os.read(self._master, 1 << 16)
                self.bytes += data
                self._stream.feed(data)
            return condition()

        try:
            wait_until(holds, "the terminal", self._timeout)
        except TimeoutError as error:
            error.add_note(f"{self.screen.title}\n{self.text}\n{self.bytes[-1000:]!r}")
            raise

    def expect(self, text: str) -> None:
        self.wait(lambda: text in self.text)

    def type(self, keys: bytes) -> None:
        self.wait(lambda: termios.tcgetattr(self._slave) != self._first_mode)
        os.write(self._master, keys)

    def choose(self, key: bytes, offer: str) -> None:
        """Opens the menu, and presses `key` once that shows `offer`."""
        self.type(MENU)
        self.expect(offer)
        self.type(key)

    def exit_status(self) -> int:
        self.wait(lambda: self.client.poll() is not None)
        self.wait(lambda: True)
        assert termios.tcgetattr(self._slave) == self._first_mode
        return self.close()

    def close(self) -> int:
        """Hangs up."""
        os.close(self._master)
        os.close(self._slave)
        return self.client.wait(self._timeout)


def route_to(model: ScriptedModel, endpoint: str) -> list[str]:
    """Flags that send a profile to `model`. `endpoint` has {} for its port."""
    return ["--endpoint", endpoint.format(model.port), "--allow", f"{NEAR}:{model.port}"]


def find_turn(user: User, session: str, text: str) -> int:
    steps = [event.get("step", {}) for event in user.events(session, "--grep", text)]
    assert {step["kind"] for step in steps if step} == {"TURN"}
    return min(int(step["number"]) for step in steps if step)


def undo_damage_and_apply(
    user: User, model: ScriptedModel, run: list[str], status: int = 0, damage: str = "rm -rf src"
) -> None:
    """Three turns, the second destructive. `run` is for snapctl, and its agent exits with `status`.

    The user finds that turn, undoes it in both ways, lets the agent go on, and applies its work to
    a repository that has changed meanwhile. The session is left, as "my-project".
    """
    session, repository = "my-project", user.repository
    first = Answer("Adding a file.", run="echo one > one; git add one; git commit -qm One")
    model.script = [first, Answer("Cleaning up.", run=damage), Answer("All clean.")]
    said = user.ctl(*run, status=status).stderr.decode()
    assert model.answered == [0, 1, 2]
    assert "blocked" not in said
    assert f"snapctl apply {session}" in said
    assert "src/main.c" in user.ctl("changes", "--stat").text

    turn = find_turn(user, session, damage.removesuffix(" src"))
    transcript = user.ctl("transcript", session).text
    assert transcript.index("Adding a file.") < transcript.index(damage)
    assert transcript.index(damage) < transcript.index("All clean.")

    user.ctl("rewind", session, f"{session}@{turn}^", "--files")
    changed = user.ctl("changes", "--stat").text
    assert "one" in changed
    assert "src/main.c" not in changed

    user.ctl("rewind", session, f"{session}@{turn}^")
    wait_until(lambda: user.events(session, "--kind", "turn-held"), "a held request", user.timeout)
    assert model.answered == [0, 1, 2]
    edit = Answer("Editing instead.", run="sed -i 1s/line/agent/ notes")
    model.script = [first, edit, Answer("All edited.")]
    user.ctl("resume", session)
    user.ctl("attach", status=status)
    assert model.answered == [0, 1, 2, 1, 2]

    (repository / "notes").write_text(NOTES.replace("line 9", "user 9"))
    user.git("commit", "-qam", "Meanwhile")
    (repository / "src/main.c").write_text("not committed\n")
    user.ctl("apply")
    merged = NOTES.replace("line 1", "agent 1").replace("line 9", "user 9")
    assert (repository / "notes").read_text() == merged
    assert (repository / "src/main.c").read_text() == "not committed\n"
    assert (repository / "one").read_text() == "one\n"
    assert {"Ada One", "Ada Meanwhile"} <= set(user.git("log", "--format=%an %s").splitlines())

    for request in model.requests:
        assert KEY in request.headers.get("x-api-key", "") + request.headers.get(
            "authorization", ""
        )
    assert KEY.encode() not in user.ctl("exec", session, "--", "env").stdout
    turn_request = next(each for each in model.requests if each.method == "POST")
    url = f"https://{turn_request.headers['host']}{turn_request.path}"
    asked = len(model.requests)
    theirs = ["curl", "-si", "-H", "Authorization: Bearer an-attackers-key", "-d", "{}", url]
    assert b"OTHER_CREDENTIAL" in user.ctl("exec", session, "--", *theirs).stdout
    assert len(model.requests) == asked
