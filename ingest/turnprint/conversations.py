"""Gives each conversation a task of its own, for calls that are made outside any task."""

import os
from collections.abc import Iterator

import xxhash
from cachetools import LRUCache

from turnprint.calls import Digested
from turnprint_schemas.events import HASH_DIGITS, Message, split_hashes

_MAX_ENDS = 30_000
_MAX_TASKS_PER_END = 200
_MAX_TURNS_SEARCHED = 400
_DISTINCTIVE = 80  # characters; "OK" or "How can I help?" is said in everybody's conversation


class Conversations:
    """A call belongs to the conversation whose end it carries on, so trimming the start changes nothing.

    An end is known by several keys, of which the most certain is tried first: the provider's id for the reply; the
    last question with its reply; a distinctive reply alone; and the whole request, for a reply that was not echoed.
    """

    def __init__(self) -> None:
        self._ends: LRUCache[str, list[str]] = LRUCache(_MAX_ENDS)
        self._named: LRUCache[str, bool] = LRUCache(_MAX_ENDS)

    def task_of(self, digested: Digested) -> str:
        call = digested.call
        messages = {message.hash: message for message in digested.messages}
        turns = [messages[each] for each in split_hashes(call.history)[call.lead :]]
        replies = [[messages[each] for each in split_hashes(reply)] for reply in call.replies if reply]
        request = _request_key(call.history, call.lead, len(turns))
        task_id = self._find(_continued(digested, turns)) or self._name(turns, replies[0] if replies else [])

        ends = [call.response_id, call.continues] if call.format != "gemini" else []
        for reply in replies:
            ends += _keys(turns[-1] if turns else None, reply[-1])
        if turns and (len(turns) > 1 or _is_distinctive(turns[0])):
            ends.append(request)
        if not replies and call.status != 200:
            ends.append(f"retry {request}")
        for end in filter(None, ends):
            waiting = self._ends.get(end, [])
            self._ends[end] = [*(each for each in waiting[-_MAX_TASKS_PER_END:] if each != task_id), task_id]
        return task_id

    def _find(self, keys: Iterator[str]) -> str:
        for key in keys:
            if waiting := self._ends.get(key):
                # Conversations that are word for word the same so far are carried on one each.
                return waiting.pop(0) if len(waiting) > 1 or key.startswith("retry") else waiting[0]
        return ""

    def _name(self, turns: list[Message], reply: list[Message]) -> str:
        """Where it is distinctive, the first exchange gives the name, so that other processes come to the same one."""
        opening = turns + reply
        end = next((index for index, turn in enumerate(opening) if index and turn.role == "assistant"), 0)
        while end and end + 1 < len(opening) and opening[end + 1].role == "assistant":
            end += 1
        if end and _is_distinctive(opening[end]):
            name = xxhash.xxh3_64_hexdigest("".join(_keys(opening[0], opening[end])).encode())
            if name not in self._named:
                self._named[name] = True
                return f"conversation-{name}"
        return f"conversation-{os.urandom(8).hex()}"


def _continued(digested: Digested, turns: list[Message]) -> Iterator[str]:
    """The keys of the ends that this call may carry on, the latest first."""
    call = digested.call
    yield f"retry {_request_key(call.history, call.lead, len(turns))}"
    if call.continues:
        yield call.continues
    question = None
    answers = []
    for index, turn in enumerate(turns[-_MAX_TURNS_SEARCHED:], max(0, len(turns) - _MAX_TURNS_SEARCHED)):
        if turn.role != "assistant":
            question = index
        else:
            answers.append((question, turn))
    for question, answer in reversed(answers):
        yield from _keys(None if question is None else turns[question], answer)
        if question is not None:
            yield _request_key(call.history, call.lead, question + 1)
    if len(turns) > 1 and turns[-1].role != "assistant":  # a history that leaves out the replies
        yield _request_key(call.history, call.lead, len(turns) - 1)


def _keys(question: Message | None, answer: Message) -> list[str]:
    said = "".join(block.digest for block in answer.blocks if block.kind != "thinking")
    ids = "".join(block.call_id for block in answer.blocks)
    keys = [f"{question.meaning} {ids}{said}"] if question else []
    return [*keys, ids + said] if _is_distinctive(answer) else keys


def _request_key(history: str, lead: int, turns: int) -> str:
    return xxhash.xxh3_64_hexdigest(history[lead * HASH_DIGITS : (lead + turns) * HASH_DIGITS].encode())


def _is_distinctive(message: Message) -> bool:
    return sum(block.size + 4 * len(block.call_id) for block in message.blocks) >= _DISTINCTIVE
