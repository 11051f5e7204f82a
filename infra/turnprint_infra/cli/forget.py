"""`turnprint forget`: deletes tasks from the store, and says where copies may remain."""

import argparse
from contextlib import closing

from turnprint_infra.cli import CommandError
from turnprint_infra.terminal import prepare_output
from turnprint_infra.upkeep import add_store_argument, opened_store, task_id
from turnprint_processors.store.deletion import forget
from turnprint_schemas.settings.server import TopicSettings

_COUNTED = {"call_rows": "call", "message_rows": "message", "stage_rows": "stage run", "incident_rows": "incident"}
_DAY_MS = 86_400_000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task_ids", nargs="+", type=task_id, metavar="TASK_ID")
    parser.add_argument("--kafka", metavar="ADDRESS", help="the cluster to ask how long it keeps its copy")
    add_store_argument(parser)


def run(args: argparse.Namespace) -> int:
    prepare_output()
    settings = TopicSettings.load(kafka=args.kafka)
    if not settings.kafka and (running := settings.running()):
        settings.kafka = running.kafka
    with opened_store(args) as store:
        lost = forget(store, args.task_ids)
    if lost:
        counts = [
            f"{lost[table]:,} {noun}{'s' * (lost[table] != 1)}" for table, noun in _COUNTED.items() if table in lost
        ]
        print(f"Deleted {sum(lost.values()):,} rows{', among them ' * bool(counts)}{', '.join(counts)}.")
    print(_in_kafka(settings) if settings.kafka else "No Kafka is set up here. If your agents use one, it has a copy.")
    print("Backups, exports and events still in an agent's spool are not touched.")
    if not lost:
        raise CommandError("the store holds no such task")
    return 0


def _in_kafka(settings: TopicSettings) -> str:
    from kafka.admin import ConfigResource
    from kafka.errors import KafkaError

    from turnprint_infra.topics import TOPICS, admin_client

    try:
        with closing(admin_client(settings)) as admin:
            resources = [ConfigResource("topic", topic) for topic in TOPICS]
            configs = admin.describe_configs(resources, config_filter="all")["topic"]
        spans = [_kept(topic, configs[topic]) for topic in TOPICS]
    except (KafkaError, OSError, KeyError):
        spans = [f"{topic}: for as long as its retention says (Kafka did not answer)" for topic in TOPICS]
    lines = ["Kafka cannot delete single events. It still holds those that were sent, with their text:"]
    return "\n  ".join(lines + spans) + "\nReplaying the topics before then would bring the task back."


def _kept(topic: str, config: dict[str, dict[str, str]]) -> str:
    retention, segment = (int(config[name]["value"]) for name in ("retention.ms", "segment.ms"))
    if retention < 0:
        return f"{topic}: until you delete it (retention.ms is -1)"
    # Only a whole segment is deleted, once its newest record has expired.
    return f"{topic}: for {retention / _DAY_MS:.3g} to {(retention + segment) / _DAY_MS:.3g} days after they were sent"
