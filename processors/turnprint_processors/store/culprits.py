"""Finds the events on which a detector raises, so that they cost no others."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from turnprint_processors.store.rows import encode
from turnprint_schemas.connection import StoreError
from turnprint_schemas.findings import DeadLetter

log = logging.getLogger(__name__)
Item = TypeVar("Item")

# Past both, a failing group is set aside whole, so that the partition moves on. The tries suffice for a few culprits.
MAX_TRIES = 100
MAX_SECONDS = 10.0


def without_culprits(
    events: Sequence[Item], judge: Callable[[list[Item]], object], dead_letters: list[DeadLetter]
) -> list[Item]:
    """The events that `judge` takes together, by halving. It must start afresh at each call."""
    log.error("judging failed; the events that cause it become dead letters", exc_info=True)
    deadline = time.monotonic() + MAX_SECONDS
    sound: list[Item] = []
    groups = [list(events)]
    tries = 0
    while groups:
        tries += 1
        group = groups.pop()
        try:
            judge(sound + group)
        except StoreError:
            raise
        except Exception as error:
            if len(group) > 1 and (tries < MAX_TRIES or time.monotonic() < deadline):
                groups += [group[len(group) // 2 :], group[: len(group) // 2]]
            else:
                dead_letters += [DeadLetter(f"judging failed: {error!r}", _payload(event)) for event in group]
        else:
            sound += group
    return sound


def _payload(event: object) -> bytes:
    try:
        return encode(event)
    except UnicodeError:
        return ascii(event).encode()
