"""The usual spellings of a time."""

import re
from datetime import UTC, datetime

LATEST = 4_102_444_800  # the year 2100

_EXAMPLE = "write it like 2027-01-31T09:30:00Z"
_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][+-]?\d+)?")
# Java's "[Europe/Paris]", JavaScript's "(Central European Time)" and Go's "CET m=+0.5" only repeat the offset.
_AFTER_OFFSET = re.compile(r"(:\d\d(?:[.,]\d+)? ?(?:Z|(?:GMT)?[+-]\d\d:?\d\d))[ \[].*")
# People mean the east by GMT+1, where dateutil follows POSIX and means the west.
_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-])")


def parse_time(value: str | float | None, field: str) -> float | None:
    """Seconds since the epoch. A time without a zone is UTC."""
    if isinstance(value, str):
        value = value.strip()
    if value is None or value == "":
        return None
    try:
        seconds = _from_text(value) if isinstance(value, str) else _from_number(value)
        if not 0 <= seconds < LATEST:
            raise ValueError("is not between 1970 and 2100")
    except ValueError as error:
        raise ValueError(f"`{field}` {str(value)[:60]!r} {error}") from None
    return round(seconds, 6)


def _from_number(number: float) -> float:
    """The size tells the unit: no two of them give a year from 1974 to 2100."""
    for unit in (1, 10**3, 10**6, 10**9):
        if abs(number) < 10**11 * unit:
            return number / unit
    return LATEST


def _from_text(text: str) -> float:
    if len(text) > 100:
        raise ValueError(f"is not a time: {_EXAMPLE}")
    try:
        # Digits alone would pass as a compact date, and a count of seconds would be misread.
        if _NUMBER.fullmatch(text) and not (len(text) in (8, 14) and text.startswith("20")):
            return _from_number(float(text))
        moment = datetime.fromisoformat(text if not text.isdigit() else "")
    except ValueError:
        moment = _from_words(_BEFORE_OFFSET.sub("", _AFTER_OFFSET.sub(r"\1", text)))
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _from_words(text: str) -> datetime:
    from dateutil import parser, tz

    zones = []

    def zone(name: str | None, offset: int | None) -> tz.tzoffset:
        zones.append(name if offset is None else None)
        return tz.tzoffset(None, offset or 0)

    year_first = text[:4].isdigit()
    try:
        # Two readings with other defaults and the other order of day and month agree only if the text leaves no choice.
        one = parser.parse(text, default=datetime(2000, 1, 1), tzinfos=zone)
        other = parser.parse(text, default=datetime(2004, 3, 2), tzinfos=zone, dayfirst=not year_first, yearfirst=True)
        same = one.timestamp() == other.timestamp()
    except (ValueError, ArithmeticError):
        raise ValueError(f"is not a time: {_EXAMPLE}") from None
    if zones and zones[0]:
        raise ValueError(f"names the zone {zones[0]}, and such names are ambiguous: give an offset, like +01:00")
    if not same:
        raise ValueError(f"does not say which day, month and year it is: {_EXAMPLE}")
    return one
