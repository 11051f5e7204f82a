"""A call's fingerprint: the first 12 hex digits of the SHA-256 of its messages as sorted JSON."""

import hashlib
import json
from typing import Any

import msgspec
import xxhash

from turnprint.recent import Recent

FINGERPRINT_DIGITS = 12
_REMEMBERED_ARRAYS = 8192
_LOOK_BACK = 16

_dumps = json.JSONEncoder(sort_keys=True, ensure_ascii=False).encode
# Floats are the one thing that msgspec spells otherwise than json does.
_decode = msgspec.json.Decoder(float_hook=lambda digits: msgspec.Raw(repr(float(digits)))).decode
_encode = msgspec.json.Encoder(order="sorted").encode


def fingerprint(messages: object) -> str:
    """The value that Turnprint stores for a call with these messages, if nothing in them is masked."""
    return hashlib.sha256(sorted_json(messages)).hexdigest()[:FINGERPRINT_DIGITS]


def sorted_json(value: object) -> bytes:
    return _dumps(value).encode(errors="surrogatepass")


def sort_json(raw: bytes | msgspec.Raw) -> bytes:
    """sorted_json() of a value that is JSON already, several times faster."""
    return msgspec.json.format(_encode(_decode(raw)), indent=0)


class ArrayFingerprints:
    """fingerprint() for arrays that grow: the hash goes on from where an earlier array ended."""

    def __init__(self) -> None:
        self._states: Recent[bytes, Any] = Recent(_REMEMBERED_ARRAYS)

    def of(self, keys: list[bytes], elements: list[bytes]) -> str:
        """`elements` are sorted_json() of each message, and `keys` name them, all in the same number of bytes."""
        path = memoryview(b"".join(keys))
        for done in range(len(keys), max(0, len(keys) - _LOOK_BACK), -1):
            if earlier := self._states.get(xxhash.xxh3_128_digest(path[: done * len(keys[0])])):
                state = earlier.copy()
                state.update(b"".join(b", " + element for element in elements[done:]))
                break
        else:
            state = hashlib.sha256(b"[" + b", ".join(elements))
        self._states.put(xxhash.xxh3_128_digest(path), state.copy(), weight=1)
        state.update(b"]")
        return str(state.hexdigest()[:FINGERPRINT_DIGITS])
