"""A task's calls as a tree, and the messages that they name."""

from collections.abc import Iterable

import msgspec

from turnprint_schemas.events import HASH_DIGITS, Block, Call, Message, split_hashes

DISTINCTIVE_SIZE = 20  # characters; many conversations have the same shorter reply


class MissingMessage(KeyError):
    """A call names a message that has not arrived."""


class Messages(dict[str, Message]):
    def __missing__(self, hash_: str) -> Message:
        raise MissingMessage(hash_)

    def named(self, hashes: str) -> list[Message]:
        return [self[hash_] for hash_ in split_hashes(hashes)]


class Node(msgspec.Struct, eq=False):
    call: Call
    number: int
    replies: list[list[Message]] = []
    reply_marks: set[str] = set()  # from the reply or, where that was not recorded, from its first echo
    parent: "Node | None" = None
    origin: "Node | None" = None  # the call whose reply it went on from: the parent, unless this is a retry
    conversation_id: str = ""
    failed_child: "Node | None" = None  # the latest attempt to go on from here, while none has succeeded
    has_child: bool = False
    is_continued: bool = False  # by its own agent
    steps: tuple[int, ...] = ()  # the latest steps of its conversation, for finding loops
    repeats: tuple[int, ...] = ()

    @property
    def turns(self) -> str:
        """The history without the system prompt."""
        return self.call.history[self.call.lead * HASH_DIGITS :]

    @property
    def failed(self) -> bool:
        call = self.call
        return not call.replies and (not 200 <= call.status < 300 or bool(call.error))

    @property
    def unheard(self) -> bool:
        """The model answered, but nothing shows yet what it said."""
        return not self.reply_marks and not self.failed


def blocks_of(messages: Iterable[Message], *kinds: str) -> list[Block]:
    return [block for message in messages for block in message.blocks if block.kind in kinds]


def size_of(messages: Iterable[Message]) -> int:
    return sum(block.size for message in messages for block in message.blocks)


def words_of(messages: Iterable[Message]) -> str:
    return "".join([block.text for block in blocks_of(messages, "text")])


def system_text(call: Call, messages: Messages) -> str:
    return "\n".join(block.text for message in messages.named(call.system) for block in message.blocks)


def marks_of(messages: Iterable[Message]) -> set[str]:
    """What identifies a reply even when parts of it are lost on the way back."""
    marks = set()
    for message in messages:
        if not message.blocks:
            marks.add(message.meaning)
        for block in message.blocks:
            if block.kind == "tool_call":
                marks.add(block.name + block.digest)
                if len(block.call_id) >= 12:  # shorter ones are counters, such as call_0
                    marks.add(block.call_id)
            elif block.kind == "text":
                marks.add(block.digest)
            elif block.signature:
                marks.add(block.signature)
    return marks


def is_distinctive(reply: Iterable[Message]) -> bool:
    return any(
        block.size >= DISTINCTIVE_SIZE or len(block.call_id) >= 12 for block in blocks_of(reply, "text", "tool_call")
    )


def holds_references(turns: Iterable[Message]) -> bool:
    """Some of them stand for items that only the provider has."""
    return any(block.name == "item_reference" for block in blocks_of(turns, "other"))


def assistant_runs(messages: list[Message]) -> list[range]:
    """Where the model spoke. One reply can be several messages in a row."""
    runs: list[range] = []
    for index, message in enumerate(messages):
        if message.role == "assistant":
            start = runs.pop().start if runs and runs[-1].stop == index else index
            runs.append(range(start, index + 1))
    return runs
