"""Prometheus metrics that only the store knows: how far the workers lag, and what they found."""

from collections.abc import Iterator

from clickhouse_connect.driver import Client
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from turnprint_schemas.connection import StoreError, connect, store_errors
from turnprint_schemas.settings.store import StoreSettings

# Each query gives its labels, and then the value.
_GAUGES = {
    "turnprint_consumer_lag": (
        "Kafka records that a consumer group has yet to handle.",
        "SELECT consumer_group, topic, sum(lag) FROM consumer_lag GROUP BY ALL",
    ),
    "turnprint_consumer_silence_seconds": (
        "Time since the quietest partition's worker reported.",
        "SELECT consumer_group, max(now() - toDateTime(time)) FROM consumer_lag GROUP BY ALL",
    ),
    "turnprint_incidents_last_hour": (
        "Incidents that began in the last hour.",
        "SELECT kind, severity, count() FROM incidents WHERE time > now() - INTERVAL 1 HOUR GROUP BY ALL",
    ),
    "turnprint_dead_letters": ("Stored events that could not be decoded.", "SELECT count() FROM dead_letters"),
}


class StoreMetrics(Collector):
    def __init__(self, settings: StoreSettings) -> None:
        self._settings = settings
        self._client: Client | None = None

    def collect(self) -> Iterator[Metric]:
        try:
            with store_errors():
                gauges = [self._gauge(name, *definition) for name, definition in _GAUGES.items()]
        except StoreError:
            gauges = []
        yield GaugeMetricFamily("turnprint_store_up", "1 while the store answers.", value=bool(gauges))
        yield from gauges

    def _gauge(self, name: str, meaning: str, query: str) -> Metric:
        self._client = self._client or connect(self._settings, connect_timeout=2, send_receive_timeout=5)
        result = self._client.query(query)
        gauge = GaugeMetricFamily(name, meaning, labels=result.column_names[:-1])
        for *labels, value in result.result_rows:
            gauge.add_metric(labels, value)
        return gauge
