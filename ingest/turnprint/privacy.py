"""What may leave the process of a text: its masked words, and a digest."""

import hashlib

import xxhash

from turnprint.masking import Masker
from turnprint.recent import Recent
from turnprint_schemas.events import HASH_DIGITS

_REMEMBERED_CHARACTERS = 2**20


class Privacy:
    """With a key, no text leaves, and digests are keyed so that guesses cannot be tested against them."""

    def __init__(self, masker: Masker, key: bytes | None = None) -> None:
        self._masker = masker
        self._masked: Recent[str, str] = Recent(_REMEMBERED_CHARACTERS)
        self.captures_text = key is None
        self._key = hashlib.sha256(key or b"").digest()

    def mask(self, text: str) -> str:
        """A reply's text is met again in the next request, so the latest results are kept."""
        masked = self._masked.get(text)
        if masked is None:
            masked = self._masker.mask(text)
            self._masked.put(text, masked, weight=len(text) + 100)
        return masked

    def text(self, text: str) -> str:
        return self.mask(text) if self.captures_text else ""

    def digest(self, text: str) -> str:
        """Mask the text first: a digest beside the masked text would give a short secret away."""
        data = text.encode(errors="replace")
        if self.captures_text:
            return xxhash.xxh3_64_hexdigest(data)
        return hashlib.blake2b(data, key=self._key, digest_size=HASH_DIGITS // 2).hexdigest()
