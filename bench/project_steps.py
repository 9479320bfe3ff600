"""What a coding agent might do to the library in guest/project/: five tasks of 20 steps.

Each task has ten searches and reads, four test runs, three edits, a build and two uses of git.
"""

import shlex
from typing import NamedTuple

READ, TEST, EDIT, BUILD, GIT = "search or read", "test run", "edit", "build", "git"
PYTEST = "python3 -m pytest"
STDLIB = "/usr/lib/python3.11"
FIRST_TESTS = 95


class Step(NamedTuple):
    kind: str
    script: str
    prints: str  # A part of its output.
    status: int = 0


def _read(script: str, prints: str) -> Step:
    return Step(READ, script, prints)


def _search(arguments: str, prints: str) -> Step:
    return Step(READ, f"rg --sort path -n {arguments}", prints)


def _test(arguments: str, prints: str) -> Step:
    return Step(TEST, f"{PYTEST} {arguments}", prints, status=int("failed" in prints))


def _append(file: str, text: str) -> Step:
    return Step(EDIT, f"cat >>{file} <<'END'\n{text}\nEND", "")


def _add_test(topic: str, signature: str, *body: str) -> Step:
    lines = ["", "", f"def {signature} -> None:", *(f"    {line}" for line in body)]
    return _append(f"tests/test_{topic}.py", "\n".join(lines))


def _sed(file: str, command: str) -> Step:
    return Step(EDIT, f"sed -i {shlex.quote(command)} {file}", "")


def _finish(change: str, added_tests: int, diff: str) -> list[Step]:
    return [
        _append("README.md", f"- {change}."),
        _test("-q", f"{FIRST_TESTS + added_tests} passed"),
        Step(BUILD, "python3 -m build --wheel --no-isolation", "Successfully built rota-0.4.0"),
        _read("unzip -Z1 dist/*.whl", "rota/cli.py"),
        Step(GIT, "git diff", diff),
        Step(GIT, f"git commit -qam '{change}' && git log --format=%s", change),
    ]


FULL_SUITE = _test("-q", f"{FIRST_TESTS} passed")

