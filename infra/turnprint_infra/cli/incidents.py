"""`turnprint incidents`: the stored incidents, filtered, grouped or followed."""

import argparse
import sys
import time

import msgspec
from cachetools import LRUCache

from turnprint_infra.cli import CommandError
from turnprint_infra.query_output import add_output_arguments, chosen_format, print_query
from turnprint_infra.terminal import prepare_output
from turnprint_infra.time_options import since
from turnprint_processors.kind_filter import kinds_named
from turnprint_processors.report import Report, safe
from turnprint_processors.texts import Texts
from turnprint_schemas.connection import StoreError, connect, literals
from turnprint_schemas.events import Overflow
from turnprint_schemas.findings import SEVERITIES
from turnprint_schemas.settings.store import StoreSettings
from turnprint_schemas.stored import Reader

_ON_A_SCREEN = 50
_BEFORE_FOLLOWING = 10
_OVERLAP = 10  # seconds; a row can become visible later than the time that it was stamped with
_FILTERS = {"task": "task_id", "service": "service", "pipeline": "pipeline", "stage": "stage", "cause": "cause_id"}
_BRIEF = "toDateTime(i.time) AS time, severity, kind, task_id, summary"
_FULL = "* EXCEPT (changes, stored)"


class _Task(msgspec.Struct):
    task_id: str


class _Key(msgspec.Struct, frozen=True):
    task_id: str
    incident_id: str
    state: str


def configure(parser: argparse.ArgumentParser) -> None:
    for option, column in _FILTERS.items():
        parser.add_argument(f"--{option}", action="append", metavar=column.upper(), help="may be repeated")
    parser.add_argument("--kind", action="append", help="a kind or a family; may be repeated")
    parser.add_argument("--severity", choices=SEVERITIES, default="info", help="this and graver")
    parser.add_argument("--since", metavar="TIME", help="such as 30m, 12h, 7d or 2027-01-31T09:30Z")
    parser.add_argument("--limit", type=int, metavar="N", help=f"by default {_ON_A_SCREEN} on a terminal, else all")
    view = parser.add_mutually_exclusive_group()
    view.add_argument("--causes", action="store_true", help="one row for each cause, with its count")
    view.add_argument("--diff", action="store_true", help="show what changed in the messages")
    view.add_argument("-f", "--follow", action="store_true", help="keep printing incidents as they are stored")
    add_output_arguments(parser)


def run(args: argparse.Namespace) -> int:
    colour = prepare_output()
    style = chosen_format(args)
    condition = _condition(args)
    usual_limit = _BEFORE_FOLLOWING if args.follow else _ON_A_SCREEN if style == "table" or args.diff else None
    limit = usual_limit if args.limit is None else args.limit
    if limit is not None and not 0 <= limit < 2**63:
        raise CommandError("--limit takes a count of rows")
    newest = f"WHERE {condition} ORDER BY i.time DESC, incident_id {'' if limit is None else f'LIMIT {limit}'}"
    try:
        client = connect(StoreSettings.load(clickhouse=args.clickhouse))
        if args.task and not args.follow:
            _note_unknown_tasks(Reader(client), args.task)
        if args.follow:
            _follow(Reader(client), condition, newest, style, colour)
        elif args.diff:
            print(_diffs(Reader(client), newest, colour) or "No incidents.")
        elif args.causes:
            print_query(client, _causes(condition, limit), style)
        else:
            print_query(client, f"SELECT {_columns(style)} FROM incidents AS i {newest}", style)
    except StoreError as error:
        raise CommandError(safe(str(error))) from None
    return 0


def _note_unknown_tasks(reader: Reader, names: list[str]) -> None:
    """Or a mistyped id would look like a task with no incidents."""
    stored = reader.rows(f"SELECT task_id FROM tasks WHERE task_id IN {literals(names)}", _Task)
    for name in sorted(set(names) - {task.task_id for task in stored}):
        print(f"turnprint incidents: the store has no task {safe(name)}", file=sys.stderr)


def _columns(style: str) -> str:
    return _FULL if style in ("csv", "json") else _BRIEF


def _condition(args: argparse.Namespace) -> str:
    wanted = {column: getattr(args, option) for option, column in _FILTERS.items()}
    wanted["kind"] = args.kind and kinds_named(",".join(args.kind))
    wanted["severity"] = SEVERITIES[SEVERITIES.index(args.severity) :]
    conditions = [f"i.{column} IN {literals(values)}" for column, values in wanted.items() if values]
    if args.since:
        conditions.append(f"i.time >= toDateTime64({since(args.since):.6f}, 6)")
    return " AND ".join(conditions)


def _causes(condition: str, limit: int | None) -> str:
    gravity = f"indexOf({list(SEVERITIES)}, i.severity)"
    return f"""
        SELECT argMax(i.severity, {gravity}) AS severity, any(i.kind) AS kind, count() AS incidents,
               uniqExact(task_id) AS tasks, toDateTime(max(time)) AS last_seen, any(i.cause) AS cause, cause_id
        FROM incidents AS i WHERE {condition}
        GROUP BY cause_id ORDER BY max({gravity}) DESC, incidents DESC, cause_id
        {"" if limit is None else f"LIMIT {limit}"}
    """


def _diffs(reader: Reader, selection: str, colour: bool) -> str:
    incidents = reader.incidents(f"(task_id, id) IN (SELECT task_id, incident_id FROM incidents AS i {selection})")
    tasks = {incident.task_id for incident in incidents if incident.changes}
    texts = Texts([*reader.messages(tasks), *reader.of_tasks("overflow_rows", Overflow, tasks)] if tasks else ())
    return "\n".join(Report(texts, colour).incidents(sorted(incidents, key=lambda incident: incident.time)))


def _follow(reader: Reader, condition: str, newest: str, style: str, colour: bool) -> None:
    """Prints the newest, then each incident once, and once more when its state changes. Outlasts an outage."""

    def keys(selection: str) -> list[_Key]:
        return reader.rows(f"SELECT task_id, incident_id, state FROM incidents AS i {selection}", _Key)

    def recent(looked: float) -> list[_Key]:
        seconds = time.monotonic() - looked + _OVERLAP
        return keys(f"WHERE {condition} AND stored > now64(3) - {seconds:.3f} ORDER BY stored")

    def show(fresh: list[_Key], header: bool = False) -> None:
        pairs = ",".join(literals([key.task_id, key.incident_id]) for key in fresh) or "('', '')"
        selection = f"WHERE (task_id, incident_id) IN ({pairs}) ORDER BY i.time, incident_id"
        if style != "table":
            print_query(
                reader.client, f"SELECT {_columns(style)} FROM incidents AS i {selection}", style, header=header
            )
        elif fresh:
            print(_diffs(reader, selection, colour))
        sys.stdout.flush()

    def show_all(fresh: list[_Key]) -> None:
        for start in range(0, len(fresh), 100):  # a query's length is limited
            show(fresh[start : start + 100])
            seen.update(dict.fromkeys(fresh[start : start + 100]))

    looked, down = time.monotonic(), False
    seen: LRUCache[_Key, None] = LRUCache(1_000_000)
    seen.update(dict.fromkeys(recent(looked)))
    show([], header=True)
    show_all(keys(newest)[::-1])
    while True:
        time.sleep(0.5)
        try:
            now = time.monotonic()
            show_all([key for key in recent(looked) if key not in seen])
            looked, down = now, False
        except StoreError as error:
            if not down:
                print(f"turnprint incidents: {safe(str(error))}; still trying", file=sys.stderr)
            down = True
