"""Finds the events on which a detector raises, so that they cost no others."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from turnprint_processors.store.rows import encode
from turnprint_schemas.findings import DeadLetter

log = logging.getLogger(__name__)
Item = TypeVar("Item")

PATIENCE = 10.0  # seconds; after that a failing group is set aside whole, so that the partition moves on


def without_culprits(
    events: Sequence[Item], judge: Callable[[list[Item]], object], dead_letters: list[DeadLetter]
) -> list[Item]:
    """The events that `judge` takes together, by halving. It must start afresh at each call."""
    log.error("a detector failed; the events that cause it become dead letters", exc_info=True)
    deadline = time.monotonic() + PATIENCE
    sound: list[Item] = []
    groups = [list(events)]
    while groups:
        group = groups.pop()
        try:
            judge(sound + group)
        except Exception as error:
            if len(group) > 1 and time.monotonic() < deadline:
                groups += [group[len(group) // 2 :], group[: len(group) // 2]]
            else:
                dead_letters += [DeadLetter(f"a detector failed: {error!r}", encode(event)) for event in group]
        else:
            sound += group
    return sound
