"""Counting in working days."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

SATURDAY, SUNDAY = 5, 6


@dataclass(frozen=True)
class Calendar:
    holidays: frozenset[date] = frozenset()
    weekend: frozenset[int] = frozenset({SATURDAY, SUNDAY})

    def __post_init__(self) -> None:
        if self.weekend >= set(range(7)):
            raise ValueError("a week needs a working day")

    @classmethod
    def load(cls, path: Path) -> "Calendar":
        """Reads one holiday a line, as an ISO date. A # begins a comment."""
        holidays = set()
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if text := line.partition("#")[0].strip():
                try:
                    holidays.add(date.fromisoformat(text))
                except ValueError as error:
                    raise ValueError(f"{path.name}:{number}: {error}") from None
        return cls(frozenset(holidays))

    def is_workday(self, day: date) -> bool:
        return day.weekday() not in self.weekend and day not in self.holidays

    def add(self, day: date, count: int) -> date:
        """The day that is this many working days away."""
        stride = timedelta(days=1)
        for _ in range(abs(count)):
            day += stride
            while not self.is_workday(day):
                day += stride
        return day

    def between(self, first: date, last: date) -> int:
        """The working days after `first`, up to and with `last`."""
        if last < first:
            return -self.between(last, first)
        offsets = range(1, (last - first).days + 1)
        return sum(self.is_workday(first + timedelta(days=offset)) for offset in offsets)
