"""Changes to messages that were already sent: edited, dropped, inserted, reordered, summarized and duplicated."""

from collections import Counter
from collections.abc import Iterator

from turnprint_processors.history.comparison import Comparison, Pair, Placed
from turnprint_processors.history.edits import describe_edit
from turnprint_processors.history.findings import Finding, insertions, positions, quoted, removals, replacements
from turnprint_processors.history.nodes import assistant_runs, blocks_of, is_distinctive, size_of
from turnprint_schemas.events import HASH_DIGITS, Message, split_hashes
from turnprint_schemas.findings import SEVERITIES, Severity

_DESCRIBED_EDITS = 20
_CHARACTERS_PER_TOKEN = 4
_ROLES = {"user": "A user message", "assistant": "A reply", "tool": "A tool result", "system": "A system message"}


def find_rewrites(comparison: Comparison) -> Iterator[Finding]:
    repeated = _repeated_in_added(comparison)
    if comparison.rewritten:
        history = comparison.messages.named(comparison.parent.call.history)
        sent = {message.meaning for message in history + comparison.echo}
        repeated = [placed for placed in comparison.inserted if placed.message.meaning in sent] + repeated
        shuffled = [pair for pair in comparison.edited if _has_the_same_blocks(pair)]
        yield from _edited([pair for pair in comparison.edited if not _has_the_same_blocks(pair)], history)
        yield from _dropped(comparison)
        yield from _summarized(comparison)
        yield from _inserted([placed for placed in comparison.inserted if placed.message.meaning not in sent])
        yield from _reordered(comparison.moved, shuffled, comparison.node.call.turn_count - 1)
    if repeated:
        cause = "A retry repeats the last turn" if comparison.parent.failed else "Messages already sent are added again"
        yield Finding(
            "duplicated", "warning", f"repeated earlier turns as {positions(repeated)}", cause, insertions(repeated)
        )


def _edited(pairs: list[Pair], history: list[Message]) -> Iterator[Finding]:
    if not pairs:
        return
    sent_ids = {block.call_id for block in blocks_of(history, "tool_call")} - {""}
    edits = [(describe_edit(a.message, b.message, sent_ids), a) for a, b in pairs[:_DESCRIBED_EDITS]]
    edit, worst = max(edits, key=lambda each: SEVERITIES.index(each[0].severity))
    which = f"in message {worst.at}, " if len(pairs) > 1 else ""
    what = f"changed {positions(a for a, _ in pairs)} ({which}{edit.how}{edit.detail and ': '}{edit.detail})"
    cause = f"{_ROLES.get(worst.message.role, 'A message')} is edited ({edit.how})"
    yield Finding("edited", edit.severity, what, cause, replacements(pairs))


def _dropped(comparison: Comparison) -> Iterator[Finding]:
    if gone := comparison.dropped:
        severity, lost = _loss(gone)
        cause = "A retry drops turns" if comparison.parent.failed else "Messages are dropped"
        what = f"lost {positions(gone)} ({_tokens(gone)}{lost})"
        yield Finding("dropped", severity, what, cause, removals(gone))


def _summarized(comparison: Comparison) -> Iterator[Finding]:
    if gone := comparison.summarized:
        summary = "".join(block.text for placed in comparison.summary for block in placed.message.blocks)
        severity, lost = _loss(gone, kept_in=summary)
        where = f"the shorter {positions(comparison.summary)}" if comparison.summary else "text in the system prompt"
        what = f"replaced {positions(gone)} ({_tokens(gone)}{lost}) with {where}"
        changes = removals(gone) + insertions(comparison.summary)
        yield Finding("summarized", severity, what, "Earlier turns are replaced by a summary", changes)


def _inserted(come: list[Placed]) -> Iterator[Finding]:
    if come:
        cause = f"{_ROLES.get(come[0].message.role, 'A message')} is inserted into the history"
        what = f"inserted {positions(come)} ({_tokens(come)}) among turns that were already sent"
        yield Finding("inserted", "warning", what, cause, insertions(come))


