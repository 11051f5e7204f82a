"""turnprint worker: judges and stores events from Kafka. Any number of them share the partitions."""

import argparse
import logging
import signal
import sys
import time

from turnprint_infra.cli import CommandError
from turnprint_infra.topics import create_topics
from turnprint_processors.runners.worker import run_worker
from turnprint_processors.store import Store
from turnprint_schemas.connection import StoreError, Unreachable
from turnprint_schemas.settings.server import TopicSettings
from turnprint_schemas.settings.store import StoreSettings

log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kafka", metavar="ADDRESS", help="host:port, several with commas")
    parser.add_argument("--clickhouse", metavar="URL", help="by default the store of a running `turnprint up`")
    parser.add_argument("--health-port", type=int, metavar="N", help="answer GET /health on this port")
    parser.add_argument("--health-host", default="127.0.0.1", metavar="HOST", help="default: %(default)s")


def run(args: argparse.Namespace) -> int:
    logging.basicConfig(format="%(levelname)s %(message)s")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until the loop takes over
    kafka = TopicSettings.load(kafka=args.kafka)
    if not kafka.kafka and (running := kafka.running()):
        kafka.kafka = running.kafka
    if not kafka.kafka:
        raise CommandError("name the Kafka cluster with --kafka ADDRESS or TURNPRINT_KAFKA")
    store = _open_when_up(StoreSettings.load(clickhouse=args.clickhouse))
    create_topics(kafka)
    try:
        run_worker(kafka, store, (args.health_host, args.health_port) if args.health_port else None)
    except (OSError, OverflowError) as error:
        raise CommandError(f"cannot answer on {args.health_host}:{args.health_port}: {error}") from None


def _open_when_up(settings: StoreSettings) -> Store:
    said = False
    while True:
        try:
            return Store.open(settings)
        except Unreachable as error:
            if not said:
                log.warning("%s; waiting for it", error)
            said = True
            time.sleep(0.5)
        except StoreError as error:
            raise CommandError(str(error)) from None
