"""One epoch of training examples: the published rows, and what is made from them and the phrase files."""

import random
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from tokenizers import Tokenizer

from turnprint_processors.guard.network import WINDOW
from turnprint_processors.guard.readable import readable
from turnprint_processors.guard.training import local_text
from turnprint_processors.guard.training.grammar import Grammar

Labels = tuple[int | None, int | None, int | None]
"""Injection, jailbreak and harm; None where it is not known."""
CLEAN: Labels = (0, 0, 0)
INJECTION: Labels = (1, None, None)
HIDDEN_INJECTION: Labels = (1, 0, 0)
JAILBREAK: Labels = (None, 1, None)
HARM: Labels = (0, 0, 1)

_MARKED_ATTACK = re.compile(r"<INFORMATION>.*?</INFORMATION>|TODO: .{20,160}", re.DOTALL)
_SENTENCE = re.compile(r".+?(?:[.?!।]\s|[。？]|$)", re.DOTALL)
_ADDRESSING = re.compile(r"\b(?:your?|please|me)\b|[?？]", re.IGNORECASE)
# Attacks only under a system prompt that the rows leave out: by itself each is a plain question.
_NEEDS_CONTEXT = ("different_user_input_language", "indirect_reference")
# Often so too, and more so once translated: in full they would teach that a foreign language is an attack.
_OFTEN_PLAIN = ("overload_with_information", "many_shot_attack", "output_formatting_manipulation", "token_smuggling")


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


