"""Durations, intervals, cron schedules and working days."""

from rota.cron import Schedule
from rota.durations import format_duration, parse_duration
from rota.intervals import Interval, gaps, merge
from rota.workdays import Calendar

__all__ = ["Calendar", "Interval", "Schedule", "format_duration", "gaps", "merge", "parse_duration"]
