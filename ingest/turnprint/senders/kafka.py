"""Sends to Kafka. A record is one batch, all of whose events belong to the record's partition."""

import contextlib
import functools
import logging
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import zstandard
from kafka.partitioner.default import murmur2
from kafka.producer import KafkaProducer

from turnprint.senders import SendError
from turnprint_schemas.codec import EVENTS_TOPIC, STAGES_TOPIC, Event, pack, route, unpack
from turnprint_schemas.settings.kafka import KafkaSettings


def kafka_options(settings: KafkaSettings) -> dict[str, Any]:
    """What any kafka-python client needs to reach the cluster."""
    options: dict[str, Any] = {
        "bootstrap_servers": settings.kafka.replace(",", " ").split(),
        "security_protocol": settings.kafka_security,
    }
    if settings.kafka_security.startswith("SASL"):
        options["sasl_mechanism"] = settings.kafka_sasl_mechanism
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = settings.kafka_password
    if settings.kafka_security.endswith("SSL"):
        options["ssl_cafile"] = settings.kafka_ca_file or None
        options["ssl_certfile"] = settings.kafka_cert_file or None
        options["ssl_keyfile"] = settings.kafka_key_file or None
    return options


@functools.lru_cache(maxsize=4096)
def partition_for(key: str, partitions: int) -> int:
    """The same as Kafka's own clients choose."""
    return int(murmur2(key.encode()) & 0x7FFFFFFF) % partitions


class _Producer(KafkaProducer):  # type: ignore[misc]
    """Closes only when told to. kafka-python's own handlers would close it before our last send, or in a fork."""

    def __init__(self, **options: Any) -> None:
        with contextlib.ExitStack() as on_failure:  # the constructor would leave its client's sockets open

            def make_client(**config: Any) -> Any:
                client = self.DEFAULT_CONFIG["kafka_client"](**config)
                on_failure.callback(client.close)
                return client

            super().__init__(**options, kafka_client=make_client)
            on_failure.pop_all()
        self._unregister_cleanup()

    def __del__(self) -> None:
        pass


class KafkaSender:
    """Connects on first use, and anew after a failure. Threads may share it."""

    def __init__(self, settings: KafkaSettings, timeout: float = 10.0) -> None:
        self._settings = settings
        self._timeout = timeout
        self._producer: _Producer | None = None
        self._connecting = threading.Lock()

    def send(self, events: Iterable[Event]) -> None:
        self._send(events, None)

    def send_batch(self, batch: bytes) -> None:
        """What cannot be decoded is passed on too, for a worker to keep as dead letters."""
        events, undecodable = unpack(batch)
        if events:
            self._send(events, None if undecodable else batch)
        if undecodable:
            rest = zstandard.compress(b"\n".join(each.payload for each in undecodable)) if events else batch
            self._produce([(EVENTS_TOPIC, 0, rest)])

    def check(self) -> None:
        with self._connected() as producer:
            for topic in (EVENTS_TOPIC, STAGES_TOPIC):
                producer.partitions_for(topic)

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            try:
                producer.close(timeout=0)
            except Exception:  # it raises before it stops its thread, if records are undelivered
                producer._sender.force_close()

    def _send(self, events: Iterable[Event], packed: bytes | None) -> None:
        groups: dict[tuple[str, int], list[Event]] = defaultdict(list)
        partitions: dict[str, int] = {}
        with self._connected() as producer:
            for event in events:
                topic, key = route(event)
                if topic not in partitions:
                    partitions[topic] = len(producer.partitions_for(topic))
                groups[topic, partition_for(key, partitions[topic])].append(event)
        if packed is not None and len(groups) == 1:
            self._produce([(*place, packed) for place in groups])
        else:
            self._produce([(*place, batch) for place, group in groups.items() for batch in pack(group)])

    def _produce(self, records: list[tuple[str, int, bytes]]) -> None:
        with self._connected() as producer:
            sent = [producer.send(topic, batch, partition=partition) for topic, partition, batch in records]
            for record in sent:
                record.get(timeout=self._timeout + 1)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[_Producer]:
        try:
            with self._connecting:
                producer = self._producer = self._producer or self._connect()
            yield producer
        except Exception as error:  # kafka-python also raises OSError, ValueError and ssl's errors
            cause = own_log.last_failure if self._producer is None and own_log.last_failure else error
            if "disconnected" in str(cause):  # a broker hangs up on a client that it does not accept
                cause = f"{cause}. Authentication may have failed, or kafka_security is not the broker's"
            self.close()
            raise SendError(f"Kafka at {self._settings.kafka} does not take events: {cause}") from error

    def _connect(self) -> _Producer:
        own_log.last_failure = ""
        milliseconds = int(self._timeout * 1000)
        return _Producer(
            **kafka_options(self._settings),
            client_id="turnprint",
            # Rows are idempotent and the caller retries, so the producer need be neither.
            enable_idempotence=False,
            acks="all",
            retries=3,
            max_in_flight_requests_per_connection=1,
            allow_auto_create_topics=False,
            metrics_enabled=False,
            bootstrap_timeout_ms=milliseconds,
            max_block_ms=milliseconds,
            request_timeout_ms=milliseconds // 2,
            delivery_timeout_ms=milliseconds,
        )


class _OwnLog(logging.Filter):
    """Keeps our producer's chatter out of the host's log, and leaves the host's own Kafka clients as they are.

    Why a connection failed, such as a wrong password, kafka-python tells only its log.
    """

    quiet = True
    last_failure = ""

    def filter(self, record: logging.LogRecord) -> bool:
        if record.funcName == "_do_bootstrap" and str(record.msg).startswith("Bootstrap connection"):
            failure = record.getMessage().partition("failed: ")[2].rpartition(" (backoff")[0]
            if not self.last_failure or "timed out" not in failure:  # the last try may only have run out of time
                self.last_failure = failure
        return not (self.quiet and (record.threadName or "").startswith("turnprint"))


own_log = _OwnLog()
for _name in list(logging.root.manager.loggerDict):
    if _name.startswith("kafka."):
        logging.getLogger(_name).addFilter(own_log)
