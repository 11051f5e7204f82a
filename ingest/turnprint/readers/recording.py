"""Turns the rows of one recording into events."""

import time
from collections import Counter
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from turnprint.calls import CallEncoder, Digested, Exchange
from turnprint.privacy import Privacy
from turnprint.readers import json_text, native
from turnprint.readers.problems import refuse_many_values
from turnprint.readers.rows import NULL, CallRow, RowKind, StageRow, body_of, name_of, text_of
from turnprint.readers.times import parse_time
from turnprint_schemas.codec import Event
from turnprint_schemas.findings import stable_id
from turnprint_schemas.stage_events import MAX_DURATION, Stage

N = TypeVar("N", int, float)

_KIND = msgspec.json.Decoder(RowKind)
_CALL = msgspec.json.Decoder(CallRow, strict=False)
_STAGE = msgspec.json.Decoder(StageRow, strict=False)


class Recording:
    """Gives rows the ids and the order that they lack. Reading a row again, however it was saved, gives the same id."""

    def __init__(self, privacy: Privacy) -> None:
        self.warnings: list[str] = []  # for the caller to take
        self._privacy = privacy
        self._encoder = CallEncoder(privacy)
        self._now = time.time()
        self._ordinal = 0
        self._occurrences: Counter[str] = Counter()
        self._contents: dict[str, str] = {}  # of the rows that have an id of their own
        self._last_call: dict[str, tuple[float, float]] = {}  # its start and end, by task
        self._last_stage: dict[str, float] = {}

    def row(self, text: str) -> list[Event]:
        """Raises ValueError with the cause."""
        if not text.startswith("{"):
            raise ValueError("not a JSON object")
        kind = json_text.decode(text, _KIND)
        if kind.request != NULL:
            return self._call(json_text.decode(text, _CALL))
        if native.is_event(kind):
            return [native.read(text, self._privacy)]
        if kind.stage is not None:
            return [self._stage(json_text.decode(text, _STAGE))]
        raise ValueError("the row has neither a `request` (a call) nor a `stage`")

    def exchange(self, exchange: Exchange, row_id: str = "", expected: str = "") -> list[Event]:
        """An exchange whose time is 0 has none. Raises ValueError, and NotAModelCall for other traffic."""
        refuse_many_values(exchange.request)
        refuse_many_values(exchange.response or b"")
        recorded = exchange.time
        time = self._time_in_order(exchange)
        digested = self._encoder.digest(replace(exchange, time=time))
        content = _content(digested, recorded)
        call = digested.call
        call.expected = self._privacy.mask(expected)
        call.id = self._id(call.task_id, "call", row_id, content)
        self._refuse_clash(call.id, row_id, content)
        call.seq = self._ordinal = self._ordinal + 1
        self._last_call[call.task_id] = call.time, call.order[0]
        return self._encoder.events(digested)

    def _call(self, row: CallRow) -> list[Event]:
        start, end = parse_time(row.time, "time"), parse_time(row.end, "end")
        exchange = Exchange(
            id="",
            task_id=name_of(row.task_id, "task_id"),
            time=start or 0.0,
            request=body_of(row.request) or b"",
            url=row.url or "",
            response=body_of(row.response),
            status=200 if row.status is None else row.status,
            latency=self._duration(start, end),
            error=text_of(row.error),
            service=name_of(row.service, "service"),
            pipeline=name_of(row.pipeline, "pipeline"),
            stage=name_of(row.stage, "stage"),
            site=name_of(row.site, "site"),
        )
        return self.exchange(exchange, text_of(row.id), name_of(row.expected_rewrite, "expected_rewrite"))

    def _time_in_order(self, exchange: Exchange) -> float:
        """The file's order holds where times are missing, equal or run backwards."""
        if exchange.task_id not in self._last_call:
            return exchange.time or self._now
        start, end = self._last_call[exchange.task_id]
        if exchange.latency is None:
            return max(exchange.time, end)
        if exchange.time > start or exchange.time + exchange.latency >= end:
            return exchange.time  # calls that overlap are judged as they ended, like live ones
        return end

    def _stage(self, row: StageRow) -> Stage:
        start, end = parse_time(row.start, "start"), parse_time(row.end, "end")
        artifact = text_of(row.artifact)
        size = len(artifact.encode()) if row.artifact is not None and row.artifact_bytes is None else row.artifact_bytes
        known = start if start is not None else end
        stage = Stage(
            id="",
            task_id=name_of(row.task_id, "task_id"),
            stage=name_of(row.stage, "stage"),
            time=known or 0.0,
            timed=known is not None,
            latency=self._duration(start, end),
            finished=end is not None or row.timeout is None,
            service=name_of(row.service, "service"),
            pipeline=name_of(row.pipeline, "pipeline"),
            host=name_of(row.host, "host"),
            site=name_of(row.site, "site"),
            timeout=self._possible(row.timeout, "`timeout`", MAX_DURATION),
            max_rounds=self._possible(row.max_rounds, "`max_rounds`"),
            queue_length=self._possible(row.queue_length, "`queue_length`"),
            queue_capacity=self._possible(row.queue_capacity, "`queue_capacity`"),
            artifact=artifact,
            artifact_bytes=self._possible(size, "`artifact_bytes`"),
            goal=text_of(row.goal),
            valid=row.valid,
            reason=text_of(row.reason),
            attempt=self._possible(row.attempt, "`attempt`"),
            error=text_of(row.error),
            effect_key=text_of(row.effect_key),
            seq=self._possible(row.seq, "`seq`"),
            checkpoint=text_of(row.checkpoint),
            resource=name_of(row.resource, "resource"),
            resource_wait=self._possible(row.resource_wait, "`resource_wait`", MAX_DURATION),
        )
        key = self._privacy.mask(stage.effect_key)  # its protected form can differ from one process to the next
        stage = native.protected(stage, self._privacy)
        content = self._privacy.digest(msgspec.json.encode(replace(stage, effect_key=key)).decode())
        stage.id = self._id(stage.task_id, f"stage {stage.stage}", text_of(row.id), content)
        if end is not None:  # its start may have a row of its own
            self._refuse_clash(stage.id, text_of(row.id), content)
        stage.order = self._ordinal = self._ordinal + 1
        if known is None:
            stage.time = self._last_stage.get(stage.task_id, self._now)
        self._last_stage[stage.task_id] = stage.time + (stage.latency or 0.0)
        return stage

    def _duration(self, start: float | None, end: float | None) -> float | None:
        if start is None or end is None:
            return None
        return self._possible(round(end - start, 6), "the time from its start to `end`", MAX_DURATION)

    def _possible(self, value: N | None, what: str, limit: int = 2**53) -> N | None:
        """An impossible value is left out, and the rest of its row still counts."""
        if value is None or 0 <= value <= limit:
            return value
        self.warnings.append(f"{what} cannot be {value}, and was left out")
        return None

    def _refuse_clash(self, event_id: str, row_id: str, content: str) -> None:
        """The store would keep one of the two, and nobody would know."""
        if row_id and self._contents.setdefault(event_id, content) != content:
            raise ValueError(f"an earlier, different row of this task has the same `id`, {row_id[:60]!r}")

    def _id(self, task_id: str, kind: str, row_id: str, content: str) -> str:
        if row_id:
            return stable_id(task_id, kind, "id", row_id)
        key = stable_id(task_id, kind, content)
        self._occurrences[key] += 1  # a retry is an exact copy, and still a call of its own
        return stable_id(key, self._occurrences[key])


def _content(digested: Digested, recorded: float) -> str:
    """Made of hashes by meaning, taken after masking: it ignores the file's spelling, and gives no secret away."""
    call = digested.call
    meanings = "".join([message.meaning for message in digested.messages])
    return stable_id(meanings, call.turn_count, call.model, call.status, call.response_id, call.continues, recorded)
