"""What the commands that look after the user's data share."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from turnprint_infra.cli import CommandError
from turnprint_processors.report import safe
from turnprint_processors.store import Store
from turnprint_schemas.connection import StoreError, connect, store_errors
from turnprint_schemas.migrations import applied_migrations, database_engine
from turnprint_schemas.settings.store import StoreSettings

_TIMEOUT = 24 * 3600  # deleting from a large store rewrites it


def add_store_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clickhouse", metavar="URL", help="by default the store of a running `turnprint up`")


def task_id(text: str) -> str:
    """An argument's type. An unset shell variable gives an empty id, which the rows of no task have."""
    if not text.encode():
        raise argparse.ArgumentTypeError("a task's id cannot be empty")
    return text


@contextmanager
def opened_store(args: argparse.Namespace, create: bool = False) -> Iterator[Store]:
    """Without `create`, a mistyped database is an error and not an empty store, and a read-only user will do."""
    settings = StoreSettings.load(clickhouse=args.clickhouse)
    try:
        with store_errors():
            if create:
                yield Store.open(settings, _TIMEOUT)
                return
            client = connect(settings, send_receive_timeout=_TIMEOUT)
            if not database_engine(client):
                raise StoreError(f"the server has no database {client.database}")
            applied_migrations(client)
            yield Store(client)
    except StoreError as error:
        raise CommandError(safe(str(error))) from None


@contextmanager
def new_file(path: Path) -> Iterator[IO[bytes]]:
    """It is the owner's alone, replaces nothing, and appears only when it is whole."""
    if os.path.lexists(path):
        raise CommandError(f"{path} exists: remove it, or choose another name")
    try:
        with tempfile.TemporaryDirectory(prefix=".turnprint-", dir=path.parent) as folder:
            with open(draft := Path(folder, "draft"), "wb") as file:
                draft.chmod(0o600)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.rename(path)
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None
