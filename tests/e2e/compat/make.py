"""Writes a release's fixtures from the present build. scripts/make-fixtures runs this."""

import io
import lzma
import shutil
import socket
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

import python_surface
from compat import FIXTURES, agent_sources, answers, command_line, daemons, descriptors, sdk, story
from harness import ROOT, Daemon

# Linux, or the memory of one guest, would be many times this.
MAX_BYTES = 3 << 19

KEY_NOTE = (
    "signing.key is a throw-away key, made for a test and published with it. Never trust it.\n"
)


def main(release: str) -> None:
    with tempfile.TemporaryDirectory(prefix="snapvm-") as name:
        scratch = Path(name)
        directory = scratch / release
        directory.mkdir()
        (directory / "descriptors.pb").write_bytes(descriptors.present())
        write_lines(directory / "command-line.txt", sorted(command_line.present()))
        (directory / "sdk.cpp").write_text(sdk.program())
        write_lines(directory / "python-sdk.txt", python_surface.present())
        pack(ROOT, agent_sources.present(), directory / "agent.tar.xz")
        record_answers(directory, *write_store(directory, scratch))
        check_fit_to_publish(directory)
        shutil.rmtree(FIXTURES / release, ignore_errors=True)
        shutil.copytree(directory, FIXTURES / release)


def write_store(
    directory: Path, scratch: Path
) -> tuple[list[answers.Question], list[answers.Question]]:
    daemon, elsewhere = new_daemon(), new_daemon()
    try:
        daemons.start_hollow(daemon)
        daemons.start_hollow(elsewhere)
        told = story.tell(daemon, elsewhere, directory, scratch)
        bucket = scratch / story.BUCKET_DIRECTORY
        pack(bucket, sorted(filter(Path.is_file, bucket.rglob("*"))), directory / "bucket.tar.xz")
        write_lines(directory / "devices.txt", daemons.devices_of_a_vm(daemon))
        daemon.stop()
        daemons.start_hollow(daemon)
        told.end_in_the_log()
        questions = told.questions()
        daemon.kill()

        (daemon.home / "README").write_text(KEY_NOTE)
        # RocksDB's diagnostics name the home's path.
        files = [path for path in daemon.home.rglob("*") if not path.name.startswith("LOG")]
        pack(daemon.home, sorted(filter(Path.is_file, files)), directory / "home.tar.xz")
        return questions
    except Exception as error:
        error.add_note(f"snapvmd's log:\n{daemon.log()[-4000:]}")
        raise
    finally:
        daemon.close()
        elsewhere.close()


def record_answers(
    directory: Path, of_store: list[answers.Question], of_bundle: list[answers.Question]
) -> None:
    """Asks the real snapvmd, and then a second one, so that no answer depends on the asking."""
    for name, questions in {"store": of_store, "bundle": of_bundle}.items():
        path = directory / f"{name}-answers.jsonl"
        for _ in range(2):
            daemon = new_daemon()
            if name == "store":
                daemons.unpack_home(directory, daemon)
            with daemon:
                if not path.exists():
                    answers.record(daemon, questions, path)
                elif changes := answers.changes(daemon, path):
                    sys.exit("\n".join(["these answers are not repeatable:", *changes]))


def check_fit_to_publish(directory: Path) -> None:
    size = sum(path.stat().st_size for path in directory.iterdir())
    if size > MAX_BYTES:
        sys.exit(f"the fixtures have {size} bytes; has Linux or a guest's memory got into them?")
    # A short name would be found by chance.
    host = [name for name in [socket.gethostname()] if len(name) >= 6]
    for path in directory.iterdir():
        content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
        for private in (f"{ROOT}/", f"{tempfile.gettempdir()}/snapvm-", *host):
            if private.encode() in content:
                sys.exit(f"{path.name} holds {private!r}, which is this host's")


def new_daemon() -> Daemon:
    # Any host can run what was emulated.
    return Daemon(*daemons.FLAGS, "--host-name", "fixture", image=None, accel="emulation")


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines))


def pack(root: Path, files: list[Path], archive: Path) -> None:
    """With no owners and no times."""
    with tarfile.open(archive, "w:xz") as tar:
        for path in files:
            member = tarfile.TarInfo(str(path.relative_to(root)))
            member.size, member.mode = path.stat().st_size, 0o600
            tar.addfile(member, io.BytesIO(path.read_bytes()))


if __name__ == "__main__":
    main(sys.argv[1])
