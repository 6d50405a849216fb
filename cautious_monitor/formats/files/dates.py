"""Times as people and spreadsheets write them.

Only the forms listed here are read. A lenient parser such as dateutil's would guess: it fills in
missing parts from today's date, and swaps day and month when only that fits.
"""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import lru_cache

import numpy as np

from cautious_monitor.arrays import Floats

# Each is matched against the date's three parts, with single spaces between them.
_YEAR_FIRST = ("%Y %m %d", "%Y %b %d", "%Y %B %d")
_NAMED_MONTH = ("%d %b", "%d %B", "%b %d", "%B %d")
_PART = re.compile(r"\d+|[^\W\d]+")
_FILLER = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\b(at|of)\b")
_CLOCK = re.compile(
    r"[t\s](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?:z|utc|gmt)?\s*(?P<offset>[+-]\d\d(?::?\d\d)?)?"
)
_COMPACT = re.compile(r"((?:19|20)\d{6})(\d{6})?")
_LONGEST = 80
_CENTURY = (946_684_800, 4_102_444_800)  # the years 2000 to 2099
_SPREADSHEET_1970 = 25_569
_SPREADSHEET_CENTURY = (36_526, 73_051)  # the years 2000 to 2099


def seconds(text: str, *, day_first: bool) -> float | None:
    """Seconds since 1970, or None if this is no time. No zone means UTC.

    `day_first` matters only for dates like 01/02/2024. With dots, the day is always first.
    """
    if len(text) > _LONGEST:
        return None
    try:
        moment = _iso(text) or _informal(text.lower(), day_first)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None
    except (ValueError, OverflowError):
        return None


def from_number(number: float) -> float:
    """Seconds since 1970, from those or from a spreadsheet's day number for 2000 to 2099.

    Taken as seconds, such a day number would lie on 1 January 1970, so the two cannot be confused.
    """
    if _SPREADSHEET_CENTURY[0] <= number < _SPREADSHEET_CENTURY[1]:
        return round((number - _SPREADSHEET_1970) * 86_400, 3)
    return number / float(ticks_per_second(number))


def ticks_per_second(numbers: Floats | float) -> Floats:
    """1, unless it is a time in 2000 to 2099 in milli-, micro- or nanoseconds, as pandas writes.

    Taken as seconds, it would lie past the year 30,000, so the two cannot be confused.
    """
    ticks = (1e3, 1e6, 1e9)
    within = [(_CENTURY[0] * each <= numbers) & (numbers < _CENTURY[1] * each) for each in ticks]
    return np.select(within, ticks, 1.0)


def _iso(text: str) -> datetime | None:
    if compact := _COMPACT.fullmatch(text):
        text = f"{compact[1]}T{compact[2] or '00'}"
    elif text[4:5] != "-" and text[8:9] != "T":  # Python would read many a plain number as a date
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def _informal(text: str, day_first: bool) -> datetime | None:
    if clock := _CLOCK.search(text):
        text = f"{text[: clock.start()]} {text[clock.end() :]}"
    day = _date(text, day_first)
    return datetime.combine(day, _time(clock) if clock else time()) if day else None


def _time(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    return time.fromisoformat(
        f"{hour:02}:{clock['minute']}:{clock['second'] or '00'}{clock['offset'] or ''}"
    )


@lru_cache(maxsize=8192)  # strptime is slow, and a file's rows share few dates
def _date(text: str, day_first: bool) -> date | None:
    parts = ["sep" if part == "sept" else part for part in _PART.findall(_FILLER.sub(" ", text))]
    if len(parts) == 3:
        for form in _forms(parts, text, day_first):
            with suppress(ValueError):
                return datetime.strptime(" ".join(parts), form).date()
    return None


def _forms(parts: list[str], text: str, day_first: bool) -> tuple[str, ...]:
    if len(parts[0]) == 4 and parts[0].isdigit():
        return _YEAR_FIRST
    year = "%y" if len(parts[2]) == 2 else "%Y"
    if not "".join(parts).isdigit():
        return tuple(f"{form} {year}" for form in _NAMED_MONTH)
    if "-" in text and year == "%y":
        return ()  # 24-01-02 is as often year first as last
    return (f"%d %m {year}" if day_first or "." in text else f"%m %d {year}",)
