"""Whether a backlog keeps rising, as opposed to wandering, or jumping and draining."""

import bisect
import itertools
import math

import msgspec

from turnprint_processors.pipeline.robust import quantile

BLOCK = 8
# Blocks looked back over, and the t statistic that their steps must reach. Short spans need stronger evidence.
SPANS = ((6, 7.0), (12, 5.2), (18, 4.7), (24, 4.4), (36, 4.1), (48, 4.0), (72, 3.8), (96, 3.8), (192, 3.8))
UNPRECEDENTED_T = 3.0  # for a backlog of twice any before it
KNOWN_BLOCKS = 12
LARGEST_BLOCK = 256


class Climb(msgspec.Struct, array_like=True):
    start: float
    level: float
    seconds: float
    blocks: int

    @property
    def per_second(self) -> float:
        return (self.level - self.start) / self.seconds if self.seconds > 0 else 0.0


class Rise(msgspec.Struct, array_like=True):
    """Tests the steps between the medians of blocks for the drift of a random walk.

    A burst is one large step, which widens the spread as much as it adds to the mean, and so never passes.
    """

    block: list[float] = []
    levels: list[float] = []
    times: list[float] = []
    block_start: float = 0.0
    climb: Climb | None = None  # while it lasts
    peak: float = 0.0

    def add(self, value: float, time: float, block_seconds: float, least_rise: float) -> bool:
        """True when a block is complete, and `climb` may have changed."""
        if not self.block:
            self.block_start = time
        self.block.append(value)
        if len(self.block) < BLOCK or time - self.block_start < block_seconds:
            del self.block[:-LARGEST_BLOCK]
            return False
        level = quantile(sorted(self.block), 0.5)
        self.block = []
        self.levels.append(level)
        self.times.append(time)
        del self.levels[: -SPANS[-1][0] - 1], self.times[: -SPANS[-1][0] - 1]
        if self.climb is None:
            self.climb, self.peak = self._find(least_rise), level
        elif level <= self.climb.start + (self.peak - self.climb.start) / 4:
            self.climb, self.levels, self.times = None, [level], [time]
        self.peak = max(self.peak, level)
        return True

    def fall_since(self, time: float) -> float:
        levels = self.levels[max(0, bisect.bisect(self.times, time) - 1) :]
        return max(levels) - levels[-1] if levels else 0.0

    def _find(self, least_rise: float) -> Climb | None:
        levels, level = self.levels, self.levels[-1]
        for span, needed in reversed(SPANS):
            if span >= len(levels):
                continue
            start = levels[-span - 1]
            rise = level - start
            least = least_rise * (2 if span == SPANS[0][0] else 1)
            if rise < max(least, start / 2) or level - levels[-span // 3 - 1] < rise / 6:
                continue
            earlier = levels[: -span - 1]
            if min(span, len(earlier)) >= KNOWN_BLOCKS and level >= 2 * (max(earlier) + least_rise):
                needed = UNPRECEDENTED_T
            mean = rise / span
            squares = sum((after - before - mean) ** 2 for before, after in itertools.pairwise(levels[-span - 1 :]))
            if mean >= needed * math.sqrt(squares / (span - 1) / span):
                return Climb(start, level, self.times[-1] - self.times[-span - 1], span)
        return None
