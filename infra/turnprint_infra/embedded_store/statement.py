"""One SQL statement on a chDB connection of its own. Every method blocks, and lets other threads run."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from clickhouse_connect.driver.binding import format_str, quote_identifier

MAX_UNSTREAMED_RESULT_BYTES = 2**30

# chDB encodes each block of a stream by itself, so only formats without a header or a footer can be streamed.
_STREAMED_FORMATS = {"native", "tabseparated", "tsv", "tabseparatedraw", "tsvraw", "csv", "rowbinary", "jsoneachrow"}
_FORMAT = re.compile(rb"\bFORMAT\s+[`\"]?(\w+)[`\"]?", re.IGNORECASE)
_STARTS_AS_SELECT = re.compile(rb"[\s(]*(?:SELECT|WITH)\b", re.IGNORECASE)
_HAS_FOOTER = re.compile(rb"\bWITH\s+TOTALS\b", re.IGNORECASE)
_INSERT_WITH_DATA = re.compile(
    rb"(\s*INSERT\s+INTO\s(?:(?!\b(?:SELECT|VALUES)\b).){1,65536}?)\bFORMAT\s+(\w+)[ \t]*(?:\r?\n)?",
    re.IGNORECASE | re.DOTALL,
)
# As a server has them, except that an insert is on disk when it is answered.
_DEFAULTS = {"implicit_select": "0", "async_insert": "0", "storage_file_read_method": "pread"}


class Statement:
    def __init__(
        self, database: Any, text: bytes, settings: Mapping[str, str], parameters: Mapping[str, str], format: str
    ) -> None:
        self._connection = database.connect()
        self._text = text
        self._settings = {**_DEFAULTS, **settings}
        self._parameters = dict(parameters)
        self._format = format
        self._insert = _INSERT_WITH_DATA.match(text)
        self._reads_only = False
        self.written_rows = 0

    @property
    def is_insert(self) -> bool:
        return self._insert is not None

    def run(self) -> Iterator[bytes]:
        """The result, in pieces. Raises RuntimeError with ClickHouse's message."""
        try:
            if self._insert:
                self._write(self._insert)
            else:
                yield from self._query()
        finally:
            self._connection.close(interrupt=True)

    def abandon(self) -> None:
        """Stops a query whose client has left. A change runs to its end."""
        if self._reads_only:
            self._connection.interrupt()

    def _write(self, insert: re.Match[bytes]) -> None:
        self._apply_settings()
        stream = self._connection.send_insert(insert[1], insert[2])
        self._connection.insert_append(stream, self._text[insert.end() :])
        self.written_rows = self._connection.insert_done(stream).rows_written()

    def _query(self) -> Iterator[bytes]:
        kind = self._connection.classify_query(self._text)
        if kind["statement_count"] > 1:
            raise RuntimeError("Code: 62. DB::Exception: Multi-statements are not allowed. (SYNTAX_ERROR)")
        self._reads_only = kind["query_class"].name == "READ_ONLY"
        if self._reads_only and self._can_stream():
            self._apply_settings()
            stream = self._connection.send_query(self._text, self._format, params=self._parameters)
            while (block := self._connection.streaming_fetch_result(stream)).rows_read():
                yield block.bytes()
            return
        if self._reads_only:
            self._settings.setdefault("max_result_bytes", str(MAX_UNSTREAMED_RESULT_BYTES))
        self._apply_settings()
        result = self._connection.query(self._text, self._format, params=self._parameters)
        self.written_rows = result.rows_written()
        yield result.bytes()

    def _can_stream(self) -> bool:
        formats = {name.decode().lower() for name in _FORMAT.findall(self._text)} | {self._format.lower()}
        return (
            formats <= _STREAMED_FORMATS
            and bool(_STARTS_AS_SELECT.match(self._text))
            and not _HAS_FOOTER.search(self._text)
        )

    def _apply_settings(self) -> None:
        if name := self._settings.pop("database", ""):
            self._connection.query(f"USE {quote_identifier(name)}")
        pairs = (f"{quote_identifier(name)} = {format_str(value)}" for name, value in self._settings.items())
        self._connection.query(f"SET {', '.join(pairs)}")
