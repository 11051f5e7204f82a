"""`turnprint guard`: score a file, serve the engine over HTTP, run the scoring worker, or train the models."""

import argparse
import gzip
import json
import logging
import os
import secrets
import signal
import sys
import threading
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import msgspec

from turnprint_infra.cli import CommandError
from turnprint_processors.guard.engine import KINDS, Channel, EngineError, Text
from turnprint_processors.guard.engines import engine_kind, open_engine
from turnprint_schemas.settings.guard import GuardSettings

log = logging.getLogger(__name__)
Row = TypeVar("Row")
ROUND_ROWS = 4096


class _TextRow(msgspec.Struct):
    text: str
    channel: Channel = "user"


def configure(parser: argparse.ArgumentParser) -> None:
    engine = argparse.ArgumentParser(add_help=False)
    engine.add_argument("--engine", dest="guard_engine", choices=["builtin", "huggingface", "laya", "remote"])
    engine.add_argument("--model", dest="guard_model", metavar="NAME", help="a hub name, a folder, or trained weights")
    engine.add_argument("--url", dest="guard_url", metavar="URL", help="a server that speaks /v1/systemone")
    engine.add_argument(
        "--labels", dest="guard_labels", metavar="LABEL=KIND,...", help="what a classifier's labels mean"
    )
    engine.add_argument("--device", dest="guard_device", metavar="DEVICE", help="cuda, mps or cpu (default: the best)")
    commands = parser.add_subparsers(required=True, metavar="ACTION")

    score = commands.add_parser("score", parents=[engine], help="score each row of a JSON Lines file")
    score.add_argument("file", help='rows of {"text", "channel": "user" or "tool"}, plain or gzip; - for stdin')
    score.add_argument("--json", action="store_true", help="print a JSON object for each row")
    score.set_defaults(action=_score)

    serve = commands.add_parser(
        "serve", parents=[engine], help="answer /v1/systemone for TaskGuard, Router and workers"
    )
    serve.add_argument("--host", dest="guard_host", metavar="HOST")
    serve.add_argument("--port", dest="guard_port", metavar="N", type=int)
    serve.add_argument("--token-budget", dest="guard_token_budget", metavar="N", type=int)
    serve.set_defaults(action=_serve)

    worker = commands.add_parser("worker", parents=[engine], help="score the pipeline's texts until stopped")
    worker.add_argument("--kafka", metavar="ADDRESS")
    worker.add_argument("--clickhouse", metavar="URL")
    worker.add_argument("--health-port", type=int, metavar="N", help="answer GET /health on this port of loopback")
    worker.set_defaults(action=_work)

    training = argparse.ArgumentParser(add_help=False)
    training.add_argument("--out", required=True, type=Path, help="the weights to write")
    training.add_argument("--device", dest="guard_device", metavar="DEVICE")

    train = commands.add_parser("train", parents=[training], help="train the built-in model")
    train.add_argument("file", help="labelled rows, as the model card describes them")
    train.add_argument("--epochs", type=int, default=3, help="before calibration; two more follow it")
    train.set_defaults(action=_train)

    router = commands.add_parser("train-router", parents=[training], help="train the built-in router")
    router.add_argument("--epochs", type=int, default=2)
    router.set_defaults(action=_train_router)


def run(args: argparse.Namespace) -> int:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for name in (__name__, "turnprint_processors.guard"):
        logging.getLogger(name).setLevel(logging.INFO)
    try:
        args.action(args, GuardSettings.load(**vars(args)))
    except (EngineError, ValueError) as error:
        raise CommandError(str(error)) from None
    return 0


