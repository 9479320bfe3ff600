"""Samples, and their summary as a table and as JSON."""

import math
import statistics
import time
from dataclasses import dataclass, field
from typing import Any, Literal

Unit = Literal["ms", "KiB"]


class Stopwatch:
    def __init__(self) -> None:
        self._start = time.perf_counter()

    @property
    def ms(self) -> float:
        return (time.perf_counter() - self._start) * 1000


@dataclass
class Row:
    measure: str
    unit: Unit
    snapvm: list[float]
    baseline_name: str = ""
    baseline: list[float] = field(default_factory=list)

    @property
    def ratio(self) -> float | None:
        """The baseline's median over snapvm's: above 1, snapvm is ahead."""
        ours = statistics.median(self.snapvm)
        return statistics.median(self.baseline) / ours if self.baseline and ours > 0 else None


def p95(samples: list[float]) -> float:
    """By nearest rank, so it is the largest of fewer than 20 samples."""
    return sorted(samples)[math.ceil(0.95 * len(samples)) - 1]


def as_json(setting: dict[str, str], rows: list[Row]) -> dict[str, Any]:
    def summary(samples: list[float]) -> dict[str, Any]:
        return {"median": statistics.median(samples), "p95": p95(samples), "samples": samples}

    def entry(row: Row) -> dict[str, Any]:
        baseline = {"name": row.baseline_name, **summary(row.baseline)} if row.baseline else None
        return {
            "measure": row.measure,
            "unit": row.unit,
            "snapvm": summary(row.snapvm),
            "baseline": baseline,
            "ratio": row.ratio,
        }

    return {"setting": setting, "rows": [entry(row) for row in rows]}


def as_table(setting: dict[str, str], rows: list[Row]) -> str:
    """In Markdown, aligned so that it also reads in a terminal."""

    def figures(samples: list[float], unit: Unit) -> list[str]:
        median = f"{statistics.median(samples):,.1f} {unit}" if samples else ""
        return [median, f"{p95(samples):,.1f}" if len(samples) > 1 else ""]

    cells = [["Measure", "snapvm", "p95", "Baseline", "Median", "p95", "Ratio"]]
    for row in rows:
        ratio = f"{row.ratio:,.1f}x" if row.ratio else ""
        ours, theirs = figures(row.snapvm, row.unit), figures(row.baseline, row.unit)
        cells.append([row.measure, *ours, row.baseline_name, *theirs, ratio])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = [f"- {name}: {value}" for name, value in setting.items()] + [""]
    for line in cells:
        padded = map(format, line, map("{}{}".format, "<>><>>>", widths))
        lines.append(f"| {' | '.join(padded)} |")
    return "\n".join(lines)