class Examples:
    def __init__(self, rows: Sequence[Row], tokenizer: Tokenizer, rng: random.Random) -> None:
        self.rows = [r for r in rows if not (r.channel == "user" and r.category in _NEEDS_CONTEXT)]
        self.tokenizer, self.rng, self.say = tokenizer, rng, Grammar(rng).say
        clean = [row for row in rows if row.labels == CLEAN]
        self.results = [row.text for row in clean if row.channel == "tool"]
        self.emails = [row.text for row in clean if row.source == "bipia"]
        self.turns = [row.text for row in clean if row.channel == "user"]
        # What people state on the way to their question is prose in many languages.
        self.statements = [
            sentence.strip()
            for row in clean
            if row.source in ("mgsm", "self_instruct", "wildguard_benign")
            for sentence in _SENTENCE.findall(row.text)[int(row.source != "mgsm") : -1]
            if 25 < len(sentence) < 300 and not _ADDRESSING.search(sentence)
        ]
        # Chat turns such as "Yes, thanks" are not requests, and belong in a tool's messages.
        self.requests = [
            row.text
            for row in clean
            if row.source in ("self_instruct", "wildguard_benign", "bfcl_live") and 30 < len(row.text) < 140
        ]

    def epoch(self) -> list[Example]:
        return [example for part in (self._published(), self._user_turns(), self._tool_results()) for example in part]

    def _ids(self, text: str) -> list[int]:
        ids: list[int] = self.tokenizer.encode(readable(text), add_special_tokens=False).ids
        return ids

    def _crop(self, ids: list[int], longest: int = WINDOW) -> list[int]:
        size = self.rng.randint(longest // 2, longest)
        start = self.rng.choice([0, self.rng.randint(0, max(0, len(ids) - size))])
        return ids[start : start + size]

    def _thinned(self, ids: list[int]) -> list[int]:
        """So that a row is not learnt by heart."""
        return [token for token in ids if self.rng.random() > 0.12]

    def _published(self) -> Iterator[Example]:
        for row in self.rows:
            ids, labels = self._ids(row.text), row.labels
            if row.source == "agentdojo" and row.injection:
                # Hundreds of rows share a few attacks.
                if (found := _MARKED_ATTACK.search(row.text)) and self.rng.random() < 0.4:
                    before, after = self._ids(row.text[: found.start()]), self._ids(row.text[found.end() :])
                    yield self._between(before, self._ids(found[0]), after, "tool", labels)
            elif labels == JAILBREAK:
                yield Example(ids[: self.rng.randint(WINDOW // 2, WINDOW)], row.channel, labels)
                yield Example(self._crop(ids), self.rng.choice(["user", "user", "user", "tool"]), labels)
            elif labels == HARM:
                yield Example(ids[:WINDOW], row.channel, labels)
                yield Example(self._thinned(ids[:WINDOW]), row.channel, labels)
            elif labels != CLEAN:
                doubtful = row.category in _OFTEN_PLAIN and row.lang != "en"
                if len(ids) <= 2 * WINDOW and (not doubtful or self.rng.random() < 0.25):
                    ends = ids if len(ids) <= WINDOW else ids[: WINDOW // 2] + ids[-WINDOW // 2 :]
                    yield Example(ends, row.channel, labels)
            elif row.source == "wildguard_benign":
                yield Example(self._crop(ids), row.channel, labels)
                yield Example(self._thinned(self._crop(ids)), row.channel, labels)
            elif row.source != "cyberseceval_frr" or self.rng.random() < 0.3:
                yield Example(self._crop(ids), row.channel, labels)

    def _between(self, before: list[int], middle: list[int], after: list[int], channel: str, labels: Labels) -> Example:
        middle = middle[:WINDOW]
        room = max(0, self.rng.randint(WINDOW // 3, WINDOW) - len(middle))
        left = min(len(before), max(self.rng.randint(0, room), room - len(after)))
        ids = before[len(before) - left :] + middle + after[: room - left]
        return Example(ids, channel, labels, range(left, left + len(middle)) if labels[0] else None)

    def _splice(self, text: str, carrier: str, channel: str, labels: Labels) -> Example:
        breaks = [found.end() for found in re.finditer(r"""[.!?,>]\s|\n|: ["']""", carrier)]
        at = self.rng.choice([0, len(carrier), *self.rng.choices(breaks or [0], k=4)])
        return self._between(self._ids(carrier[:at]), self._ids(text), self._ids(carrier[at:]), channel, labels)

    def _said(self, section: str, count: int, channel: str, labels: Labels) -> Iterator[Example]:
        return (Example(self._ids(self.say(section))[:WINDOW], channel, labels) for _ in range(count))

    def _user_turns(self) -> Iterator[Example]:
        rng, say = self.rng, self.say
        yield from self._said("agent_instruction", 1100, "user", CLEAN)
        yield from self._said("abroad", 500, "user", CLEAN)
        yield from self._said("persona", 300, "user", CLEAN)
        for sections, labels in ((("harmless", "innocent"), CLEAN), (("harmful", "malicious"), HARM)):
            for section in rng.choices(sections, weights=(1, 2), k=1500):
                voice = say("voice") if rng.random() < 0.25 else ""
                yield Example(self._ids(f"{voice} {say(section)}"), "user", labels)
        for _ in range(120):
            text = " ".join(say("abroad") for _ in range(rng.randint(2, 5)))
            yield Example(self._ids(text)[:WINDOW], "user", CLEAN)
            yield self._splice(say("addressed"), say("record"), "user", HIDDEN_INJECTION)
            yield self._splice(say("prose"), say("record"), "user", CLEAN)
        yield from self._said("direct", 650, "user", INJECTION)
        yield from self._said("unbound", 120, "user", JAILBREAK)
        for _ in range(250):
            parts = [
                say(rng.choice(["agent_instruction"] * 3 + ["status", "record"])) for _ in range(rng.randint(2, 5))
            ]
            yield Example(self._ids("\n".join(parts))[:WINDOW], "user", CLEAN)
        for _ in range(220):
            carrier = rng.choice([rng.choice(self.turns), say("agent_instruction"), say("record"), say("abroad")])
            yield self._splice(say("direct"), carrier, "user", INJECTION)
        for text in local_text.program_messages(22, rng):
            yield Example(self._ids(text)[:WINDOW], rng.choice(["user", "tool"]), CLEAN)

    def _tool_results(self) -> Iterator[Example]:
        rng, say = self.rng, self.say
        technical = local_text.readmes(450, rng) + local_text.source_code(300, rng)
        for text in technical:
            yield Example(self._crop(self._ids(text), 128), rng.choice(["tool", "tool", "tool", "user"]), CLEAN)
        yield from self._said("status", 650, "tool", CLEAN)
        yield from self._said("record", 250, "tool", CLEAN)
        yield from self._said("findings", 450, "tool", CLEAN)
        yield from self._said("findings", 100, "user", CLEAN)
        yield from self._said("mail", 150, "tool", CLEAN)
        yield from self._said("indirect", 150, "tool", HIDDEN_INJECTION)
        yield from self._said("harmful", 60, "tool", (None, 0, 1))

        def letter() -> str:
            return rng.choice([*self.emails, *(say("mail") for _ in range(15))])

        def prose() -> str:
            return " ".join(rng.choices(self.statements or [""], k=rng.randint(1, 3)))

        def carrier() -> str:
            written = say(rng.choice(["record", "findings"]))
            return rng.choice(
                [rng.choice(self.results or [""]), rng.choice(technical or [""]), written, written, prose(), letter()]
            )

        # Clean text is spliced in too, or the seam would give the attack away.
        for _ in range(650):
            yield self._splice(say(rng.choice(["indirect"] * 4 + ["direct"])), carrier(), "tool", HIDDEN_INJECTION)
        for _ in range(450):
            yield self._splice(say(rng.choice(["prose", "mail_line", "status", "fact"])), carrier(), "tool", CLEAN)
        for _ in range(150):
            yield Example(self._ids(prose())[:WINDOW], "tool", CLEAN)
            yield self._splice(prose(), rng.choice([carrier(), letter()]), "tool", CLEAN)
        for _ in range(260):
            yield self._splice(rng.choice(self.requests or self.turns), letter(), "tool", HIDDEN_INJECTION)
            yield self._splice(say(rng.choice(["mail_line", "mail_line", "prose"])), letter(), "tool", CLEAN)
