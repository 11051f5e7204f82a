"""What the detectors remember of one task."""

import msgspec
from msgspec.structs import replace

from turnprint_schemas.stage_events import Stage

MAX_VISITS = 64


class Output(msgspec.Struct, array_like=True, gc=False):
    stage: str
    size: float  # its logarithm
    odd: bool


class Part(msgspec.Struct, array_like=True, gc=False):
    seq: int
    start: float
    end: float
    host: str


class Visit(msgspec.Struct, array_like=True, gc=False):
    """A task's dealings with one stage."""

    runs: int = 0
    rounds: int = 0
    round_limit: int = 0
    round_end: float = 0.0
    round_seq: int | None = None
    round_failed: bool = False
    verdict: bool | None = None
    same_verdicts: int = 0
    highest_part: Part | None = None
    first_seq: int = 0
    seqs: tuple[int, ...] = ()  # the latest

    @property
    def is_fresh_evidence(self) -> bool:
        """A task's parts and retries resemble each other, so few of them count, unless the task is a long stream."""
        return self.runs % 4 == 1 or self.runs > 32


class Trail(msgspec.Struct, array_like=True, gc=False):
    visits: dict[str, Visit] = {}
    last_stage: str = ""
    last_end: float | None = None
    output: Output | None = None
    earlier_output: Output | None = None  # the latest of another stage
    nested: dict[str, float] = {}  # seconds spent inside each run that has not ended yet
    stalled_inside: str = ""  # the run in which a nested one stalled
    looping: bool = False

    def copy(self) -> "Trail":
        visits = {stage: replace(visit) for stage, visit in self.visits.items()}
        return replace(self, visits=visits, nested=self.nested.copy())

    def visit(self, stage: str) -> Visit:
        visit = self.visits.get(stage)
        if visit is None:
            if len(self.visits) >= MAX_VISITS:
                del self.visits[next(iter(self.visits))]
            visit = self.visits[stage] = Visit()
        visit.runs += 1
        return visit

    def own_seconds(self, run: Stage, waited: float) -> float | None:
        """The run's latency without its waits and the stages nested in it."""
        inside = self.nested.pop(run.id, 0.0)
        if run.latency is None:
            return None
        if run.parent:
            if len(self.nested) >= MAX_VISITS:
                self.nested.clear()
            self.nested[run.parent] = self.nested.get(run.parent, 0.0) + run.latency
        return max(0.0, run.latency - waited - inside)

    def input_of(self, stage: str) -> Output | None:
        return self.earlier_output if self.output and self.output.stage == stage else self.output

    def note_output(self, stage: str, size: float, odd: bool) -> None:
        self.earlier_output, self.output = self.input_of(stage), Output(stage, size, odd)
