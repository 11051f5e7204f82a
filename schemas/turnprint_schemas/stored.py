"""Reads stored rows back as the events and findings that they were."""

from collections.abc import Collection, Iterator, Mapping
from typing import IO, Any, TypeVar, cast

import msgspec
from clickhouse_connect.driver import Client

from turnprint_schemas.codec import Event
from turnprint_schemas.connection import StoreError, literals, store_errors
from turnprint_schemas.events import Call, Decision, Message, Overflow, Task
from turnprint_schemas.findings import Incident, Link
from turnprint_schemas.stage_events import Stage

Row = TypeVar("Row")

_READING = {"output_format_json_quote_64bit_integers": 0, "max_query_size": 2**28, "max_ast_elements": 2**24}


class _Usage(msgspec.Struct):
    has_usage: bool


class _Texts(msgspec.Struct):
    texts: list[str]


class Reader:
    """Every method blocks, and raises StoreError."""

    def __init__(self, client: Client, settings: Mapping[str, Any] | None = None) -> None:
        self.client = client
        self._settings = {**_READING, **(settings or {})}

    def rows(self, query: str, kind: type[Row]) -> list[Row]:
        """The query's rows as structs, whose fields are named as its columns."""
        return _decoded(self._json(query), kind)

    def stream(self, query: str, kind: type[Row]) -> Iterator[list[Row]]:
        """The same in pieces, for a result of any size."""
        rest = b""
        for piece in self.pieces(query, "JSONEachRow"):
            whole, _, rest = (rest + piece).rpartition(b"\n")
            yield _decoded(whole, kind)

    def pieces(self, query: str, format: str) -> Iterator[bytes]:
        """The result's bytes, 4 MiB at a time."""
        with store_errors(), self.client.raw_stream(query, settings=self._settings, fmt=format) as response:
            while piece := cast(IO[bytes], response).read(2**22):
                yield piece

    def of_tasks(self, table: str, kind: type[Row], task_ids: Collection[str]) -> list[Row]:
        return self.rows(_of_tasks("*", table, task_ids), kind)

    def calls(self, task_ids: Collection[str]) -> list[tuple[Call, Link]]:
        """In the order in which they ended."""
        lines = self._json(_of_tasks("*, id AS call_id", "call_rows", task_ids))
        calls, links, usages = _decoded(lines, Call), _decoded(lines, Link), _decoded(lines, _Usage)
        for call, usage in zip(calls, usages, strict=True):
            if not usage.has_usage:
                call.usage = None
        return sorted(zip(calls, links, strict=True), key=lambda pair: pair[0].order)

    def messages(self, task_ids: Collection[str]) -> list[Message]:
        return self.messages_where(f"task_id IN {literals(task_ids)}")

    def messages_where(self, condition: str) -> list[Message]:
        lines = self._json(f"SELECT * FROM message_rows FINAL WHERE {condition}")
        messages, rows = _decoded(lines, Message), _decoded(lines, _Texts)
        for message, row in zip(messages, rows, strict=True):
            for block, text in zip(message.blocks, row.texts, strict=False):  # expired texts are an empty list
                block.text = text
        return messages

    def stages(self, condition: str, texts: bool = True) -> list[Stage]:
        """In the order in which they began."""
        columns = "*" if texts else "* EXCEPT (artifact, goal)"
        query = (
            f"SELECT {columns} REPLACE (if(failed AND error = '', '[expired]', error) AS error) FROM stage_rows FINAL"
        )
        return sorted(self.rows(f"{query} WHERE {condition}", Stage), key=lambda run: (run.time, run.order, run.id))

    def incidents(self, condition: str) -> list[Incident]:
        """Those that are not withdrawn."""
        return self.rows(f"SELECT * FROM incident_rows FINAL WHERE state != 'withdrawn' AND ({condition})", Incident)

    def events(self, task_ids: Collection[str]) -> list[Event]:
        """Task by task, each in an order in which an emitter could have sent it."""
        events: list[Task | Message | Overflow | Call | Stage | Decision] = [
            *sorted(self.of_tasks("task_rows", Task, task_ids), key=lambda task: (task.time, task.id)),
            *sorted(self.messages(task_ids), key=lambda message: (message.time, message.hash)),
            *sorted(self.of_tasks("overflow_rows", Overflow, task_ids), key=lambda it: (it.hash, it.block, it.part)),
            *(call for call, _ in self.calls(task_ids)),
            *self.stages(f"task_id IN {literals(task_ids)}"),
            *sorted(self.of_tasks("decision_rows", Decision, task_ids), key=lambda it: (it.time, it.id)),
        ]
        return [*sorted(events, key=lambda event: event.task_id)]

    def _json(self, query: str) -> bytes:
        with store_errors():
            return self.client.raw_query(query, settings=self._settings, fmt="JSONEachRow")


def task_events(client: Client, task_id: str) -> list[Event]:
    """Empty when the store has no such task."""
    return Reader(client).events([task_id])


def _decoded(lines: bytes, kind: type[Row]) -> list[Row]:
    try:
        return msgspec.json.Decoder(kind).decode_lines(lines)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:  # a server that fails in the middle of an answer ends it with its message
        raise StoreError("the store's answer broke off") from None


def _of_tasks(columns: str, table: str, task_ids: Collection[str]) -> str:
    return f"SELECT {columns} FROM {table} FINAL WHERE task_id IN {literals(task_ids)}"
