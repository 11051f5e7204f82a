"""What one batch writes, and in which order."""

from dataclasses import dataclass, field

from turnprint_processors.store.tables import Store
from turnprint_schemas.findings import DeadLetter, Sighting

Rows = list[bytes]


@dataclass
class Writes:
    overflows: Rows = field(default_factory=list)
    messages: Rows = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)
    stages: Rows = field(default_factory=list)
    queue_samples: Rows = field(default_factory=list)
    incidents: Rows = field(default_factory=list)
    calls: Rows = field(default_factory=list)
    old_stages: Rows = field(default_factory=list)  # from before a pipeline's horizon, which no refill judges again
    old_queue_samples: Rows = field(default_factory=list)
    checkpoints: Rows = field(default_factory=list)
    tasks: Rows = field(default_factory=list)
    decisions: Rows = field(default_factory=list)
    losses: Rows = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    refilled_sightings: list[Sighting] = field(default_factory=list)  # stored, but perhaps never swept

    def commit(self, store: Store) -> None:
        """A kill between any two steps is mended when the batch comes again.

        A refill judges what is stored and repairs the incidents, so those follow the rows that make a task or a
        pipeline known. Calls come after all that was found in them: whoever sees a call sees its texts and incidents.
        """
        store.insert_rows("overflow_rows", self.overflows)
        store.insert_rows("message_rows", self.messages)
        store.insert("sighting_rows", self.sightings)
        store.insert_rows("stage_rows", self.stages)
        store.insert_rows("queue_rows", self.queue_samples)
        store.insert_rows("incident_rows", self.incidents)
        store.insert_rows("call_rows", self.calls)
        store.insert_rows("stage_rows", self.old_stages)
        store.insert_rows("queue_rows", self.old_queue_samples)
        store.insert_rows("checkpoint_rows", self.checkpoints)
        store.insert_rows("task_rows", self.tasks)
        store.insert_rows("decision_rows", self.decisions)
        store.insert_rows("loss_rows", self.losses)
        store.write_dead_letters(self.dead_letters)
