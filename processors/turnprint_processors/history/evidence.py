"""Whether a call goes on from an earlier one, when it is not simply that call with more messages."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from turnprint_processors.history.agents import is_the_same_agent
from turnprint_processors.history.nodes import Messages, Node, holds_references, is_distinctive, marks_of, words_of
from turnprint_schemas.diff import common_prefix
from turnprint_schemas.events import HASH_DIGITS, Message, split_hashes

_MIN_CUT = 200  # characters; a shorter start may be a template that two questions share


class _Overlap(NamedTuple):
    """What a call has of an earlier one."""

    theirs: list[str]  # the earlier call's turns, by meaning
    shared: int
    spoken_since: list[Message]  # replies that the earlier call did not send
    echo: list[Message]  # those of them that are its own reply
    is_answered: bool  # its last turn is here, with a reply after it
    shares_its_past: bool  # so is a reply that its conversation had before

    @property
    def has_most(self) -> bool:
        return 2 * self.shared >= len(self.theirs)


class History:
    """One call's turns, ready to be held against several earlier calls."""

    def __init__(self, node: Node, messages: Messages) -> None:
        self._call, self._messages = node.call, messages
        self.turns = messages.named(node.turns)
        self._order = [message.meaning for message in self.turns]
        self._meanings = Counter(self._order)
        self._hashes = Counter(message.hash for message in self.turns)
        self._spoken = {message.meaning: message for message in self.turns if message.role == "assistant"}
        self._answers = {asked.meaning: answer for asked, answer in pairwise(self.turns) if answer.role == "assistant"}

    def fit(self, earlier: Node, across_gap: bool) -> tuple[int, ...] | None:
        """Greater is better, and None means that this call does not continue `earlier`.

        Sharing a start is no evidence, since conversations share prompts and examples. The earlier call's reply is, and
        so is an answer to its last turn.
        """
        overlap = self._overlap(earlier)
        same_system = earlier.call.system == self._call.system
        is_prefix = self._order[: len(overlap.theirs)] == overlap.theirs
        is_retry = earlier.failed and not earlier.has_child and not overlap.spoken_since and not across_gap
        if is_prefix:
            # The same question under another system prompt is put to another agent.
            has_grown = is_distinctive(overlap.echo) if across_gap else bool(overlap.spoken_since)
            continues = same_system or is_retry or has_grown
        elif across_gap:
            continues = overlap.is_answered and overlap.has_most and is_distinctive(overlap.echo)
        elif overlap.echo:
            continues = self._goes_on_from_reply(earlier, overlap)
        elif overlap.spoken_since and (earlier.unheard or holds_references(overlap.spoken_since)):
            continues = (overlap.is_answered or overlap.shares_its_past) and (overlap.has_most or same_system)
        elif overlap.spoken_since:
            continues = overlap.is_answered and overlap.has_most and same_system
        else:
            continues = is_retry = is_retry and same_system and self._redoes(earlier, overlap.theirs, overlap.shared)
        if not continues:
            return None
        reply_length = max(map(len, earlier.replies), default=len(overlap.echo))
        explained_reply = min(len(overlap.echo), reply_length) or bool(earlier.unheard and overlap.spoken_since)
        marks = len(marks_of(overlap.echo) & earlier.reply_marks)
        # Call ids tell two runs of the same conversation apart, so what is the same to the letter counts first.
        exact = (self._hashes & Counter(split_hashes(earlier.turns))).total()
        return exact + explained_reply, overlap.shared + explained_reply, is_retry, is_prefix, same_system, marks

    def ends_with_reply_of(self, earlier: Node) -> bool:
        latest = next(([message] for message in reversed(self.turns) if message.role == "assistant"), [])
        return is_distinctive(latest) and marks_of(latest) <= earlier.reply_marks

    def _overlap(self, earlier: Node) -> _Overlap:
        their_turns = self._messages.named(earlier.turns)
        theirs = [message.meaning for message in their_turns]
        unexplained = self._meanings - Counter(theirs)
        spoken_since = [self._spoken[meaning] for meaning in unexplained if meaning in self._spoken]
        answer = self._answers.get(theirs[-1])
        # A reply that the model has given before, such as "OK", is known by the question that it follows.
        repeated = [answer] if answer and not spoken_since and is_distinctive(their_turns[-1:]) else []
        echo = [message for message in spoken_since or repeated if marks_of([message]) & earlier.reply_marks]
        if repeated and theirs.count(theirs[-1]) > 1:
            echo = []
        if not earlier.replies and marks_of(echo) != earlier.reply_marks:
            echo = []  # its reply is known only as a later call sent it, so a different one is a change to that call
        shares_its_past = earlier.origin is not None and not self._spoken.keys().isdisjoint(theirs)
        shared = len(self._order) - unexplained.total()
        return _Overlap(theirs, shared, spoken_since, echo, answer is not None, shares_its_past)

    def _goes_on_from_reply(self, earlier: Node, overlap: _Overlap) -> bool:
        """A reply alone, under another system prompt, is one agent's work handed to the next."""
        same_system = earlier.call.system == self._call.system
        distinctive, first, end = is_distinctive(overlap.echo), overlap.echo[0].meaning, len(overlap.theirs)
        is_in_place = same_system and self._order[end : end + 1] == [first]
        if not (distinctive or overlap.is_answered or is_in_place or (overlap.shares_its_past and overlap.has_most)):
            return False
        # A window that takes the system prompt too, or a summary that becomes the first one.
        is_trimmed = distinctive and (overlap.is_answered or self._order[0] == first)
        if same_system or overlap.has_most or (is_trimmed and not (self._call.system and earlier.call.system)):
            return True
        return is_the_same_agent(earlier.call, self._call, self._messages)

    def _redoes(self, failed: Node, theirs: list[str], shared: int) -> bool:
        """It asks the same with less history or fewer words, or goes on from the same point, unlike a restart."""
        if self._call.latency and self._call.time < failed.call.order[0]:
            return False  # they ran side by side
        if theirs[-1] == self._order[-1] and shared == len(self._order):
            return True
        before, after = (
            words_of(self._messages.named(t)) for t in (failed.turns[-HASH_DIGITS:], self._call.history[-HASH_DIGITS:])
        )
        is_cut = _MIN_CUT <= len(after) < len(before) and common_prefix(before, after) > 0.9 * len(after)
        if is_cut and theirs[:-1] == self._order[:-1]:
            return True
        origin = failed.origin
        if origin is None or origin.failed_child is not failed:
            return False
        return shared * HASH_DIGITS >= len(origin.turns) + (origin.origin is None)
