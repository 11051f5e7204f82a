"""Ties a conversation that starts again from a summary, and keeps no turn, to the call that wrote the summary."""

from turnprint_processors.history.nodes import Messages, Node, words_of
from turnprint_schemas.events import HASH_DIGITS, Message

_STEM = "ummar"  # of summary and summarize
_SEARCHED = 1000  # characters at the start of a text
_SAMPLE = 40


def asks_for_summary(node: Node, added: list[Message]) -> bool:
    return (
        bool(node.origin and node.replies and added)
        and added[-1].role == "user"
        and _STEM in words_of(added[-1:])[:_SEARCHED]
    )


def starts_from_summary(node: Node, writer: Node, messages: Messages) -> bool:
    if writer.origin is None or node.call.system != writer.origin.call.system:
        return False
    opening, summary = words_of(messages.named(node.turns[: 2 * HASH_DIGITS])), words_of(writer.replies[0])
    # Clients cut tags and preambles from the summary, so a stretch of its second half stands for it.
    sample = summary[len(summary) // 2 :][:_SAMPLE]
    return _STEM in opening[:_SEARCHED] and len(summary) >= _SAMPLE and sample in opening
