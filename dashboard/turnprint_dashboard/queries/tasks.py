"""Finding tasks."""

import re

from turnprint_dashboard.queries.scope import Scope
from turnprint_dashboard.store import Row, Store

MAX_MATCHES = 5000
# Text has no index. Up to this many messages all are searched at once; past it, those of the newest tasks.
SMALL_STORE = 100_000
NEWEST_TASKS = 300
_TEXTS = {
    "message_rows": "arrayStringConcat(texts, '\\n')",
    "overflow_rows": "text",
    "stage_rows": "concat(artifact, '\\n', goal)",
    "task_rows": "goal",
}


def newest(store: Store, scope: Scope, limit: int, offset: int = 0, troubled: bool = False) -> list[str]:
    """Ids, by their latest activity or, if `troubled`, their latest incident."""

    def latest(source: str) -> str:
        return f"""SELECT time, task_id FROM {source} WHERE {scope.where} AND task_id != ''
            ORDER BY time DESC, task_id LIMIT 1 BY task_id LIMIT {offset + limit}"""

    # Each log is read backwards by itself, which a union of the two would not be.
    sources = ["incidents"] if troubled else ["call_log_rows", "stage_log_rows"]
    query = f"""SELECT task_id FROM ({" UNION ALL ".join(f"({latest(source)})" for source in sources)})
        GROUP BY task_id ORDER BY max(time) DESC, task_id LIMIT {limit} OFFSET {offset}"""
    return [row.task_id for row in store.rows(query, **scope.values)]


def search(store: Store, scope: Scope, text: str, everywhere: bool) -> tuple[dict[str, str], bool]:
    """Ids with how each matched, the best matches first, and whether every text was searched."""
    found: dict[str, str] = {}

    def find(how: str, conditions: dict[str, str], **values: object) -> None:
        parts = [
            f"(SELECT DISTINCT task_id FROM {table} WHERE {condition} LIMIT {MAX_MATCHES})"
            for table, condition in conditions.items()
        ]
        query = f"SELECT DISTINCT task_id FROM ({' UNION ALL '.join(parts)}) ORDER BY task_id LIMIT {MAX_MATCHES}"
        for row in store.rows(query, text=text, **values):
            found.setdefault(row.task_id, how)

    find("id", dict.fromkeys(["call_rows", "stage_rows", "task_rows"], "startsWith(task_id, {text:String})"))
    if re.fullmatch("[0-9a-fA-F]{12}", text):
        find("fingerprint", {"call_rows": "fingerprint = {fingerprint:String}"}, fingerprint=text.lower())
    everywhere = everywhere or store.rows("SELECT count() AS size FROM message_rows")[0].size <= SMALL_STORE
    recent = [] if everywhere else newest(store, scope, NEWEST_TASKS)
    among = "1" if everywhere else "task_id IN {recent:Array(String)}"
    position = "positionCaseInsensitive" if text.isascii() else "positionCaseInsensitiveUTF8"
    in_id = f"{among} AND {position}(task_id, {{text:String}})"
    find("id", dict.fromkeys(["call_rows", "stage_rows"], in_id), recent=recent)
    in_text = {table: f"{among} AND {position}({column}, {{text:String}})" for table, column in _TEXTS.items()}
    find("text", in_text, recent=recent)
    return found, everywhere


def within(store: Store, scope: Scope, task_ids: list[str], troubled: bool) -> list[str]:
    """Those of the tasks that were active in the scope, the newest first."""
    chosen = f"task_id IN {{ids:Array(String)}} AND {scope.where}"
    sources = ["incidents"] if troubled else ["calls", "stages"]
    parts = " UNION ALL ".join(f"SELECT task_id, time FROM {source} WHERE {chosen}" for source in sources)
    query = f"SELECT task_id FROM ({parts}) GROUP BY task_id ORDER BY max(time) DESC, task_id"
    return [row.task_id for row in store.rows(query, ids=task_ids, **scope.values)]


def summaries(store: Store, task_ids: list[str]) -> list[Row]:
    query = "SELECT * FROM tasks WHERE task_id IN {ids:Array(String)}"
    tasks = {task.task_id: task for task in store.rows(query, ids=task_ids)}
    query = """SELECT task_id, argMin(kind, (severity != 'critical', severity = 'info', time, kind)) AS kind
        FROM incidents WHERE task_id IN {ids:Array(String)} GROUP BY task_id"""
    kinds = {row.task_id: row.kind for row in store.rows(query, ids=task_ids)}
    return [Row(**vars(tasks[it]), worst_kind=kinds.get(it, "")) for it in task_ids if it in tasks]
