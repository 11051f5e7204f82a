"""Numbers, times and recorded text, as they are shown."""

import re
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

import streamlit as st

# Controls, direction overrides, zero-width and tag characters: a model reads them, and a browser would hide them.
INVISIBLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u200b\u202a-\u202e\u2060-\u2069\ud800-\udfff\ufeff\U000e0000-\U000e007f]"
)
NOTHING = "–"


def visible(text: str) -> str:
    return INVISIBLE.sub(lambda match: f"⟨U+{ord(match[0]):04X}⟩", text)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def count(number: float | None) -> str:
    if number is None:
        return NOTHING
    for size, unit in ((1e9, "B"), (1e6, "M")):
        if number >= size:
            return f"{number / size:,.1f}{unit}"
    return f"{number / 1e3:.0f}k" if number >= 1e5 else f"{number:,.0f}"


def money(dollars: float | None, partial: bool = False) -> str:
    """`partial` says that the sum leaves out calls whose price is unknown."""
    if dollars is None or (partial and not dollars):
        return "unknown"
    if 0 < dollars < 0.0001:
        return "≥ $0" if partial else "< $0.0001"
    digits = 0 if dollars >= 1000 or not dollars else 2 if dollars >= 0.1 else 4
    return f"{'≥ ' if partial else ''}${dollars:,.{digits}f}"


def percent(share: float | None) -> str:
    if share is None or share != share:
        return NOTHING
    if 0.999 < share < 1:
        return "> 99.9%"
    if 0 < share < 0.001:
        return "< 0.1%"
    return f"{share:.1%}".replace(".0%", "%")


def duration(seconds: float | None) -> str:
    if seconds is None or seconds != seconds:
        return NOTHING
    for size, unit in ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s")):
        if seconds >= size:
            return f"{seconds / size:,.{1 if seconds < 10 * size else 0}f} {unit}"
    return f"{seconds * 1000:.0f} ms"


def size(byte_count: float | None) -> str:
    if byte_count is None or byte_count != byte_count:
        return NOTHING
    for factor, unit in ((1e6, "MB"), (1e3, "kB")):
        if byte_count >= factor:
            return f"{byte_count / factor:,.1f} {unit}"
    return f"{byte_count:.0f} B"


def browser_zone() -> tzinfo:
    try:
        return ZoneInfo(st.context.timezone or "UTC")
    except (KeyError, ValueError, OSError):
        return UTC


def clock(time: datetime) -> str:
    return f"{time.astimezone(browser_zone()):%Y-%m-%d %H:%M:%S %Z}"


def ago(time: datetime) -> str:
    seconds = (datetime.now(UTC) - time).total_seconds()
    if not -60 < seconds < 14 * 86_400:
        return f"{time.astimezone(browser_zone()):%Y-%m-%d}"
    for length, unit in ((86_400, "d"), (3600, "h"), (60, "min")):
        if seconds >= length:
            return f"{seconds // length:.0f} {unit} ago"
    return "just now"
