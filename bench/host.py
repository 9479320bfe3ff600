"""What the benchmark asks of the host: room, sizes, and small programs."""

import contextlib
import ctypes
import errno
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

CORES = len(os.sched_getaffinity(0))
PIECE_BYTES = 64 << 10


def say(what: str) -> None:
    print(f"bench: {what}", file=sys.stderr, flush=True)


def settle() -> None:
    """Lets background work end before the next timing, such as the start of a spare VMM."""
    time.sleep(0.5)


@contextlib.contextmanager
def without_huge_pages() -> Iterator[None]:
    """For this process, and for good for those that it starts meanwhile."""
    pr_set_thp_disable, libc = 41, ctypes.CDLL(None)
    libc.prctl(pr_set_thp_disable, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    try:
        yield
    finally:
        libc.prctl(pr_set_thp_disable, *map(ctypes.c_ulong, (0, 0, 0, 0)))


def run(*argv: str | Path, **options: Any) -> None:
    subprocess.run(argv, check=True, stdout=subprocess.DEVNULL, **options)


def copy(source: Path, destination: Path) -> None:
    """And writes the copy out, which the host would otherwise do during a measurement."""
    run("cp", "--archive", "--sparse=always", "--reflink=auto", source, destination)
    os.sync()


def read_data(file: Path) -> Iterator[tuple[int, bytes]]:
    """A file's pieces with their offsets, without its holes."""
    with file.open("rb", buffering=0) as opened:
        end = 0
        while True:
            try:
                start = opened.seek(end, os.SEEK_DATA)
            except OSError as error:
                if error.errno == errno.ENXIO:
                    return
                raise
            end = opened.seek(start, os.SEEK_HOLE)
            for offset in range(start, end, PIECE_BYTES):
                yield offset, os.pread(opened.fileno(), min(PIECE_BYTES, end - offset), offset)


def kib_on_disk(path: Path) -> float:
    """The blocks of a file, or of all that is under a directory."""
    return sum(each.lstat().st_blocks for each in [path, *path.rglob("*")]) / 2


def proc_mib(file: str, field: str) -> float:
    """A size from a file under /proc."""
    found = re.search(rf"^{field}:\s*(\d+) kB", Path("/proc", file).read_text(), re.MULTILINE)
    if found is None:
        raise RuntimeError(f"/proc/{file} has no {field}")
    return int(found[1]) / 1024


def family_of(pid: int) -> list[int]:
    """A process and all its descendants."""
    table = subprocess.check_output(["ps", "-e", "-o", "pid=,ppid="], text=True)
    pairs = [tuple(map(int, line.split())) for line in table.splitlines()]
    family = [pid]
    for member in family:
        family += [child for child, parent in pairs if parent == member]
    return family


def pss_mib(pids: list[int]) -> float:
    return sum(proc_mib(f"{pid}/smaps_rollup", "Pss") for pid in pids)


def cpu_ms(pids: list[int]) -> float:
    """What these processes have used so far, in their own code and in the kernel's."""
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(each[11]) + int(each[12]) for each in fields) * 1000 / os.sysconf("SC_CLK_TCK")


def need_memory(mib: float, flag: str) -> None:
    if (free := proc_mib("meminfo", "MemAvailable")) < mib:
        raise RuntimeError(f"{mib:,.0f} MiB of memory are needed, {free:,.0f} free; lower {flag}")


def need_disk(mib: float, remedy: str) -> None:
    directory = tempfile.gettempdir()
    if (free := shutil.disk_usage(directory).free / 2**20) < mib:
        raise RuntimeError(f"{mib:,.0f} MiB are needed in {directory}, {free:,.0f} free; {remedy}")
