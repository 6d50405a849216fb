"""Times as people and spreadsheets write them."""

import re
from datetime import UTC, datetime

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_FILLER = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\b(at|of)\b")
_CLOCK = re.compile(
    r"[t\s](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?:z|utc|gmt)?\s*(?P<offset>[+-]\d\d(?::?\d\d)?)?"
)
_COMPACT = re.compile(r"((?:19|20)\d{6})(\d{6})?")
_LONGEST = 80
_SPREADSHEET_1970 = 25_569
_SPREADSHEET_CENTURY = (36_526, 73_051)  # the years 2000 to 2099


def seconds(text: str, *, day_first: bool) -> float | None:
    """Seconds since 1970, or None if this is no time. No zone means UTC.

    `day_first` matters only for such as 01/02/2024; with dots, the day is always first.
    """
    if len(text) > _LONGEST:
        return None
    try:
        moment = _iso(text) or datetime.fromisoformat(_as_iso(text.lower(), day_first))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def from_number(number: float) -> float:
    """Seconds since 1970, unless that would be in its first day and reads as a spreadsheet date."""
    if _SPREADSHEET_CENTURY[0] <= number < _SPREADSHEET_CENTURY[1]:
        return round((number - _SPREADSHEET_1970) * 86_400, 3)
    return number


def _iso(text: str) -> datetime | None:
    if compact := _COMPACT.fullmatch(text):
        text = f"{compact[1]}T{compact[2] or '00'}"
    elif text[4:5] != "-" and text[8:9] != "T":  # Python would read many a plain number as a date
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


def _as_iso(text: str, day_first: bool) -> str:
    time = "00:00"
    if clock := _CLOCK.search(text):
        text = f"{text[: clock.start()]} {text[clock.end() :]}"
        hour = int(clock["hour"])
        if clock["half"] and hour <= 12:
            hour = hour % 12 + (12 if clock["half"] == "p" else 0)
        time = f"{hour:02}:{clock['minute']}:{clock['second'] or '00'}{clock['offset'] or ''}"
    year, month, day = _date(_FILLER.sub(" ", text), day_first)
    if len(year) not in (2, 4):
        raise ValueError
    return f"{year if len(year) == 4 else f'20{year}'}-{month:0>2}-{day:0>2}T{time}"


def _date(text: str, day_first: bool) -> tuple[str, str, str]:
    """Year, month and day."""
    numbers, words = re.findall(r"\d+", text), re.findall(r"[^\W\d]+", text)
    if words:
        (word,), (day, year) = words, numbers
        (month,) = [str(n) for n, name in enumerate(_MONTHS, 1) if name.startswith(word)]
        return (day, month, year) if len(day) == 4 else (year, month, day)
    first, second, third = numbers
    if len(first) == 4:
        return first, second, third
    if "-" in text and len(third) == 2:
        raise ValueError  # 24-01-02 is as often year first as last
    return (third, second, first) if day_first or "." in text else (third, first, second)
