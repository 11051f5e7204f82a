"""Whether a series of logarithms has moved away from its past, for the detectors of drift."""

import math

import msgspec

from turnprint_processors.pipeline.robust import quantile

BLOCK = 20
RECENT_BLOCKS = 3
MIN_PAST_BLOCKS = 4
MAX_PAST_BLOCKS = 96
DAY = 86_400
MEMORY_SECONDS = 14 * DAY
Z = 5.0
MIN_SHIFT = math.log(1.5)
DAILY_SWING = math.log(2.2)


class Shift(msgspec.Struct, array_like=True):
    """Compares the trimmed means of the latest blocks with those from before the series last left its middle.

    Those are never fewer than the older half, so a new level that lasts becomes the usual one. Their spread counts
    as noise, which excuses a daily rhythm once it has been seen.
    """

    block: list[float] = []
    recent: list[float] = []
    past: list[tuple[float, float, float]] = []  # time, level, variance of the level
    blocks: int = 0
    stride: int = 1  # the past keeps one block in this many
    usual: float = 0.0
    level: float = 0.0
    score: float = 0.0  # the shift as a multiple of the least that counts, with its sign

    def add(self, value: float, time: float) -> bool:
        """True when the score is new."""
        self.block.append(value)
        if len(self.block) < BLOCK:
            return False
        level, variance = _trimmed_mean(sorted(self.block))
        self.block = []
        self.recent = [*self.recent[1 - RECENT_BLOCKS :], level]
        self._remember(time, level, variance)
        if self.blocks < MIN_PAST_BLOCKS + RECENT_BLOCKS:
            return False
        self._compare()
        return True

    def _remember(self, time: float, level: float, variance: float) -> None:
        if self.blocks % self.stride == 0:
            self.past.append((time, level, variance))
        self.blocks += 1
        if len(self.past) > MAX_PAST_BLOCKS:
            if time - self.past[1][0] > MEMORY_SECONDS or self.stride >= 2**14:
                del self.past[0]
            else:
                self.past, self.stride = self.past[::2], self.stride * 2

    def _before_excursion(self) -> list[tuple[float, float, float]]:
        half = max(MIN_PAST_BLOCKS, len(self.past) // 2)
        middle = quantile(sorted(level for _, level, _ in self.past[:half]), 0.5)
        end = len(self.past)
        while end > half and (self.past[end - 1][1] > middle) == (self.level > middle):
            end -= 1
        return self.past[:end]

    def _compare(self) -> None:
        self.level = sum(self.recent) / RECENT_BLOCKS
        older = self._before_excursion()
        levels = sorted(level for _, level, _ in older)
        within = math.sqrt(sum(variance for _, _, variance in older) / len(older))
        between = (quantile(levels, 0.9) - quantile(levels, 0.1)) / 2.56
        error = max(within, between) * math.sqrt(1 / RECENT_BLOCKS + 1 / len(older))
        self.usual = quantile(levels, 0.5)
        shift = self.level - self.usual
        least = min(math.copysign(1, shift) * (level - self.usual) for level in self.recent)
        # Every recent block must show half of it, or one large task could pass for a drift.
        self.score = math.copysign(max(0.0, min(abs(shift), 2 * least)), shift) / max(self._floor(), Z * error)

    def _floor(self) -> float:
        """Until two days have been seen, a shift could be as much of a daily rhythm as fits in the time."""
        days = (self.past[-1][0] - self.past[0][0]) / DAY
        return max(MIN_SHIFT, DAILY_SWING * math.sin(math.pi * min(days, 0.5))) if days < 2 else MIN_SHIFT


def _trimmed_mean(ordered: list[float]) -> tuple[float, float]:
    """The 10% trimmed mean, and its variance as Tukey and McLaughlin estimate it."""
    count, cut = len(ordered), len(ordered) // 10
    kept = ordered[cut : count - cut]
    winsorized = kept + [kept[0], kept[-1]] * cut
    centre = sum(winsorized) / count
    squares = sum([(value - centre) ** 2 for value in winsorized])
    return sum(kept) / len(kept), squares / (len(kept) * (len(kept) - 1))
