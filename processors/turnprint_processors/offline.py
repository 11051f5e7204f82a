"""Runs the detectors over a finished stream of events, with no store."""

from collections import defaultdict
from collections.abc import Iterable

from turnprint_processors.history.across_tasks import judge_sightings
from turnprint_processors.history.judge import TaskJudge
from turnprint_processors.pipeline.goal_drift import Embed, goal_drift
from turnprint_processors.pipeline.recording import judge_recording
from turnprint_processors.texts import Texts
from turnprint_schemas.codec import Event
from turnprint_schemas.events import Call, Message, Overflow
from turnprint_schemas.findings import Incident
from turnprint_schemas.stage_events import QueueSample, Stage


class OfflineJudge:
    """Add all the events, then ask for the incidents."""

    def __init__(self) -> None:
        self.calls = 0
        self.stages = 0
        self.texts = Texts()
        self._tasks: dict[str, list[Call | Message]] = defaultdict(list)
        self._runs: list[Stage | QueueSample] = []

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, Call | Message):
                self._tasks[event.task_id].append(event)
                self.calls += isinstance(event, Call)
            elif isinstance(event, Stage | QueueSample):
                self._runs.append(event)
                self.stages += isinstance(event, Stage)
            if isinstance(event, Message | Overflow):
                self.texts.add(event)

    def incidents(self) -> list[Incident]:
        """Of every kind but goal_drift, which may need a model."""
        return self.history_incidents() + judge_recording(self._runs)

    def goal_drifts(self, embed: Embed | None) -> list[Incident]:
        """Without `embed`, by words alone."""
        by_task = defaultdict(list)
        for run in self._runs:
            if isinstance(run, Stage) and (run.artifact or run.goal):
                by_task[run.task_id].append(run)
        return [incident for runs in by_task.values() for incident in goal_drift(runs, embed)]

    def history_incidents(self) -> list[Incident]:
        """Those of the History and Conversation kinds."""
        incidents: list[Incident] = []
        sightings = []
        for task_id, events in self._tasks.items():
            judge = TaskJudge(task_id)
            sightings += judge.add(events).sightings
            incidents += judge.incidents.values()
        return incidents + judge_sightings(sightings)
