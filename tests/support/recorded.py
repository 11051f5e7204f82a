"""Making calls by hand, and reading what was recorded."""

import contextlib

import turnprint
from turnprint_schemas.codec import EVENTS_TOPIC, STAGES_TOPIC, unpack
from turnprint_schemas.events import Call, Message, split_hashes

HELLO = [{"role": "user", "content": "Hello there"}]


def chat(messages=HELLO, reply="Hello to you"):
    """Records a call in OpenAI's chat format, and returns the history with its reply."""
    messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    answer = {"role": "assistant", "content": reply}
    turnprint.record({"model": "m", "messages": messages}, {"choices": [{"message": answer, "finish_reason": "stop"}]})
    return [*messages, answer]


def of_kind(kind, source):
    return [event for event in source.events() if isinstance(event, kind)]


def calls(source):
    return of_kind(Call, source)


def texts(source, hashes):
    """The text of each message that the hashes name."""
    messages = {message.hash: message for message in of_kind(Message, source)}
    return ["".join(block.text for block in messages[each].blocks) for each in split_hashes(hashes)]


def reply(source, call):
    return "".join(texts(source, "".join(call.replies)))


class Topics:
    """All that Turnprint's topics hold now."""

    def __init__(self, address):
        from kafka import KafkaConsumer, TopicPartition

        self.records = []
        with contextlib.closing(KafkaConsumer(bootstrap_servers=address, fetch_max_wait_ms=20)) as consumer:
            topics = (EVENTS_TOPIC, STAGES_TOPIC)
            partitions = [
                TopicPartition(topic, each) for topic in topics for each in consumer.partitions_for_topic(topic)
            ]
            consumer.assign(partitions)
            consumer.seek_to_beginning()
            total = sum(consumer.end_offsets(partitions).values())
            while len(self.records) < total:
                self.records += [record for records in consumer.poll(100).values() for record in records]

    def events(self):
        return [event for record in self.records for event in unpack(record.value)[0]]
