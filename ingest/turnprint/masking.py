"""Replaces secrets with placeholders such as [masked:card] and [masked:api_key:1f3a9c]."""

import functools
import hashlib
import re
from collections.abc import Callable, Iterable

from turnprint_schemas.secret_rules import PLACEHOLDER, Secret, find_secrets, masked_kinds

__all__ = ["Masker", "Rule", "masked_kinds"]

Rule = str | re.Pattern[str] | Callable[[str], str]

_SPELLING = re.compile(r"\\+[nrt]|[^A-Za-z0-9]")
_UNGUESSABLE_KINDS = ("api_key", "token", "private_key")
_UNGUESSABLE_LENGTH = 24
_MAX_REMEMBERED = 20_000  # characters
_find_again = functools.lru_cache(maxsize=128)(find_secrets)  # a reply comes back in the next request


class Masker:
    """`extra` holds regular expressions, whose matches are masked, and functions from text to text."""

    def __init__(self, extra: Iterable[Rule] = ()) -> None:
        rules = list(extra)
        self._patterns = [re.compile(rule) for rule in rules if not callable(rule)]
        self._functions = [rule for rule in rules if callable(rule)]

    def mask(self, text: str) -> str:
        """Returns the same object when there is nothing to mask."""
        secrets = list(_find_again(text)) if len(text) <= _MAX_REMEMBERED else find_secrets(text)
        for pattern in self._patterns:
            secrets += [Secret(*match.span(), "custom") for match in pattern.finditer(text) if match[0]]
        masked = _replace(text, secrets) if secrets else text
        for function in self._functions:
            masked = function(masked)
        return text if masked == text else masked


def _replace(text: str, secrets: list[Secret]) -> str:
    # Placeholders that are already there take part as secrets of no kind, so that nothing inside them is masked again.
    present = [Secret(*match.span(), "") for match in PLACEHOLDER.finditer(text)]
    merged: list[Secret] = []
    for secret in sorted(present + secrets, key=lambda secret: (secret.start, -secret.end)):
        if not merged or secret.start >= merged[-1].end:
            merged.append(secret)
        elif secret.end > merged[-1].end:
            merged[-1] = Secret(merged[-1].start, secret.end, merged[-1].kind or secret.kind)
    pieces, done = [], 0
    for start, end, kind in merged:
        if kind:
            pieces += [text[done:start], _placeholder(kind, text[start:end])]
            done = end
    return "".join([*pieces, text[done:]])


def _placeholder(kind: str, secret: str) -> str:
    """A digest lets a changed key show as a change, but would give away a secret that can be guessed."""
    plain = _SPELLING.sub("", secret)
    if kind in _UNGUESSABLE_KINDS and len(plain) >= _UNGUESSABLE_LENGTH:
        return f"[masked:{kind}:{hashlib.sha256(plain.encode()).hexdigest()[:6]}]"
    return f"[masked:{kind}]"
