"""The parts of the benchmark. Each takes the rig and the scale, and yields rows once it has checked
the guests behind them.

Round 0 warms both sides up and is not counted. The sides take turns within a round, so that a noisy
host disturbs them alike.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from parts import (
    bundles,
    crowds,
    floors,
    gateway,
    growth,
    inspection,
    moves,
    project,
    restores,
    snapshots,
    storage,
    tracking,
    transfers,
    turns,
    upkeep,
)
from results import Row
from rig import Rig
from scale import Scale


class Part(NamedTuple):
    measure: Callable[[Rig, Scale], Iterator[Row]]
    reads: list[str]  # The fields of Scale.


PARTS = {
    "snapshot": Part(snapshots.small, ["rounds"]),
    "storage": Part(storage.per_step, ["steps", "baseline_steps"]),
    "fresh": Part(snapshots.fresh, ["fresh_mib", "bulk_rounds"]),
    "tracking": Part(tracking.compare, ["written_mib", "rounds"]),
    "restore": Part(restores.cached, ["restore_rounds"]),
    "resume": Part(restores.after_restart, ["restore_rounds"]),
    "fanout": Part(crowds.fan_out, ["forks", "baseline_forks"]),
    "size": Part(growth.by_size, ["large_mib", "restore_rounds"]),
    "depth": Part(growth.by_depth, ["depth", "restore_rounds"]),
    "disk": Part(transfers.disk, ["transfer_mib", "bulk_rounds"]),
    "download": Part(transfers.download, ["transfer_mib", "bulk_rounds"]),
    "inspect": Part(inspection.requests, ["transfer_mib", "bulk_rounds"]),
    "turn": Part(turns.requests, ["rounds"]),
    "paused": Part(crowds.paused, ["paused", "restore_rounds"]),
    "exec": Part(snapshots.in_exec, ["rounds"]),
    "gateway": Part(gateway.commands, ["rounds", "clients"]),
    "project": Part(project.realistic, ["project_steps"]),
    "pytest": Part(project.repeated_tests, ["test_runs"]),
    "move": Part(moves.between_hosts, ["bulk_rounds"]),
    "bundle": Part(bundles.handed_over, ["bulk_rounds"]),
    "upkeep": Part(upkeep.large_store, ["store_mib"]),
    "floors": Part(floors.primitives, ["rounds"]),
}
