"""Serves FOLDER on loopback at PORT, to whoever has TURNPRINT_STORE_TOKEN."""

import os
import shutil
import sys
from pathlib import Path

from aiohttp import web
from chdb import _chdb

from turnprint_infra.embedded_store.endpoint import Endpoint


def main(folder: Path, port: int) -> None:
    os.umask(0o077)
    token = os.environ.pop("TURNPRINT_STORE_TOKEN")
    scratch = folder.absolute() / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)  # what a killed engine left
    scratch.mkdir(parents=True)
    os.environ["TMPDIR"] = os.fspath(scratch)
    # chDB takes its path and options as one URL without escapes, so it is given no path that a user chose.
    os.chdir(folder)
    database = _chdb.Database(f"data?config-file={Path(__file__).with_name('config.xml')}")
    endpoint = Endpoint(database, token)
    web.run_app(
        endpoint.application(),
        host="127.0.0.1",
        port=port,
        print=None,
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=2,
    )
    endpoint.drain()
    database.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
