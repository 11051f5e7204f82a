"""From the bytes of a request and its response to events. The work grows with what is new, not with the history."""

import re
from collections.abc import Callable
from itertools import takewhile
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import msgspec
from xxhash import xxh3_128_digest

from turnprint import formats
from turnprint.fingerprints import FINGERPRINT_DIGITS, ArrayFingerprints, fingerprint, sort_json
from turnprint.formats.model import Reply, Turn, WireFormat, canonical, string, text, unknown_block
from turnprint.formats.request import CACHE_SETTINGS, LimitExceeded, NotAModelCall, Request, read_request
from turnprint.formats.tools import read_tools
from turnprint.layer_changes import describe_change
from turnprint.layers import Notes
from turnprint.messages import hashed_message, message_events
from turnprint.privacy import Privacy
from turnprint.recent import Recent
from turnprint_schemas.codec import Event
from turnprint_schemas.events import MAX_MESSAGES, Call, Message

__all__ = ["CallEncoder", "Digested", "Exchange", "LimitExceeded", "NotAModelCall"]

MAX_CANDIDATES = 128
MAX_LABEL = 500
_CACHED_BYTES = 64 * 2**20
_REMEMBERED_HASHES = 200_000
_RESEND_AFTER_CALLS = 1_000  # so that a text lost after it left the process does not stay missing
_RESEND_AFTER_SECONDS = 6 * 3600
_DEFAULT_CACHE_TTL = 300.0
_MODEL_IN_PATH = re.compile(r"/models/([^/:]+)|/model/(.+)/[a-z-]+$|/deployments/([^/]+)")
_CACHE_MARKER = re.compile(rb'"cache(?:_control|Point)": ?(\{[^{}]*\})')
# What reading a value of the wrong shape raises. Such a value is kept whole instead.
_WRONG_SHAPE = (AttributeError, TypeError, LookupError, ValueError)


class Exchange(msgspec.Struct, kw_only=True):
    """A request and its response as they went over the wire, and where in the program that happened."""

    id: str
    task_id: str
    time: float
    request: bytes
    url: str = ""
    response: bytes | None = None
    status: int = 200
    latency: float | None = None
    error: str = ""
    seq: int = 0
    previous: str = ""
    service: str = ""
    pipeline: str = ""
    stage: str = ""
    site: str = ""
    notes: Notes | None = None


class Digested(NamedTuple):
    call: Call
    messages: list[Message]


class _Parsed(NamedTuple):
    message: Message
    sorted_json: bytes  # its share of the fingerprint
    cache_ttl: float


class _Sent(msgspec.Struct, gc=False):
    since: float
    hashes: set[str]
    calls: int = 0


