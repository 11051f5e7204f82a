"""Splits text into JSON values with their line numbers, and decodes JSON as programs really write it."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import TextIO, TypeVar

import msgspec

from turnprint.readers.problems import (
    MAX_BLANK_LINES,
    MAX_ROW,
    BadLine,
    UnreadableError,
    reason_for,
    refuse_many_values,
)

T = TypeVar("T")

_TOO_LONG = f"the row is longer than {MAX_ROW // 2**20} MiB"
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_BETWEEN_VALUES = re.compile(r"[\s,\[\]\ufeff]*")
_lenient = json.JSONDecoder(parse_constant=lambda _: None, strict=False)


def decode(text: str, decoder: msgspec.json.Decoder[T]) -> T:
    """Also takes NaN, which Python writes for a missing number, and halves of surrogate pairs, from cut text."""
    refuse_many_values(text)
    try:
        return decoder.decode(text)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        try:
            value = _lenient.decode(text)
        except json.JSONDecodeError as error:
            raise ValueError(_not_json(error)) from None
        return decoder.decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def lines(head: str, stream: TextIO) -> Iterator[tuple[int, str] | BadLine]:
    """JSON Lines, of which `head` was read already. Only one line is in memory at a time."""
    *whole, part = head.split("\n")
    first = [line + "\n" for line in whole]
    if part:
        first.append(part + stream.readline(MAX_ROW + 1 - len(part)))
    last_row = 0
    for number, line in enumerate(chain(first, iter(lambda: stream.readline(MAX_ROW + 1), "")), 1):
        if len(line) > MAX_ROW:
            yield BadLine(number, _TOO_LONG)
            if not line.endswith("\n"):
                _skip_rest_of_line(stream, number)
        elif line[0] == "{" or (line := line.lstrip("\ufeff \t\n")):  # joined files have a byte-order mark inside
            yield number, line
        elif number - last_row > MAX_BLANK_LINES:
            raise UnreadableError(number, f"after {MAX_BLANK_LINES:,} blank lines, the rest of the file was not read")
        last_row = number if line else last_row


def values(text: str, position: int = 0, *, in_array: bool = False) -> Iterator[tuple[int, str] | BadLine]:
    """Values that may span lines: those of the array that was opened before `position`, or all to the end."""
    gap = _BETWEEN_ITEMS if in_array else _BETWEEN_VALUES
    number, counted = 1, 0
    next_row = value = ""
    while (found := gap.match(text, position)) and (position := found.end()) < len(text):
        if text[position] == "]":
            return
        number += text.count("\n", counted, position)
        counted = position
        next_row = next_row or "\n" + text[text.rfind("\n", 0, position) + 1 : position] + "{"
        try:
            value = _value_at(text, position, guess=2 * len(value))
        except (ValueError, RecursionError) as error:
            syntax = isinstance(error, json.JSONDecodeError) and error
            yield (
                BadLine(number + syntax.lineno - 1, _not_json(syntax)) if syntax else BadLine(number, reason_for(error))
            )
            position = text.find(next_row, position)  # the next line that is indented as the first row was
            if position < 0:
                return
        else:
            yield number, value
            position += len(value)
    if in_array:
        yield BadLine(number + text.count("\n", counted), "not valid JSON: it ends too early")


def _value_at(text: str, position: int, guess: int) -> str:
    """Parses a growing window, so that a value past the limits is refused before it is built."""
    size = min(max(guess, 1_000), 2**20)
    while True:
        window = text[position : position + size]
        refuse_many_values(window)
        try:
            return window[: _lenient.raw_decode(window)[1]]
        except json.JSONDecodeError as error:
            if len(window) < size or not _is_cut(error, margin=12):  # the window may end inside an escape or a word
                raise
        if size >= MAX_ROW:
            raise ValueError(_TOO_LONG)
        size = min(2 * size, MAX_ROW)


def _skip_rest_of_line(stream: TextIO, number: int) -> None:
    for _ in range(256):
        piece = stream.readline(2**20)
        if not piece or piece.endswith("\n"):
            return
    raise UnreadableError(number, "the line has no end in sight, so the rest of the file was not read")


def _is_cut(error: json.JSONDecodeError, margin: int = 0) -> bool:
    return error.pos >= len(error.doc.rstrip()) - margin or error.msg.startswith("Unterminated")


def _not_json(error: json.JSONDecodeError) -> str:
    if _is_cut(error):
        return "not valid JSON: it ends too early"
    if error.doc[error.pos] in "}]" and error.doc[: error.pos].rstrip().endswith(","):
        return f"not valid JSON: a comma too many before column {error.colno}"
    return f"not valid JSON: {error.msg[0].lower()}{error.msg[1:]} at column {error.colno}"
