"""Runs the detectors over a finished stream of events, with no store."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from turnprint_processors.history.across_tasks import judge_sightings
from turnprint_processors.history.judge import TaskJudge
from turnprint_processors.pipeline.recording import judge_recording
from turnprint_schemas.codec import Event
from turnprint_schemas.events import Block, Call, Message, Overflow
from turnprint_schemas.findings import Incident
from turnprint_schemas.stage_events import QueueSample, Stage


class OfflineJudge:
    """Add all the events, then ask for the incidents."""

    def __init__(self) -> None:
        self.calls = 0
        self.stages = 0
        self._tasks: dict[str, list[Call | Message]] = defaultdict(list)
        self._runs: list[Stage | QueueSample] = []
        self._messages: dict[tuple[str, str], Message] = {}
        self._overflows: dict[tuple[str, str, int], dict[int, str]] = defaultdict(dict)

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, Message):
                self._messages[event.task_id, event.hash] = event
                self._tasks[event.task_id].append(event)
            elif isinstance(event, Call):
                self.calls += 1
                self._tasks[event.task_id].append(event)
            elif isinstance(event, Stage | QueueSample):
                self.stages += isinstance(event, Stage)
                self._runs.append(event)
            elif isinstance(event, Overflow):
                self._overflows[event.task_id, event.hash, event.block][event.part] = event.text

    def incidents(self) -> list[Incident]:
        return self.history_incidents() + judge_recording(self._runs)

    def history_incidents(self) -> list[Incident]:
        """Those of the History and Conversation kinds."""
        incidents, sightings = [], []
        for task_id, events in self._tasks.items():
            judge = TaskJudge(task_id)
            sightings += judge.add(events).sightings
            incidents += judge.incidents.values()
        return [*incidents, *judge_sightings(sightings)]

    def message(self, task_id: str, hash_: str) -> tuple[str, list[Block]] | None:
        """A message's role, and its blocks with the whole of their text."""
        message = self._messages.get((task_id, hash_))
        if message is None:
            return None
        blocks = []
        for index, block in enumerate(message.blocks):
            parts = self._overflows.get((task_id, hash_, index), {})
            blocks.append(replace(block, text=block.text + "".join(parts[n] for n in sorted(parts))))
        return message.role, blocks
