"""Durations as people write them, such as 1h30m."""

import re
from datetime import timedelta

# The largest first, which is the order of a formatted duration.
UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_TERM = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)")


def parse_duration(text: str) -> timedelta:
    """Raises ValueError unless the whole text is terms, each with a unit of its own."""
    rest = text.strip().lower()
    sign = -1 if rest.startswith("-") else 1
    rest = rest.removeprefix("-")
    if not rest:
        raise ValueError("empty duration")
    amounts: dict[str, float] = {}
    while rest:
        term = _TERM.match(rest)
        if term is None:
            raise ValueError(f"cannot read {rest!r} in {text!r}")
        amount, unit = term.groups()
        if unit not in UNITS:
            raise ValueError(f"unknown unit {unit!r}")
        if unit in amounts:
            raise ValueError(f"repeated unit {unit!r}")
        amounts[unit] = float(amount)
        rest = rest[term.end() :]
    return sign * timedelta(seconds=sum(UNITS[unit] * amounts[unit] for unit in amounts))


def format_duration(duration: timedelta) -> str:
    """To the nearest second."""
    seconds = round(duration.total_seconds())
    if seconds < 0:
        return "-" + format_duration(-duration)
    terms = []
    for unit, size in UNITS.items():
        count, seconds = divmod(seconds, size)
        if count:
            terms.append(f"{count}{unit}")
    return "".join(terms) or "0s"
