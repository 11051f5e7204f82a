"""Splits text into JSON values with their line numbers, and decodes JSON as programs really write it."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import TextIO, TypeVar

import msgspec

from turnprint.readers.problems import MAX_ROW, BadLine, UnreadableError, reason_for

T = TypeVar("T")

_MAX_SYNTAX_ERRORS = 100  # each costs a pass over the text
_BETWEEN_ITEMS = re.compile(r"[\s,]*")
_BETWEEN_VALUES = re.compile(r"[\s,\[\]\ufeff]*")
_lenient = json.JSONDecoder(parse_constant=lambda _: None, strict=False)


def decode(text: str, decoder: msgspec.json.Decoder[T]) -> T:
    """Also takes NaN, which Python writes for a missing number, and halves of surrogate pairs, from cut text."""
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
    for number, line in enumerate(chain(first, iter(lambda: stream.readline(MAX_ROW + 1), "")), 1):
        if len(line) > MAX_ROW:
            yield BadLine(number, f"the row is longer than {MAX_ROW // 2**20} MiB")
            if not line.endswith("\n"):
                _skip_rest_of_line(stream, number)
        elif line[0] == "{" or (line := line.lstrip("\ufeff \t\n")):  # joined files have a byte-order mark inside
            yield number, line


def values(text: str, position: int = 0, *, in_array: bool = False) -> Iterator[tuple[int, str] | BadLine]:
    """Values that may span lines: those of the array that was opened before `position`, or all to the end."""
    gap = _BETWEEN_ITEMS if in_array else _BETWEEN_VALUES
    number, counted, failures = 1, 0, 0
    next_row = ""
    while (found := gap.match(text, position)) and (position := found.end()) < len(text):
        if text[position] == "]":
            return
        number += text.count("\n", counted, position)
        counted = position
        next_row = next_row or text[text.rfind("\n", 0, position) + 1 : position] + "{"
        try:
            _, end = _lenient.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            syntax = isinstance(error, json.JSONDecodeError) and error
            yield BadLine(syntax.lineno, _not_json(syntax)) if syntax else BadLine(number, reason_for(error))
            failures += 1
            if failures == _MAX_SYNTAX_ERRORS:
                raise UnreadableError(number, "too many errors, so the rest of the file was not read") from None
            end = text.find("\n" + next_row, position)  # the next line that is indented as the first row was
            if end < 0:
                return
        else:
            yield number, text[position:end]
        position = end
    if in_array:
        yield BadLine(number + text.count("\n", counted), "not valid JSON: it ends too early")


def _skip_rest_of_line(stream: TextIO, number: int) -> None:
    for _ in range(256):
        piece = stream.readline(2**20)
        if not piece or piece.endswith("\n"):
            return
    raise UnreadableError(number, "the line has no end in sight, so the rest of the file was not read")


def _not_json(error: json.JSONDecodeError) -> str:
    if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
        return "not valid JSON: it ends too early"
    return f"not valid JSON: {error.msg[0].lower()}{error.msg[1:]} at column {error.colno}"
