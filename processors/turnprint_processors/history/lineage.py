"""Finds the call that a call continues, in time that does not depend on how many calls came before."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import msgspec

from turnprint_processors.history.nodes import Messages, Node, assistant_runs, is_distinctive, marks_of
from turnprint_schemas.events import HASH_DIGITS, Message

_KEPT_PER_KEY = 3
_SEARCHED_TURNS = 12


class _Samples(msgspec.Struct):
    """The calls that sent the same turns: retries, restarts, and the samples of a best-of-n."""

    latest: list[Node] = []
    by_system: dict[str, Node] = {}
    unheard: list[Node] = []

    def likeliest(self, system: str) -> list[Node]:
        while self.unheard and not self.unheard[-1].unheard:
            self.unheard.pop()
        same_system = [self.by_system[system]] if system in self.by_system else []
        return [*same_system, *self.unheard[-1:], *self.latest]


class Lineage:
    def __init__(self, messages: Messages) -> None:
        self._messages = messages
        self._ends: set[tuple[int, str]] = set()
        self._samples: dict[int, _Samples] = {}
        self._by_mark: dict[str, list[Node]] = {}  # by what a call added: its newest turns, and its reply
        self._held_by_provider: dict[str, Node] = {}
        self.last_gap = 0  # the number of the latest call before which one is missing

    def add(self, node: Node, added: list[Message]) -> None:
        call, turns = node.call, node.turns
        _note_attempt(node)
        if call.response_id:
            self._held_by_provider[f"response:{call.response_id}"] = node
        if call.continues.startswith("conversation:"):
            self._held_by_provider[call.continues] = node
        if is_held_by_provider(node) or not turns:
            return
        self._ends.add((len(turns), turns[-HASH_DIGITS:]))
        samples = self._samples.get(key := hash(turns)) or self._samples.setdefault(key, _Samples())
        samples.latest = [node, *samples.latest[: _KEPT_PER_KEY - 1]]
        samples.by_system[call.system] = node
        if node.unheard:
            samples.unheard.append(node)
        self._index(node, node.reply_marks | {message.meaning for message in added[-_SEARCHED_TURNS:]})

    def hear(self, node: Node, echo: list[Message]) -> None:
        """Takes the first echo of a reply that was not recorded for the reply."""
        node.reply_marks = marks_of(echo)
        self._index(node, node.reply_marks)

    def produced(self, reply: list[Message]) -> bool:
        marks = marks_of(reply)
        return any(marks & node.reply_marks for mark in marks for node in self._by_mark.get(mark, ()))

    def parent_of(self, node: Node) -> Node | None:
        if is_held_by_provider(node):
            return self._held_by_provider.get(node.call.continues)
        turns = node.turns
        candidates: list[Node] = []
        for samples in islice(self._prefixes(turns), 2):
            likeliest = samples.likeliest(node.call.system)
            if not candidates and (parent := self._plainly_continued(likeliest, node, turns)):
                return parent
            candidates += likeliest
        return self._best_explanation(node, turns, candidates)

    def _index(self, node: Node, marks: set[str]) -> None:
        for mark in marks:
            self._by_mark[mark] = [node, *self._by_mark.get(mark, ())[: _KEPT_PER_KEY - 1]]

    def _prefixes(self, turns: str) -> Iterator[_Samples]:
        """Longest first."""
        for end in range(len(turns), 0, -HASH_DIGITS):
            is_an_end = (end, turns[end - HASH_DIGITS : end]) in self._ends
            if is_an_end and (samples := self._samples.get(hash(turns[:end]))):
                yield samples

    def _plainly_continued(self, samples: list[Node], node: Node, turns: str) -> Node | None:
        """The usual case: the same turns again, or with their reply and new input after them."""
        added = self._messages.named(turns[len(samples[0].turns) :])
        runs = assistant_runs(added)
        if added and (len(runs) != 1 or runs[0].start):
            return None
        marks = marks_of(added[: runs[0].stop]) if added else set()
        for sample in samples:
            heard = not added or sample.unheard or (marks and marks <= sample.reply_marks)
            if heard and sample.call.system == node.call.system and not sample.failed_child:
                return sample
        return None

    def _best_explanation(self, node: Node, turns: str, prefixes: list[Node]) -> Node | None:
        """The call whose turns and reply account for most of this one's, among those that it clearly goes on from."""
        messages = self._messages.named(turns)
        candidates = [*prefixes, *(prefix.failed_child for prefix in prefixes if prefix.failed_child)]
        for message in messages[-_SEARCHED_TURNS:]:
            for mark in (message.meaning, *marks_of([message])):
                candidates += self._by_mark.get(mark, ())
        history = _History(node, turns, messages)
        ranked = []
        for candidate in dict.fromkeys(candidates):
            if fit := history.fit(candidate, self._messages, across_gap=candidate.number < self.last_gap):
                ranked.append((fit, candidate.number, candidate))
        return max(ranked)[-1] if ranked else None


