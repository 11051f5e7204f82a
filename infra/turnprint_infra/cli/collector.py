"""Runs the collector by itself, in front of Kafka or of the store."""

import argparse
import asyncio
import itertools
import logging
import signal
import ssl
import sys

from aiohttp import web

from turnprint.collector.routes import HOLD_SECONDS, Collector
from turnprint.collector.sinks import KafkaSink, Sink
from turnprint.hash_key import load_privacy
from turnprint_infra import health
from turnprint_infra.child import checked_port
from turnprint_infra.cli import CommandError
from turnprint_infra.store_metrics import StoreMetrics
from turnprint_infra.topics import create_topics
from turnprint_schemas.connection import StoreError, Unreachable
from turnprint_schemas.settings.sdk import SdkSettings
from turnprint_schemas.settings.server import CollectorSettings
from turnprint_schemas.settings.store import StoreSettings

MIN_TOKEN_LENGTH = 16


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", metavar="ADDRESS", help="where it listens (default: loopback only)")
    parser.add_argument("--port", type=int, metavar="N", help=f"default {CollectorSettings().port}")
    parser.add_argument("--kafka", metavar="ADDRESS", help="pass events to Kafka, or else judge and store them here")
    parser.add_argument("--clickhouse", metavar="URL")
    parser.add_argument("--after", action="append", default=[], help=argparse.SUPPRESS)  # ready once these URLs are


def run(args: argparse.Namespace) -> int:
    settings = CollectorSettings.load(**vars(args))
    if len(settings.token) < MIN_TOKEN_LENGTH:
        raise CommandError(f"set TURNPRINT_TOKEN to a secret of {MIN_TOKEN_LENGTH} or more characters, for the senders")
    settings.port = checked_port(settings.port, settings.host, "--port")
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s %(name)s: %(message)s")
    try:
        asyncio.run(_serve(settings, StoreSettings.load(**vars(args)), args.after))
    except StoreError as error:
        raise CommandError(str(error)) from None
    return 0


async def _serve(settings: CollectorSettings, store: StoreSettings, after: list[str]) -> None:
    tls, privacy = _tls(settings), load_privacy(SdkSettings.load())
    sink = await _open_sink(settings, store)
    collector = Collector(settings, sink, privacy)
    if store.clickhouse:
        collector.metrics.registry.register(StoreMetrics(store))
    collector.starting = bool(after)
    server = web.AppRunner(collector.application(), access_log=None, shutdown_timeout=HOLD_SECONDS / 4)
    await server.setup()
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    try:
        site = web.TCPSite(server, settings.host, settings.port, ssl_context=tls, backlog=1024)
        await site.start()
        print(f"The collector listens at {site.name}", file=sys.stderr)
        for url in after:
            while not stop.is_set() and not await asyncio.to_thread(health.answers, url):
                await asyncio.sleep(0.05)
        collector.starting = False
        await stop.wait()
    finally:
        await server.cleanup()  # takes no new request, and answers those that it has
        await sink.close()


async def _open_sink(settings: CollectorSettings, store: StoreSettings) -> Sink:
    if settings.kafka:
        create_topics(settings)
        return KafkaSink(settings)
    from turnprint_processors.runners.embedded import EmbeddedRunner  # slow to load, and not needed before Kafka

    runner = EmbeddedRunner(store)
    for attempt in itertools.count():
        try:
            await runner.start()
            break
        except Unreachable as error:
            if not attempt:
                logging.warning("%s; waiting for it", error)
            await asyncio.sleep(0.2)
    return runner


def _tls(settings: CollectorSettings) -> ssl.SSLContext | None:
    if not settings.tls_cert_file and not settings.tls_key_file:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.tls_cert_file, settings.tls_key_file or None)
    except OSError as error:
        raise CommandError(f"cannot load TURNPRINT_TLS_CERT_FILE and TURNPRINT_TLS_KEY_FILE: {error}") from None
    return context
