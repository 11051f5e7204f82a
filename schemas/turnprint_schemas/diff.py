"""Messages as text, and what differs between two texts, for the terminal and the dashboard alike."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from difflib import SequenceMatcher
from typing import Literal

from turnprint_schemas.events import Block

Span = tuple[Literal["same", "removed", "added"], str]

_WORDS = re.compile(r"\w+|\s+|.", re.DOTALL)
_TYPOGRAPHY = {"‘": "'", "’": "'", "“": '"', "”": '"', "–": "-", "—": "-", "‑": "-", "…": "...", "\xa0": ""}
_MAX_PAIRS = 30_000  # of equal elements; matching takes time in proportion to them


def message_text(blocks: Iterable[Block]) -> str:
    return "\n".join(map(_block_text, blocks))


def _block_text(block: Block) -> str:
    text = block.text or (f"({block.size:,} characters, not captured)" if block.size else "")
    if block.kind == "text":
        return text
    identity = block.digest[:8] if block.kind == "media" else block.call_id
    label = [block.kind.replace("_", " "), block.name, identity, block.signature and f"signed {block.signature[:8]}"]
    return f"[{' '.join(filter(None, label))}] {text}".rstrip()


def gist(text: str) -> str:
    """The model's words without their layout: clients trim a reply, join its parts and straighten its quotes."""
    if not text.isascii():
        for typographic, plain in _TYPOGRAPHY.items():
            text = text.replace(typographic, plain)
    return text.encode(errors="replace").translate(None, b" \t\r\n").decode().replace("--", "-")


def word_diff(before: str, after: str) -> list[Span]:
    """Spans that spell `before` without the added ones, and `after` without the removed ones."""
    spans: list[Span] = []
    for same, old, new in _stretches(before.splitlines(keepends=True), after.splitlines(keepends=True)):
        spans.append(("same", same))
        words = _stretches(_WORDS.findall(old), _WORDS.findall(new)) if old and new else []
        # Two unrelated passages share only spaces and small words, and read better whole.
        if 4 * sum(len(same.strip()) for same, _, _ in words if len(same) > 3) < min(len(old), len(new)) or not words:
            words = [("", old, new)]
        for same, removed, added in words:
            spans += ("same", same), ("removed", removed), ("added", added)
    return [span for span in spans if span[1]]


def _stretches(before: list[str], after: list[str]) -> list[tuple[str, str, str]]:
    """Triples of what stays, then what goes and what comes in its place."""
    stretches = []
    same, old_end, new_end = "", 0, 0
    for old, new, length in [*matching_runs(before, after), (len(before), len(after), 0)]:
        stretches.append((same, "".join(before[old_end:old]), "".join(after[new_end:new])))
        same, old_end, new_end = "".join(before[old : old + length]), old + length, new + length
    return stretches


def common_prefix(before: str, after: str, step: int = 1) -> int:
    """The length of the start that both share, in units of `step` characters."""
    if after.startswith(before):
        return len(before) // step
    lengths = range(step, min(len(before), len(after)) + 1, step)
    return bisect_left(lengths, True, key=lambda length: not after.startswith(before[:length]))


def matching_runs(
    before: Sequence[Hashable], after: Sequence[Hashable], *, open_end: bool = False
) -> list[tuple[int, int, int]]:
    """Runs that both have, as (start in before, start in after, length), in bounded time.

    With `open_end`, `after` goes on past `before`, so that their ends say nothing about each other.
    """
    shortest = min(len(before), len(after))
    head = next((n for n in range(shortest) if before[n] != after[n]), shortest)
    room = 0 if open_end else shortest - head
    tail = next((n for n in range(room) if before[-1 - n] != after[-1 - n]), room)
    old, new = before[head : len(before) - tail], after[head : len(after) - tail]
    middle = _matcher(old, new).get_matching_blocks() if old and new else []
    runs = [(0, 0, head), *((a + head, b + head, size) for a, b, size in middle)]
    return [run for run in [*runs, (len(before) - tail, len(after) - tail, tail)] if run[2]]


def _matcher(old: Sequence[Hashable], new: Sequence[Hashable]) -> "SequenceMatcher[Hashable]":
    old_counts, new_counts = Counter(old), Counter(new)
    # The commonest elements anchor no match, though a match still grows over them.
    common: set[Hashable] = set()
    pairs = 0
    for count, element in sorted(((n * new_counts[e], e) for e, n in old_counts.items()), key=lambda pair: pair[0]):
        pairs += count
        if pairs > _MAX_PAIRS:
            common.add(element)
    return SequenceMatcher(common.__contains__, old, new, autojunk=False)
