"""Ways to hand events to the next hop. A sender blocks, and returns only once that hop holds the events."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from turnprint_schemas.codec import Event


class SendError(Exception):
    """The next hop may not hold the events. Sending them again is safe."""


class Sender(Protocol):
    def send(self, events: Iterable["Event"]) -> None: ...

    def send_batch(self, batch: bytes) -> None:
        """One batch from codec.pack()."""

    def check(self) -> None:
        """Raises SendError unless the next hop answers and accepts our credentials."""

    def close(self) -> None: ...
