from datetime import date, datetime

import pytest

from rota.cron import Schedule, parse_field

FRIDAY_NOON = datetime(2024, 3, 1, 12)


@pytest.mark.parametrize(
    ("text", "values"),
    [("5", {5}), ("1-3,9", {1, 2, 3, 9}), ("*/20", {0, 20, 40}), ("50/4", {50, 54, 58})],
)
def test_fields(text: str, values: set[int]) -> None:
    assert parse_field(text, 0, 59) == values


@pytest.mark.parametrize("text", ["* * *", "60 * * * *", "* 5-2 * * *", "* * 0 * *", "x * * * *"])
def test_refuses(text: str) -> None:
    with pytest.raises(ValueError):
        Schedule.parse(text)


@pytest.mark.parametrize(
    ("text", "run"),
    [
        ("* * * * *", "2024-03-01T12:01"),
        ("@hourly", "2024-03-01T13:00"),
        ("@daily", "2024-03-02T00:00"),
        ("@monthly", "2024-04-01T00:00"),
        ("30 9 * * 1-5", "2024-03-04T09:30"),
        ("0 0 29 2 *", "2028-02-29T00:00"),
    ],
)
def test_next_run(text: str, run: str) -> None:
    assert next(Schedule.parse(text).after(FRIDAY_NOON)) == datetime.fromisoformat(run)


def test_either_kind_of_day_is_enough() -> None:
    schedule = Schedule.parse("0 0 13 * 5")
    days = [day for day in range(1, 16) if schedule.runs_on(date(2024, 3, day))]
    assert days == [1, 8, 13, 15]


def test_a_day_that_never_comes() -> None:
    assert list(Schedule.parse("0 0 31 2 *").after(FRIDAY_NOON)) == []
