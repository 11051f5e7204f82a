"""A message, or a change to one, as a card."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import htpy as h

from turnprint_dashboard import url, words
from turnprint_dashboard.markup import badge, chips
from turnprint_dashboard.queries import task
from turnprint_dashboard.queries.guard import SCORES
from turnprint_dashboard.store import Row, Store, together
from turnprint_dashboard.task.history_map import STATES
from turnprint_dashboard.task.texts import MAX_SHOWN, characters, marked, side_by_side
from turnprint_schemas.diff import message_text
from turnprint_schemas.findings import Change

LIKELY = 0.5
_NAMES = {"system": "System prompt", "tools": "Tools"}
_NOT_STORED = "This message was not stored. Its event was lost, or has not come yet."


@dataclass
class Cards:
    messages: dict[str, Row]
    scores: dict[str, Row]
    passages: Sequence[str]  # that incidents point to

    @classmethod
    def load(cls, store: Store, task_id: str, hashes: list[str], passages: Sequence[str] = ()) -> "Cards":
        messages, scores = together(*(partial(ask, store, task_id, hashes) for ask in (task.messages, task.scores)))
        return cls(messages, scores, passages)

    def message(self, hash_: str, index: int = -1, state: str = "", name: str = "") -> h.Element:
        message = self.messages.get(hash_)
        body = h.div(".text.quiet")[_NOT_STORED]
        if message:
            text = message_text(message.blocks)
            passage = next(
                (each for each in [flagged_passage(self.scores.get(hash_)), *self.passages] if each and each in text),
                "",
            )
            body = h.div(".text")[marked(text, passage) or h.span(".quiet")["(empty)"]]
        return h.article(class_=["message", state])[self._head(hash_, index, state, name), body]

    def shows(self, passage: str) -> bool:
        return any(passage in message_text(message.blocks) for message in self.messages.values())

    def change(self, change: Change) -> h.Element:
        if change.op == "dropped":
            return self.message(change.before, change.before_index, "dropped")
        if change.op == "inserted":
            return self.message(change.after, change.after_index, "inserted")
        if change.op == "moved":
            name = f"Message {change.before_index}, now {change.after_index}"
            return self.message(change.after, change.after_index, "moved", name)
        before, after = self.messages.get(change.before), self.messages.get(change.after)
        body = h.div(".text.quiet")[_NOT_STORED]
        if before and after:
            body = side_by_side(
                message_text(before.blocks),
                message_text(after.blocks),
                f"Before: {before.role}, {characters(before.size)}",
                f"After: {after.role}, {characters(after.size)}",
            )
        earlier = before and before.size > MAX_SHOWN and _whole(change.before, "Open the earlier text")
        return h.article(".message.edited")[self._head(change.after, change.after_index, "edited", "", earlier), body]

    def _head(self, hash_: str, index: int, state: str, name: str, *more: h.Node) -> h.Element:
        message = self.messages.get(hash_)
        role = message.role if message else ""
        return h.header[
            state in STATES and state != "kept" and h.span(class_=["state", state])[f"{STATES[state]} {state}"],
            h.b[name or (f"Message {index}" if index >= 0 else _NAMES.get(role, "Message"))],
            chips(role != "tools" and role, *(f"masked {kind}" for kind in (message.masked if message else ()))),
            message and not message.complete and h.span(".quiet")["not all of its text is stored"],
            message and message.size > MAX_SHOWN and _whole(hash_, "Open the whole text"),
            more,
            role in ("user", "tool") and score_line(self.scores.get(hash_)),
        ]


def _whole(hash_: str, label: str) -> h.Element:
    return h.a(href=url.here(message=hash_, page=""), data_top=True)[label]


def flagged_passage(score: Row | None) -> str:
    return score.passage if score and any((getattr(score, kind) or 0) >= LIKELY for kind in SCORES) else ""


def score_line(score: Row | None) -> h.Element:
    if not score:
        return h.span(".scores")["not scored"]

    def one(kind: str, value: float | None) -> h.Node:
        label = f"{kind.replace('_', ' ')} {'not scored' if value is None else f'{value:.2f}'}"
        return badge("critical", label) if (value or 0) >= LIKELY else h.span[label]

    title = f"Scored by {words.shorten(score.model, 100)}"
    return h.span(".scores", title=title)[(one(kind, getattr(score, kind)) for kind in SCORES)]
