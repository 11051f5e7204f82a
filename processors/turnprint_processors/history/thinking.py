"""When a model's reasoning has to come back, and when clients may leave it out."""

import re

from turnprint_processors.history.nodes import blocks_of
from turnprint_schemas.events import Message

_CLAUDE = re.compile(r"claude-([a-z]+)-(\d+)(?:[-.](\d{1,2})(?!\d))?")
_GPT = re.compile(r"gpt-(\d+)(?:\.(\d+))?")
# The first versions that read the reasoning of finished turns. Earlier ones strip it on the server.
_FIRST_CLAUDE = {"opus": (4, 5)}
_FIRST_OTHER_CLAUDE = (4, 6)
_FIRST_GPT = (5, 6)


def reads_old_thinking(model: str) -> bool:
    if match := _CLAUDE.search(model):
        return (int(match[2]), int(match[3] or 0)) >= _FIRST_CLAUDE.get(match[1], _FIRST_OTHER_CLAUDE)
    if match := _GPT.search(model):
        return int(match[1]) < 35 and (int(match[1]), int(match[2] or 0)) >= _FIRST_GPT  # Azure spells 3.5 as 35
    return False


def ends_turn(following: list[Message]) -> bool:
    """The user has spoken since, other than alongside tool results."""
    return any(message.role == "user" and not blocks_of([message], "tool_result") for message in following)


def without_thinking(message: Message) -> list[tuple[str, ...]]:
    return [(block.kind, block.name, block.digest) for block in message.blocks if block.kind != "thinking"]
