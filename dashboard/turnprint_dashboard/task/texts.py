"""Recorded text: folded where it is long, marked where it matters, and compared word by word."""

from collections.abc import Iterator

import htpy as h

from turnprint_dashboard import words
from turnprint_schemas.diff import Span, word_diff

MAX_SHOWN = 32_000  # characters of one text; the rest is a click away
MAX_SPANS = 1_000
_CONTEXT = 160
_LONGEST_CHANCE = 24


def folded(text: str, head: int = 700, tail: int = 0) -> h.Node:
    """The text's start and end. Its middle opens on a click."""
    start, end = _cut(text, head), len(text) - _cut(text[::-1], tail)
    middle = text[start:end]
    if len(middle) < 200:
        return text
    rest = len(middle) - MAX_SHOWN
    return [
        text[:start],
        h.details(".fold")[
            h.summary[f"{len(middle):,} more characters"],
            middle[:MAX_SHOWN],
            rest > 0 and h.span(".cut")[f"{rest:,} characters are left out here"],
        ],
        text[end:],
    ]


def _cut(text: str, length: int) -> int:
    """About `length` characters, or fewer where lines are short, ending with a line or else a word."""
    head = "".join(text[:length].splitlines(keepends=True)[: max(3, length // 70)])
    if len(head) == len(text):
        return len(text)
    return next((end + 1 for end in (head.rfind("\n"), head.rfind(" ")) if end > len(head) // 2), len(head))


def marked(text: str, passage: str) -> h.Node:
    before, found, after = text.partition(passage) if passage else (text, "", "")
    if not found:
        return folded(text)
    return [folded(before, _CONTEXT, _CONTEXT), h.mark[found], folded(after, _CONTEXT)]


def side_by_side(before: str, after: str, left: str = "Before", right: str = "After") -> h.Element:
    spans = readable(word_diff(before, after))
    return h.div(".sides")[
        h.div[h.h5[f"− {left}"], h.div(".text")[_side(spans, "removed")]],
        h.div[h.h5[f"+ {right}"], h.div(".text")[_side(spans, "added")]],
    ]


def readable(spans: list[Span]) -> list[Span]:
    """Joins changes with only a chance match between them, such as one word in a page. Past MAX_SPANS, joins all."""
    joined: list[Span] = []
    old: list[str] = []
    new: list[str] = []
    changed = 0
    for index, (op, text) in enumerate(spans):
        between = changed and any(later != "same" for later, _ in spans[index + 1 : index + 2])
        chance = text == " " or len(text) <= min(_LONGEST_CHANCE, changed / 15)
        if op == "same" and index < MAX_SPANS and not (between and chance):
            joined += ("removed", "".join(old)), ("added", "".join(new)), (op, text)
            old, new, changed = [], [], 0
        else:
            old += [text] * (op != "added")
            new += [text] * (op != "removed")
            changed += len(text)
    joined += ("removed", "".join(old)), ("added", "".join(new))
    return [span for span in joined if span[1]]


def _side(spans: list[Span], side: str) -> Iterator[h.Node]:
    for index, (op, text) in enumerate(spans):
        if op == "same":
            yield folded(text, _CONTEXT if index else _CONTEXT // 2, _CONTEXT if index < len(spans) - 1 else 0)
        elif op == side:
            shown = text.replace("\n", "↵\n").replace("\r", "␍").replace(" ", "·") if text.isspace() else text
            yield (h.del_ if op == "removed" else h.ins)[folded(shown, 500)]


def characters(size: int) -> str:
    return words.plural(size, "character")