def _note_attempt(node: Node) -> None:
    """A failed call is open to a retry only while nothing else has gone on from the same point."""
    origin = node.parent
    while origin and origin.failed:
        origin.has_child = True
        origin = origin.parent
    if origin and len(node.call.history) != len(origin.call.history):
        origin.failed_child = node if node.failed and (origin.failed_child or not origin.has_child) else None
        origin.has_child = True


def is_held_by_provider(node: Node) -> bool:
    return node.call.continues.startswith(("response:", "conversation:"))


class _History:
    """One call's turns, ready to be held against several earlier calls."""

    def __init__(self, node: Node, turns: str, messages: list[Message]) -> None:
        self._node, self._turns, self._messages = node, turns, messages
        self._meanings = Counter(message.meaning for message in messages)
        self._spoken = {message.meaning: message for message in messages if message.role == "assistant"}

    def fit(self, earlier: Node, known: Messages, across_gap: bool) -> tuple[int, ...] | None:
        """Greater is better, and None means that this call does not continue `earlier`."""
        earlier_turns = earlier.turns
        theirs = known.named(earlier_turns)
        their_meanings = Counter(message.meaning for message in theirs)
        unexplained = self._meanings - their_meanings
        shared = len(self._messages) - unexplained.total()
        spoken_since = [self._spoken[meaning] for meaning in unexplained if meaning in self._spoken]
        echo = [message for message in spoken_since if marks_of([message]) & earlier.reply_marks]
        same_system = earlier.call.system == self._node.call.system
        has_last_turn = theirs[-1].meaning in self._meanings
        has_most = 2 * shared >= len(theirs)
        is_prefix = self._turns.startswith(earlier_turns) or (
            [message.meaning for message in self._messages[: len(theirs)]] == [message.meaning for message in theirs]
        )
        is_retry = earlier.failed and not earlier.has_child and not spoken_since and not across_gap

        if is_prefix:
            # The same question under another system prompt is put to another agent.
            continues = same_system or bool(spoken_since) or is_retry
        elif echo:
            # A reply alone is also how one agent's work is handed to the next.
            distinctive = is_distinctive(echo) and not across_gap
            continues = (has_most and (has_last_turn or distinctive)) or (
                same_system and (has_last_turn or distinctive)
            )
        elif across_gap:
            continues = False
        elif spoken_since:
            grew_here = earlier.parent is not None and any(m.meaning in self._spoken for m in theirs)
            continues = (has_last_turn and has_most and same_system) or (
                earlier.unheard and (has_last_turn or grew_here) and (has_most or same_system)
            )
        else:
            is_retry = continues = is_retry and same_system and (has_last_turn or self._redoes(earlier, shared))
        if not continues:
            return None
        explained = shared + (len(echo) or bool(earlier.unheard and spoken_since))
        return explained, is_retry, is_prefix, same_system, len(marks_of(echo) & earlier.reply_marks)

    def _redoes(self, failed: Node, shared: int) -> bool:
        """It goes on from the same point as the failed call, which is more than starting again."""
        parent = failed.parent
        while parent and parent.failed:
            parent = parent.parent
        ended = failed.call.order[0] <= self._node.call.time or not self._node.call.latency
        went_on = parent is not None and (parent.parent is not None or shared * HASH_DIGITS > len(parent.turns))
        return ended and went_on and parent is not None and parent.failed_child is failed
