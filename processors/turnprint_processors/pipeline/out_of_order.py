"""out_of_order: a numbered part went through a stage after a part with a higher number."""

import msgspec

from turnprint_processors.pipeline import report
from turnprint_processors.pipeline.trail import Visit
from turnprint_schemas.findings import Incident
from turnprint_schemas.stage_events import Stage

REMEMBERED_PARTS = 62
RACE_SECONDS = 0.05  # parallel workers start in any order within this
MIN_HANDOVERS = 50


class OutOfOrder(msgspec.Struct, array_like=True):
    handovers: int = 0  # parts that followed one from another host
    skew: float = 0.0  # how far those have seemed to run backwards

    def judge(self, run: Stage, seq: int, visit: Visit, found: list[Incident]) -> None:
        if visit.part is None:
            visit.part, visit.parts = (seq, run.time, run.end, run.host), 1
            return
        highest, start, end, host = visit.part
        self.handovers += host != run.host
        behind = highest - seq
        if behind <= 0:
            parts = visit.parts << min(-behind, REMEMBERED_PARTS) | 1
            visit.part, visit.parts = (seq, run.time, run.end, run.host), parts % 2**REMEMBERED_PARTS
        elif behind >= REMEMBERED_PARTS or (visit.parts >> behind & 1 and not visit.parts >> behind + 1):
            visit.part, visit.parts = (seq, run.time, run.end, run.host), 1  # the first part again: a new round
        elif not visit.parts >> behind & 1:
            visit.parts |= 1 << behind
            overtaken = (
                not run.timed or run.time >= end - 1e-6 or run.time > start + max(RACE_SECONDS, (end - start) / 2)
            )
            if overtaken and (host == run.host or self._beyond_skew(run.time - start)):
                summary = f"Part {seq} went through {run.stage} after part {highest}."
                found.append(report.incident("out_of_order", run, summary, f"Parts reach {run.stage} out of order"))

    def _beyond_skew(self, seconds: float) -> bool:
        """Clocks that disagree reverse parts all the time, and so give themselves away early."""
        if self.handovers >= MIN_HANDOVERS and seconds > 3 * self.skew:
            return True
        self.skew = max(self.skew, seconds)
        return False
