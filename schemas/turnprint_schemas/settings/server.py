"""The settings of the collector, and of `turnprint up` around it."""

from typing import Annotated

import msgspec

from turnprint_schemas.settings.kafka import KafkaSettings

Port = Annotated[int, msgspec.Meta(ge=0, le=65535)]
Positive = Annotated[int, msgspec.Meta(gt=0)]


class TopicSettings(KafkaSettings, kw_only=True):
    """They apply when the topics are created. Partitions are the most workers that can share the load."""

    kafka_partitions: Positive = 8
    kafka_replicas: Positive | None = None  # three, or as many as there are brokers


class CollectorSettings(TopicSettings, kw_only=True):
    host: str = "127.0.0.1"
    port: Port = 7433
    token: str = ""
    tls_cert_file: str = ""
    tls_key_file: str = ""
    max_requests_per_second: Positive = 2000


class UpSettings(CollectorSettings, kw_only=True):
    dashboard_port: Port = 7434
    clickhouse: str = ""  # a server's URL; without it, the embedded store
    no_guard: bool = False