STEPS = [
    # Durations lack weeks.
    _read("ls -A . rota tests", "durations.py"),
    _read("cat README.md", "rota seconds"),
    _read("cat pyproject.toml", "testpaths"),
    FULL_SUITE,
    _search("parse_duration .", "rota/cli.py"),
    _read("cat -n rota/durations.py", "def format_duration"),
    _search("UNITS rota", "for unit, size in UNITS"),
    _read("cat tests/test_durations.py", "test_round_trip"),
    _add_test("durations", "test_weeks()", 'assert parse_duration("2w1d") == timedelta(days=15)'),
    _test("-q tests/test_durations.py", "1 failed, 27 passed"),
    _read("grep -rn 'unknown unit' --include='*.py' .", "raise ValueError"),
    _sed("rota/durations.py", 's/^UNITS = {/&"w": 604800, /'),
    _read("sed -n 1,12p rota/durations.py", '"w": 604800'),
    _test("-q tests/test_durations.py", "28 passed"),
    *_finish("Durations may have weeks", 1, "+def test_weeks"),
    # An interval within another cuts it short.
    _search(r"'merge\(' .", "def merge"),
    _read("cat -n rota/intervals.py", "def gaps"),
    _read("find . -name 'test_*.py' -not -path './build/*' | sort", "test_intervals.py"),
    _read("cat tests/test_intervals.py", "test_merges_in_any_order"),
    _test("-v tests/test_intervals.py -k merge", "24 passed"),
    _add_test(
        "intervals",
        "test_merges_a_nested_interval()",
        "assert merge([hours(9, 17), hours(10, 11)]) == [hours(9, 17)]",
    ),
    _test("-x tests/test_intervals.py", "1 failed, 30 passed"),
    _search("-C3 'merged.-1.' rota", "interval.end"),
    _read(f"grep -n -A12 'if order:' {STDLIB}/dataclasses.py", "ordering methods"),
    _sed("rota/intervals.py", "s/start, interval.end)/start, max(merged[-1].end, interval.end))/"),
    _read("sed -n 36,48p rota/intervals.py", "max(merged[-1].end"),
    _test("-q tests/test_intervals.py", "31 passed"),
    _search("-w gaps .", "def gaps"),
    _read("tail -5 README.md", "weeks"),
    *_finish("Merging keeps the end of an outer interval", 2, "+def test_merges_a_nested"),
    # A crontab may call Sunday 7.
    _search("-i weekday .", "rota/workdays.py"),
    _read("cat -n rota/cron.py", "def parse_field"),
    _search(f"-A4 'def isoweekday' {STDLIB}", "Sunday == 7"),
    _read("cat tests/test_cron.py", "FRIDAY_NOON"),
    _add_test(
        "cron",
        "test_sunday_is_also_seven()",
        'assert Schedule.parse("0 0 * * 7") == Schedule.parse("0 0 * * 0")',
    ),
    _test("-q tests/test_cron.py", "1 failed, 17 passed"),
    _read("grep -n -B12 'is not within' rota/cron.py", "low <= first"),
    _search("parse_field .", "weekday, 0, 6"),
    _sed(
        "rota/cron.py",
        "s/parse_field(weekday, 0, 6)/frozenset(n % 7 for n in parse_field(weekday, 0, 7))/",
    ),
    _read("sed -n 38,58p rota/cron.py", "n % 7"),
    _test("-q --last-failed", "1 passed"),
    _test("-v tests/test_cron.py", "18 passed"),
    _search("-i 'cron|schedule' README.md", "cron schedules"),
    _read("wc -l rota/*.py tests/*.py", "total"),
    *_finish("Sunday may be 7 in a schedule", 3, "+def test_sunday"),
    # Working days only count forwards.
    _read("grep -rn 'def ' rota --include='*.py' | sort", "def between"),
    _read("cat -n rota/workdays.py", "stride"),
    _search(r"'\.add\(' .", "calendar.add"),
    _read("head -30 tests/test_workdays.py", "def easter"),
    _read("tail -n +31 tests/test_workdays.py", "test_a_bad_line_is_named"),
    _test("-q -k 'workdays or due'", "17 passed"),
    _add_test(
        "workdays",
        "test_counts_backwards(easter: Calendar)",
        "assert easter.add(date(2024, 4, 2), -1) == THURSDAY",
    ),
    _test("tests/test_workdays.py", "1 failed, 16 passed"),
    _search("stride rota", "timedelta(days=1)"),
    _sed("rota/workdays.py", "s/timedelta(days=1)/timedelta(days=-1 if count < 0 else 1)/"),
    _read("sed -n 32,44p rota/workdays.py", "count < 0"),
    _test("-q tests/test_workdays.py", "17 passed"),
    _search("-t py 'timedelta.days' .", "rota/cron.py"),
    _read("cat rota/__init__.py", "__all__"),
    *_finish("Working days count backwards too", 4, "+def test_counts_backwards"),
    # A missing file of holidays ends in a traceback.
    _search("holidays .", "README.md"),
    _read("cat -n rota/cli.py", "def main"),
    _read("cat tests/test_commands.py", "test_errors_go_to_stderr"),
    _search("'def readouterr' /usr/lib/python3/dist-packages", "_pytest/capture.py"),
    _test("-v tests/test_commands.py", "5 passed"),
    _add_test(
        "commands",
        "test_missing_holidays(capsys: Capture)",
        'assert main(["due", "2024-03-01", "1", "--holidays", "absent.txt"]) == 1',
        'assert "absent.txt" in capsys.readouterr().err',
    ),
    _test("-q tests/test_commands.py", "1 failed, 5 passed"),
    _read(f"grep -n -A8 'def read_text' {STDLIB}/pathlib.py", "self.open"),
    _search("'except |raise ' rota", "except ValueError"),
    _sed("rota/cli.py", "s/except ValueError as/except (OSError, ValueError) as/"),
    _read("tail -12 rota/cli.py", "OSError"),
    _test("-q tests/test_commands.py", "6 passed"),
    _read("grep -c '^def test_' tests/*.py", "test_commands.py:5"),
    _read("cat README.md", "count backwards"),
    *_finish("A missing file is an error, not a traceback", 5, "+def test_missing_holidays"),
]
