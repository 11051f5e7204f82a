"""The collector's Prometheus metrics. No label holds anything that a sender chose."""

from collections import Counter as Tally
from collections.abc import Callable, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from turnprint_schemas.codec import Event
from turnprint_schemas.events import Loss


class Metrics:
    def __init__(self, healthy: Callable[[], bool], waiting_bytes: Callable[[], int]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("turnprint_requests", "Requests answered.", ["route", "status"], registry=registry)
        self.rejected = Counter("turnprint_rejected", "Unreadable events, rows and spans.", registry=registry)
        self.hold_seconds = Histogram("turnprint_hold_seconds", "Wait for the store or Kafka.", registry=registry)
        self._events = Counter("turnprint_events", "Events that the next hop holds.", ["event"], registry=registry)
        self._lost = Counter("turnprint_lost_events", "Events that emitters report having lost.", registry=registry)
        Gauge("turnprint_healthy", "1 while the next hop takes events.", registry=registry).set_function(healthy)
        Gauge("turnprint_waiting_bytes", "Size of waiting requests.", registry=registry).set_function(waiting_bytes)

    def count(self, events: Sequence[Event]) -> None:
        for kind, count in Tally(event.__struct_config__.tag for event in events).items():
            self._events.labels(kind).inc(count)
            if kind == "loss":
                self._lost.inc(sum(event.count for event in events if isinstance(event, Loss)))
