"""Runs goal_drift on the tasks that have new artifacts. It lives here because it needs a model."""

import logging
import time
from collections import defaultdict
from typing import Any

import msgspec

from turnprint_processors.guard.engine import EngineError
from turnprint_processors.guard.engines import loading
from turnprint_processors.guard.worker.backlog import INSERT_SECONDS, stored_since
from turnprint_processors.pipeline.goal_drift import goal_drift
from turnprint_processors.store import Store
from turnprint_schemas.connection import literals
from turnprint_schemas.findings import Incident
from turnprint_schemas.stage_events import Stage

log = logging.getLogger(__name__)

NOTE = "goal_drift_judged_before"
ROUND_TASKS = 50
MAX_TASKS = 50_000
RETRY_SECONDS = 300


class _Changed(msgspec.Struct):
    task_id: str
    at: float


class Drift:
    def __init__(self, store: Store, device: str) -> None:
        self.store, self.device = store, device
        self.judged_before = self._noted = float(store.note(NOTE) or 0)
        self.waiting: list[_Changed] = []
        self._judged: dict[str, float] = {}
        self._no_model_until = 0.0

    def look(self) -> None:
        if self.waiting:
            return
        since = self.judged_before - INSERT_SECONDS
        self._judged = {task_id: at for task_id, at in self._judged.items() if at >= since - 1}
        changed = self.store.read.rows(
            f"""SELECT task_id, toFloat64(max(stored)) AS at FROM stage_rows
            WHERE {stored_since(since)} AND artifact != ''
            GROUP BY task_id ORDER BY at LIMIT {MAX_TASKS + len(self._judged)}""",
            _Changed,
        )
        self.waiting = [task for task in changed if self._judged.get(task.task_id) != task.at]

    def judge_round(self) -> None:
        if not (tasks := self.waiting[:ROUND_TASKS]):
            return
        task_ids = [task.task_id for task in tasks]
        runs = defaultdict(list)
        for run in self.store.read.stages(own := f"task_id IN {literals(task_ids)}"):
            runs[run.task_id].append(run)
        found = {(it.task_id, it.id): it for task in runs.values() for it in self._judge(task)}
        stored = {(it.task_id, it.id): it for it in self.store.read.incidents(f"{own} AND kind = 'goal_drift'")}
        changes = [it for key, it in found.items() if stored.get(key) != it]
        changes += [msgspec.structs.replace(it, state="withdrawn") for key, it in stored.items() if key not in found]
        self.store.write_incidents(changes, source="guard")
        del self.waiting[:ROUND_TASKS]
        self._judged |= {task.task_id: task.at for task in tasks}
        self.judged_before = max(self.judged_before, tasks[-1].at)
        if self.judged_before > self._noted + 300:
            self.store.write_note(NOTE, str(self.judged_before))
            self._noted = self.judged_before

    def _judge(self, runs: list[Stage]) -> list[Incident]:
        if time.monotonic() >= self._no_model_until:
            try:
                return goal_drift(runs, self._embed)
            except EngineError as error:
                log.error("goal_drift goes by words alone for now: %s", error)
                self._no_model_until = time.monotonic() + RETRY_SECONDS
        return goal_drift(runs)

    def _embed(self, texts: list[str]) -> Any:
        with loading("the sentence embedder"):
            from turnprint_processors.guard.embedder import embed

            return embed(texts, self.device)
