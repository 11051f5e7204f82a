"""Judges batches of events and stores them. Both runners are thin loops around this."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from turnprint_processors.guard.incidents import decision_incidents
from turnprint_processors.pipeline.runs import StageEvent
from turnprint_processors.store import Store, rows
from turnprint_processors.store.culprits import without_culprits
from turnprint_processors.store.deletion import GENERATION, GENERATION_SECONDS
from turnprint_processors.store.pipeline_judges import PipelineJudges
from turnprint_processors.store.sweep import Sweep
from turnprint_processors.store.task_judges import TaskEvents, TaskJudges
from turnprint_processors.store.writes import Writes
from turnprint_schemas.codec import Event
from turnprint_schemas.connection import StoreError
from turnprint_schemas.events import Call, Decision, Loss, Message, Overflow, Task
from turnprint_schemas.findings import DeadLetter

TICK_SECONDS = 1.0


class Processor:
    """For one thread. Its methods block; when one raises, it is safe to call it again with the same events.

    `owns` says whether a pipeline's events come to this processor, which then watches it for stalls.
    """

    def __init__(self, store: Store, owns: Callable[[str], bool] = lambda pipeline: True) -> None:
        self._store = store
        self._owns = owns
        self._generation = ""
        self._checked = -GENERATION_SECONDS
        self.reset()

    def reset(self) -> None:
        """Drops all that is cached, as the store or another worker may know better."""
        self._tasks = TaskJudges(self._store)
        self._pipelines = PipelineJudges(self._store, self._owns)
        self._sweep = Sweep(self._store)

    def process(self, events: Sequence[Event], dead_letters: Sequence[DeadLetter] = ()) -> None:
        """Returns once the events, and all that was found in them, are stored. Raises only StoreError."""
        try:
            self._process(events, dead_letters)
        except StoreError:
            raise
        except Exception:  # the judges find their own culprits; this is for whatever else an event can break
            without_culprits(events, self._process, letters := list(dead_letters))
            self._process([], letters)

    def _process(self, events: Sequence[Event], dead_letters: Sequence[DeadLetter] = ()) -> None:
        with self._writing() as writes:
            self._notice_deletions()
            writes.dead_letters += dead_letters
            tasks: dict[str, TaskEvents] = defaultdict(list)
            pipelines: dict[str, list[StageEvent]] = defaultdict(list)
            for event in events:
                if isinstance(event, Message | Call):
                    tasks[event.task_id].append(event)
                elif isinstance(event, Task | Overflow | Decision | Loss):
                    _keep(event, writes)
                else:
                    pipelines[event.pipeline].append(event)
            self._tasks.judge(tasks, writes)
            if pipelines:
                self._pipelines.judge(pipelines, writes)

    def tick(self, now: float) -> None:
        """Finds what only time shows. Call it about once a second; idle, it makes no query.

        Leave it out while events are backed up: the end of a run that looks stalled may be among them.
        """
        with self._writing() as writes:
            self._pipelines.tick(now, writes)
            if writes.incidents and self._notice_deletions():
                writes.incidents.clear()

    def settle(self) -> None:
        """Finishes what was put off. Call it before stopping."""
        with self._writing() as writes:
            self._pipelines.settle(writes)

    @contextmanager
    def _writing(self) -> Iterator[Writes]:
        try:
            yield (writes := Writes())
            writes.commit(self._store)
            self._sweep.run(writes.sightings, writes.refilled_sightings)
        except BaseException:
            self.reset()  # the judges have taken for stored what may not be
            raise

    def _notice_deletions(self) -> bool:
        """A judge that still held a forgotten task would write parts of it again."""
        if (now := time.monotonic()) - self._checked < GENERATION_SECONDS:
            return False
        before, self._generation = self._generation, self._store.note(GENERATION)
        self._checked = now
        if before != self._generation:
            self.reset()
        return before != self._generation


def _keep(event: Task | Overflow | Decision | Loss, writes: Writes) -> None:
    if isinstance(event, Task):
        writes.tasks.append(rows.encode(event))
    elif isinstance(event, Overflow):
        writes.overflows.append(rows.encode(event))
    elif isinstance(event, Loss):
        writes.losses.append(rows.encode(event))
    else:
        writes.incidents += [rows.incident_row(incident, "decision") for incident in decision_incidents(event)]
        writes.decisions.append(rows.encode(event))
