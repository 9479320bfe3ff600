"""Schedules in the five fields of a crontab."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

ALIASES = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@monthly": "0 0 1 * *"}
# Eight years can pass between one 29 February and the next.
HORIZON_DAYS = 8 * 366


def parse_field(text: str, low: int, high: int) -> frozenset[int]:
    """A list of numbers, ranges and stars, each with an optional step."""
    values: set[int] = set()
    for item in text.split(","):
        span, slash, step = item.partition("/")
        if span == "*":
            first, last = low, high
        elif "-" in span:
            first, last = map(int, span.split("-"))
        else:
            first = int(span)
            last = high if slash else first
        if not low <= first <= last <= high:
            raise ValueError(f"{item!r} is not within {low}-{high}")
        values.update(range(first, last + 1, int(step) if slash else 1))
    return frozenset(values)


@dataclass(frozen=True)
class Schedule:
    minutes: frozenset[int]
    hours: frozenset[int]
    days: frozenset[int]
    months: frozenset[int]
    weekdays: frozenset[int]
    either_day: bool  # With both kinds of day restricted, one match is enough.

    @classmethod
    def parse(cls, text: str) -> "Schedule":
        fields = ALIASES.get(text, text).split()
        if len(fields) != 5:
            raise ValueError(f"a schedule has 5 fields, not {len(fields)}")
        minute, hour, day, month, weekday = fields
        return cls(
            minutes=parse_field(minute, 0, 59),
            hours=parse_field(hour, 0, 23),
            days=parse_field(day, 1, 31),
            months=parse_field(month, 1, 12),
            weekdays=parse_field(weekday, 0, 6),
            either_day=day != "*" and weekday != "*",
        )

    def runs_on(self, day: date) -> bool:
        matches = day.day in self.days, day.isoweekday() % 7 in self.weekdays
        return day.month in self.months and (any if self.either_day else all)(matches)

    def after(self, moment: datetime) -> Iterator[datetime]:
        """The runs that follow, as far as the horizon."""
        times = [time(hour, m) for hour in sorted(self.hours) for m in sorted(self.minutes)]
        days = (moment.date() + timedelta(days=offset) for offset in range(HORIZON_DAYS))
        for day in filter(self.runs_on, days):
            runs = (datetime.combine(day, each) for each in times)
            yield from (run for run in runs if run > moment)
