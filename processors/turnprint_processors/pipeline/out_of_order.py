"""out_of_order: a numbered part went through a stage after a part with a higher number."""

import msgspec

from turnprint_processors.pipeline import report
from turnprint_processors.pipeline.trail import Part, Visit
from turnprint_schemas.findings import Incident
from turnprint_schemas.stage_events import Stage

REMEMBERED_PARTS = 64
RACE_SECONDS = 0.05  # parallel workers start in any order within this
MIN_HANDOVERS = 50


class OutOfOrder(msgspec.Struct, array_like=True):
    handovers: int = 0  # parts that followed one from another host
    skew: float = 0.0  # how far those have seemed to overlap or to run backwards

    def judge(self, run: Stage, seq: int, visit: Visit, found: list[Incident]) -> None:
        highest, part = visit.highest_part, Part(seq, run.time, run.end, run.host)
        if highest is None or seq == visit.first_seq:  # the first part again begins a new round
            visit.highest_part, visit.first_seq, visit.seqs = part, seq, ()
            return
        crossed = highest.host != run.host
        self.handovers += crossed
        is_retry = seq in visit.seqs or (len(visit.seqs) == REMEMBERED_PARTS and seq < min(visit.seqs))
        visit.seqs = (*visit.seqs[1 - REMEMBERED_PARTS :], seq)
        if seq >= highest.seq:
            visit.highest_part = part
            if crossed:
                self.skew = max(self.skew, highest.end - run.time)
        elif not is_retry and _overtaken(run, highest) and (not crossed or self._beyond_skew(run.end - highest.start)):
            summary = f"Part {seq} went through {run.stage} after part {highest.seq}."
            found.append(report.incident("out_of_order", run, summary, f"Parts reach {run.stage} out of order"))
        if not is_retry:
            visit.first_seq = min(visit.first_seq, seq)

    def _beyond_skew(self, seconds: float) -> bool:
        """Clocks that disagree make parts overlap all the time, and so give themselves away early."""
        if self.handovers >= MIN_HANDOVERS and seconds > 3 * self.skew:
            return True
        self.skew = max(self.skew, seconds) if self.handovers < MIN_HANDOVERS else self.skew
        return False


def _overtaken(run: Stage, highest: Part) -> bool:
    if not run.timed or run.time >= highest.end - 1e-6:
        return True
    return run.time > highest.start + max(RACE_SECONDS, (highest.end - highest.start) / 2)
