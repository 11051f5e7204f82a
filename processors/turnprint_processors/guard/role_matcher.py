"""The built-in router: the likeness in meaning of a task and each role."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from turnprint_processors.guard.embedder import MAX_TOKENS, Embedder, shared_embedder
from turnprint_processors.guard.network import BASE_MODEL

ENGLISH_MODEL = "sentence-transformers/all-mpnet-base-v2"
CHANGES = {ENGLISH_MODEL: Path(__file__).with_name("model") / "router.safetensors"}
# Turns cosines into probabilities. Fitted by likelihood on rosters that training did not see.
SHARPNESS = {ENGLISH_MODEL: 20.0, BASE_MODEL: 14.0}
# A role is a title and a task is a request, so the role is also worded as one.
WORDINGS = ("please {}", "a request about {}")
_WORD_BREAK = re.compile(r"_+|(?<=[a-z]{2})(?=[A-Z][a-z])")
_LAST_LATIN = "\u024f"


def wordings(role: str) -> list[str]:
    """A short title is read both ways, as "order cancel" means "cancel order"."""
    words = _WORD_BREAK.sub(" ", role).split()
    orders = [words, words[::-1]] if 1 < len(words) <= 3 and ":" not in role else [words]
    return [wording.format(" ".join(order)) for order in orders for wording in WORDINGS]


def _is_english(text: str, lang: str | None) -> bool:
    if lang:
        return re.split("[-_]", lang.lower())[0] == "en"
    letters = [letter for letter in text if letter.isalpha()]
    return sum(letter > _LAST_LATIN for letter in letters) <= len(letters) / 5


class RoleMatcher:
    """Not for several threads at once."""

    def __init__(self, device: str) -> None:
        self.device = device
        self._vectors: LRUCache[tuple[str, str], NDArray[np.float32]] = LRUCache(20_000)

    def match(self, task: str, roles: Sequence[str], max_len: int | None, lang: str | None) -> list[float]:
        english = _is_english(task[:500], lang) and _is_english("".join(role[:20] for role in roles[:20]), lang)
        model = ENGLISH_MODEL if english else BASE_MODEL
        request = self._embedder(model)([task], min(max_len or MAX_TOKENS, MAX_TOKENS))[0]
        logits = SHARPNESS[model] * (self._roster(model, roles) * request).sum(1, dtype=np.float64)
        weights = np.exp(logits - logits.max())
        return list(map(float, weights / weights.sum()))

    def _embedder(self, model: str) -> Embedder:
        return shared_embedder(model, self.device, CHANGES.get(model))

    def _roster(self, model: str, roles: Sequence[str]) -> NDArray[np.float32]:
        known = {role: self._vectors[model, role] for role in roles if (model, role) in self._vectors}
        new = {role: wordings(role) for role in roles if role not in known}
        vectors = iter(self._embedder(model)([text for texts in new.values() for text in texts]))
        for role, texts in new.items():
            total = np.sum([next(vectors) for _ in texts], 0)
            known[role] = self._vectors[model, role] = total / np.linalg.norm(total)
        return np.stack([known[role] for role in roles])
