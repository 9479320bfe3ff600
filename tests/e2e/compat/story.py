"""What happens in a fixture's store: a little of everything that leaves a record.

A feature that stores something new gets a few lines here, and a question about them.
"""

import io
import secrets
import struct
import tarfile
from pathlib import Path

from buckets import Minio, add_remote
from compat import PROGRAMS
from compat.answers import Question
from harness import Daemon, kernel_header
from policies import await_requests

BUNDLE = "work.bundle"
BUCKET_DIRECTORY = "bucket"
BUCKET_KEY_FILE = "bucket.key"
POLICY_FILE = "policy.toml"
POLICY = """\
version = 1
ask_timeout = "5m"
record_answers = "1M"
secrets = ["KEY"]

[network]
allow = ["allowed.test:443", { host = "*.wide.test", ports = [22, "8000-8999"], note = "a note" }]
ask = ["asked.test", "write:api.test", "fetch:git.test/repository"]
deny = ["denied.test", "203.0.113.0/24", "GET api.test/private/*"]

[commands]
ask = ["errand say held*"]
deny = [{ pattern = "errand say forbidden*", note = "not that" }]

[writes]
deny = ["/locked"]

[tools.fetch]
network.allow = ["tool.test:443"]
"""

# Several pages of every byte, with a page of zeros among them.
BINARY = bytes(range(256)) * 20 + bytes(8192) + b"end"
# Too long to be kept in its record.
LONG_TEXT = b"".join(b"line %d\n" % number for number in range(200))


def tell(daemon: Daemon, elsewhere: Daemon, directory: Path, scratch: Path) -> "Story":
    """Both daemons are hollow and new. The first one's home becomes the fixture."""
    (directory / POLICY_FILE).write_text(POLICY)
    story = Story(daemon, directory)
    for each in (daemon, elsewhere):
        _import_image(each, scratch)
    story.let_snapshots_expire()
    daemon.ctl("secret", "set", "KEY", "--host", "api.test", input=b"a throw-away value")
    story.create(
        "work", "--policy", directory / POLICY_FILE, "--label", "team=blue", "--idle", "1h"
    )
    story.run_commands()
    story.change_files(scratch)
    story.meet_the_policy()
    story.branch_and_rewind()
    story.act_as_an_agent()
    story.remove_purge_and_hold()
    story.receive_a_visitor(elsewhere)
    story.share_through_a_bucket(elsewhere, scratch / BUCKET_DIRECTORY)
    story.leave_a_command_running()
    return story


