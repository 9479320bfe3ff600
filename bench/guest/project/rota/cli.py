"""The rota command."""

import argparse
import itertools
import sys
from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path

from rota import Calendar, Schedule, parse_duration


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rota")
    commands = parser.add_subparsers(dest="command", required=True)
    runs = commands.add_parser("next", help="list a schedule's next runs")
    runs.add_argument("schedule")
    runs.add_argument("--after", type=datetime.fromisoformat, default=datetime.now())
    runs.add_argument("--count", type=int, default=1)
    due = commands.add_parser("due", help="add working days to a date")
    due.add_argument("start", type=date.fromisoformat)
    due.add_argument("days", type=int)
    due.add_argument("--holidays", type=Path)
    commands.add_parser("seconds", help="convert a duration").add_argument("duration")
    return parser


def answer(arguments: argparse.Namespace) -> Iterator[str]:
    if arguments.command == "next":
        runs = Schedule.parse(arguments.schedule).after(arguments.after)
        for run in itertools.islice(runs, arguments.count):
            yield run.isoformat(timespec="minutes")
    elif arguments.command == "due":
        calendar = Calendar.load(arguments.holidays) if arguments.holidays else Calendar()
        yield calendar.add(arguments.start, arguments.days).isoformat()
    else:
        yield f"{parse_duration(arguments.duration).total_seconds():.0f}"


def main(argv: list[str] | None = None) -> int:
    try:
        for line in answer(make_parser().parse_args(argv)):
            print(line)
    except ValueError as error:
        print(f"rota: {error}", file=sys.stderr)
        return 1
    return 0
