"""Gives each conversation a task of its own, for calls that are made outside any task."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import xxhash
from cachetools import LRUCache

from turnprint.calls import Digested
from turnprint_schemas.events import HASH_DIGITS, Call, Message, split_hashes

_MAX_KEYS = 50_000
_MAX_ENDS_PER_KEY = 200
_MAX_TURNS_SEARCHED = 400
_RECENT_TURNS = 12
_DISTINCTIVE = 80  # characters; "OK" or "How can I help?" is said in everybody's conversation

# How often one end may be carried on, by how sure the match is. The limits keep a chance match, such as a real reply
# that equals an example in the prompt, from drawing everybody into one task.
_CERTAIN, _LIKELY, _POSSIBLE = 100_000, 8, 1


@dataclass(slots=True)
class _End:
    """Where a conversation stood after a call."""

    task_id: str
    recent: str  # the hashes of its last turns
    uses: int = 0


class Conversations:
    """A call belongs to the conversation whose end it carries on, so trimming the start changes nothing."""

    def __init__(self) -> None:
        self._ends: LRUCache[str, list[_End]] = LRUCache(_MAX_KEYS)
        self._named: LRUCache[str, bool] = LRUCache(_MAX_KEYS)

    def task_of(self, digested: Digested) -> str:
        call = digested.call
        messages = {message.hash: message for message in digested.messages}
        turns = [messages[each] for each in split_hashes(call.history)[call.lead :]]
        replies = [[messages[each] for each in split_hashes(reply)] for reply in call.replies if reply]
        task_id = self._find(call, turns) or self._name(turns + (replies[0] if replies else []))

        request = _request_key(call, len(turns))
        keys = [f"{'retry' if call.status != 200 else 'request'} {request}", _held_history(call)]
        keys.append(call.response_id and f"response:{call.response_id}")
        keys += [f"question {turn.hash}" for turn in turns[-1:]]
        for reply in replies:
            said = _said(reply[-1])
            keys += [f"{request} {said}", f"{turns[-1].meaning if turns else ''} {said}", said]
        end = _End(task_id, call.history[-_RECENT_TURNS * HASH_DIGITS :])
        for key in filter(None, keys):
            self._ends[key] = [*self._ends.get(key, [])[-_MAX_ENDS_PER_KEY:], end]
        return task_id

    def _find(self, call: Call, turns: list[Message]) -> str:
        for key, limit in _continued(call, turns):
            if ends := [end for end in self._ends.get(key, ()) if end.uses < limit]:
                # Conversations that are word for word the same so far are carried on one each.
                end = max(ends, key=lambda end: (_overlap(end, call), -end.uses)) if len(ends) > 1 else ends[0]
                end.uses += 1
                return end.task_id
        return ""

    def _name(self, turns: list[Message]) -> str:
        """Where it is distinctive, the first exchange gives the name, so that other processes come to the same one."""
        end = next((index for index, turn in enumerate(turns) if index and turn.role == "assistant"), 0)
        while end and end + 1 < len(turns) and turns[end + 1].role == "assistant":
            end += 1
        if end and _is_distinctive(turns[end]):
            name = xxhash.xxh3_64_hexdigest(f"{turns[0].meaning} {_said(turns[end])}".encode())
            if name not in self._named:
                self._named[name] = True
                return f"conversation-{name}"
        return f"conversation-{os.urandom(8).hex()}"


def _continued(call: Call, turns: list[Message]) -> Iterator[tuple[str, int]]:
    """The keys of the ends that this call may carry on, the latest and surest first."""
    yield f"retry {_request_key(call, len(turns))}", _POSSIBLE
    yield _held_history(call), _CERTAIN
    for index in range(len(turns) - 1, max(-1, len(turns) - _MAX_TURNS_SEARCHED), -1):
        answer = turns[index]
        if answer.role != "assistant":
            continue
        asked = index  # one reply may be several elements of the history
        while asked and index - asked < _RECENT_TURNS and turns[asked - 1].role == "assistant":
            asked -= 1
        said, request, distinctive = _said(answer), _request_key(call, asked), _is_distinctive(answer)
        if asked:
            for echo in (said, _said(answer, with_ids=False)):  # where a reply has no ids, clients make them up
                yield f"{request} {echo}", _CERTAIN if distinctive or asked > 1 else _POSSIBLE
                yield f"{turns[asked - 1].meaning} {echo}", _LIKELY if distinctive else _POSSIBLE
        if distinctive or not asked or asked < index:  # the question was edited, or trimmed away
            yield said, _POSSIBLE
        if asked:  # the reply was altered, or never seen; and perhaps what came before the question too
            yield f"request {request}", _POSSIBLE
            if _is_distinctive(turns[asked - 1]):
                yield f"question {turns[asked - 1].hash}", _POSSIBLE
    if len(turns) > 1:  # the reply was left out
        yield f"request {_request_key(call, len(turns) - 1)}", _POSSIBLE


def _held_history(call: Call) -> str:
    """A provider's cache does not count: many conversations start from one."""
    return "" if call.continues.startswith("cache:") else call.continues


def _request_key(call: Call, turns: int) -> str:
    return xxhash.xxh3_64_hexdigest(call.history[call.lead * HASH_DIGITS : (call.lead + turns) * HASH_DIGITS].encode())


def _said(answer: Message, with_ids: bool = True) -> str:
    """Clients often leave reasoning out when they echo a reply."""
    blocks = [block for block in answer.blocks if block.kind != "thinking"]
    return "".join(block.call_id + block.digest if with_ids else block.digest for block in blocks)


def _overlap(end: _End, call: Call) -> int:
    recent = call.history[-2 * _RECENT_TURNS * HASH_DIGITS :]
    return sum(each in recent for each in split_hashes(end.recent))


def _is_distinctive(message: Message) -> bool:
    return sum(block.size + 4 * len(block.call_id) for block in message.blocks) >= _DISTINCTIVE
