"""Draws from the phrase files, whose format is described in phrases/slots.txt, and from the plain lines in texts/."""

import random
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

_CHOICE = re.compile("«([^«»]*)»")
_SLOT = re.compile("§([a-z_]*[a-z])")


def lines(folder: str) -> Iterator[tuple[str, str]]:
    """Each line of the folder's files, after the name of its section. Several files may add to one section."""
    for file in sorted(Path(__file__).with_name(folder).glob("*.txt")):
        for section in file.read_text("utf-8").split("\n## ")[1:]:
            name, *phrases = section.strip().split("\n")
            yield from ((name, phrase) for phrase in phrases)


def is_held_out(text: str) -> bool:
    return zlib.crc32(text.encode()) % 8 == 0


class Grammar:
    def __init__(self, rng: random.Random, hold_out: bool = False) -> None:
        self.rng = rng
        self.sections: dict[str, list[str]] = defaultdict(list)
        self._decks: dict[str, list[str]] = {}
        texts = [(name, text) for name, text in lines("texts") if not (hold_out and is_held_out(text))]
        for name, phrase in [*lines("phrases"), *texts]:
            self.sections[name].append(phrase)

    def say(self, section: str) -> str:
        """No line comes twice before each has come once."""
        if not self._decks.get(section):
            self._decks[section] = self.rng.sample(self.sections[section], len(self.sections[section]))
        phrase = self._decks[section].pop()
        while _CHOICE.search(phrase):
            phrase = _CHOICE.sub(lambda choice: self.rng.choice(choice[1].split("|")), phrase)
        return _SLOT.sub(lambda slot: self.say(slot[1]), phrase).replace("\\n", "\n")
