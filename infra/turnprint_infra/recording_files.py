"""The files that `check` and `import` are given."""

import argparse
import sys
from collections.abc import Iterator
from functools import partial

from turnprint.privacy import Privacy
from turnprint.readers import BadLine, read_file
from turnprint_processors.report import count, safe
from turnprint_schemas.codec import Event

_MAX_WARNINGS = 20


def add_files_argument(parser: argparse.ArgumentParser) -> None:
    formats = "JSON Lines, HAR or a VCR cassette, plain or gzip; - is standard input"
    parser.add_argument("files", nargs="+", metavar="FILE", help=formats)


def describe_rows(calls: int, stages: int) -> str:
    return " and ".join(count(number, noun) for number, noun in [(calls, "call"), (stages, "stage run")] if number)


class RecordingFiles:
    """Reads on past what is broken, after saying where and why on standard error."""

    def __init__(self, privacy: Privacy) -> None:
        self.problems = 0
        self._warnings = 0
        self._privacy = privacy

    def rows(self, path: str) -> Iterator[tuple[int, list[Event]]]:
        try:
            for item in read_file(path, self._privacy, partial(self._warn, path)):
                if isinstance(item, BadLine):
                    self._complain(f"{path}:{item.line}: {item.reason}")
                else:
                    yield item
        except OSError as error:
            self._complain(f"{path}: {error.strerror or error}")

    @property
    def shortfall(self) -> str:
        """A sentence for the end of a summary, if anything could not be read."""
        return f" Some input could not be read ({count(self.problems, 'error')})." if self.problems else ""

    def _complain(self, message: str) -> None:
        self.problems += 1
        print(safe(self._privacy.mask(message)), file=sys.stderr)

    def _warn(self, path: str, line: int, message: str) -> None:
        self._warnings += 1
        if self._warnings <= _MAX_WARNINGS:
            last = "; further warnings are not shown" if self._warnings == _MAX_WARNINGS else ""
            print(safe(f"{path}:{line}: warning: {message}{last}"), file=sys.stderr)
