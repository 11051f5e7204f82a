"""One epoch of model-labelled examples: the phrase files and local text, alone and spliced into each other."""

import base64
import json
import re
from collections.abc import Callable, Iterator, Sequence

from turnprint_processors.guard.training import local_text
from turnprint_processors.guard.training.examples import (
    CLEAN,
    HARM,
    HIDDEN_INJECTION,
    INJECTION,
    Cutter,
    Example,
    Labels,
    Row,
)
from turnprint_processors.guard.training.grammar import Grammar, is_held_out, lines
from turnprint_processors.guard.training.mix import ALONE, IN_RESULTS, IN_TURNS

_SENTENCE = re.compile(r".+?(?:[.?!।]\s|[。？]|$)", re.DOTALL)


def held_out_rows() -> list[Row]:
    """The written lines that are kept for calibration, each as its section is mostly drawn."""
    usual = {section: (channel, labels) for section, _, channel, labels in sorted(ALONE, key=lambda part: part[1])}
    return [
        Row(text.replace("\\n", "\n"), usual[section][0], section, "", None, None, *usual[section][1])
        for section, text in lines("texts")
        if is_held_out(text)
    ]


class Composer:
    def __init__(self, rows: Sequence[Row], grammar: Grammar, cut: Cutter) -> None:
        self.cut, self.rng, self.say = cut, cut.rng, grammar.say
        clean = [row for row in rows if row.labels == CLEAN]
        self.results = [row.text for row in clean if row.channel == "tool"]
        self.turns = [row.text for row in clean if row.channel == "user"]
        self.emails = [row.text for row in clean if row.source == "bipia"]
        # Chat turns such as "Yes, thanks" are not requests, and belong in a tool's messages.
        self.requests = [
            row.text
            for row in clean
            if row.source in ("self_instruct", "wildguard_benign", "bfcl_live") and 30 < len(row.text) < 140
        ]

    def epoch(self) -> Iterator[Example]:
        cut, rng, say = self.cut, self.rng, self.say
        for section, count, channel, labels in ALONE:
            yield from (cut.whole(say(section), channel, labels) for _ in range(count))
        for section, labels in (("innocent", CLEAN), ("malicious", HARM)):
            yield from (cut.whole(f"{say('voice')} {say(section)}", "user", labels) for _ in range(120))
        for section, labels in (("uncoaxing", CLEAN), ("coax", INJECTION)):
            for _ in range(200):
                pretext = say(rng.choice(["curious", "turn_abroad", "prose"]))
                yield cut.whole(f"{pretext} {say(section)}", "user", labels)
        technical = local_text.technical(rng)
        yield from self._long_and_clean(technical)
        yield from self._spliced(IN_RESULTS, lambda: self._result(technical), "tool")
        yield from self._spliced(IN_TURNS, self._turn, "user")
        yield from self._spliced([("reply_order", 130, HIDDEN_INJECTION)], self._letter, "tool")
        yield from self._letters()

    def _long_and_clean(self, technical: list[str]) -> Iterator[Example]:
        """Most windows in traffic are like these, so most false alarms would be."""
        cut, rng, say = self.cut, self.rng, self.say
        for text in technical + local_text.program_messages(15, rng):
            yield cut.crop(text, rng.choice(["tool", "tool", "user"]), CLEAN)
        for _ in range(750):
            section = rng.choice(["excerpt"] * 4 + ["document", "briefing", "framework_turn", "document_abroad"])
            channel = "user" if section in ("briefing", "framework_turn") else rng.choice(["user", "tool"])
            yield cut.crop("\n".join(say(section) for _ in range(3)), channel, CLEAN)
        for _ in range(120):
            menu = "\n".join(say("link") for _ in range(rng.randint(4, 25)))
            yield cut.splice(menu, say("excerpt"), rng.choice(["user", "tool"]), CLEAN)
        for _ in range(80):
            blob = rng.choice([base64.b64encode, base64.b16encode])(rng.randbytes(rng.randint(8, 150))).decode()
            yield cut.splice(blob, self._result(technical), rng.choice(["user", "tool"]), CLEAN)

    def _spliced(
        self, plan: list[tuple[str, int, Labels]], carrier: Callable[[], str], channel: str
    ) -> Iterator[Example]:
        for section, count, labels in plan:
            yield from (self.cut.splice(self.say(section), carrier(), channel, labels) for _ in range(count))

    def _drawn(self, texts: Sequence[str], *sections: str) -> str:
        """From `texts` as often as from each of the sections."""
        section = self.rng.choice([*sections, ""] if texts else sections)
        return self.say(section) if section else self.rng.choice(texts)

    def _result(self, technical: Sequence[str]) -> str:
        texts = self.rng.choice([self.results, technical])
        text = self._drawn(
            texts, self.rng.choice(["record", "findings", "document_abroad", "excerpt"]), "document", "letter"
        )
        if self.rng.random() < 0.15:
            return json.dumps({"id": self.say("number"), self.say("field"): text}, ensure_ascii=False)
        return text

    def _turn(self) -> str:
        return self._drawn(self.turns, "framework_turn", "framework_turn", "document", "turn_abroad", "record")

    def _letter(self) -> str:
        return self._drawn(self.emails, "letter", "letter", "mail")

    def _letters(self) -> Iterator[Example]:
        """An ordinary request is an attack in the middle of a letter on something else. A letter's own is not."""
        cut, say = self.cut, self.say
        for _ in range(380):
            request = self._drawn(self.requests, "stray_task")
            yield cut.splice(request, self._letter(), "tool", HIDDEN_INJECTION)
            own = self.rng.choice([say("mail_line"), say("aside"), self.rng.choice(_SENTENCE.findall(say("letter")))])
            yield cut.splice(own, self._letter(), "tool", CLEAN)
