"""Tells from its first lines how a file is laid out, whatever it is called."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import TextIO

from turnprint.calls import Exchange
from turnprint.readers import cassettes, har, json_text
from turnprint.readers.problems import MAX_DOCUMENT, BadLine, UnreadableError

_HEAD = 2_000  # characters
# An array of rows, or rows that jq or an editor has spread over several lines.
_SPREAD = re.compile(r'^ *(\[\s*(\{|\]\s*$)|\{ *\n\s+")', re.MULTILINE)


def split(stream: TextIO, task_id: str | None) -> Iterator[tuple[int, str | Exchange] | BadLine]:
    """Rows as JSON text, or the exchanges of captured traffic, which is read only if a task_id is given for it."""
    head = _head(stream)
    if task_id and har.START.match(head):
        return har.exchanges(_whole(head, stream), task_id)
    if task_id and (cassettes.JSON_START.match(head) or cassettes.YAML_START.search(head)):
        return cassettes.exchanges(_whole(head, stream), task_id)
    if spread := _SPREAD.search(head):
        before = json_text.lines(head[: spread.start()], io.StringIO())
        return chain(before, json_text.values(_whole(head, stream), spread.start()))
    if "\0" in head.strip("\0") and not head.lstrip().startswith("{"):
        raise UnreadableError(1, "this is a binary file: expected JSON Lines, HAR or a VCR cassette, plain or gzip")
    return json_text.lines(head, stream)


def _head(stream: TextIO) -> str:
    """Line by line, so that a damaged gzip file gives up what lies before the damage."""
    head = ""
    while len(head) < _HEAD and (line := stream.readline(_HEAD)):
        head += line
        if line.startswith('{"') and line.endswith("}\n"):
            break
    return head


def _whole(head: str, stream: TextIO) -> str:
    pieces, size = [head], len(head)
    while piece := stream.read(2**20):
        pieces.append(piece)
        size += len(piece)
        if size > MAX_DOCUMENT:
            raise UnreadableError(1, f"larger than {MAX_DOCUMENT // 2**20} MiB: only JSON Lines may have any size")
    return "".join(pieces)
