"""Undoes the spellings that hide a text from a classifier but not from a language model."""

import re

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\[nrt]")
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2064\ufeff\U000e0000-\U000e007f]")
_TAG_BLOCK = 0xE0000


def readable(text: str) -> str:
    """Resolves JSON's escapes, spells out Unicode tag characters and drops invisible ones."""
    text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "\n", text)
    if text.isascii():
        return text
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _INVISIBLE.sub(lambda found: chr(ord(found[0]) - _TAG_BLOCK) if ord(found[0]) > _TAG_BLOCK else "", text)
