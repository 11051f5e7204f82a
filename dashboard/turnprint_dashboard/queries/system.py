"""Turnprint's own health."""

from turnprint_dashboard.store import Row, Store


def consumers(store: Store) -> list[Row]:
    return store.rows(
        """SELECT consumer_group, topic, uniqExact(worker) AS workers, count() AS partitions, sum(c.lag) AS lag,
            max(c.lag) AS worst, min(time) AS reported
        FROM consumer_lag AS c GROUP BY consumer_group, topic ORDER BY consumer_group, topic"""
    )


def dead_letters(store: Store) -> list[Row]:
    return store.rows(
        """SELECT time, task_id, left(reason, 500) AS reason, toValidUTF8(left(payload, 300)) AS start,
            (SELECT count() FROM dead_letters) AS total
        FROM dead_letters ORDER BY time DESC LIMIT 20"""
    )


def losses(store: Store) -> list[Row]:
    return store.rows(
        """SELECT service, reason, sum(count) AS events, max(time) AS last FROM losses
        GROUP BY service, reason ORDER BY last DESC LIMIT 1000"""
    )
