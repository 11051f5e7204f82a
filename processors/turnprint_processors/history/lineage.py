"""Finds the call that a call continues, in time that does not depend on how many calls came before."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import msgspec
from xxhash import xxh3_64_intdigest

from turnprint_processors.history.evidence import History
from turnprint_processors.history.nodes import Messages, Node, assistant_runs, marks_of
from turnprint_processors.history.summaries import asks_for_summary, starts_from_summary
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
        self._samples: dict[int, _Samples] = defaultdict(_Samples)
        self._by_mark: dict[str, list[Node]] = {}  # by what a call added: its newest turns, and its reply
        self._held_by_provider: dict[str, Node] = {}
        self._tips: dict[str, Node] = {}  # each conversation's latest call
        self._summary_writers: list[Node] = []
        self._last_failed: list[Node] = []
        self.last_gap = 0  # the number of the latest call before which one is missing

    def add(self, node: Node, added: list[Message]) -> None:
        call, turns = node.call, node.turns
        _note_attempt(node)
        self._tips[node.conversation_id] = node
        if call.response_id:
            self._held_by_provider[f"response:{call.response_id}"] = node
        if call.continues.startswith("conversation:"):
            self._held_by_provider[call.continues] = node
        if is_held_by_provider(node) or not turns:
            return
        self._ends.add((len(turns), turns[-HASH_DIGITS:]))
        samples = self._samples[xxh3_64_intdigest(turns.encode())]
        samples.latest = [node, *samples.latest[: _KEPT_PER_KEY - 1]]
        samples.by_system[call.system] = node
        if asks_for_summary(node, added):
            self._summary_writers = [node, *self._summary_writers[: _KEPT_PER_KEY - 1]]
        self._last_failed = [node] if node.failed else []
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

    def may_lack_calls_near(self, node: Node) -> bool:
        """A lost call may have been another sample of this one, or have gone on from it."""
        return (node.origin.number if node.origin else 0) < self.last_gap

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
        writers = (writer for writer in self._summary_writers if starts_from_summary(node, writer, self._messages))
        return self._best_explanation(node, candidates) or next(writers, None)

    def _index(self, node: Node, marks: set[str]) -> None:
        for mark in marks:
            self._by_mark[mark] = [node, *self._by_mark.get(mark, ())[: _KEPT_PER_KEY - 1]]

    def _prefixes(self, turns: str) -> Iterator[_Samples]:
        """Longest first."""
        for end in range(len(turns), 0, -HASH_DIGITS):
            is_an_end = (end, turns[end - HASH_DIGITS : end]) in self._ends
            if is_an_end and (samples := self._samples.get(xxh3_64_intdigest(turns[:end].encode()))):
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

    def _best_explanation(self, node: Node, prefixes: list[Node]) -> Node | None:
        """The call whose turns and reply account for most of this one's, among those that it clearly goes on from."""
        history = History(node, self._messages)
        candidates = [
            *prefixes,
            *self._last_failed,
            *(prefix.failed_child for prefix in prefixes if prefix.failed_child),
        ]
        candidates += [tip for prefix in prefixes if (tip := self._tips[prefix.conversation_id]).turns]
        for message in history.turns[-_SEARCHED_TURNS:]:
            for mark in (message.meaning, *marks_of([message])):
                candidates += self._by_mark.get(mark, ())
        gap_after_prefix = any(map(self.may_lack_calls_near, prefixes[:1]))
        ranked = []
        outdone: set[Node | None] = set()  # a trimmed history also holds the replies of its parent's forebears
        for candidate in sorted(set(candidates), key=lambda each: -each.number):
            if candidate in outdone and candidate not in prefixes:
                outdone.add(candidate.origin)
            elif fit := history.fit(candidate, gap_after_prefix or self.may_lack_calls_near(candidate)):
                ranked.append((fit, candidate.number, candidate))
                if history.ends_with_reply_of(candidate):
                    outdone.add(candidate.origin)
        return max(ranked)[-1] if ranked else None


def _note_attempt(node: Node) -> None:
    """A failed call is open to a retry only while nothing else has gone on from the same point."""
    parent = node.parent
    if parent is None:
        return
    is_resent = node.call.history == parent.call.history
    origin = node.origin = parent.origin if is_resent or parent.failed else parent
    parent.has_child |= parent.failed
    if origin:
        origin.failed_child = node if node.failed and (origin.failed_child or not origin.has_child) else None
        origin.has_child = True


def is_held_by_provider(node: Node) -> bool:
    return node.call.continues.startswith(("response:", "conversation:"))
