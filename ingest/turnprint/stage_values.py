"""Turns what the host hands to a stage into what an event may hold. A bad value is named once, and left out."""

import contextlib
import hashlib
import os
import re
from collections.abc import Sized
from datetime import timedelta
from typing import Any

import msgspec

from turnprint.harmless import say_once
from turnprint.privacy import Privacy
from turnprint.tasks import encodable
from turnprint_schemas.stage_events import MAX_ARTIFACT_TEXT, MAX_DURATION, MAX_NAME, MAX_NOTE

MASKING_MARGIN = 8_000  # characters masked beyond a cut, so that no secret is cut in two and missed
MAX_COUNT = 2**53

_salt = os.urandom(16)
_SHORT_SECRET = re.compile(r"\[masked:\w+\]")


def complain(what: str, wanted: str, value: object) -> None:
    shown = repr(value) if isinstance(value, int | float) else f"a value of type {type(value).__name__}"
    say_once(what, f"{what} must be {wanted}, so {shown} was left out")


def name_of(value: object) -> str:
    return encodable(str(value)[:MAX_NAME])


def count_of(what: str, value: Any, least: int = 0) -> int | None:
    if value is None:
        return None
    with contextlib.suppress(Exception):
        if least <= value <= MAX_COUNT and value == int(value):
            return int(value)
    complain(what, f"a whole number from {least}", value)
    return None


def seconds_of(what: str, value: Any) -> float | None:
    if value is None:
        return None
    with contextlib.suppress(Exception):
        seconds = value.total_seconds() if isinstance(value, timedelta) else value
        if 0 < seconds <= MAX_DURATION:
            return float(seconds)
    complain(what, "a positive number of seconds, up to a year", value)
    return None


def queue_length(queue: Any) -> int | None:
    try:
        if hasattr(queue, "qsize"):
            queue = queue.qsize()
        elif isinstance(queue, Sized):
            queue = len(queue)
        elif callable(queue):
            queue = queue()
    except Exception as error:  # such as a broker that is down
        complain("a queue's length", "readable", error)
        return None
    return count_of("a queue's length", queue)


def queue_capacity(queue: object, given: int | None) -> int | None:
    if given is not None:
        return count_of("capacity", given, least=1)
    limit = getattr(queue, "maxsize", None) or getattr(queue, "maxlen", None)
    return limit if isinstance(limit, int) and 0 < limit <= MAX_COUNT else None


def measure(artifact: object) -> tuple[str, int]:
    """The start of its text, and its whole size in bytes. Done at once, because the host may go on to change it."""
    if isinstance(artifact, bytes | bytearray | memoryview):
        data = memoryview(artifact)
        head = bytes(data[: MAX_ARTIFACT_TEXT + MASKING_MARGIN])
        return "" if b"\0" in head else head.decode(errors="replace"), data.nbytes
    if not isinstance(artifact, str):
        try:
            return measure(b"" if artifact is None else msgspec.json.encode(artifact, enc_hook=_plain))
        except (TypeError, ValueError, RecursionError):  # such as data that holds itself
            return measure(str(artifact))
    size = len(artifact) if artifact.isascii() else len(artifact.encode(errors="replace"))
    return artifact[: MAX_ARTIFACT_TEXT + MASKING_MARGIN], size


def private_text(privacy: Privacy, text: str, limit: int) -> str:
    if len(text) <= limit:
        return privacy.text(encodable(text))[:limit] if text else ""
    # Masking may shorten the text, which would bring its cut end into view.
    masked = privacy.text(encodable(text[: limit + MASKING_MARGIN]))
    return masked[: max(0, min(limit, len(masked) - max(0, min(MASKING_MARGIN, len(text) - limit))))]


def private_key(privacy: Privacy, key: str) -> str:
    """Equal keys stay equal and different ones different, though they hold a secret or no text may leave."""
    key = encodable(key)
    masked = privacy.mask(key)
    if not key or (masked == key and privacy.captures_text and len(key) <= MAX_NAME):
        return key
    if _SHORT_SECRET.search(masked):  # a plain digest could be guessed, so this one holds within the process only
        return hashlib.blake2b(key.encode(), key=_salt, digest_size=8).hexdigest()
    return privacy.digest(key)


def private_reference(privacy: Privacy, reference: str) -> str:
    return private_text(privacy, reference, MAX_NOTE) or (reference and privacy.digest(privacy.mask(reference)))


def _plain(value: Any) -> object:
    for method in ("model_dump", "to_dict", "tolist"):
        if callable(convert := getattr(value, method, None)):
            return convert()
    return str(value)
