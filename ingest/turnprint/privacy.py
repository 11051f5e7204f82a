"""What may leave the process of a text: its masked words, and a digest."""

import hashlib

import xxhash

from turnprint.masking import Masker
from turnprint_schemas.events import HASH_DIGITS


class Privacy:
    """With a key, no text leaves, and digests are keyed so that guesses cannot be tested against them."""

    def __init__(self, masker: Masker, key: bytes | None = None) -> None:
        self.mask = masker.mask
        self.captures_text = key is None
        self._key = hashlib.sha256(key or b"").digest()

    def text(self, text: str) -> str:
        return self.mask(text) if self.captures_text else ""

    def digest(self, text: str) -> str:
        """Mask the text first: a digest beside the masked text would give a short secret away."""
        data = text.encode(errors="replace")
        if self.captures_text:
            return xxhash.xxh3_64_hexdigest(data)
        return hashlib.blake2b(data, key=self._key, digest_size=HASH_DIGITS // 2).hexdigest()
