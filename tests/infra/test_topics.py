import msgspec
import pytest

from turnprint_infra.child import free_port
from turnprint_infra.cli import CommandError
from turnprint_infra.topics import TOPICS, create_topics
from turnprint_schemas.settings.server import TopicSettings


def partitions(broker):
    with broker.admin() as admin:
        return [len(topic["partitions"]) for topic in admin.describe_topics(list(TOPICS))]


def test_existing_topics_are_left_as_they_are(broker, kafka):
    assert partitions(broker) == [4, 4]
    create_topics(msgspec.structs.replace(broker.settings, kafka_partitions=9))
    assert partitions(broker) == [4, 4]


def test_more_replicas_than_brokers_is_refused_with_the_cause(broker, kafka):
    broker.delete_topics()
    with pytest.raises(CommandError, match="InvalidReplicationFactor"):
        create_topics(msgspec.structs.replace(broker.settings, kafka_replicas=3), patience=1)


def test_an_absent_cluster_is_named():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(CommandError, match=address):
        create_topics(TopicSettings(kafka=address), patience=0.3)
