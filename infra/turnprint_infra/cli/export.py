"""`turnprint export`: stored tasks as a recording, which `turnprint check` and `turnprint import` read."""

import argparse
import gzip
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import msgspec

from turnprint_infra.cli import CommandError
from turnprint_infra.time_options import since
from turnprint_infra.upkeep import add_store_argument, new_file, opened_store, task_id
from turnprint_processors.report import safe
from turnprint_schemas.codec import Event
from turnprint_schemas.connection import literals
from turnprint_schemas.stage_events import QueueSample
from turnprint_schemas.stored import Reader

_EVENTS_AT_ONCE = 5_000


class _Task(msgspec.Struct, gc=False):
    task_id: str
    size: int


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task_ids", nargs="*", type=task_id, metavar="TASK_ID", help="by default every task")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="gzip if it ends in .gz; by default stdout")
    parser.add_argument("--since", metavar="TIME", help="tasks active since, such as 12h, 7d or 2027-01-31T09:30Z")
    parser.add_argument("--service")
    parser.add_argument("--pipeline")
    add_store_argument(parser)


def run(args: argparse.Namespace) -> int:
    if not args.output and sys.stdout.isatty():
        raise CommandError("name a file with -o, or pipe the output")
    start = since(args.since) if args.since else 0.0
    labels = {"service": args.service, "pipeline": args.pipeline}
    filters = "".join(f" AND {name} IN {literals([value])}" for name, value in labels.items() if value is not None)
    with opened_store(args) as store, ExitStack() as files:
        named = f" AND task_id IN {literals(args.task_ids)}" if args.task_ids else ""
        condition = f"last_time >= toDateTime64({start:.6f}, 6){named}{filters}"
        query = f"SELECT task_id, calls + stages + 1 AS size FROM tasks WHERE {condition} ORDER BY first_time, task_id"
        tasks = store.read.rows(query, _Task)
        if missing := set(args.task_ids) - {task.task_id for task in tasks}:
            raise CommandError(
                f"the store holds no task {safe(min(missing))}{' that matches' * bool(start or filters)}"
            )
        output: IO[bytes] | gzip.GzipFile = sys.stdout.buffer
        if args.output:
            output = files.enter_context(new_file(args.output))
            if args.output.suffix == ".gz":
                output = files.enter_context(gzip.GzipFile("", "wb", 3, output))
        encoder = msgspec.json.Encoder()
        for events in _task_events(store.read, tasks):
            output.write(encoder.encode_lines(events))
        if not args.task_ids:  # a watched queue belongs to no task
            query = f"SELECT * FROM queue_rows FINAL WHERE time >= {start!r}{filters} ORDER BY pipeline, time, id"
            for samples in store.read.stream(query, QueueSample):
                output.write(encoder.encode_lines(samples))
    print(f"Exported {len(tasks):,} task{'s' * (len(tasks) != 1)}.", file=sys.stderr)
    return 0


def _task_events(reader: Reader, tasks: list[_Task]) -> Iterator[list[Event]]:
    task_ids, size = [], 0
    for task in tasks:
        task_ids.append(task.task_id)
        size += task.size
        if size >= _EVENTS_AT_ONCE or task is tasks[-1]:
            yield reader.events(task_ids)
            task_ids, size = [], 0
