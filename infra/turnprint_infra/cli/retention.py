"""`turnprint retention`: how long text, and everything else, is kept."""

import argparse

from turnprint_infra.cli import CommandError
from turnprint_infra.time_options import span
from turnprint_infra.upkeep import add_store_argument, opened_store
from turnprint_processors.store.deletion import retention, set_retention

_LONGEST = 50 * 365 * 86_400  # ClickHouse's DateTime ends in 2106, and a later expiry would wrap round to the past
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Age counts from when a row was stored. What is older than a new setting is deleted at once."
    parser.add_argument("--text", metavar="SPAN", help="keep recorded text this long, such as 7d or 12h; or off")
    parser.add_argument("--all", metavar="SPAN", help="keep anything this long, such as 90d; or off")
    add_store_argument(parser)


def run(args: argparse.Namespace) -> int:
    given = {"text": args.text, "everything": args.all}
    changes = {name: _seconds(text) for name, text in given.items() if text is not None}
    with opened_store(args) as store:
        kept = retention(store)
        for name, seconds in changes.items():
            setattr(kept, name, seconds)
        if changes:
            set_retention(store, kept)
    print(f"Text is kept {_words(min(filter(None, (kept.text, kept.everything)), default=None))}.")
    print(f"Everything else is kept {_words(kept.everything)}.")
    return 0


def _seconds(text: str) -> int | None:
    if text.lower() == "off":
        return None
    # Months and minutes share a letter, and the mistake would delete nearly everything.
    seconds = None if text.endswith("m") else span(text)
    if seconds is None or not 1 <= seconds <= _LONGEST:
        raise CommandError(f"{text!r} is not a span: use hours, days or weeks up to 50 years (12h, 30d, 8w), or off")
    return round(seconds)


def _words(seconds: int | None) -> str:
    if seconds is None:
        return "until you delete it"
    unit, count = next((unit, seconds // size) for unit, size in _UNITS.items() if seconds % size == 0)
    return f"for {count} {unit}{'s' * (count != 1)}"
