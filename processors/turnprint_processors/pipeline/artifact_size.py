"""artifact_size: one artifact is far outside what is usual for its stage, or for its input."""

import math

import msgspec

from turnprint_processors.pipeline import report
from turnprint_processors.pipeline.robust import Window
from turnprint_processors.pipeline.trail import Output
from turnprint_schemas.findings import Incident
from turnprint_schemas.stage_events import Stage

MIN_RUNS = 32
MAX_SOURCES = 4
WIDTHS = 2.6
MIN_MARGIN = math.log(2.5)
MIN_FACTOR = math.log(4)
ODD_MEMORY_RUNS = 5_000
PADDING = 8  # bytes, so that "No" beside "Maybe" is no collapse, and an empty artifact has a logarithm


def log_size(count: int) -> float:
    return math.log(count + PADDING)


def size_text(logarithm: float) -> str:
    return report.size(math.exp(logarithm) - PADDING)


class Fences(msgspec.Struct, array_like=True):
    """Tukey's fences, set beyond the extremes seen rather than the quartiles, so that they hold every peak."""

    window: Window = msgspec.field(default_factory=Window)
    odd: list[tuple[int, float]] = []  # when each outlier came, and its value

    def is_outlier(self, value: float) -> bool:
        """Learns the value, unless it is one."""
        window = self.window
        if window.count >= MIN_RUNS and not window.low <= value <= window.high:
            margin = max(MIN_MARGIN, WIDTHS * window.width) * (1 + MIN_RUNS / len(window.values) / 1.5)
            beyond = max(window.low - value, value - window.high)
            if beyond > margin and abs(value - window.median) > MIN_FACTOR and not self._recurs(value, margin):
                return True
        window.add(value)
        return False

    def _recurs(self, value: float, margin: float) -> bool:
        """A size that keeps coming is a peak of its own. The longer it was absent, the more often it is reported."""
        count = self.window.count
        self.odd = [(when, other) for when, other in self.odd[-63:] if count - when < ODD_MEMORY_RUNS]
        alike = [when for when, other in self.odd if abs(other - value) < margin]
        self.odd.append((count, value))
        return bool(alike) and len(alike) >= min(10, alike[0] // 40)


class ArtifactSize(msgspec.Struct, array_like=True):
    sizes: Fences = msgspec.field(default_factory=Fences)
    ratios: dict[str, Fences] = {}  # to the input, by the stage that made it

    @property
    def main_source(self) -> str:
        return max(self.ratios, key=lambda source: self.ratios[source].window.count, default="")

    def follows(self, source: str) -> bool:
        """Whether the size of that stage's artifact says much about this one's."""
        if source not in self.ratios:
            return False
        sizes, ratios = self.sizes.window, self.ratios[source].window
        narrower = ratios.high - ratios.low < 0.7 * (sizes.high - sizes.low) and ratios.width <= sizes.width
        return ratios.count >= MIN_RUNS and narrower

    def judge(self, run: Stage, size: float, given: Output | None, found: list[Incident]) -> bool:
        """True when the artifact is odd, through this stage's fault or an earlier one's."""
        usual, compared = self.sizes.window.median, "its usual"
        odd = self.sizes.is_outlier(size)
        if given and given.odd:
            return odd or self.follows(given.stage)
        if given and (given.stage in self.ratios or len(self.ratios) < MAX_SOURCES):
            ratios = self.ratios.get(given.stage) or self.ratios.setdefault(given.stage, Fences())
            odd_ratio = ratios.is_outlier(size - given.size)
            if self.follows(given.stage):
                odd, usual = odd_ratio, given.size + ratios.window.median
                compared = f"for an input of {size_text(given.size)} the usual" if odd else ""
        if odd:
            verb = "collapsed" if size < usual else "exploded"
            summary = f"The artifact of {run.stage} {verb} to {size_text(size)}; {compared} size is {size_text(usual)}."
            found.append(report.incident("artifact_size", run, summary, f"The artifact of {run.stage} {verb}"))
        return odd