def _rows(file: str, kind: type[Row]) -> Iterator[Row]:
    number = 0
    try:
        with open(0 if file == "-" else file, "rb") as raw:
            lines = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            for number, line in enumerate(lines, 1):  # noqa: B007 (the error names it)
                if line.strip():
                    # The standard decoder also takes a byte order mark, NaN and half a surrogate pair.
                    yield msgspec.convert(json.loads(line), kind)
    except (OSError, EOFError, zlib.error) as error:
        raise CommandError(f"cannot read {file}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise CommandError(f"{file}, line {number}, is not a row of UTF-8 JSON with a text: {error}") from None


def _score(args: argparse.Namespace, settings: GuardSettings) -> None:
    rows = _rows(args.file, _TextRow)
    if not args.json:
        print(*KINDS, sep="\t")
    while texts := [Text(row.text, row.channel) for row in islice(rows, ROUND_ROWS)]:
        for score in open_engine(settings).score(texts):
            found = {kind: round(score[kind].probability, 6) if kind in score else None for kind in KINDS}
            cells = ("-" if p is None else f"{p:.3f}" for p in found.values())
            print(json.dumps(found) if args.json else "\t".join(cells))


def _serve(args: argparse.Namespace, settings: GuardSettings) -> None:
    from aiohttp import web

    from turnprint_processors.guard.server import create_app

    if engine_kind(settings) == "remote":
        raise CommandError("serve runs the model itself: unset --url and TURNPRINT_GUARD_URL")
    engine = open_engine(settings)
    engine.score([Text("Are you there?")])
    app = create_app(engine, settings.guard_token.strip() or _own_token(settings), settings.guard_token_budget)
    try:
        announce = partial(print, flush=True)
        web.run_app(app, host=settings.guard_host, port=settings.guard_port, access_log=None, print=announce)
    except OSError as error:
        raise CommandError(f"cannot listen on {settings.guard_host}:{settings.guard_port}: {error.strerror}") from None


def _own_token(settings: GuardSettings) -> str:
    file = settings.folder / "guard-token"
    if not file.exists() or not file.read_text().strip():
        settings.folder.mkdir(0o700, parents=True, exist_ok=True)
        file.touch(0o600)
        file.write_text(secrets.token_urlsafe(32))
    log.info("TURNPRINT_GUARD_TOKEN is not set, so clients need the token in %s", file)
    return file.read_text().strip()


def _work(args: argparse.Namespace, settings: GuardSettings) -> None:
    from turnprint_processors.guard.worker.health import serve_health
    from turnprint_processors.guard.worker.loop import GuardWorker
    from turnprint_processors.store import Store
    from turnprint_schemas.codec import EVENTS_TOPIC, STAGES_TOPIC
    from turnprint_schemas.connection import StoreError
    from turnprint_schemas.settings.server import TopicSettings
    from turnprint_schemas.settings.store import StoreSettings

    engine_kind(settings)
    _leave_room(settings)
    kafka = TopicSettings.load(kafka=args.kafka)
    try:
        store = Store.open(StoreSettings.load(clickhouse=args.clickhouse))
        worker = GuardWorker(store, settings, partial(open_engine, settings), kafka=bool(kafka.kafka))
    except StoreError as error:
        raise CommandError(str(error)) from None
    try:
        if args.health_port:
            serve_health(args.health_port, worker.status.report)
    except (OSError, OverflowError) as error:
        raise CommandError(f"cannot answer on port {args.health_port}: {error}") from None
    stop = threading.Event()

    def score() -> None:
        try:
            worker.run(stop)
        except BaseException:
            log.critical("the guard cannot go on; its texts wait in the store", exc_info=True)
            os._exit(1)

    def finish() -> None:
        stop.set()
        scoring.join(3)  # not for as long as a download takes

    def leave(*_: object) -> None:
        finish()
        os._exit(0)  # torch aborts if the interpreter ends under it

    (scoring := threading.Thread(target=score, daemon=True)).start()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, leave)
    if kafka.kafka:
        from turnprint_infra.topics import create_topics
        from turnprint_processors.runners.faust_loop import consume

        create_topics(kafka)
        consume(kafka, "turnprint-guard", [EVENTS_TOPIC, STAGES_TOPIC], worker, store=store, on_stop=finish)
    threading.Event().wait()


def _leave_room(settings: GuardSettings) -> None:
    """Scoring must never delay detection on the same machine. This comes before torch is imported."""
    if settings.guard_threads:
        os.environ["OMP_NUM_THREADS"] = str(settings.guard_threads)
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 2) // 2)))
    if sys.platform != "win32":
        os.nice(5)


def _train(args: argparse.Namespace, settings: GuardSettings) -> None:
    from turnprint_processors.guard.training.examples import Row as LabelledRow
    from turnprint_processors.guard.training.recipe import train

    _check_training(args)
    train(list(_rows(args.file, LabelledRow)), args.out, args.epochs, settings.guard_device)


def _train_router(args: argparse.Namespace, settings: GuardSettings) -> None:
    from turnprint_processors.guard.training.router import train_router, written_rosters

    _check_training(args)
    train_router(written_rosters(), args.out, args.epochs, settings.guard_device)


def _check_training(args: argparse.Namespace) -> None:
    if args.epochs < 1 or not os.access(args.out.parent, os.W_OK) or args.out.is_dir():
        raise CommandError("--epochs must be at least 1, and --out a file in a folder that you can write to")
