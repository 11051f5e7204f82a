"""The words that say what a text is about: names, numbers and words that are not common."""

import functools
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

READ_CHARACTERS = 12_000
STEM_LETTERS = 6

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # scripts that put no space between words
_LOWER = rf"[^\W\d_A-Z{_UNSPACED}]"
_TOKEN = re.compile(rf"[A-Z]+(?!{_LOWER})|[A-Z]?{_LOWER}+|\d+(?:[.,]\d+)*|[{_UNSPACED}]+")
_OPAQUE = re.compile(r"\[masked:[\w:]+\]|[A-Za-z0-9+=]{32,}|\\[nrt]")
_ENDINGS = ("ing", "ied", "ies", "ed", "es", "ly", "s", "e", "y")
_CONSTRAINT = re.compile(r"\b(?:without|no|not|only|except|excluding|avoid|must be)\s+(\w+)", re.IGNORECASE)


class Terms(NamedTuple):
    counts: Counter[str]  # by stem, in order of first use
    names: frozenset[str]  # capitalised in the middle of a sentence
    spelling: dict[str, str]

    @property
    def words(self) -> list[str]:
        return [term for term in self.counts if not term[0].isdigit()]

    def quoted(self, terms: list[str]) -> str:
        return ", ".join(dict.fromkeys(self.spelling[term][:40] for term in terms[:5]))


@functools.lru_cache(maxsize=256)
def terms_of(text: str) -> Terms:
    text = _OPAQUE.sub(" ", text[:READ_CHARACTERS])
    counts: Counter[str] = Counter()
    names, spelling = set(), dict[str, str]()
    for match in _TOKEN.finditer(text):
        word, start = match[0], match.start()
        for term in _terms_in(word):
            counts[term] += 1
            spelling.setdefault(term, word)
            if word[0].isupper() and start > 1 and text[start - 1] in " '\"" and text[start - 2] not in '.!?:\n-*#"':
                names.add(term)
    return Terms(counts, frozenset(names), spelling)


def key_facts(goal: str) -> list[str]:
    """Its numbers, its names, and what it rules in or out."""
    terms = terms_of(goal)
    constraints = {term for word in _CONSTRAINT.findall(goal[:READ_CHARACTERS]) for term in _terms_in(word)}
    return [term for term in terms.counts if term[0].isdigit() or term in terms.names or term in constraints]


@functools.lru_cache(maxsize=20_000)
def _terms_in(word: str) -> tuple[str, ...]:
    if word[0].isdigit():
        number = re.sub(r"\.0+$", "", word.replace(",", ""))
        return (number,) if len(number) > 1 else ()
    if re.match(f"[{_UNSPACED}]", word):
        return tuple(word[start : start + 2] for start in range(len(word) - 1))
    word = word.lower()
    root = _without_ending(word)
    return () if len(word) < 3 or word in _common() or root in _common() else (root[:STEM_LETTERS],)


def _without_ending(word: str) -> str:
    ending = next((end for end in _ENDINGS if word.endswith(end) and len(word) - len(end) >= 3), "")
    return word.removesuffix(ending)


@functools.cache
def _common() -> frozenset[str]:
    words = Path(__file__).with_name("common_words.txt").read_text("utf-8").split()
    return frozenset(words + [_without_ending(word) for word in words])
