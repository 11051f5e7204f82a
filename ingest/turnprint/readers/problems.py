"""What a reader refuses, and how it says so."""

from typing import AnyStr, NamedTuple

MAX_ROW = 100 * 2**20  # characters; a request may have 64 MB, and its reply stands beside it
MAX_DOCUMENT = 256 * 2**20  # characters of a file that has to be read whole: a HAR file, a cassette, a JSON array
MAX_VALUES = 4_000_000  # commas and opening brackets in a row; parsed, each takes many times its size
MAX_YAML_NODES = 1_000_000
MAX_DEPTH = 200
MAX_BLANK_LINES = 100_000  # one after another
MAX_BAD_START = 1_000  # a file that starts with so many bad rows is something else


class BadLine(NamedTuple):
    line: int  # from 1
    reason: str


class UnreadableError(ValueError):
    """Nothing can be read beyond this line."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(reason)
        self.line = line


def refuse_many_values(text: AnyStr) -> None:
    """Counts inside strings too, since bodies and tool arguments are JSON in a string."""
    if len(text) > MAX_VALUES:
        marks = ",[{" if isinstance(text, str) else b",[{"
        if (found := sum(map(text.count, marks))) > MAX_VALUES:
            raise ValueError(f"it has {found:,} commas and brackets; the limit is {MAX_VALUES:,}")


def reason_for(error: ValueError | RecursionError) -> str:
    if isinstance(error, RecursionError):
        return f"nested more than {MAX_DEPTH} levels deep"
    if isinstance(error, UnicodeError):
        return "not valid UTF-8: save the file as UTF-8"
    return str(error).replace("`$.", "`")[:300]
