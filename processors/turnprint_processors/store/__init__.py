"""Writing to ClickHouse, and the judges' state that is refilled from it."""

from turnprint_processors.store.tables import Store

__all__ = ["Store"]
