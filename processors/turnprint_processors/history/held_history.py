"""What can go wrong when the provider holds the history, and a request has only what is new."""

from collections.abc import Iterator

from turnprint_processors.history.comparison import Comparison
from turnprint_processors.history.findings import Finding
from turnprint_processors.history.loops import find_loop
from turnprint_processors.history.nodes import Messages, Node, blocks_of, marks_of
from turnprint_processors.history.orphans import orphans_in, report_orphans
from turnprint_schemas.events import HASH_DIGITS, Message


def judge_held_history(node: Node, turns: list[Message], messages: Messages) -> Iterator[Finding]:
    call, parent = node.call, node.parent
    if not parent or not parent.replies or not call.continues.startswith("response:"):
        return
    reply = parent.replies[0]
    yield from find_loop(Comparison(node, parent, messages, True, added=reply + turns, echo=reply))
    answered = {block.call_id for block in blocks_of(turns, "tool_result")}
    orphans = orphans_in(reply + turns, call.lead - len(reply))
    yield from report_orphans([(placed, block) for placed, block in orphans if block.call_id not in answered])
    if len(parent.call.system) > parent.call.lead * HASH_DIGITS and not call.system:
        what = "lost its instructions, which previous_response_id does not carry over"
        yield Finding("system_changed", "critical", what, "Instructions are not sent again with previous_response_id")
    if parent.turns and parent.turns in call.history and marks_of(turns) & parent.reply_marks:
        what = "sent the history again, although previous_response_id already stands for it"
        yield Finding("duplicated", "warning", what, "The history is sent beside previous_response_id")