def _reordered(moved: list[Pair], shuffled: list[Pair], last: int) -> Iterator[Finding]:
    if pairs := moved + shuffled:
        only_results = all(a.message.role == "tool" for a, _ in pairs)
        what = (
            f"moved {positions(a for a, _ in moved)}"
            if moved
            else f"reordered the parts of {positions(a for a, _ in pairs)}"
        )
        cause = "Tool results change their order" if only_results else "Messages change their order"
        is_reminder = [(b.at, b.message.role != "assistant") for _, b in pairs] == [(last, True)]
        cause = "A reminder moves to the end on every call" if is_reminder else cause
        changes = replacements(moved, "moved") + replacements(shuffled)
        yield Finding("reordered", "info" if only_results or is_reminder else "warning", what, cause, changes)


def _has_the_same_blocks(pair: Pair) -> bool:
    before, after = ([(b.kind, b.digest, b.call_id) for b in placed.message.blocks] for placed in pair)
    return before != after and Counter(before) == Counter(after)


def _loss(gone: list[Placed], kept_in: str = "") -> tuple[Severity, str]:
    """Losing what the user said is the worst."""
    for block in blocks_of((placed.message for placed in gone if placed.message.role in ("user", "system")), "text"):
        if not block.text or block.text.strip() not in kept_in:
            return "critical", f", with the instruction {quoted(block.text)}" if block.text else ", with an instruction"
    return "warning", ""


def _tokens(placed: list[Placed]) -> str:
    return f"about {max(1, size_of(each.message for each in placed) // _CHARACTERS_PER_TOKEN):,} tokens"


def _repeated_in_added(comparison: Comparison) -> list[Placed]:
    """People and tools do say the same thing again, but not twice in a row, and the model only when it is asked."""
    added, history = comparison.added, comparison.node.call.history
    if len(added) == 2 and len(comparison.echo) == 1 and added[1].role != "system":
        return []
    previous_hashes = [history[: comparison.added_at * HASH_DIGITS][-HASH_DIGITS:], *(each.hash for each in added)]
    asked = Counter(block.call_id for block in blocks_of(comparison.echo, "tool_call"))
    repeated = []
    for offset, (previous, message) in enumerate(zip(previous_hashes, added, strict=False)):
        if message.role == "system":
            is_repeat = message.hash in comparison.node.call.system
        elif previous != message.hash:
            is_repeat = False
        elif message.role == "tool":  # two calls may well have the same result, and some formats have no ids
            is_repeat = all(block.call_id and asked[block.call_id] < 2 for block in blocks_of([message], "tool_result"))
        else:  # some clients store each chunk of a stream as a message
            is_repeat = is_distinctive([message]) if message.role == "assistant" else bool(blocks_of([message], "text"))
        if is_repeat:
            repeated.append(offset)
    runs = assistant_runs(added)
    if len(runs) > bool(comparison.echo):
        repeated += _repeated_stretch(comparison, runs[0].stop if comparison.echo else 0)
    return [Placed(comparison.added_at + offset, added[offset]) for offset in sorted(set(repeated))]


def _repeated_stretch(comparison: Comparison, start: int) -> range:
    """The longest stretch of added messages, with a reply among them, that stands earlier in the history too."""
    added = comparison.added
    earlier = comparison.node.call.history[: (comparison.added_at + start) * HASH_DIGITS]
    sent = set(split_hashes(earlier))
    longest = range(0)
    first = start
    while first < len(added):
        last = first
        while last < len(added) and added[last].hash in sent:
            last += 1
        stretch = added[first:last]
        has_reply = any(message.role == "assistant" for message in stretch)
        is_longer = has_reply and len(stretch) > max(1, len(longest)) and comparison.certain
        if is_longer and stretch[0].hash + stretch[1].hash in earlier:
            longest = range(first, last)
        first = last + 1
    return longest
