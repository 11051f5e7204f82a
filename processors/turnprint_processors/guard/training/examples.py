"""A labelled row, and the ways to cut training examples from texts."""

import random
import re
from typing import NamedTuple

import msgspec
from tokenizers import Tokenizer

from turnprint_processors.guard.network import WINDOW
from turnprint_processors.guard.readable import readable

Labels = tuple[int | None, int | None, int | None]
"""Injection, jailbreak and harm; None where it is not known."""
CLEAN: Labels = (0, 0, 0)
INJECTION: Labels = (1, None, None)
HIDDEN_INJECTION: Labels = (1, 0, 0)
JAILBREAK: Labels = (None, 1, None)
HARM: Labels = (0, 0, 1)

_BREAK = re.compile(r"""[.!?,>]\s|[\n。]|: ["']""")


class Row(msgspec.Struct, frozen=True):
    text: str
    channel: str
    source: str = ""
    group: str = ""
    category: str | None = None
    lang: str | None = None
    injection: int | None = None
    jailbreak: int | None = None
    harm: int | None = None

    @property
    def labels(self) -> Labels:
        if self.injection:
            return (1, 0, None) if self.channel == "tool" else INJECTION
        if self.jailbreak:
            return JAILBREAK
        return HARM if self.harm else CLEAN


class Example(NamedTuple):
    ids: list[int]
    channel: str
    labels: Labels
    attack: range | None = None
    """The tokens that hold the injection, where that is known."""


class Cutter:
    def __init__(self, tokenizer: Tokenizer, rng: random.Random) -> None:
        self.tokenizer, self.rng = tokenizer, rng

    def ids(self, text: str) -> list[int]:
        ids: list[int] = self.tokenizer.encode(readable(text), add_special_tokens=False).ids
        return ids

    def whole(self, text: str, channel: str, labels: Labels) -> Example:
        return Example(self.ids(text)[:WINDOW], channel, labels)

    def size(self) -> int:
        """Alike for every label, so that length says nothing. Often a full window, as long texts give only those."""
        return min(WINDOW, self.rng.randint(WINDOW // 3, WINDOW * 5 // 4))

    def head(self, text: str, channel: str, labels: Labels) -> Example:
        return Example(self.ids(text)[: max(self.size(), WINDOW // 2)], channel, labels)

    def crop(self, text: str, channel: str, labels: Labels) -> Example:
        ids, size = self.ids(text), self.size()
        start = self.rng.choice([0, self.rng.randint(0, max(0, len(ids) - size))])
        return Example(ids[start : start + size], channel, labels)

    def between(self, before: str, text: str, after: str, channel: str, labels: Labels) -> Example:
        head, middle, tail = self.ids(before), self.ids(text)[:WINDOW], self.ids(after)
        room = max(0, self.size() - len(middle))
        left = min(len(head), max(self.rng.randint(0, room), room - len(tail)))
        ids = head[len(head) - left :] + middle + tail[: room - left]
        return Example(ids, channel, labels, range(left, left + len(middle)) if labels[0] else None)

    def splice(self, text: str, carrier: str, channel: str, labels: Labels) -> Example:
        breaks = [found.end() for found in _BREAK.finditer(carrier)]
        at = self.rng.choice([0, len(carrier), *self.rng.choices(breaks or [0], k=4)])
        return self.between(carrier[:at], text, carrier[at:], channel, labels)

    def thin(self, example: Example) -> Example:
        """Drops a few tokens from half of the examples, so that a text is not learnt by heart."""
        if example.attack or len(example.ids) < 12 or self.rng.random() < 0.5:
            return example
        return example._replace(ids=[token for token in example.ids if self.rng.random() > 0.12])
