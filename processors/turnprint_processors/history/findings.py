"""What a detector reports, before the judge adds the call, the blame and the user's own word on it."""

from collections.abc import Iterable
from itertools import zip_longest

import msgspec

from turnprint_processors.history.comparison import Pair, Placed
from turnprint_schemas.findings import Change, Operation, Severity

_LISTED_RANGES = 5
_QUOTED_CHARACTERS = 60


class Finding(msgspec.Struct):
    kind: str
    severity: Severity
    what: str  # follows "Call 7 ", and has no full stop
    cause: str  # without recorded text or numbers, since occurrences are grouped by it
    changes: list[Change] = []
    caused_by: "Finding | None" = None  # whose layer is to blame for this one too
    tokens: int = 0
    cost: float | None = None


def removals(gone: Iterable[Placed]) -> list[Change]:
    return [Change("dropped", placed.at, -1, placed.message.hash, "") for placed in gone]


def insertions(come: Iterable[Placed]) -> list[Change]:
    return [Change("inserted", -1, placed.at, "", placed.message.hash) for placed in come]


def replacements(pairs: Iterable[Pair], op: Operation = "edited") -> list[Change]:
    return [Change(op, a.at, b.at, a.message.hash, b.message.hash) for a, b in pairs]


def paired_changes(old: list[tuple[int, str]], new: list[tuple[int, str]]) -> list[Change]:
    """From the indexes and hashes of what went and what came, taken in order."""
    return [
        Change("edited" if before and after else "dropped" if before else "inserted", i, j, before, after)
        for (i, before), (j, after) in zip_longest(old, new, fillvalue=(-1, ""))
    ]


def positions(placed: Iterable[Placed]) -> str:
    """Such as "message 3" or "messages 2 to 5 and 9", counting as the array's indexes do."""
    ranges: list[list[int]] = []
    indexes = sorted({each.at for each in placed})
    for index in indexes:
        if ranges and ranges[-1][1] == index - 1:
            ranges[-1][1] = index
        else:
            ranges.append([index, index])
    parts: list[str] = []
    for first, last in ranges:
        parts += [f"{first} to {last}"] if last > first + 1 else map(str, range(first, last + 1))
    return f"message{'s' if len(indexes) > 1 else ''} {listing(parts)}"


def listing(parts: list[str]) -> str:
    if len(parts) > _LISTED_RANGES:
        parts = [*parts[: _LISTED_RANGES - 1], f"{len(parts) - _LISTED_RANGES + 1} more"]
    return " and ".join([", ".join(parts[:-1]), parts[-1]]) if len(parts) > 1 else "".join(parts)


def quoted(text: str) -> str:
    words = " ".join(text[: 4 * _QUOTED_CHARACTERS].split())
    return f'"{words[:_QUOTED_CHARACTERS]}…"' if len(words) > _QUOTED_CHARACTERS else f'"{words}"'
