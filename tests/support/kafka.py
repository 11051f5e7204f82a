"""A real Kafka broker, started once for a test run."""

from contextlib import closing

import pytest

from support.processes import Process, eventually
from turnprint_infra import local_kafka
from turnprint_infra.child import free_port
from turnprint_schemas.settings.server import TopicSettings


def need_kafka():
    if tool := local_kafka.missing_tool():
        pytest.skip(f"a real Kafka broker needs {tool}")


class Broker(Process):
    def __init__(self, folder, output=None):
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        self.settings = TopicSettings(kafka=self.address, kafka_partitions=4)
        super().__init__(local_kafka.broker_child(folder, port, free_port()), output)

    def admin(self):
        from turnprint_infra.topics import admin_client

        return closing(admin_client(self.settings, 60))

    def delete_topics(self):
        """Deleting a topic deletes its groups' offsets too."""
        with self.admin() as admin:
            if topics := [topic for topic in admin.list_topics() if not topic.startswith("__")]:
                admin.delete_topics(topics)
                eventually(lambda: not set(topics) & set(admin.list_topics()))

    def empty_topics(self):
        from turnprint_infra.topics import create_topics

        self.delete_topics()
        create_topics(self.settings, 60)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    need_kafka()
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture
def kafka(broker):
    """The broker's address. Turnprint's topics are there, empty, with four partitions each."""
    broker.empty_topics()
    return broker.address
