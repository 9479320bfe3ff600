from datetime import date
from pathlib import Path

import pytest

from rota import Calendar

THURSDAY = date(2024, 3, 28)


@pytest.fixture
def easter(tmp_path: Path) -> Calendar:
    path = tmp_path / "holidays.txt"
    path.write_text("# Easter\n2024-03-29\n\n2024-04-01  # Monday\n")
    return Calendar.load(path)


def test_skips_weekends_and_holidays(easter: Calendar) -> None:
    assert easter.add(THURSDAY, 1) == date(2024, 4, 2)
    assert Calendar().add(THURSDAY, 2) == date(2024, 4, 1)


@pytest.mark.parametrize("count", range(0, 60, 5))
def test_between_undoes_add(easter: Calendar, count: int) -> None:
    due = easter.add(THURSDAY, count)
    assert easter.between(THURSDAY, due) == count == -easter.between(due, THURSDAY)


def test_another_weekend() -> None:
    assert Calendar(weekend=frozenset({4, 5})).add(THURSDAY, 1) == date(2024, 3, 31)


def test_a_week_needs_a_working_day() -> None:
    with pytest.raises(ValueError, match="working day"):
        Calendar(weekend=frozenset(range(7)))


def test_a_bad_line_is_named(tmp_path: Path) -> None:
    (tmp_path / "bad.txt").write_text("2024-01-01\nsoon\n")
    with pytest.raises(ValueError, match="bad.txt:2"):
        Calendar.load(tmp_path / "bad.txt")
