"""Half-open intervals of time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta


@dataclass(frozen=True, order=True)
class Interval:
    start: datetime
    end: datetime

    def __post_init__(self) -> None:
        if self.end <= self.start:
            raise ValueError(f"an interval must end after {self.start}")

    def __contains__(self, moment: datetime) -> bool:
        return self.start <= moment < self.end

    @property
    def length(self) -> timedelta:
        return self.end - self.start

    def overlap(self, other: "Interval") -> "Interval | None":
        start, end = max(self.start, other.start), min(self.end, other.end)
        return Interval(start, end) if start < end else None

    def split(self, length: timedelta) -> Iterator["Interval"]:
        """Slots of this length. What is left over is dropped."""
        if length <= timedelta():
            raise ValueError("a slot must have a length")
        for number in range(self.length // length):
            yield Interval(self.start + number * length, self.start + (number + 1) * length)


def merge(intervals: Iterable[Interval]) -> list[Interval]:
    """The fewest intervals that cover the same time, in order."""
    merged: list[Interval] = []
    for interval in sorted(intervals):
        if merged and interval.start <= merged[-1].end:
            merged[-1] = Interval(merged[-1].start, interval.end)
        else:
            merged.append(interval)
    return merged


def gaps(window: Interval, busy: Iterable[Interval]) -> list[Interval]:
    """The parts of the window that are free."""
    free, cursor = [], window.start
    for interval in merge(filter(None, map(window.overlap, busy))):
        if cursor < interval.start:
            free.append(Interval(cursor, interval.start))
        cursor = interval.end
    if cursor < window.end:
        free.append(Interval(cursor, window.end))
    return free
