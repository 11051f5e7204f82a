"""The messages that an incident's changes name, for showing them."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from turnprint_schemas.events import Message, Overflow


class Texts:
    def __init__(self, events: Iterable[Message | Overflow] = ()) -> None:
        self._messages: dict[tuple[str, str], Message] = {}
        self._overflows: dict[tuple[str, str, int], dict[int, str]] = defaultdict(dict)
        for event in events:
            self.add(event)

    def add(self, event: Message | Overflow) -> None:
        if isinstance(event, Message):
            self._messages[event.task_id, event.hash] = event
        else:
            self._overflows[event.task_id, event.hash, event.block][event.part] = event.text

    def message(self, task_id: str, hash_: str) -> Message | None:
        """With the whole of its text. None if it was not recorded."""
        message = self._messages.get((task_id, hash_))
        if message is None:
            return None
        blocks = []
        for index, block in enumerate(message.blocks):
            parts = self._overflows.get((task_id, hash_, index), {})
            blocks.append(replace(block, text=block.text + "".join(parts[n] for n in sorted(parts))))
        return replace(message, blocks=blocks)
