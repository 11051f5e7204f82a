"""Totals of calls."""

from turnprint_dashboard.queries.scope import Scope
from turnprint_dashboard.store import Row, Store

_TOTALS = """count() AS calls, countIf(failed) AS failures, sum(input_tokens) AS tokens,
    sum(cache_read_tokens) AS cached, sum(cost) AS spend, countIf(cost IS NULL AND NOT failed) AS unpriced"""


def over_time(store: Store, scope: Scope) -> list[Row]:
    query = f"SELECT {scope.bucket} AS bucket, {_TOTALS} FROM call_log WHERE {scope.where} GROUP BY 1 ORDER BY 1"
    return store.rows(query, **scope.values)


def by_model(store: Store, scope: Scope) -> list[Row]:
    query = f"""SELECT model, {_TOTALS} FROM call_log WHERE {scope.where}
        GROUP BY model ORDER BY tokens DESC, model LIMIT 1000"""
    return store.rows(query, **scope.values)


def total(rows: list[Row]) -> Row:
    names = ("calls", "failures", "tokens", "cached", "spend", "unpriced")
    return Row(**{name: sum(getattr(row, name) or 0 for row in rows) for name in names})


def hit_rate(row: Row) -> float | None:
    return row.cached / row.tokens if row.tokens else None
