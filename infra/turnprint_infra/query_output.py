"""Prints a query's result as a table, TSV, CSV or JSON Lines. Recorded text stays text in each of them."""

import argparse
import csv
import io
import json
import re
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import Any, BinaryIO

from clickhouse_connect.driver import Client

from turnprint_processors.report import UNSAFE, count, safe
from turnprint_schemas.connection import StoreError, store_errors

Row = dict[str, Any]

_TABLE_ROWS = 1_000
_CELL = 2_000  # characters
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clickhouse", metavar="URL", help="by default the store of the running `turnprint up`")
    formats = parser.add_mutually_exclusive_group()
    default = "by default a table on a terminal, and tab-separated rows with no header in a pipe"
    formats.add_argument("--format", choices=["table", "tsv", "csv", "json"], help=default)
    formats.add_argument("--json", dest="format", action="store_const", const="json", help="one object a line")
    formats.add_argument("--csv", dest="format", action="store_const", const="csv", help="with a header")


def chosen_format(args: argparse.Namespace) -> str:
    return str(args.format or ("table" if sys.stdout.isatty() else "tsv"))


def print_query(client: Client, query: str, style: str, *, header: bool = True) -> None:
    """Streams, so that a result of any size fits in memory. Raises StoreError."""
    with closing(result_blocks(client, query, "TabSeparated" if style == "tsv" else "JSONEachRow")) as blocks:
        if style == "tsv":
            sys.stdout.writelines(map(safe_tsv, blocks))
        elif style == "json":
            sys.stdout.writelines(map(_safe_json, blocks))
        elif style == "table":
            print_table(_rows(blocks))
        else:
            _print_csv(client, query, _rows(blocks), header)


def result_blocks(client: Client, query: str, wire_format: str | None) -> Generator[str, None, None]:
    """Whole lines, many at a time."""
    errors = "replace" if wire_format == "JSONEachRow" else "backslashreplace"  # a String column may hold any bytes
    with result_bytes(client, query, wire_format) as stream:
        while block := stream.read(2**16):
            yield (block + stream.readline()).decode(errors=errors)


@contextmanager
def result_bytes(client: Client, query: str, wire_format: str | None = None) -> Iterator[BinaryIO]:
    with store_errors("the query failed"):
        response: Any = client.raw_stream(query, fmt=wire_format)
        response.auto_close = False  # or urllib3 closes it under the reader
        with response:
            yield io.BufferedReader(response, 2**16)


def safe_tsv(text: str) -> str:
    """ClickHouse escapes only what would break a row, and reads these escapes back too."""
    return _escaped(text, lambda character: "".join(f"\\x{byte:02x}" for byte in character.encode()))


def print_table(rows: Iterable[Row]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    shown = list(islice(rows, _TABLE_ROWS + 1))
    if not shown:
        print("No rows.")
        return
    console = Console(highlight=False)
    names = [Text(safe(name)) for name in shown[0]]
    cells = [[Text(_cell(value)) for value in row.values()] for row in shown[:_TABLE_ROWS]]
    widths = [max(text.cell_len for text in column) for column in zip(names, *cells, strict=True)]
    if sum(min(width, 20) + 2 for width in widths) <= console.width:
        sides = ["right" if type(value) in (int, float) else "left" for value in shown[0].values()]
        columns = (
            Column(name, overflow="fold", justify=side, no_wrap=width <= 20)  # type: ignore[arg-type]
            for name, side, width in zip(names, sides, widths, strict=True)
        )
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for row in cells:
            table.add_row(*row)
    else:  # too wide, so a line for each value
        table = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
        for row in cells:
            for pair in [*zip(names, row, strict=True), ()]:
                table.add_row(*pair)
    console.print(table)
    if len(shown) > _TABLE_ROWS:
        print(f"These are the first {count(_TABLE_ROWS, 'row')}. For all, use a pipe, --csv or --json.")


def _print_csv(client: Client, query: str, rows: Iterator[Row], header: bool) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    first = list(islice(rows, 1))
    if header:
        described = () if first else result_blocks(client, f"DESCRIBE ({query}\n)", "JSONEachRow")
        writer.writerow(map(_csv_cell, first[0] if first else (row["name"] for row in _rows(described))))
    writer.writerows(map(_csv_cell, row.values()) for row in chain(first, rows))


def _rows(blocks: Iterable[str]) -> Iterator[Row]:
    for block in blocks:
        try:
            yield from json.loads("[" + block.rstrip("\n").replace("\n", ",") + "]")
        except ValueError:  # a query that fails after its first rows ends with its error
            last_line = block.strip().rpartition("\n")[2]
            raise StoreError(f"the query failed: {safe(last_line[:300])}") from None


def _safe_json(text: str) -> str:
    return _escaped(text, lambda character: json.dumps(character)[1:-1])


def _escaped(text: str, escape: Callable[[str], str]) -> str:
    """Escapes what a terminal would act on, except tabs and line ends."""
    if text.replace("\t", "").replace("\n", "").isprintable():
        return text
    return UNSAFE.sub(lambda match: match[0] if match[0] in "\t\n" else escape(match[0]), text)


def _text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def _cell(value: object) -> str:
    text = f"{value:.15g}" if isinstance(value, float) else _text(value)
    return safe(text[:_CELL]) + (f"… ({len(text) - _CELL:,} more characters)" if text[_CELL:] else "")


def _csv_cell(value: object) -> object:
    """A spreadsheet would run a text that starts like a formula, unless an apostrophe comes first."""
    if type(value) in (int, float):
        return value
    text = _text(value)
    return ("'" if _FORMULA.match(text) else "") + (text if text.isprintable() else _escaped(text, safe))
