"""How much each part of the benchmark does. The defaults are what the targets are set for."""

import dataclasses
from typing import Any


def _flag(default: int, least: int, most: int, meaning: str, sets_target: bool = True) -> Any:
    facts = {"least": least, "most": most, "meaning": meaning, "sets_target": sets_target}
    return dataclasses.field(default=default, metadata=facts)


@dataclasses.dataclass(frozen=True)
class Scale:
    """Each field is a flag. No target depends on those that are marked False."""

    rounds: int = _flag(20, 1, 1000, "samples of a snapshot or an exec", False)
    restore_rounds: int = _flag(20, 1, 1000, "samples of a restore or a daemon's start", False)
    bulk_rounds: int = _flag(5, 1, 100, "samples of a large write, read or download", False)
    steps: int = _flag(200, 1, 100_000, "small steps whose bytes on disk are measured")
    baseline_steps: int = _flag(200, 1, 10_000, "the same, for the baselines")
    project_steps: int = _flag(100, 1, 100, "steps of the realistic run; each 20 have its mix")
    test_runs: int = _flag(10, 1, 1000, "runs of pytest after the first")
    fresh_mib: int = _flag(200, 1, 300, "fresh writes before a large snapshot")
    written_mib: int = _flag(300, 1, 600, "writes before the steps under `compare`")
    forks: int = _flag(50, 1, 250, "idle forks")
    baseline_forks: int = _flag(50, 1, 250, "idle copies under stock QEMU, of about 400 MiB each")
    large_mib: int = _flag(8192, 512, 32_768, "memory of the large guest")
    depth: int = _flag(10_000, 1, 100_000, "steps before a resume")
    transfer_mib: int = _flag(256, 1, 280, "size of a file that is written, read or fetched", False)
    paused: int = _flag(10_000, 1, 100_000, "paused sessions")
    clients: int = _flag(200, 1, 250, "clients of the gateway at once")
    store_mib: int = _flag(4096, 1024, 65_536, "size of the store that is collected", False)
    check_every: int = _flag(1, 1, 256, "check one page in N of a restored process", False)

    def values(self, names: list[str]) -> dict[str, int]:
        """By flag, without its dashes."""
        return {name.replace("_", "-"): getattr(self, name) for name in names}

    def reduced(self, names: list[str]) -> bool:
        """Whether any of these is less than what a target is set for."""
        return any(
            field.metadata["sets_target"] and getattr(self, field.name) < field.default
            for field in dataclasses.fields(self)
            if field.name in names
        )
