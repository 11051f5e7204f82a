"""Runs the Processor as one of any number of Faust workers."""

from functools import partial
from typing import NoReturn

from turnprint_processors.processor import Processor
from turnprint_processors.runners.faust_app import Share
from turnprint_processors.runners.faust_loop import consume
from turnprint_processors.runners.garbage import collect_rarely
from turnprint_processors.store import Store
from turnprint_schemas.codec import EVENTS_TOPIC, STAGES_TOPIC
from turnprint_schemas.settings.kafka import KafkaSettings

GROUP = "turnprint-worker"


def run_worker(kafka: KafkaSettings, store: Store, health: tuple[str, int] | None) -> NoReturn:
    collect_rarely()
    share = Share()
    processor = Processor(store, partial(share.owns, STAGES_TOPIC))
    topics = [EVENTS_TOPIC, STAGES_TOPIC]
    consume(kafka, GROUP, topics, processor, store=store, share=share, health=health, on_stop=processor.settle)
