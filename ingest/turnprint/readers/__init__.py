"""Reads recordings, HAR files and VCR cassettes into events."""

import gzip
import io
import json
import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from turnprint.calls import NotAModelCall
from turnprint.masking import Masker
from turnprint.privacy import Privacy
from turnprint.readers.layouts import split
from turnprint.readers.problems import MAX_BAD_START, BadLine, UnreadableError, reason_for
from turnprint.readers.recording import Recording
from turnprint_schemas.codec import Event

__all__ = ["BadLine", "Read", "read_body", "read_file"]

Read = tuple[int, list[Event]] | BadLine  # a line's number with its events, or why it has none
Warn = Callable[[int, str], None]  # hears of a value that was left out of a line


def read_file(path: str | os.PathLike[str], privacy: Privacy | None = None, warn: Warn | None = None) -> Iterator[Read]:
    """Any of the formats, plain or gzip; "-" is standard input. Raises only OSError, if the file cannot be opened."""
    # A HAR file or a cassette is one task, named after the file.
    full = Path(os.path.abspath(path))
    task_id = os.fsencode(f"{full.parent.name}/{Path(full.name.removesuffix('.gz')).stem}").decode(errors="replace")
    with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
        packed = file.peek(2).startswith(b"\x1f\x8b")
        yield from _read(gzip.GzipFile(fileobj=file) if packed else file, privacy, task_id, warn)


def read_body(body: bytes, privacy: Privacy | None = None, warn: Warn | None = None) -> Iterator[Read]:
    """Rows, as JSON Lines or a JSON array. Never raises."""
    return _read(io.BufferedReader(io.BytesIO(body)), privacy, None, warn)


def _read(
    stream: io.BufferedReader | gzip.GzipFile, privacy: Privacy | None, task_id: str | None, warn: Warn | None
) -> Iterator[Read]:
    line = bad = 0
    good = False
    recording = Recording(privacy or Privacy(Masker()))
    try:
        for item in _rows(stream, recording, task_id):
            line = item[0]
            while warn and recording.warnings:
                warn(line, recording.warnings.pop(0))
            yield item
            good = good or not isinstance(item, BadLine)
            bad += not good
            if bad == MAX_BAD_START:
                raise UnreadableError(line, f"none of the first {bad} rows could be read: this is not a recording")
    except UnreadableError as error:
        yield BadLine(error.line, str(error))
    except UnicodeError as error:
        yield BadLine(line + 1, reason_for(error))
    except (EOFError, zlib.error, gzip.BadGzipFile):
        yield BadLine(line + 1, "the gzip data is damaged or cut short from here on")


def _rows(stream: io.BufferedReader | gzip.GzipFile, recording: Recording, task_id: str | None) -> Iterator[Read]:
    encoding = json.detect_encoding(stream.peek(4)[:4])
    for item in split(io.TextIOWrapper(stream, encoding, errors="surrogateescape"), task_id):
        if isinstance(item, BadLine):
            yield item
            continue
        line, row = item
        try:
            yield line, recording.row(row) if isinstance(row, str) else recording.exchange(row)
        except NotAModelCall as error:
            if isinstance(row, str):  # a HAR file or a cassette holds all kinds of traffic
                yield BadLine(line, f"`request` is not a model call: {reason_for(error)}")
        except (ValueError, RecursionError) as error:
            yield BadLine(line, reason_for(error))
