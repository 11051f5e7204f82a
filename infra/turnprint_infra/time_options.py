"""Spans and points of time, as they are typed in options."""

import re
import time

from turnprint_infra.cli import CommandError

UNITS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}


def span(text: str) -> float | None:
    """The seconds in a text such as 30m or 7d; None for any other text."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text)
    return float(found[1]) * UNITS[found[2]] if found else None


def since(text: str) -> float:
    if (ago := span(text)) is not None:
        return max(0.0, time.time() - ago)
    from turnprint.readers.times import parse_time

    try:
        if text.isdecimal() and len(text) < 8:
            raise ValueError(f"--since needs a unit, as in {text}m, {text}h or {text}d")
        return parse_time(text, "--since") or 0.0
    except ValueError as error:
        raise CommandError(str(error)) from None
