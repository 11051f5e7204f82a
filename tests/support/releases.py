"""What each release leaves behind, kept so that later releases are tested against it.

At a release: `PYTHONPATH=tests python -m support.releases`. An earlier release's folder is never made again.
"""

import json
import os
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import msgspec
import zstandard

from support.processes import EmbeddedStore
from support.store import open_store
from support.stored_traffic import rows, traffic
from turnprint.delivery.spool import Spool
from turnprint_processors.processor import Processor
from turnprint_processors.store.backups import back_up
from turnprint_schemas.codec import pack
from turnprint_schemas.settings.sdk import SdkSettings

FOLDER = Path(__file__).parent.parent / "releases"
# Recorded facts alone, as later detectors may judge better.
QUERIES = [
    "SELECT task_id, call_id, toString(time), fingerprint, turn_count, model, input_tokens FROM calls",
    "SELECT task_id, hash, role, size, hex(MD5(text)) FROM messages",
    "SELECT task_id, run_id, stage, latency, artifact, error FROM stages",
    "SELECT task_id, goal, calls, stages FROM tasks",
]


def facts(client):
    return [list(map(list, rows(client, f"{query} ORDER BY 1, 2"))) for query in QUERIES]


def _archive(folder, path):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with zstandard.open(path, "wb", zstandard.ZstdCompressor(19)) as file, tarfile.open(fileobj=file, mode="w|") as tar:
        tar.add(folder, ".", filter=anonymous)


def unarchive(path, folder):
    with zstandard.open(path) as file, tarfile.open(fileobj=file, mode="r|") as tar:
        tar.extractall(folder, filter="data")


def main():
    (target := FOLDER / version("turnprint")).mkdir(parents=True)
    events = traffic()
    (target / "events.jsonl.zst").write_bytes(zstandard.compress(msgspec.json.Encoder().encode_lines(events), 19))
    with tempfile.TemporaryDirectory() as home:
        spool = Spool(SdkSettings(home=home))
        for batch in pack(events):
            spool.put(batch)
        _archive(Path(home, "spool"), target / "spool.tar.zst")
        os.mkdir(folder := Path(home, "store"))
        with EmbeddedStore(folder) as server:
            Processor(store := open_store(server.url)).process(events)
            (target / "facts.json").write_text(json.dumps(facts(store.client)) + "\n")
            with open(target / "backup.zip", "wb") as file:
                back_up(store, file)
            server.stop()
        _archive(folder, target / "store.tar.zst")


if __name__ == "__main__":
    main()