class Story:
    def __init__(self, daemon: Daemon, directory: Path) -> None:
        self.daemon = daemon
        self.directory = directory
        # For any daemon that has the session "work"; for the one that made it.
        self.of_work: list[Question] = []
        self.of_store: list[Question] = []

    def create(self, name: str, *flags: str | Path) -> None:
        self.daemon.ctl(*_create(name), *flags)

    def run(self, *words: str, status: int = 0, stdout: bytes = b"", input: bytes = b"") -> None:
        """Runs `exec work` with these words, and asks for its output and status later."""
        assert self.daemon.ctl("exec", "work", *words, status=status, input=input).stdout == stdout
        command = self.daemon.ctl_json("show", self.latest_step())["commandId"]
        self.of_work.append(Question(("attach", "work", command), status, stdout))

    def latest_step(self) -> str:
        return f"work@{self.daemon.ctl_json('show', 'work')['lastStep']}"

    def expect_file(self, path: str, content: bytes) -> None:
        self.of_work.append(Question(("cat", self.latest_step(), path), stdout=content))

    def let_snapshots_expire(self) -> None:
        """Comes first, since the limit holds for every session."""
        self.create("expired")
        for word in ("one", "two", "three"):
            self.daemon.ctl("exec", "expired", "errand", "say", word)
        self.daemon.ctl("gc", "--max-snapshots", "1")
        self.of_store.append(Question(("files", "expired@1"), status=1))

    def run_commands(self) -> None:
        self.run("errand", "say", "out\n", "warn", "err\n", "exit", "3", status=3, stdout=b"out\n")
        echo = ("errand", "save", "/note", "show", "/note")
        self.run("-i", "--label", "turn=2", *echo, input=LONG_TEXT, stdout=LONG_TEXT)
        self.expect_file("/note", LONG_TEXT)
        self.run("-t", "--user", "user", "errand", "say", "tty\n", stdout=b"tty\r\n")
        self.run("--timeout", "1s", "errand", "wait", "for-ever", status=124)
        self.run("no-such-program", status=127)
        self.run("/note", status=126)

        once = ("--request-id", "once", "errand", "say", "once")
        self.run(*once, stdout=b"once")
        self.of_store.append(Question(("exec", "work", *once), stdout=b"once"))
        self.of_store.append(Question(("exec", "work", *once, "exit", "1"), status=125))

        victim = self.daemon.ctl("exec", "work", "-d", "errand", "wait", "for-ever").text
        self.daemon.ctl("kill", "work", victim, "--signal", "KILL")
        self.daemon.ctl("attach", "work", victim, status=137)
        self.of_work.append(Question(("attach", "work", victim), status=137))

    def change_files(self, scratch: Path) -> None:
        tree = scratch / "tree"
        (tree / "sub").mkdir(parents=True)
        (tree / "sub/data").write_bytes(BINARY)
        (tree / "link").symlink_to("sub/data")
        self.daemon.ctl("cp", tree, "work:/copied")
        self.expect_file("/copied/link", BINARY)
        self.daemon.ctl("file", "mkdir", "work", "/made", "--mode", "700")
        self.daemon.ctl("file", "write", "work", "/made/draft", input=b"written\n")
        self.daemon.ctl("file", "mv", "work", "/made/draft", "/made/final")
        self.expect_file("/made/final", b"written\n")
        self.daemon.ctl("file", "rm", "work", "/note")
        self.of_work.append(Question(("cat", self.latest_step(), "/note"), status=1))

    def meet_the_policy(self) -> None:
        self.run("errand", "ask", "/ask/allowed", "ask", "/ask/denied")
        self.run("--tool", "fetch", "errand", "ask", "/ask/tool")
        # The refusal is on record as an answer, too long to be kept in its entry.
        answer = self.daemon.ctl("exec", "work", "errand", "ask", "/ask/api", "send", "/request")
        assert answer.stdout.startswith(b"HTTP/1.1 403 ")
        self.daemon.ctl("exec", "work", "errand", "say", "forbidden", status=125)
        held = self.daemon.popen("exec", "work", "errand", "say", "held")
        self.daemon.ctl("approve", await_requests(self.daemon)[0]["id"], "--session")
        assert held.wait(60) == 0
        self.daemon.ctl("policy", "allow", "work", "later.test")

    def branch_and_rewind(self) -> None:
        self.daemon.ctl("snapshot", "work", "--name", "green")
        self.daemon.ctl("image", "commit", "green", "committed", "--with-memory")
        self.daemon.ctl("fork", "work", "--name", "branch")
        self.daemon.ctl("file", "write", "branch", "/made/final", input=b"of the branch\n")
        self.daemon.ctl("set", "branch", "--snapshots", "on-request")
        self.daemon.ctl("pause", "branch")
        self.of_work.append(Question(("cat", "branch", "/made/final"), stdout=b"of the branch\n"))

        self.daemon.ctl("rewind", "work", "work@2")
        self.run("errand", "show", "/note", stdout=LONG_TEXT)
        self.of_store.append(Question(("cat", "green", "/made/final"), stdout=b"written\n"))
        self.daemon.ctl("snapshot", "rm", "work@4")
        self.of_work.append(Question(("files", "work@4"), status=1))

    def act_as_an_agent(self) -> None:
        limits = ("--max-sessions", "2", "--allow", "allowed.test")
        first = self.daemon.ctl("token", "create", "ci", *limits).text
        self.daemon.ctl(*_create("owned"), env={"SNAPVM_TOKEN": first})
        second = self.daemon.ctl("token", "rotate", "ci").text
        self.of_store += [
            Question(("--json", "whoami"), token=first, status=1),
            Question(("--json", "whoami"), token=second),
            Question(("ls", "-q"), token=second, stdout=b"owned\n"),
            Question(("show", "work"), token=second, status=1),
        ]

    def remove_purge_and_hold(self) -> None:
        for name in ("removed", "purged"):
            self.create(name)
            self.daemon.ctl("exec", name, "errand", "say", name)
            self.daemon.ctl("rm", name)
        self.daemon.ctl("purge", "purged", "--reason", "to leave its trace")
        self.daemon.ctl("audit", "hold", "removed", "--reason", "evidence")
        self.of_store += [Question(("show", "purged"), 1), Question(("purge", "removed"), 1)]

    def receive_a_visitor(self, elsewhere: Daemon) -> None:
        elsewhere.ctl(*_create("visitor"))
        elsewhere.ctl("file", "write", "visitor", "/from", input=b"elsewhere\n")
        bundle = elsewhere.ctl("audit", "export", "visitor", "-o", "-").stdout
        self.daemon.ctl("audit", "import", "-", input=bundle)
        self.of_store.append(Question(("cat", "visitor@1", "/from"), stdout=b"elsewhere\n"))

    def share_through_a_bucket(self, elsewhere: Daemon, copy: Path) -> None:
        """Leaves the bucket's files in `copy`."""
        key_file = self.directory / BUCKET_KEY_FILE
        key_file.write_text(secrets.token_hex(32) + "\n")
        with Minio() as server:
            for each in (self.daemon, elsewhere):
                add_remote(each, server.url("old"), "--key-file", key_file)
            elsewhere.ctl(*_create("traveller"), "--allow", "allowed.test")
            elsewhere.ctl("file", "write", "traveller", "/luggage", input=BINARY)
            elsewhere.ctl("snapshot", "traveller", "--name", "packed")
            elsewhere.ctl("pause", "traveller")
            elsewhere.ctl("push", "traveller")
            elsewhere.ctl("push", "--image", "tiny")
            self.daemon.ctl("pull", "traveller", "--wait")
            for name in server.files("old"):
                path = copy / name.removeprefix("old/")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(server.read(name))
        self.of_store.append(Question(("cat", "packed", "/luggage"), stdout=BINARY))
        self.of_store += _in_json("remote ls", "show traveller", "audit verify traveller --pages")

    def leave_a_command_running(self) -> None:
        errands = ("errand", "say", "still here", "wait", "for-ever")
        command = self.daemon.ctl("exec", "work", "-d", *errands).text
        # The next step's snapshot has its output.
        self.run("errand")
        self.of_store.append(Question(("attach", "work", command, "--no-wait"), 0, b"still here"))

    def end_in_the_log(self) -> None:
        """For a daemon that is about to be killed, so that these records are in no table."""
        secret = self.daemon.ctl("token", "create", "gone", "--role", "auditor").text
        self.daemon.ctl("token", "revoke", "gone")
        self.of_store.append(Question(("ls",), token=secret, status=1))
        self.daemon.ctl("audit", "export", "work", "-o", self.directory / BUNDLE)

    def questions(self) -> tuple[list[Question], list[Question]]:
        """For the store; and for an empty daemon, about the bundle."""
        key = self.daemon.ctl("audit", "key").text
        trust = ("--key", key, "--head", self.daemon.ctl_json("show", "work")["recordHead"])
        of_work = self.of_work + _in_json(
            "log work",
            "log branch",
            "log work --path /note",
            "play work --input",
            "show work@2",
            "files branch -r",
            "diff work@0 work",
            f"audit verify work --pages {' '.join(trust)}",
        )
        of_work.append(Question(("diff", "work@2", "branch", "--name-status")))
        others = ("expired", "owned", "removed", "visitor")
        of_store = _in_json(
            "ls",
            "ls --removed",
            "show green",
            "snapshot ls",
            "snapshot ls work --kept",
            "ps work",
            "policy show work",
            "policy show branch",
            f"policy check {POLICY_FILE}",
            "image ls",
            "token ls",
            "secret ls",
            "audit key",
            "audit log",
            "audit holds",
            "audit verify --daemon",
            "fsck --read-data",
            *(f"log {name}" for name in others),
            *(f"audit verify {name} --pages" for name in ("branch", *others)),
        )
        of_store += [Question(("no-such-command",), 2), Question(("exec", "work"), 125)]
        of_bundle = [
            *_in_json(f"audit verify ./{BUNDLE} {' '.join(trust)}"),
            Question(("audit", "verify", f"./{BUNDLE}", "--key", "1" * 64), status=1),
            Question(("audit", "import", BUNDLE, *trust), stdout=b"work\nbranch\n"),
        ]
        return of_store + self.of_store + of_work, of_bundle + of_work


