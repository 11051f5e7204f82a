"""orphaned_tool: a tool result without its call, or a call without its result."""

from collections.abc import Iterator

from turnprint_processors.history.comparison import Placed
from turnprint_processors.history.findings import Finding, listing, positions
from turnprint_processors.history.nodes import blocks_of
from turnprint_schemas.events import Block, Message

Orphan = tuple[Placed, Block]


def orphans_in(messages: list[Message], first_index: int, refused: bool = False) -> list[Orphan]:
    """Calls pair with later results by id or, where one side has none, by the tool's name.

    Some servers let other messages come between the two, or let a call stand last. One that `refused` did not.
    """
    waiting: dict[str, list[Orphan]] = {}
    answered: set[str] = set()
    orphans: list[Orphan] = []
    for index, message in enumerate(messages, first_index):
        if refused and message.role == "user" and not blocks_of([message], "tool_result"):
            orphans += [call for calls in waiting.values() for call in calls]
            answered |= waiting.keys() - {""}
            waiting.clear()
        for block in message.blocks:
            if block.kind == "tool_call":
                waiting.setdefault(block.call_id, []).append((Placed(index, message), block))
            elif block.kind == "tool_result":
                if not _answer(waiting, block) and block.call_id not in answered:
                    orphans.append((Placed(index, message), block))
                if block.call_id:
                    answered.add(block.call_id)
    last_input = max((i for i, m in enumerate(messages, first_index) if m.role != "assistant"), default=-1)
    return orphans + [call for calls in waiting.values() for call in calls if refused or call[0].at < last_input]


def _answer(waiting: dict[str, list[Orphan]], result: Block) -> bool:
    if result.call_id and (calls := waiting.get(result.call_id)):
        calls.pop()
        if not calls:
            del waiting[result.call_id]
        return True
    for calls in [waiting.get("", [])] if result.call_id else waiting.values():
        for position, (_, call) in enumerate(calls):
            if result.name in (call.name, ""):
                del calls[position]
                return True
    return False


def identity(orphan: Orphan) -> tuple[str, str]:
    _, block = orphan
    return block.kind, block.call_id or block.digest


def report_orphans(orphans: list[Orphan]) -> Iterator[Finding]:
    results = [placed for placed, block in orphans if block.kind == "tool_result"]
    calls = [(placed, block) for placed, block in orphans if block.kind == "tool_call"]
    parts = []
    if results:
        parts.append(f"a tool result without its call in {positions(results)}")
    if calls:
        names = listing(list(dict.fromkeys(block.name for _, block in calls)))
        parts.append(f"a call of {names} without its result in {positions(placed for placed, _ in calls)}")
    if parts:
        cause = "A tool result is sent without its call" if results else "A tool call is sent without its result"
        yield Finding("orphaned_tool", "critical", f"has {', and '.join(parts)}", cause)
