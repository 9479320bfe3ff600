from datetime import timedelta

import pytest

from rota import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("45s", 45), ("1h30m", 5400), ("1.5h", 5400), (" 2D 1 s ", 172801), ("-10m", -600)],
)
def test_parses(text: str, seconds: int) -> None:
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "empty"), ("-", "empty"), ("12", "cannot read"), ("3y", "unknown"), ("1h2h", "repeated")],
)
def test_refuses(text: str, message: str) -> None:
    with pytest.raises(ValueError, match=message):
        parse_duration(text)


@pytest.mark.parametrize(("seconds", "text"), [(0, "0s"), (61, "1m1s"), (-90000, "-1d1h")])
def test_formats(seconds: int, text: str) -> None:
    assert format_duration(timedelta(seconds=seconds)) == text


@pytest.mark.parametrize("power", range(14))
def test_round_trip(power: int) -> None:
    duration = timedelta(seconds=(-3) ** power)
    assert parse_duration(format_duration(duration)) == duration
