"""Lines a call up with its parent: what was kept, changed, echoed and added."""

from collections import defaultdict, deque
from typing import NamedTuple

import msgspec

from turnprint_processors.history.nodes import Messages, Node, assistant_runs, marks_of, size_of
from turnprint_schemas.diff import common_prefix, matching_runs
from turnprint_schemas.events import HASH_DIGITS, Message

_MAX_SUMMARY_MESSAGES = 3  # a summary, a note that announces it, and the model's acknowledgement


class Placed(NamedTuple):
    at: int  # its index in the request's array
    message: Message


Pair = tuple[Placed, Placed]


class Comparison(msgspec.Struct):
    node: Node
    parent: Node
    messages: Messages
    certain: bool  # no call is known to be missing between the two
    added: list[Message] = []  # from the echo to the end
    added_at: int = 0
    echo: list[Message] = []  # the parent's reply as it came back
    edited: list[Pair] = []
    moved: list[Pair] = []
    dropped: list[Placed] = []
    inserted: list[Placed] = []
    summarized: list[Placed] = []
    summary: list[Placed] = []

    @property
    def rewritten(self) -> bool:
        return bool(self.edited or self.moved or self.dropped or self.inserted or self.summarized)


def compare(node: Node, parent: Node, messages: Messages, certain: bool) -> Comparison:
    before, after = parent.turns, node.turns
    kept = common_prefix(before, after, HASH_DIGITS)
    old, new = messages.named(before[kept * HASH_DIGITS :]), messages.named(after[kept * HASH_DIGITS :])
    echo = _find_echo(parent, old, new)
    result = Comparison(node, parent, messages, certain)
    end = echo.start if echo else 0
    if old or end:
        old_placed = [Placed(*each) for each in enumerate(old, parent.call.lead + kept)]
        new_placed = [Placed(*each) for each in enumerate(new[:end] if echo else new, node.call.lead + kept)]
        end = _align(result, old_placed, new_placed, open_end=not echo)
    result.added, result.added_at = new[end:], node.call.lead + kept + end
    result.echo = new[echo.start : echo.stop] if echo else []
    stands_last = bool(result.dropped and new) and result.dropped[-1].message == old[-1] == new[-1]
    if stands_last and len(result.added) > len(result.echo) + 1 and old[-1].role != "assistant":
        # A reminder that always stands last has moved, and is not lost.
        result.moved.append((result.dropped.pop(), Placed(node.call.turn_count - 1, new[-1])))
    return result


def _find_echo(parent: Node, old: list[Message], new: list[Message]) -> range | None:
    runs = [] if parent.failed else assistant_runs(new)
    if not old and len(runs) == 1:
        return runs[0]
    matching = [run for run in runs if marks_of(new[run.start : run.stop]) & parent.reply_marks]
    if not old:
        return next(iter(matching or runs), None)
    sent = {message.meaning for message in old}
    for run in matching[-1:] or runs[-1:]:
        # A drop can leave an earlier reply right before this one.
        for start in run:
            message = new[start]
            is_own = parent.unheard or start == run[-1] or marks_of([message]) & parent.reply_marks
            if message.meaning not in sent or (is_own and (matching or len(runs) > len(assistant_runs(old)))):
                return range(start, run.stop)
    return None


def _align(result: Comparison, old: list[Placed], new: list[Placed], open_end: bool) -> int:
    """Fills in the changes, and returns how much of `new` belongs to the old history."""
    meanings = ([placed.message.meaning for placed in side] for side in (old, new))
    gaps: list[tuple[list[Placed], list[Placed]]] = []
    old_end = new_end = 0
    for old_start, new_start, length in matching_runs(*meanings, open_end=open_end):
        gaps.append((old[old_end:old_start], new[new_end:new_start]))
        old_end, new_end = old_start + length, new_start + length
        pairs = zip(old[old_start:old_end], new[new_start:new_end], strict=True)
        result.edited += [(a, b) for a, b in pairs if a.message.hash != b.message.hash]
    rest_old, rest_new = old[old_end:], new[new_end:]
    if open_end:
        rest_new = _replacements(rest_old, rest_new, {placed.message.meaning for placed in old})
    elif not rest_old and not result.parent.replies and any(p.message.role == "assistant" for p in rest_new):
        rest_new = []  # calls that were not recorded went on from the parent
    gaps.append((rest_old, rest_new))

    result.moved = _take_moves(gaps)
    for gone, come in gaps:
        _explain_gap(result, gone, come)
    result.edited.sort(key=lambda pair: pair[0].at)
    return new_end + len(rest_new)


