"""Runs clang-tidy for scripts/lint, and remembers which sources were clean.

A source is checked again only if it, a header that it includes, its flags, the configuration or
the tool has changed. Where the checkout lies does not count, so a fresh clone finds the same cache.

clang-tidy spends nearly all its time in library headers, so sources with the same flags are joined
and checked as one. If the private names of some clash with an earlier one's, the batch is split.
"""

import argparse
import bisect
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TIDY = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
# The flags are GCC's, and GCC is the judge of all compiler warnings but those that it lacks.
EXTRA_FLAGS = ["-Wno-everything", "-Wthread-safety", "-ferror-limit=0"]
COMPILE_ERROR = re.compile(r"\[clang-diagnostic-(?!thread-safety)")
BATCH_SOURCES = 20
UNUSED_ENTRY_SECONDS = 30 * 86400


@dataclass(frozen=True)
class Source:
    path: Path
    directory: str
    # The compiler's command, less its input and output.
    command: tuple[str, ...]


def load_sources() -> list[Source]:
    """The project's own sources, each once."""
    sources = {}
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        path = Path(entry["file"]).resolve()
        command = shlex.split(entry["command"])
        for flag in ("-o", "-c"):
            del command[command.index(flag) : command.index(flag) + 2]
        grouped = path.parent.name == "Unity"
        names = re.findall(r'#include "(.+)"', path.read_text()) if grouped else [path]
        for member in (Path(name).resolve() for name in names):
            if not member.is_relative_to((ROOT / "build").resolve()):
                sources[member] = Source(member, entry["directory"], tuple(command))
    return list(sources.values())


def inputs_of(source: Source) -> list[Path] | None:
    """The source and every header that it includes. None if the preprocessor fails."""
    command = [*source.command, "-M", str(source.path)]
    rule = subprocess.run(
        command, cwd=source.directory, capture_output=True, text=True, check=False
    )
    if rule.returncode != 0:
        return None
    words = shlex.split(rule.stdout.replace("\\\n", " "))
    return [Path(os.path.normpath(Path(source.directory, word))) for word in words[1:]]


@functools.cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def cache_key(source: Source, inputs: list[Path], version: str) -> str:
    contents = [f"{path} {digest_of(path)}" for path in [*inputs, ROOT / ".clang-tidy"]]
    text = "\n".join([version, *TIDY, *EXTRA_FLAGS, *source.command, *contents])
    return hashlib.sha256(text.replace(str(ROOT), "").encode()).hexdigest()


def batches_of(sources: list[Source]) -> list[list[Source]]:
    """The largest first, so that the small ones fill the gaps."""
    alike: dict[tuple[str, ...], list[Source]] = {}
    for source in sorted(sources, key=lambda source: (source.path.parent, source.path)):
        alike.setdefault(source.command, []).append(source)
    batches = [
        group[start : start + BATCH_SOURCES]
        for group in alike.values()
        for start in range(0, len(group), BATCH_SOURCES)
    ]
    return sorted(batches, key=len, reverse=True)


def run_joined(batch: list[Source]) -> tuple[bool, str]:
    """Whether the batch is clean, and the report, which names the sources and their own lines."""
    texts = [source.path.read_text() + "\n" for source in batch]
    starts = [0]
    for text in texts:
        starts.append(starts[-1] + text.count("\n"))

    def origin(place: re.Match[str]) -> str:
        index = bisect.bisect_left(starts, int(place[1])) - 1
        return f"{batch[index].path}:{int(place[1]) - starts[index]}"

    with tempfile.NamedTemporaryFile("w", suffix=".cc") as joined:
        joined.writelines(texts)
        joined.flush()
        command = [*TIDY, joined.name, "--", *batch[0].command[1:], *EXTRA_FLAGS]
        result = subprocess.run(
            command, cwd=batch[0].directory, capture_output=True, text=True, check=False
        )
    report = result.stdout or result.stderr
    return result.returncode == 0, re.sub(rf"{re.escape(joined.name)}:(\d+)", origin, report)


def check(batch: list[Source]) -> list[Source]:
    """Prints what is wrong, and returns the sources that are clean."""
    clean, report = run_joined(batch)
    if clean:
        return batch
    findings = re.split(r"^(?=\S+:\d+:\d+: error: )", report, flags=re.MULTILINE)[1:]
    broken = {Path(each.split(":")[0]) for each in findings if COMPILE_ERROR.search(each)}
    clashing = [source for source in batch[1:] if source.path in broken]
    if len(broken) > len(clashing) and len(batch) > 1:
        return check(batch[: len(batch) // 2]) + check(batch[len(batch) // 2 :])
    if clashing:
        # Clang stops its thread-safety analysis at the first error, so the others are not done.
        return check([source for source in batch if source not in clashing]) + check(clashing)

    print("".join(findings) or report, flush=True)
    faulty = {Path(each.split(":")[0]) for each in findings}
    # A fault in a header, or one with no place, counts against them all.
    placed = bool(findings) and faulty <= {source.path for source in batch}
    return [source for source in batch if placed and source.path not in faulty]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("files", type=Path, nargs="+", help="a header stands for its includers")
    arguments = parser.parse_args()
    wanted = {path.resolve() for path in arguments.files}
    cache = arguments.cache
    cache.mkdir(parents=True, exist_ok=True)

    sources = load_sources()
    unbuilt = {path for path in wanted if path.suffix == ".cc"} - {each.path for each in sources}
    for path in sorted(unbuilt):
        print(f"{path} is in no CMake target, so it cannot be checked")
    # The other lines name the host's processor.
    version = subprocess.check_output([TIDY[0], "--version"], text=True).strip().splitlines()[0]
    if not any(path.suffix == ".h" for path in wanted):
        sources = [source for source in sources if source.path in wanted]

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        entries = {
            source: cache / cache_key(source, inputs, version) if inputs else None
            for source, inputs in zip(sources, pool.map(inputs_of, sources), strict=True)
            if not wanted.isdisjoint(inputs or [source.path])
        }
        due = [source for source, entry in entries.items() if not (entry and entry.exists())]
        faulty = set(due)
        for passed in pool.map(check, batches_of(due)):
            faulty.difference_update(passed)
    for source, entry in entries.items():
        if entry and source not in faulty:
            entry.touch()

    for entry in cache.iterdir():
        if time.time() - entry.stat().st_mtime > UNUSED_ENTRY_SECONDS:
            entry.unlink(missing_ok=True)
    print(f"{len(entries) - len(due)} cached, {len(due) - len(faulty)} clean, {len(faulty)} faulty")
    return 1 if unbuilt or faulty else 0


if __name__ == "__main__":
    sys.exit(main())
