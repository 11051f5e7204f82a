"""loop: the agent takes the same steps again and again, and gets the same results."""

from collections.abc import Iterator

from turnprint_processors.history.comparison import Comparison
from turnprint_processors.history.findings import Finding, listing
from turnprint_processors.history.nodes import blocks_of

# Rounds that make a loop, by the number of steps in a round. Asking three times is still patience.
_ROUNDS = {1: 4, 2: 3, 3: 3, 4: 3}
_NO_REPEATS = (0,) * len(_ROUNDS)


def find_loop(comparison: Comparison) -> Iterator[Finding]:
    """Also notes the call's step on its node."""
    node, parent = comparison.node, comparison.parent
    if not comparison.echo:
        node.steps, node.repeats = parent.steps, parent.repeats
        return
    calls = blocks_of(comparison.echo, "tool_call")
    actions = [(block.name, block.digest) for block in calls or blocks_of(comparison.echo, "text")]
    step = hash((*actions, *[message.meaning for message in comparison.added[len(comparison.echo) :]]))
    node.steps = (step, *parent.steps[: len(_ROUNDS) - 1])
    if step not in parent.steps:
        return
    earlier = parent.repeats or _NO_REPEATS
    node.repeats = tuple(count + 1 if parent.steps[n : n + 1] == (step,) else 0 for n, count in enumerate(earlier))
    if (period := _period(node.repeats)) and not _period(earlier):
        action = f"calls {listing([call.name for call in calls])}" if calls else "gives the same reply"
        steps = f"the agent {action} and gets the same result" if period == 1 else f"the same {period} steps repeat"
        tool = f" on {calls[0].name}" if calls and period == 1 else ""
        yield Finding("loop", "warning", f"ends round {_ROUNDS[period]} of a loop: {steps}", f"The agent loops{tool}")


def _period(repeats: tuple[int, ...]) -> int:
    """`repeats` counts the steps in a row that equal the one 1, 2, 3 and 4 steps before."""
    return next((period for period, count in enumerate(repeats, 1) if count >= period * (_ROUNDS[period] - 1)), 0)
