"""`turnprint backup`: the whole store in one file, and back."""

import argparse
from pathlib import Path

from turnprint_infra.cli import CommandError
from turnprint_infra.upkeep import add_store_argument, new_file, opened_store
from turnprint_processors.store.backups import back_up, restore
from turnprint_processors.store.deletion import Retention, retention


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="such as turnprint.zip")
    parser.add_argument("--restore", action="store_true", help="add FILE's rows to the store")
    add_store_argument(parser)


def run(args: argparse.Namespace) -> int:
    if not args.restore:
        with opened_store(args) as store, new_file(args.file) as file:
            back_up(store, file)
        print(f"Wrote {args.file} ({args.file.stat().st_size / 1e6:,.1f} MB).")
        return 0
    try:
        with args.file.open("rb") as source, opened_store(args, create=True) as store:
            print(f"Restored {restore(store, source):,} rows.")
            if retention(store) != Retention():
                print("This store has a retention, which counts from when a row was first stored: older rows expire.")
    except OSError as error:
        raise CommandError(f"cannot read {args.file}: {error.strerror}") from None
    return 0
