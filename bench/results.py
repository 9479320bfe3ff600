"""Samples, targets, and the JSON that the table and the plot are made from."""

import math
import statistics
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal

Unit = Literal["ms", "KiB", "MiB", "MiB/s", "sessions"]
Json = dict[str, Any]


class Stopwatch:
    def __init__(self) -> None:
        self._start = time.perf_counter()

    @property
    def ms(self) -> float:
        return (time.perf_counter() - self._start) * 1000


class Samples(defaultdict[str, list[float]]):
    """Lists of samples by name."""

    def __init__(self) -> None:
        super().__init__(list)


@dataclass(frozen=True)
class Target:
    """A bound on a row's medians.

    gain: snapvm is at least this many times better than the baseline.
    within: its figure is at most this many times the baseline's.
    limit: its figure is at most this, whatever the baseline's.
    """

    kind: Literal["gain", "within", "limit"]
    bound: float

    @property
    def least_gain(self) -> float:
        """For the kinds that have a baseline."""
        return 1 / self.bound if self.kind == "within" else self.bound


@dataclass(frozen=True)
class Floor:
    """What a row cannot avoid, in words.

    If it is measured, it is the sum of the medians of the rows in `terms`, each times its factor.
    Those rows may be of any part.
    """

    reason: str
    terms: dict[str, float] = field(default_factory=dict)


@dataclass
class Row:
    measure: str
    unit: Unit
    snapvm: list[float]
    baseline_name: str = ""
    baseline: list[float] = field(default_factory=list)
    target: Target | None = None
    floor: Floor | None = None

    def as_json(self) -> Json:
        ours = statistics.median(self.snapvm)
        gain = None
        if self.baseline and min(ours, theirs := statistics.median(self.baseline)) > 0:
            gain = ours / theirs if self.unit == "MiB/s" else theirs / ours
        baseline = (
            {"name": self.baseline_name, **_summary(self.baseline)} if self.baseline else None
        )
        # A ratio whose baseline was left out is neither met nor missed.
        target = self.target if baseline or self.target and self.target.kind == "limit" else None
        return {
            "measure": self.measure,
            "unit": self.unit,
            "snapvm": _summary(self.snapvm),
            "baseline": baseline,
            "gain": gain,
            "floor": self.floor and vars(self.floor),
            "target": target and {**vars(target), "met": _meets_target(target, ours, gain)},
        }


def _meets_target(target: Target, ours: float, gain: float | None) -> bool:
    if target.kind == "limit":
        return ours <= target.bound
    return gain is not None and gain >= target.least_gain


def _summary(samples: list[float]) -> Json:
    # By nearest rank, so it is the largest of fewer than 20 samples.
    p95 = sorted(samples)[math.ceil(0.95 * len(samples)) - 1]
    return {"median": statistics.median(samples), "p95": p95, "samples": samples}
