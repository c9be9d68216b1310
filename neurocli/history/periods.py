"""Periods as people name them (a date, `today`, `last-night`, `7d`, `23:00..07:00`), or as two Unix times."""

import math
import re
from datetime import datetime, time, timedelta

from neurocli.errors import UsageError
from neurocli.records.durations import parse_duration

_DAY = timedelta(days=1)
_NIGHT_BEGINS, _NIGHT_ENDS = time(20), time(12)
_DATE = r"\d{4}-\d\d-\d\d"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d)?"
_MOMENT = rf"(?:{_DATE}(?:[t ]{_CLOCK})?|{_CLOCK})"
_UNIX_TIME = r"@(\d{1,11}(?:\.\d+)?)"


def parse_period(text: str, now: datetime | None = None) -> tuple[float, float] | None:
    """Its beginning and end in Unix time, or None if `text` is not spelt like a period."""
    now, spelt = now or datetime.now(), text.strip().lower()
    if re.fullmatch(r"(?:\d+(?:\.\d+)?(?:d|h|min|m|s))+", spelt):
        return now.timestamp() - parse_duration(spelt), math.inf
    if unix := re.fullmatch(rf"{_UNIX_TIME}\s*\.\.\s*{_UNIX_TIME}", spelt):
        if float(unix[1]) >= float(unix[2]):
            hint = "Write it like @1750000000..@1750003600."
            raise UsageError("bad-reference", f"{text!r} is not a period: it ends before it begins", hint)
        return float(unix[1]), float(unix[2])
    try:
        period = _named(spelt, now) or _spelt_out(spelt, now)
        if period and period[0] >= period[1]:
            raise ValueError("it ends before it begins")
        return period and (period[0].timestamp(), period[1].timestamp())
    except (ValueError, OverflowError) as error:
        raise UsageError(
            "bad-reference", f"{text!r} is not a period: {error}", "Write it like 2026-03-14 or 23:00..07:00."
        ) from error


def _named(spelt: str, now: datetime) -> tuple[datetime, datetime] | None:
    midnight = datetime.combine(now, time())
    return {
        "today": (midnight, midnight + _DAY),
        "yesterday": (midnight - _DAY, midnight),
        "last-night": (datetime.combine(now - _DAY, _NIGHT_BEGINS), datetime.combine(now, _NIGHT_ENDS)),
    }.get(spelt)


def _spelt_out(spelt: str, now: datetime) -> tuple[datetime, datetime] | None:
    if re.fullmatch(_DATE, spelt):
        spelt = f"{spelt}..{spelt}"
    if not (found := re.fullmatch(rf"({_MOMENT})\s*\.\.\s*({_MOMENT})", spelt)):
        return None
    first, last = found.groups()
    begin = _moment(first, now)
    if re.fullmatch(_CLOCK, first) and begin > now:  # the most recent one that has begun
        begin -= _DAY
    end = _moment(last, begin)
    if re.fullmatch(_DATE, last) or (re.fullmatch(_CLOCK, last) and end <= begin):
        end += _DAY
    return begin, end


def _moment(spelt: str, day: datetime) -> datetime:
    if date := re.match(_DATE, spelt):
        day, spelt = datetime.fromisoformat(date[0]), spelt[date.end() + 1 :] or "0:00"
    if spelt == "24:00":
        return datetime.combine(day, time()) + _DAY
    hour, minute, second = (*map(int, spelt.split(":")), 0)[:3]
    return datetime.combine(day, time(hour, minute, second))
