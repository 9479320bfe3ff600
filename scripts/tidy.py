"""Runs clang-tidy for scripts/lint, and remembers which sources were clean.

A source is checked again only if it, a header that it includes, its flags, the configuration or
the tool has changed. Where the checkout lies does not count, so a fresh clone finds the same cache.
"""

import argparse
import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# The flags are GCC's, and GCC is the judge of compiler warnings.
TIDY = [
    "clang-tidy",
    "--quiet",
    f"-p={ROOT / 'build'}",
    "--extra-arg=-Wno-error",
    "--extra-arg=-Wno-unknown-warning-option",
]
UNUSED_ENTRY_SECONDS = 30 * 86400


@dataclass(frozen=True)
class Source:
    path: Path
    directory: str
    # The compiler's command, less its output.
    command: list[str]


def load_sources() -> list[Source]:
    """The project's own sources, each once."""
    sources = {}
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        path = Path(entry["file"]).resolve()
        command = shlex.split(entry["command"])
        output = command.index("-o")
        del command[output : output + 2]
        if not path.is_relative_to((ROOT / "build").resolve()):
            sources[path] = Source(path, entry["directory"], command)
    return list(sources.values())


def inputs_of(source: Source) -> list[Path] | None:
    """The source and every header that it includes. None if the preprocessor fails."""
    rule = subprocess.run(
        [*source.command, "-M"], cwd=source.directory, capture_output=True, text=True, check=False
    )
    if rule.returncode != 0:
        return None
    words = shlex.split(rule.stdout.replace("\\\n", " "))
    return [Path(os.path.normpath(Path(source.directory, word))) for word in words[1:]]


@functools.cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def cache_key(source: Source, inputs: list[Path], version: str) -> str:
    configs = [folder / ".clang-tidy" for folder in source.path.parents]
    configs = [config for config in configs if config.is_relative_to(ROOT) and config.exists()]
    contents = [f"{path} {digest_of(path)}" for path in inputs + configs]
    text = "\n".join([version, *TIDY, *source.command, *contents])
    return hashlib.sha256(text.replace(str(ROOT), "").encode()).hexdigest()


def check(source: Source, wanted: set[Path], cache: Path, version: str) -> str:
    """Returns "unwanted", "cached", "clean" or "faulty"."""
    if source.path not in wanted and not any(path.suffix == ".h" for path in wanted):
        return "unwanted"
    inputs = inputs_of(source)
    if wanted.isdisjoint(inputs or [source.path]):
        return "unwanted"
    entry = cache / cache_key(source, inputs, version) if inputs else None
    if entry and entry.exists():
        entry.touch()
        return "cached"
    result = subprocess.run([*TIDY, str(source.path)], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
        return "faulty"
    if entry:
        entry.touch()
    return "clean"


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
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda source: check(source, wanted, cache, version), sources))

    for entry in cache.iterdir():
        if time.time() - entry.stat().st_mtime > UNUSED_ENTRY_SECONDS:
            entry.unlink(missing_ok=True)
    print(", ".join(f"{results.count(kind)} {kind}" for kind in ("cached", "clean", "faulty")))
    return 1 if unbuilt or "faulty" in results else 0


if __name__ == "__main__":
    sys.exit(main())
