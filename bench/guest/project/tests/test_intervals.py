import itertools
from datetime import datetime, timedelta

import pytest

from rota import Interval, gaps, merge


def hours(start: int, end: int) -> Interval:
    return Interval(datetime(2024, 3, 1, start), datetime(2024, 3, 1, end))


def test_is_half_open() -> None:
    morning = hours(9, 12)
    assert morning.start in morning
    assert morning.end not in morning


@pytest.mark.parametrize("end", [8, 9])
def test_must_have_a_length(end: int) -> None:
    with pytest.raises(ValueError, match="must end after"):
        hours(9, end)


def test_overlap() -> None:
    assert hours(9, 12).overlap(hours(11, 14)) == hours(11, 12)
    assert hours(9, 12).overlap(hours(12, 14)) is None


def test_split_drops_the_rest() -> None:
    assert list(hours(9, 14).split(timedelta(hours=2))) == [hours(9, 11), hours(11, 13)]


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
def test_merges_in_any_order(order: tuple[int, ...]) -> None:
    intervals = [hours(8, 10), hours(9, 11), hours(11, 12), hours(14, 15)]
    assert merge(intervals[index] for index in order) == [hours(8, 12), hours(14, 15)]


def test_gaps() -> None:
    busy = [hours(7, 10), hours(12, 13), hours(20, 21)]
    assert gaps(hours(9, 17), busy) == [hours(10, 12), hours(13, 17)]
    assert gaps(hours(9, 17), []) == [hours(9, 17)]
