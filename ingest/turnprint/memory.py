"""Recording into memory, for tests: it needs no init(), spool or service."""

import contextlib
from collections import deque
from collections.abc import Iterator

from turnprint import emitter, hooks, recording
from turnprint.builder import EventBuilder
from turnprint.masking import Masker
from turnprint.privacy import Privacy
from turnprint_schemas.codec import Event


class Captured:
    def __init__(self, privacy: Privacy | None = None) -> None:
        self.losses: list[str] = []  # the reason for each item that could not be recorded
        self._builder = EventBuilder(privacy or Privacy(Masker()), self.losses.append)
        self._items: deque[emitter.Item] = deque()
        self._events: list[Event] = []

    def put(self, item: emitter.Item, size: int) -> None:
        self._items.append(item)

    def events(self) -> list[Event]:
        """All so far, as the SDK would send them."""
        recording.finish_own_streams()
        while self._items:
            self._events += self._builder.events(self._items.popleft())
        return list(self._events)


@contextlib.contextmanager
def capture(privacy: Privacy | None = None) -> Iterator[Captured]:
    """Sees what every thread of this process records inside the block."""
    captured = Captured(privacy)
    hooks.install()
    emitter.sinks.append(captured.put)
    try:
        yield captured
    finally:
        recording.finish_own_streams()
        emitter.sinks.remove(captured.put)