class CallEncoder:
    """Use it from one thread only."""

    def __init__(self, privacy: Privacy) -> None:
        self._privacy = privacy
        self._parsed: dict[object, Recent[bytes, _Parsed]] = {}
        self._fingerprints = ArrayFingerprints()
        self._sent: Recent[str, _Sent] = Recent(_REMEMBERED_HASHES)

    def digest(self, exchange: Exchange) -> Digested:
        """Raises NotAModelCall or LimitExceeded."""
        try:
            return self._digest(exchange)
        except RecursionError:
            raise LimitExceeded("the JSON is nested too deeply; the limit is about 300 levels") from None

    def events(self, digested: Digested) -> list[Event]:
        """The call, after those of its messages that were not yet sent for its task."""
        call = digested.call
        sent = self._sent.get(call.task_id)
        if not sent or sent.calls >= _RESEND_AFTER_CALLS or call.time - sent.since > _RESEND_AFTER_SECONDS:
            sent = _Sent(call.time, set())
        events: list[Event] = []
        for message in digested.messages:
            if message.hash not in sent.hashes:
                sent.hashes.add(message.hash)
                events += message_events(message, call.task_id, call.time, call.id)
        sent.calls += 1
        self._sent.put(call.task_id, sent, weight=len(events) + 4)
        return [*events, call]

    def forget(self) -> None:
        """Call it after a loss, so that texts are sent again."""
        self._sent = Recent(_REMEMBERED_HASHES)

    def _digest(self, exchange: Exchange) -> Digested:
        request = read_request(exchange.request)
        host, path = _host_and_path(exchange.url)
        wire = formats.recognise(request, path, exchange.response or b"")
        history, fingerprint_ = self._history(wire, request)
        system, tools = self._system(wire, request), self._tools(wire, request)
        reply, error = _read_response(wire, exchange.response)
        replies = [
            [hashed_message(_read_message(wire, message), self._privacy) for message in candidate[:MAX_CANDIDATES]]
            for candidate in reply.candidates[:MAX_CANDIDATES]
        ]
        lead = list(takewhile(lambda parsed: parsed.message.role == "system", history))
        named = [*tools, *system, *history]
        call = Call(
            id=exchange.id,
            task_id=exchange.task_id,
            time=exchange.time,
            history=_hashes(history),
            format=wire.NAME,
            fingerprint=fingerprint_,
            seq=exchange.seq,
            previous=exchange.previous,
            system=_hashes(system + lead),
            lead=len(lead),
            tools=_hashes(tools),
            replies=["".join(message.hash for message in candidate) for candidate in replies],
            finish=reply.finish[:MAX_LABEL],
            model=(string(request.model or request.modelId) or _model_in(path) or reply.model)[:MAX_LABEL],
            provider=host,
            settings=self._settings(request),
            cache_ttl=_cache_ttl(request, named, reply),
            usage=reply.usage,
            latency=exchange.latency,
            status=exchange.status,
            error=self._error(exchange.error or error),
            response_id=reply.id[:MAX_LABEL],
            continues=request.continues[:MAX_LABEL],
            service=exchange.service,
            pipeline=exchange.pipeline,
            stage=exchange.stage,
            site=exchange.site,
        )
        if notes := exchange.notes:
            call.layers = [describe_change(run, self._privacy) for run in notes.layer_runs]
            call.expected, call.after_expected = self._privacy.mask(notes.expected)[:MAX_LABEL], notes.after_expected
        return Digested(call, [parsed.message for parsed in named] + [m for candidate in replies for m in candidate])

    def _history(self, wire: WireFormat, request: Request) -> tuple[list[_Parsed], str]:
        array = request.array or []
        elements = array if isinstance(array, list) else [msgspec.Raw(msgspec.json.encode(array))]
        if len(elements) > MAX_MESSAGES:
            raise LimitExceeded(f"the request has {len(elements):,} messages; the limit is {MAX_MESSAGES:,}")
        keys, history = self._parse(wire.NAME, elements, lambda message: _read_message(wire, message))
        if not self._privacy.captures_text or (elements is not array and history[0].message.masked):
            return history, self._privacy.digest(_hashes(history))[:FINGERPRINT_DIGITS]
        if elements is not array:
            return history, fingerprint(array)
        return history, self._fingerprints.of(keys, [parsed.sorted_json for parsed in history])

    def _system(self, wire: WireFormat, request: Request) -> list[_Parsed]:
        def read(value: Any) -> Turn:
            is_whole = isinstance(value, dict) and "parts" in value
            message = value if is_whole else {"role": "system", "parts" if wire is formats.gemini else "content": value}
            return Turn("system", _read_message(wire, message).pieces)

        raw = request.system or request.instructions or request.systemInstruction or request.system_instruction
        _, parsed = self._parse((wire.NAME, "system"), [raw] if raw else [], read)
        return [system for system in parsed if system.message.blocks]

    def _tools(self, wire: WireFormat, request: Request) -> list[_Parsed]:
        def read(value: Any) -> Turn:
            try:
                return Turn("tools", read_tools(value))
            except _WRONG_SHAPE:
                return Turn("tools", [unknown_block("tools", {"tools": value})])

        raw = request.toolConfig if wire is formats.bedrock else request.tools or request.functions
        _, parsed = self._parse("tools", [raw] if raw else [], read)
        return [tools for tools in parsed if tools.message.blocks]

    def _parse(
        self, reader: object, elements: list[msgspec.Raw], read: Callable[[Any], Turn]
    ) -> tuple[list[bytes], list[_Parsed]]:
        cache = self._parsed.get(reader) or self._parsed.setdefault(reader, Recent(_CACHED_BYTES))
        keys = list(map(xxh3_128_digest, elements))
        found = cache.get_newest(keys)
        for index, known in enumerate(found):
            if known is None:
                raw = elements[index]
                found[index] = parsed = cache.get(keys[index]) or self._parse_new(raw, read)
                cache.put(keys[index], parsed, weight=2 * len(raw) + 1000)
        return keys, found  # type: ignore[return-value]

    def _parse_new(self, raw: msgspec.Raw, read: Callable[[Any], Turn]) -> _Parsed:
        try:
            value = msgspec.json.decode(raw)
        except ValueError as error:
            raise NotAModelCall(f"a message is not valid JSON: {error}") from None
        message = hashed_message(read(value), self._privacy)
        marker = _CACHE_MARKER.search(memoryview(raw))
        # A hash of the original beside the masked text would give a short secret away.
        share = message.hash.encode() if message.masked or not self._privacy.captures_text else sort_json(raw)
        return _Parsed(message, share, _marker_ttl(marker[1]) if marker else 0.0)

    def _settings(self, request: Request) -> dict[str, str]:
        values = {name: getattr(request, name) for name in CACHE_SETTINGS}
        privacy = self._privacy
        return {name: privacy.digest(privacy.mask(canonical(value))) for name, value in values.items() if value}

    def _error(self, error: str) -> str:
        return error and (self._privacy.text(error)[: 4 * MAX_LABEL] or "error")


def _read_message(wire: WireFormat, message: Any) -> Turn:
    if isinstance(message, str):
        return Turn("user", text(message))
    try:
        return wire.read_message(message)
    except _WRONG_SHAPE:
        return Turn("user", [unknown_block("message", {"message": message})])


def _read_response(wire: WireFormat, response: bytes | None) -> tuple[Reply, str]:
    try:
        return formats.read_response(wire, response) if response else (Reply(), "")
    except _WRONG_SHAPE:
        return Reply(finish="incomplete"), ""


def _host_and_path(url: str) -> tuple[str, str]:
    try:
        parts = urlsplit(url.partition("?")[0])
    except ValueError:
        return "", ""
    return (parts.hostname or "")[:MAX_LABEL], parts.path.rstrip("/")


def _hashes(parsed: list[_Parsed]) -> str:
    return "".join([each.message.hash for each in parsed])


def _model_in(path: str) -> str:
    match = _MODEL_IN_PATH.search(path)
    return unquote(match[match.lastindex or 0]).rpartition("/")[2] if match else ""


def _marker_ttl(marker: bytes) -> float:
    return 3600.0 if b'"1h"' in marker else _DEFAULT_CACHE_TTL


def _cache_ttl(request: Request, named: list[_Parsed], reply: Reply) -> float | None:
    if request.prompt_cache_retention == "24h":
        return 24 * 3600.0
    asked = max([parsed.cache_ttl for parsed in named], default=0.0)
    if bytes(request.cache_control).startswith(b"{"):
        asked = max(asked, _marker_ttl(bytes(request.cache_control)))
    seen = reply.usage is not None and reply.usage.cache_read + reply.usage.cache_write > 0
    return asked or (_DEFAULT_CACHE_TTL if reply.caches or seen else None)
