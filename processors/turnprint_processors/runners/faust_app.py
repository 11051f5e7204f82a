"""Faust as we need it: a consumer and nothing else."""

import asyncio
import logging
import ssl
import tempfile
import warnings
from typing import Any

import faust
from cachetools import TTLCache
from faust.app import BootStrategy
from faust.types import TP, ConsumerT

from turnprint_schemas.settings.base import SettingsError
from turnprint_schemas.settings.kafka import KafkaSettings

SESSION_SECONDS = 10.0  # how long a killed worker's partitions wait for another


class _ConsumerOnly(BootStrategy):
    enable_kafka_producer = False
    enable_web = False


class _App(faust.App):
    BootStrategy = _ConsumerOnly


def build_app(settings: KafkaSettings, group: str, loop: asyncio.AbstractEventLoop) -> faust.App:
    options: dict[str, Any] = {
        "broker": [f"kafka://{address}" for address in settings.kafka.replace(",", " ").split()],
        "broker_client_id": group,
        "broker_credentials": credentials(settings),
        "broker_commit_interval": 1.0,
        "broker_heartbeat_interval": 1.5,
        "broker_session_timeout": SESSION_SECONDS,
        "consumer_auto_offset_reset": "earliest",
        "datadir": tempfile.gettempdir(),  # never written, as there are no tables
        "tabledir": tempfile.gettempdir(),
        "env_prefix": "TURNPRINT_FAUST_",  # or a stray BROKER_URL would override the address
        "stream_buffer_maxsize": 256,  # records, each up to a megabyte
        "table_standby_replicas": 0,  # selects Kafka's round-robin assignment, which needs no leader topic
        "topic_allow_declare": False,
        "topic_disable_leader": True,
        "web_enabled": False,
    }
    return _App(group, loop=loop, **options)


async def leave_group(app: faust.App) -> None:
    """Commits what is acknowledged, and lets the other workers take over at once."""
    await app.consumer.commit()
    with warnings.catch_warnings(action="ignore"):  # Faust warns of a setting that changes while it runs
        app.conf.stream_wait_empty = False  # or it would wait for records that were taken and will not be stored
    await app.stop()


def credentials(settings: KafkaSettings) -> faust.SASLCredentials | faust.SSLCredentials | None:
    context = None
    if settings.kafka_security.endswith("SSL"):
        try:
            context = ssl.create_default_context(cafile=settings.kafka_ca_file or None)
            if settings.kafka_cert_file:
                context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file or None)
        except OSError as error:
            raise SettingsError(f"cannot load Kafka's CA, certificate or key file: {error}") from None
    if settings.kafka_security.startswith("SASL"):
        return faust.SASLCredentials(
            username=settings.kafka_username,
            password=settings.kafka_password,
            mechanism=settings.kafka_sasl_mechanism,
            ssl_context=context,
        )
    return faust.SSLCredentials(context) if context else None


def quiet_logs() -> None:
    """A lost broker makes the client libraries log the same few lines many times a second."""
    recent: TTLCache[object, bool] = TTLCache(256, 30)

    def is_news(record: logging.LogRecord) -> bool:
        line = record.pathname, record.lineno
        if not record.name.startswith(("aiokafka", "faust", "mode")):
            return True
        if "GroupCoordinatorNotAvailable" in record.getMessage():  # a new cluster, while it creates its offsets topic
            return False
        return line not in recent and recent.setdefault(line, True)

    logging.basicConfig(format="%(levelname)s %(message)s")
    for library in ("aiokafka", "faust", "mode"):
        logging.getLogger(library).setLevel(logging.ERROR)
    for handler in logging.root.handlers:
        handler.addFilter(is_news)


class Share:
    """The partitions that this worker holds now."""

    def __init__(self) -> None:
        self._partitions: frozenset[TP] = frozenset()
        self._consumer: Any = None

    def assign(self, consumer: ConsumerT) -> None:
        self._partitions, self._consumer = frozenset(consumer.assignment()), consumer

    def owns(self, topic: str, key: str) -> bool:
        return TP(topic, self._consumer.key_partition(topic, key.encode())) in self._partitions

    def lags(self) -> dict[TP, int]:
        """The records that are not yet committed, as far as that is known without asking the broker."""
        lags = {}
        for partition in self._partitions & self._consumer.assignment():
            end, committed = self._consumer.highwater(partition), self._consumer._committed_offset[partition]
            if end == 0 or (end and committed is not None):
                lags[partition] = max(0, end - (committed or 0))
        return lags