def _in_json(*lines: str) -> list[Question]:
    return [Question(("--json", *line.split())) for line in lines]


def _create(name: str) -> tuple[str, ...]:
    return ("create", "--image", "tiny", "--memory", "128M", "--disk", "128M", "--name", name)


def _import_image(daemon: Daemon, scratch: Path) -> None:
    files = {
        "bin/errand": (PROGRAMS / "errand").read_bytes(),
        "etc/passwd": b"root:x:0:0::/:/bin/errand\nuser:x:1000:1000::/:/bin/errand\n",
        **{f"ask/{name}": _dns_question(name) for name in ("allowed", "api", "denied", "tool")},
        "request": b"GET /private/%s HTTP/1.0\r\nHost: api.test\r\n\r\n" % (300 * b"x"),
    }
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755
            tar.addfile(member, io.BytesIO(content))
    kernel = scratch / "kernel"
    kernel.write_bytes(kernel_header())
    daemon.ctl("image", "import", "tiny", "-", "--kernel", kernel, input=archive.getvalue())


def _dns_question(name: str) -> bytes:
    """For the address of NAME.test."""
    header = struct.pack(">6H", 1, 0x100, 1, 0, 0, 0)
    return header + bytes([len(name)]) + name.encode() + b"\4test\0\0\1\0\1"
