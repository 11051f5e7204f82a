"""Turnprint's own health: what waits, what could not be read, and what was lost."""

from datetime import UTC, datetime, timedelta

import htpy as h

from turnprint_dashboard import words
from turnprint_dashboard.guard_status import guard_status
from turnprint_dashboard.markup import badge, card, heading, show, table, tiles, when
from turnprint_dashboard.queries import guard, system
from turnprint_dashboard.store import Row, Store

_SILENT = timedelta(minutes=2)


def render(store: Store) -> None:
    consumers, workers = system.consumers(store), guard.workers(store)
    letters, losses = system.dead_letters(store), system.losses(store)
    backlog = next((worker.backlog for worker in workers if worker.state == "running"), None)
    lag = sum(consumer.lag for consumer in consumers) if consumers else None
    silent = any(map(_is_silent, consumers))
    show(
        h.h1["System"],
        tiles(
            ("Consumer lag", "unknown" if silent else words.count(lag), "Kafka records" if consumers else "no Kafka"),
            ("Guard backlog", words.count(backlog), "the guard is not running" if backlog is None else "texts"),
            ("Dead letters", words.count(letters[0].total if letters else 0), "events that could not be read"),
            ("Lost by SDKs", words.count(sum(loss.events for loss in losses)), "events"),
        ),
        guard_status(workers),
        heading("Consumers"),
        table(
            ["Group and topic", "", ">Workers", ">Partitions", ">Lag", ">Worst partition", ">Oldest report"],
            map(_consumer, consumers),
        )
        if consumers
        else _none("No Kafka worker has reported. Without Kafka, events are stored before the collector answers."),
        heading("Dead letters", "the latest"),
        table(["Reason, and the start of the event", "Task", ">When"], map(_letter, letters))
        if letters
        else _none("Every event could be read."),
        heading("Events that SDKs lost"),
        table(["Reason", "Service", ">Events", ">Last"], map(_loss, losses))
        if losses
        else _none("No SDK has reported a loss."),
    )


def _none(text: str) -> h.Element:
    return card(h.p(".quiet")[text])


def _is_silent(consumer: Row) -> bool:
    return bool(datetime.now(UTC) - consumer.reported > _SILENT)


def _consumer(row: Row) -> list[h.Node]:
    state = badge("critical", "silent") if _is_silent(row) else badge("good", "reporting")
    counts = map(words.count, (row.workers, row.partitions, row.lag, row.worst))
    return [h.div(".lead")[h.b[row.consumer_group], h.small[row.topic]], state, *counts, when(row.reported)]


def _letter(row: Row) -> list[h.Node]:
    reason = h.div(".lead")[h.b(title=row.reason)[row.reason], h.small(".text")[row.start]]
    return [reason, words.shorten(row.task_id, 40), when(row.time)]


def _loss(row: Row) -> list[h.Node]:
    return [h.div(".lead")[h.b[row.reason]], words.shorten(row.service, 40), words.count(row.events), when(row.last)]
