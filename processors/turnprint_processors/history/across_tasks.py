"""What only shows beside other tasks: turns that leaked, and a system prompt that differs needlessly.

A task's judge notes sightings. Whoever holds those of all tasks brings together the ones with the same key.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from turnprint_processors.history.cache import MIN_CACHED_TOKENS, caches_on_request, cost_of_miss, dollars
from turnprint_processors.history.findings import quoted
from turnprint_processors.history.nodes import Messages, Node, blocks_of, is_distinctive, size_of, system_text
from turnprint_processors.history.prompt import MAX_VARIABLE_PART, variable_in
from turnprint_schemas.diff import common_prefix
from turnprint_schemas.events import Message
from turnprint_schemas.findings import Incident, Severity, Sighting, stable_id

EARLIEST = 5  # how many of a key's sightings the others are held against
_MIN_VARIANTS = 3
_STOCK_QUESTION, _STOCK_REPLY = 12, 80  # characters; "hi" gets the same answer in every task
_SHARED = 500  # characters at one end of a system prompt, by which its variants find each other


class _Detail(msgspec.Struct, omit_defaults=True):
    number: int
    service: str = ""
    pipeline: str = ""
    stage: str = ""
    site: str = ""
    expected: str = ""
    index: int = 0
    text: str = ""
    tokens: int = 0
    cost: float | None = None


def exchange_key(question: Message, reply: list[Message]) -> str:
    """Empty for a reply so plain that two tasks may well share it."""
    said = blocks_of(reply, "tool_call") or blocks_of(reply, "text")
    if not said or not is_distinctive(reply):
        return ""
    is_greeting = said[0].kind == "text" and said[0].size < _STOCK_REPLY and size_of([question]) < _STOCK_QUESTION
    return "" if is_greeting else stable_id(question.meaning, said[0].digest, said[0].call_id)


def produced(node: Node, question: Message) -> Iterator[Sighting]:
    for reply in node.replies:
        if key := exchange_key(question, reply):
            yield Sighting(key, "produced", node.call.task_id, node.call.id, node.call.time)


def borrowed(node: Node, key: str, index: int) -> Sighting:
    return Sighting(key, "borrowed", node.call.task_id, node.call.id, node.call.time, _detail(node, index=index))


def uncached_prompt(node: Node, messages: Messages) -> Iterator[Sighting]:
    """For a conversation's first call, if its system prompt could have come from the cache and did not."""
    call = node.call
    if not call.usage or call.cache_ttl is None or call.usage.input - call.usage.cache_read < MIN_CACHED_TOKENS:
        return
    share = size_of(messages.named(call.system)) / max(
        1, size_of(messages.named(call.tools + call.system + node.turns))
    )
    tokens = min(round(call.usage.input * share), call.usage.input - call.usage.cache_read)
    text = system_text(call, messages)
    if tokens < MIN_CACHED_TOKENS // 2 or len(text) < _SHARED + MAX_VARIABLE_PART or not text.strip():
        return
    if (cost := cost_of_miss(call, tokens)) == 0:
        return
    # A prompt that varies early shares its end. One that varies late only hurts where whole blocks are cached.
    ends = [
        (text[-_SHARED:], text[:-_SHARED]),
        *([(text[:_SHARED], text[_SHARED:])] if caches_on_request(call) else []),
    ]
    for shared, rest in ends:
        detail = _detail(node, text=rest, tokens=tokens, cost=cost)
        yield Sighting(stable_id(call.service, call.model, shared), "prompt", call.task_id, call.id, call.time, detail)


def judge_sightings(sightings: Iterable[Sighting]) -> list[Incident]:
    by_key: dict[tuple[str, bool], list[Sighting]] = defaultdict(list)
    for sighting in sorted(sightings, key=lambda each: (each.time, each.task_id, each.call_id)):
        by_key[sighting.key, sighting.kind == "prompt"].append(sighting)
    incidents: dict[str, Incident] = {}
    for (_, is_prompt), group in sorted(by_key.items()):
        if len(group) > 1:
            incidents |= {each.id: each for each in (_needless_variants if is_prompt else _leaks)(group)}
    return list(incidents.values())


def _leaks(group: list[Sighting]) -> Iterator[Incident]:
    origins = [sighting for sighting in group if sighting.kind == "produced"][:EARLIEST]
    for sighting in group:
        others = [origin for origin in origins if origin.task_id != sighting.task_id and origin.time <= sighting.time]
        if sighting.kind == "borrowed" and others:
            detail = msgspec.json.decode(sighting.detail, type=_Detail)
            what = (
                f"holds turns of the task {quoted(others[0].task_id)}, among them the reply in message {detail.index}"
            )
            yield _incident(sighting, detail, "cross_task_leak", "critical", what, "One task's turns appear in another")


def _needless_variants(group: list[Sighting]) -> Iterator[Incident]:
    details = [msgspec.json.decode(sighting.detail, type=_Detail) for sighting in group]
    texts = {detail.text for detail in details[:EARLIEST]}
    if len(texts) < _MIN_VARIANTS or len({sighting.task_id for sighting in group[:EARLIEST]}) < _MIN_VARIANTS:
        return
    first, other = details[0].text, min(texts - {details[0].text})
    variable = variable_in(first, _varying(first, other))
    for sighting, detail in zip(group[1:], details[1:], strict=True):
        part = _varying(detail.text, first)
        if detail.text != first and max(len(part), len(_varying(first, detail.text))) <= 2 * MAX_VARIABLE_PART:
            paid = f"paid for {detail.tokens:,} tokens that other tasks had cached ({dollars(detail.cost)})"
            what = f"{paid}: its system prompt differs from theirs only in {variable}, {quoted(part)}"
            cause = f"Cache lost: {variable} in the system prompt varies from task to task"
            yield _incident(sighting, detail, "cache_miss", "warning", what, cause, passage=part)


def _varying(text: str, other: str) -> str:
    """The words of `text` between the start and the end that both share."""
    start = common_prefix(text, other)
    end = len(text) - common_prefix(text[start:][::-1], other[start:][::-1])
    while start and not text[start - 1].isspace():
        start -= 1
    while end < len(text) and not text[end].isspace():
        end += 1
    return text[start:end]


def _detail(node: Node, **fields: object) -> str:
    call = node.call
    detail = _Detail(node.number, call.service, call.pipeline, call.stage, call.site, call.expected)
    return msgspec.json.encode(msgspec.structs.replace(detail, **fields)).decode()


def _incident(
    sighting: Sighting, detail: _Detail, kind: str, severity: Severity, what: str, cause: str, passage: str = ""
) -> Incident:
    at = f" at {detail.site}" if detail.site else ""
    return Incident(
        id=stable_id(sighting.task_id, sighting.call_id, kind, "across tasks"),
        task_id=sighting.task_id,
        kind=kind,
        severity="info" if detail.expected else severity,
        time=sighting.time,
        event_id=sighting.call_id,
        summary=f"Call {detail.number}{at} {what}.",
        cause=cause + at,
        service=detail.service,
        pipeline=detail.pipeline,
        stage=detail.stage,
        site=detail.site,
        expected=detail.expected,
        passage=passage,
        tokens=detail.tokens,
        cost=detail.cost,
    )
