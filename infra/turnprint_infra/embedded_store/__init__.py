"""The embedded ClickHouse (chDB) behind ClickHouse's HTTP protocol, so that every process uses one kind of client."""

import os
import sys
from pathlib import Path

from turnprint_infra.child import Child


def store_child(folder: Path, port: int, token: str) -> Child:
    command = [sys.executable, "-P", "-m", __name__, os.fspath(folder), str(port)]
    return Child("store", command, {"TURNPRINT_STORE_TOKEN": token}, health_url=f"http://127.0.0.1:{port}/ping")


def store_url(port: int, token: str) -> str:
    return f"http://default:{token}@127.0.0.1:{port}"
