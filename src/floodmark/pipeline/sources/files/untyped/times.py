"""Dates and times as people and programs spell them."""

import datetime
import enum
import re
from typing import NamedTuple

from floodmark.pipeline.sources.files.options import DateOrder

# Two digits tell the century only of a year that is recent, or soon to come.
LAST_SHORT_YEAR = 39
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {"sept": 9} | {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES, start=1)
    for spelling in (name, name[:3])
}
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d)(?:(?P<fraction>\.\d{1,6})0{0,3})?)?"
    r"(?:[ \u00a0\u202f]?(?P<half>[AaPp])\.?[Mm]\.?)?"
)
_ZONE = r"(?P<zone>Z| ?UTC| ?[-+](?:0\d|1[0-4])(?::?[0-5]\d)?)?"
_YEAR = r"(?P<year>[12]\d{3}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_NAME = r"(?P<month>[A-Za-z]{3,9})\.?"
_DATES = tuple(
    re.compile(rf"{date}(?:(?:[T ]|, | at ){_CLOCK}{_ZONE})?", re.ASCII)
    for date in (
        r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)",
        rf"(?P<first>\d\d?)(?P<mark>[-./])(?P<next>\d\d?)(?P=mark){_YEAR}",
        r"(?P<year>[12]\d{3})(?P<mark>[-/])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        rf"{_DAY}\.?[- /]?{_NAME}(?:[- /]|, )?{_YEAR}",
        rf"{_NAME} {_DAY},? (?P<year>[12]\d{{3}})",
    )
)
_TIME_OF_DAY = re.compile(_CLOCK, re.ASCII)
# What programs write, which is worth a short cut.
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d"
    r"([T ](?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d{1,6})?(Z|[-+](?:0\d|1[0-4]):[0-5]\d)?)?",
    re.ASCII,
)


class Kind(enum.Enum):
    DATE = enum.auto()
    LOCAL = enum.auto()
    INSTANT = enum.auto()
    TWELVE_HOUR_CLOCK = enum.auto()


class TimeForm(NamedTuple):
    """How a date or time is spelled."""

    kind: Kind
    choices: frozenset[DateOrder] = frozenset(DateOrder)
    """The orders in which it is a real date."""
    depends_on_choice: bool = False
    is_plain: bool = False
    """Spark's casts read it as it stands."""
    has_short_year: bool = False
    may_begin_with_year: bool = False


_ISO_FORMS = [TimeForm(kind, is_plain=True) for kind in (Kind.DATE, Kind.LOCAL, Kind.INSTANT)]


def time_form(text: str) -> TimeForm | None:
    if iso := _ISO.fullmatch(text):
        try:
            datetime.datetime.fromisoformat(text)
        except ValueError:
            return None
        return _ISO_FORMS[bool(iso[1]) + bool(iso[2])]
    if (parts := _date_parts(text)) is None:
        return TimeForm(Kind.TWELVE_HOUR_CLOCK) if on_24_hour_clock(text) else None
    dates = {order: date for order in DateOrder if (date := _date(parts, order))}
    if not dates or (parts["hour"] and not _clock(parts)):
        return None
    has_short_year = len(parts["year"]) == 2
    return TimeForm(
        Kind.INSTANT if parts["zone"] else Kind.LOCAL if parts["hour"] else Kind.DATE,
        frozenset(dates),
        depends_on_choice=len(dates) == 1 or len(set(dates.values())) > 1,
        has_short_year=has_short_year,
        # Nobody puts the year first between points.
        may_begin_with_year=has_short_year
        and parts.get("mark") in ("-", "/")
        and int(parts["next"]) <= 12,
    )


def iso_time(text: str, order: DateOrder) -> str | None:
    """Return the date or time as Spark's casts read it, or None if it is not one."""
    if (parts := _date_parts(text)) is None or (date := _date(parts, order)) is None:
        return None
    if not parts["hour"]:
        return date.isoformat()
    return (clock := _clock(parts)) and f"{date}T{clock}{parts['zone'].strip()}"


def on_24_hour_clock(text: str) -> str | None:
    """Return 2:05 PM as 14:05:00, and None for what is no such time."""
    match = _TIME_OF_DAY.fullmatch(text)
    return _clock(match.groupdict("")) if match and match["half"] else None


def _date_parts(text: str) -> dict[str, str] | None:
    for pattern in _DATES:
        if match := pattern.fullmatch(text):
            return match.groupdict("")
    return None


def _date(parts: dict[str, str], order: DateOrder) -> datetime.date | None:
    if "first" in parts:
        day, month = (parts["first"], parts["next"])[:: 1 if order is DateOrder.DMY else -1]
    else:
        day, month = parts["day"], parts["month"]
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        is_version = parts.get("mark") == "." and len(day + month) < 4
        if is_version or year > LAST_SHORT_YEAR:
            return None
        year += 2000
    try:
        return datetime.date(year, _MONTHS.get(month.lower()) or int(month), int(day))
    except ValueError:
        return None


def _clock(parts: dict[str, str]) -> str | None:
    hour = int(parts["hour"])
    if hour not in (range(1, 13) if parts["half"] else range(24)):
        return None
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] in "Pp")
    return f"{hour:02}:{parts['minute']}:{parts['second'] or '00'}{parts['fraction']}"
