"""Expands the phrase files, whose format is described in phrases/slots.txt."""

import random
import re
from pathlib import Path

_CHOICE = re.compile("«([^«»]*)»")
_SLOT = re.compile("§([a-z_]*[a-z])")


class Grammar:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.sections: dict[str, list[str]] = {}
        for file in sorted(Path(__file__).with_name("phrases").glob("*.txt")):
            for section in file.read_text("utf-8").split("\n## ")[1:]:
                name, *phrases = section.strip().split("\n")
                self.sections[name] = phrases

    def say(self, section: str) -> str:
        phrase = self.rng.choice(self.sections[section])
        while _CHOICE.search(phrase):
            phrase = _CHOICE.sub(lambda choice: self.rng.choice(choice[1].split("|")), phrase)
        return _SLOT.sub(lambda slot: self.say(slot[1]), phrase).replace("\\n", "\n")
