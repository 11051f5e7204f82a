"""The guard's scores."""

from turnprint_dashboard.queries.scope import Scope
from turnprint_dashboard.store import Row, Store

SCORES = ("injection", "jailbreak", "harm", "sensitive_data")
BINS = 10
SAMPLE = 200_000
_GRANULE = 1024


def workers(store: Store) -> list[Row]:
    return store.rows("SELECT * FROM guard_status ORDER BY reported DESC LIMIT 100")


def distributions(store: Store, scope: Scope) -> tuple[dict[str, dict[int, int]], int]:
    """For each score, how many texts fall in each bin, where bin -1 is not scored; and one in how many was read."""
    every = store.rows("SELECT count() AS size FROM guard_score_rows")[0].size // SAMPLE + 1
    # Whole granules are skipped, which is what saves time. They are in order of task, so the sample is of tasks.
    source = "guard_score_rows FINAL"
    if every > 1:
        source = f"guard_score_rows PREWHERE intDiv(_part_offset, {_GRANULE}) % {every} = 0"
    columns = ", ".join(
        f"sumMap([if({it} IS NULL, -1, least({BINS - 1}, toInt32(assumeNotNull({it}) * {BINS})))], [1]) AS {it}_bins"
        for it in SCORES
    )
    [row] = store.rows(f"SELECT {columns} FROM {source} WHERE time >= {scope.since:f} AND time < {scope.until:f}")
    return {it: dict(zip(*getattr(row, f"{it}_bins"), strict=True)) for it in SCORES}, every
