"""Creates Turnprint's Kafka topics, and leaves existing ones as they are."""

import logging
import time
from contextlib import closing

from kafka.admin import KafkaAdminClient
from kafka.errors import KafkaError, TopicAlreadyExistsError

from turnprint.senders.kafka import kafka_options
from turnprint_infra.cli import CommandError
from turnprint_schemas.codec import EVENTS_TOPIC, STAGES_TOPIC
from turnprint_schemas.settings.server import TopicSettings

TOPICS = (EVENTS_TOPIC, STAGES_TOPIC)

# While a broker is away it logs every attempt, and we say once what the failure means.
logging.getLogger("kafka").setLevel(logging.CRITICAL)


def admin_client(settings: TopicSettings, timeout: float = 5) -> KafkaAdminClient:
    return KafkaAdminClient(
        **{**kafka_options(settings), "bootstrap_timeout_ms": timeout * 1000, "reconnect_backoff_max_ms": 200}
    )


def create_topics(settings: TopicSettings, patience: float = 30) -> None:
    """Waits up to `patience` seconds for the cluster."""
    deadline = time.monotonic() + patience
    while True:
        try:
            with closing(admin_client(settings, min(patience, 5))) as admin:
                return _create_missing(admin, settings)
        except TopicAlreadyExistsError:
            time.sleep(0.1)  # another process came first
        except (KafkaError, OSError) as error:
            if time.monotonic() > deadline:
                raise CommandError(f"cannot set up the topics in Kafka at {settings.kafka}: {error}") from None
            time.sleep(0.2)


def _create_missing(admin: KafkaAdminClient, settings: TopicSettings) -> None:
    if not (missing := set(TOPICS) - set(admin.list_topics())):
        return
    replicas = settings.kafka_replicas or min(3, len(admin.describe_cluster()["brokers"]))
    layout = {
        "num_partitions": settings.kafka_partitions,
        "replication_factor": replicas,
        # With three replicas, an acknowledged record is on two brokers, and one may be away.
        "configs": {"min.insync.replicas": str(max(1, replicas - 1))},
    }
    admin.create_topics(dict.fromkeys(sorted(missing), layout), wait_for_metadata=True)