def _replacements(old: list[Placed], new: list[Placed], sent: set[str]) -> list[Placed]:
    """Without a reply to mark the old history's end: the messages that stand in the place of its last ones."""
    length = 0
    for index, placed in enumerate(new):
        in_place = index < len(old) and placed.message.role == old[index].message.role
        if not in_place and placed.message.meaning not in sent:
            break
        length += 1
    return new[:length]


def _take_moves(gaps: list[tuple[list[Placed], list[Placed]]]) -> list[Pair]:
    arrivals: dict[str, deque[Placed]] = defaultdict(deque)
    for _, come in gaps:
        for placed in come:
            arrivals[placed.message.meaning].append(placed)
    moves = [
        (a, arrivals[a.message.meaning].popleft()) for gone, _ in gaps for a in gone if arrivals[a.message.meaning]
    ]
    left, arrived = {a.at for a, _ in moves}, {b.at for _, b in moves}
    gaps[:] = [([a for a in gone if a.at not in left], [b for b in come if b.at not in arrived]) for gone, come in gaps]
    return moves


def _explain_gap(result: Comparison, gone: list[Placed], come: list[Placed]) -> None:
    if [a.message.role for a in gone] == [b.message.role for b in come]:
        result.edited += zip(gone, come, strict=True)
        return
    pairs = _pair_by_identity(gone, come)
    gone, come = _unpaired(gone, come, pairs)
    if _is_summary(gone, come):
        result.summarized += gone
        result.summary += come
    else:
        by_role: dict[str, deque[Placed]] = defaultdict(deque)
        for placed in come:
            by_role[placed.message.role].append(placed)
        if len(gone) <= len(come) + 1:
            pairs += [(a, by_role[a.message.role].popleft()) for a in gone if by_role[a.message.role]]
        gone, come = _unpaired(gone, come, pairs)
        result.dropped += gone
        result.inserted += come
    result.edited += pairs


def _pair_by_identity(gone: list[Placed], come: list[Placed]) -> list[Pair]:
    """Two versions of a message share a call id, a block, or their opening words."""
    candidates = {trait: placed for placed in reversed(come) for trait in _traits(placed.message)}
    pairs: dict[int, Pair] = {}
    for placed in gone:
        matches = (candidates[trait] for trait in _traits(placed.message) if trait in candidates)
        if match := next((match for match in matches if match.at not in pairs), None):
            pairs[match.at] = placed, match
    return list(pairs.values())


def _traits(message: Message) -> list[tuple[str, str]]:
    traits = (trait for block in message.blocks for trait in (block.call_id or block.digest, block.text[:40]))
    return [(message.role, trait) for trait in traits if len(trait) > 4]


def _unpaired(gone: list[Placed], come: list[Placed], pairs: list[Pair]) -> tuple[list[Placed], list[Placed]]:
    old, new = {a.at for a, _ in pairs}, {b.at for _, b in pairs}
    return [a for a in gone if a.at not in old], [b for b in come if b.at not in new]


def _is_summary(gone: list[Placed], come: list[Placed]) -> bool:
    texts = [placed.message for placed in come]
    is_prose = all(block.kind in ("text", "other") for message in texts for block in message.blocks)
    is_an_exchange = any(placed.message.role == "assistant" for placed in gone) or len(gone) > 2
    is_shorter = len(gone) > len(come) or size_of(texts) < size_of(placed.message for placed in gone)
    return 0 < len(come) <= _MAX_SUMMARY_MESSAGES and len(gone) > 1 and is_prose and is_an_exchange and is_shorter
