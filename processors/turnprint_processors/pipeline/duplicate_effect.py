"""duplicate_effect: one idempotency key succeeded twice at a stage."""

import msgspec
import xxhash

from turnprint_processors.pipeline import report
from turnprint_schemas.findings import Incident
from turnprint_schemas.stage_events import Stage

MEMORY = 25_000  # keys in each of two generations


class DuplicateEffect(msgspec.Struct, array_like=True):
    newer: set[int] = set()
    older: set[int] = set()

    def judge(self, run: Stage, found: list[Incident]) -> None:
        keys = run.effects
        if run.effect_key and not run.error and run.effect_key not in keys:
            keys = [*keys, run.effect_key]
        repeated = [key for key in keys if self._seen(run.stage, key)]
        if repeated:
            attempt = f" in attempt {run.attempt}" if (run.attempt or 0) > 1 else ""
            summary = (
                f"{run.stage} carried out the side effect {repeated[0]!r} again{attempt}, though it had succeeded."
            )
            found.append(report.incident("duplicate_effect", run, summary, f"{run.stage} repeats a side effect"))

    def _seen(self, stage: str, key: str) -> bool:
        if "[masked:" in key:  # different keys look alike once masked
            return False
        digest = xxhash.xxh3_64_intdigest(f"{stage}\0{key}".encode(errors="replace"))
        seen = digest in self.newer or digest in self.older
        self.newer.add(digest)
        if len(self.newer) >= MEMORY:
            self.newer, self.older = set(), self.newer
        return seen
