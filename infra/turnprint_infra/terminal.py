"""Standard output, for the commands that print recorded text."""

import io
import os
import sys


def prepare_output() -> bool:
    """Makes sure that any text can be printed, and says whether colour is wanted."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
