"""Undoes the spellings that hide a text from a classifier but not from a language model."""

import base64
import re
import string

from turnprint_schemas.secret_rules import find_secrets

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2064\ufeff\U000e0000-\U000e007f]")
_TAG_BLOCK = 0xE0000
_SHORTEST_ENCODED = 24
_ENCODED = re.compile(rf"[A-Za-z0-9+/_-]{{{_SHORTEST_ENCODED},}}={{0,2}}")
_HEX = re.compile(r"(?:[0-9a-fA-F]{2})++")
# Finding a long run in a text translated by this is quicker than the pattern's search.
_ENCODING_MARKS = bytes(chr(code) in f"{string.ascii_letters}{string.digits}+/_-" for code in range(256))


def readable(text: str) -> str:
    """Resolves JSON's escapes, spells out Unicode tag characters, drops invisible ones, and decodes encoded words."""
    text = _visible(_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "\n", text))
    if b"\1" * _SHORTEST_ENCODED not in text.encode().translate(_ENCODING_MARKS):
        return text
    return _ENCODED.sub(lambda run: _decoded(run[0]), text)


def _visible(text: str) -> str:
    if text.isascii():
        return text
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _INVISIBLE.sub(lambda found: chr(ord(found[0]) - _TAG_BLOCK) if ord(found[0]) > _TAG_BLOCK else "", text)


def _decoded(run: str) -> str:
    """Hex or base64 that holds three words or more. Anything else stays as it is."""
    try:
        text = (bytes.fromhex(run) if _HEX.fullmatch(run) else base64.urlsafe_b64decode(run + "==")).decode()
    except ValueError:
        return run
    words = text.split()
    if len(words) < 3 or not "".join(words).isprintable():
        return run
    # Masking did not see this text, and an incident may quote it.
    pieces, done = [], 0
    for secret in sorted(find_secrets(text)):
        pieces.append(f"{text[done : secret.start]}[masked:{secret.kind}]")
        done = max(done, secret.end)
    return "".join(pieces) + text[done:]
