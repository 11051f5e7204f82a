"""Whether a call goes on from an earlier one, when it is not simply that call with more messages."""

from collections import Counter
from itertools import pairwise

from turnprint_processors.history.nodes import Messages, Node, is_distinctive, marks_of, system_text
from turnprint_schemas.diff import common_prefix
from turnprint_schemas.events import HASH_DIGITS, Message


class History:
    """One call's turns, ready to be held against several earlier calls."""

    def __init__(self, node: Node, turns: list[Message]) -> None:
        self._call = node.call
        self._order = [message.meaning for message in turns]
        self._meanings = Counter(self._order)
        self._spoken = {message.meaning: message for message in turns if message.role == "assistant"}
        self._answered = {asked.meaning for asked, answer in pairwise(turns) if answer.role == "assistant"}

    def fit(self, earlier: Node, messages: Messages, across_gap: bool) -> tuple[int, ...] | None:
        """Greater is better, and None means that this call does not continue `earlier`.

        Sharing a start is no evidence, since conversations share prompts and examples. The earlier call's reply is, and
        so is an answer to its last turn.
        """
        theirs = [message.meaning for message in messages.named(earlier.turns)]
        unexplained = self._meanings - Counter(theirs)
        shared = len(self._order) - unexplained.total()
        spoken_since = [self._spoken[meaning] for meaning in unexplained if meaning in self._spoken]
        echo = [message for message in spoken_since if marks_of([message]) & earlier.reply_marks]
        if not earlier.replies and marks_of(echo) != earlier.reply_marks:
            echo = []  # its reply is known only as a later call sent it, so a different one is a change to that call
        same_system = earlier.call.system == self._call.system
        has_most = 2 * shared >= len(theirs)
        is_answered = theirs[-1] in self._answered
        shares_its_past = earlier.origin is not None and not self._spoken.keys().isdisjoint(theirs)
        is_prefix = self._order[: len(theirs)] == theirs
        is_retry = earlier.failed and not earlier.has_child and not spoken_since and not across_gap

        if is_prefix:
            # The same question under another system prompt is put to another agent.
            continues = same_system or is_retry or (is_distinctive(echo) if across_gap else bool(spoken_since))
        elif echo and across_gap:
            continues = is_answered and has_most and is_distinctive(echo)
        elif echo:
            # A reply alone, under another system prompt, is one agent's work handed to the next.
            is_theirs = is_answered or is_distinctive(echo) or (shares_its_past and has_most)
            continues = is_theirs and (has_most or same_system or self._is_the_same_agent(earlier, messages))
        elif across_gap:
            continues = False
        elif spoken_since and earlier.unheard:
            continues = (is_answered or shares_its_past) and (has_most or same_system)
        elif spoken_since:
            continues = is_answered and has_most and same_system
        else:
            continues = is_retry = is_retry and same_system and self._redoes(earlier, theirs, shared)
        if not continues:
            return None
        explained = shared + (len(echo) or bool(earlier.unheard and spoken_since))
        return explained, is_retry, is_prefix, same_system, len(marks_of(echo) & earlier.reply_marks)

    def _is_the_same_agent(self, earlier: Node, messages: Messages) -> bool:
        """Its system prompt has only gained something, such as a summary, or changed in one place."""
        before, after = (system_text(call, messages) for call in (earlier.call, self._call))
        if not before or not after:
            return bool(self._call.tools) and self._call.tools == earlier.call.tools
        shared = common_prefix(before, after) + common_prefix(before[::-1], after[::-1])
        return shared >= 0.9 * min(len(before), len(after))

    def _redoes(self, failed: Node, theirs: list[str], shared: int) -> bool:
        """It asks the same again with less history, or goes on from the same point, which is more than a restart."""
        if self._call.latency and self._call.time < failed.call.order[0]:
            return False  # they ran side by side
        if theirs[-1] == self._order[-1] and shared == len(self._order):
            return True
        origin = failed.origin
        if origin is None or origin.failed_child is not failed:
            return False
        return shared * HASH_DIGITS >= len(origin.turns) + (origin.origin is None)
