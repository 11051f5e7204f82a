"""Differences from the parent that providers document as right, and that are therefore no rewrite."""

from turnprint_processors.history.comparison import Comparison, Placed
from turnprint_processors.history.nodes import blocks_of
from turnprint_processors.history.thinking import ends_turn, reads_old_thinking, without_thinking
from turnprint_schemas.events import Message


def excuse(comparison: Comparison) -> None:
    """Takes them out of the comparison."""
    if comparison.rewritten:
        _compaction(comparison)
        _finished_thinking(comparison)
        _prefill(comparison)


def _compaction(comparison: Comparison) -> None:
    """The provider's own summary stands for everything before it."""
    arrived = [placed.message for placed in comparison.inserted] + [b.message for _, b in comparison.edited]
    if blocks_of([*arrived, *comparison.added], "compaction"):
        comparison.edited, comparison.moved, comparison.inserted, comparison.summary = [], [], [], []
        comparison.dropped, comparison.summarized = [], []
    elif comparison.dropped:
        history = comparison.messages.named(comparison.node.turns)
        parents = comparison.messages.named(comparison.parent.turns)
        last_kept = max((i for i, m in enumerate(parents) if blocks_of([m], "compaction") and m in history), default=0)
        comparison.dropped = [p for p in comparison.dropped if p.at >= comparison.parent.call.lead + last_kept]


def _finished_thinking(comparison: Comparison) -> None:
    """A turn's thinking may go as the turn ends, and another model cannot read it."""
    call, parent = comparison.node.call, comparison.parent.call
    turn_start = 0
    if call.model == parent.model:
        if reads_old_thinking(call.model) or not ends_turn(comparison.added):
            return
        earlier = comparison.messages.named(parent.history)
        turn_start = max((index for index, message in enumerate(earlier) if ends_turn([message])), default=0)

    def only_lost_thinking(old: Placed, new: Message | None) -> bool:
        thought = blocks_of([old.message], "thinking") or any(block.signature for block in old.message.blocks)
        rest = without_thinking(new) if new else []
        return bool(thought) and old.at >= turn_start and without_thinking(old.message) == rest

    comparison.edited = [(a, b) for a, b in comparison.edited if not only_lost_thinking(a, b.message)]
    comparison.dropped = [placed for placed in comparison.dropped if not only_lost_thinking(placed, None)]


def _prefill(comparison: Comparison) -> None:
    """Words put into the model's mouth come back as part of its reply."""
    last = comparison.parent.call.turn_count - 1
    if comparison.echo:
        comparison.dropped = [p for p in comparison.dropped if p.at != last or p.message.role != "assistant"]
