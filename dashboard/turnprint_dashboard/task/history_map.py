"""Calls down, messages across: an untouched history is a staircase, and a rewrite breaks it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

import htpy as h

from turnprint_dashboard import url, words
from turnprint_dashboard.markup import glyph
from turnprint_dashboard.store import Row
from turnprint_schemas.findings import Change

CALLS_PER_PAGE = 25
STATES = {"kept": "", "new": "•", "edited": "~", "dropped": "×", "inserted": "+", "moved": "↔"}
_MIN_COLUMNS, _MAX_SINGLE_CELLS, _MAX_RUNS = 12, 44, 60


def cells(history: Sequence[str], earlier: Sequence[str], changes: Sequence[Change]) -> list[str]:
    """The state of each message of a call, with those that it dropped in their old places."""
    changed: dict[int, str] = {change.after_index: change.op for change in changes if change.after_index >= 0}
    dropped = {change.before_index for change in changes if change.op == "dropped" and change.before_index >= 0}
    gone = {change.before_index for change in changes}
    unclaimed = Counter(hash_ for index, hash_ in enumerate(earlier) if index not in gone)
    last_kept = -1
    for index, hash_ in enumerate(history):
        if index not in changed and unclaimed[hash_]:
            unclaimed[hash_] -= 1
            last_kept = index
    states: list[str] = []
    before = 0
    for index in range(len(history)):
        while before in dropped:
            dropped.remove(before)
            states.append("dropped")
            before += 1
        # A hash can differ with no change of meaning, so whatever comes before a kept message is kept.
        states.append(changed.get(index) or ("kept" if index <= last_kept else "new"))
        before += states[-1] != "inserted"
    return states + ["dropped"] * len(dropped)


def history_map(
    calls: list[Row], page: list[Row], histories: dict[str, Row], harm: dict[str, str], selected: str
) -> h.Node:
    """`harm` is the worst severity at each call."""
    numbers = {call.call_id: call.number for call in calls}
    sizes = Counter(call.conversation_id for call in calls)
    ordinals = {conversation: n for n, conversation in enumerate(sizes, 1)}
    conversations: dict[str, list[tuple[Row, list[str], bool]]] = defaultdict(list)
    for call in page:
        own, parent = histories.get(call.call_id), histories.get(call.parent_id)
        if own:
            states = cells(own.hashes, parent.hashes if parent else [], own.changes)
            beside = any(max(change.before_index, change.after_index) < 0 for change in own.changes)
            conversations[call.conversation_id].append((call, states, beside))
    width = max([_MIN_COLUMNS, *(len(states) for rows in conversations.values() for _, states, _ in rows)])

    def row(call: Row, states: list[str], beside: bool) -> h.Element:
        counts = ", ".join(f"{n:,} {state}" for state, n in Counter(states).items())
        parent = f", after call {numbers[call.parent_id]}" if call.parent_id in numbers else ""
        return h.a(
            ".map-row",
            href=url.here(at=call.call_id, incident="", page=""),
            title=f"Call {call.number}{parent}: {counts}",
            aria_current="true" if call.call_id == selected else None,
        )[
            h.span(".map-number")[call.number],
            h.i(class_="edited" if beside else "kept", title="System prompt and tools")[beside and STATES["edited"]],
            h.span(".map-cells")[_runs(states, width)],
            h.span(".map-harm")[glyph(harm[call.call_id]) if call.call_id in harm else _remark(call)],
        ]

    def title(conversation: str, call: Row) -> str:
        parts = [f"Conversation {ordinals[conversation]}", call.stage, words.plural(sizes[conversation], "call")]
        return " · ".join(filter(None, parts))

    return [
        h.div(".map")[
            (
                [h.h5[title(conversation, rows[0][0])], (row(*each) for each in rows)]
                for conversation, rows in conversations.items()
            )
        ],
        h.div(".legend")[(h.span[h.i(class_=state)[mark], state] for state, mark in STATES.items())],
        h.p(".quiet.small")["A row is a call. Its first cell is the system prompt and tools; the rest are messages."],
    ]


def _remark(call: Row) -> h.Node:
    if call.relation == "unknown":
        return h.span(title="Not compared: events before it are missing")["?"]
    if not 200 <= call.status < 300:
        return h.span(title=f"Failed with status {call.status}")["!"]
    return call.relation == "retry" and h.span(title="A retry")["↻"]


def _runs(states: list[str], width: int) -> Iterator[h.Element]:
    runs = [(state, 1) for state in states]
    if width > _MAX_SINGLE_CELLS:
        runs = [(state, len(list(same))) for state, same in groupby(states)]
    if len(runs) > _MAX_RUNS:  # too fine to see: each stretch shows its commonest change
        step = -(-len(states) // _MAX_RUNS)
        stretches = (states[start : start + step] for start in range(0, len(states), step))
        runs = [(max(set(part), key=lambda it: (it != "kept", part.count(it))), len(part)) for part in stretches]
    for state, length in runs:
        yield h.i(class_=state, style=f"width:{length / width:.2%}")[STATES.get(state)]
