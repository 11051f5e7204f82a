"""Where the host's threads hand over what they saw. Handing over never blocks, and does no work that can wait."""

import itertools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias, Union

if TYPE_CHECKING:
    from turnprint.privacy import Privacy
    from turnprint.recording import Recording
    from turnprint_schemas.codec import Event

Build: TypeAlias = Callable[["Privacy"], "Event"]
Item: TypeAlias = Union[Build, "Recording"]

# Each takes an item and the bytes that it keeps alive. The SDK is off while there is none.
sinks: list[Callable[[Item, int], None]] = []
persisters: list[Callable[[], None]] = []

_emitter_id = ""
_numbers = itertools.count()


def emit(item: Item, size: int = 0) -> None:
    """Queues `build(privacy) -> Event`, to be run on the background thread.

    An event's empty `service` and `pipeline` are filled in from the settings.
    """
    for sink in sinks:
        sink(item, size)


def persist() -> None:
    """Writes what is queued to the spool before it returns, for a process that may be killed next."""
    for persister in persisters:
        persister()


def active() -> bool:
    return bool(sinks)


def new_id() -> str:
    """This process's id and a sequence number."""
    return f"{_emitter_id}-{next(_numbers)}"


def _choose_emitter_id() -> None:
    global _emitter_id
    _emitter_id = os.urandom(8).hex()


_choose_emitter_id()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_choose_emitter_id)
