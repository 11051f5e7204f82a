"""Whether a series of logarithms has moved away from its past, for the detectors of drift."""

import math
from typing import NamedTuple

import msgspec

from turnprint_processors.pipeline.robust import quantile

BLOCK = 20
# The slices of a sorted block whose means are followed. With two peaks the first wavers, but another is steady.
BANDS = ((2, 18), (1, 7), (13, 19))
RECENT_BLOCKS = 3
MIN_PAST_BLOCKS = 4
MAX_PAST_BLOCKS = 96
DAY = 86_400
MEMORY_SECONDS = 14 * DAY
Z = 5.0
MIN_SHIFT = math.log(1.5)
DAILY_SWING = math.log(2.2)


class Block(msgspec.Struct, array_like=True, frozen=True, gc=False):
    time: float
    levels: tuple[float, ...]  # of each band
    variances: tuple[float, ...]


class Comparison(NamedTuple):
    usual: float
    level: float
    error: float
    shift: float


class Shift(msgspec.Struct, array_like=True):
    """Compares the trimmed means of the latest blocks with those from before the series last left its middle.

    Those are never fewer than the older half, so a new level that lasts becomes the usual one. Their spread counts
    as noise, which excuses a daily rhythm once it has been seen.
    """

    values: list[float] = []
    recent: list[Block] = []
    past: list[Block] = []
    blocks: int = 0
    stride: int = 1  # the past keeps one block in this many
    usual: float = 0.0
    level: float = 0.0
    score: float = 0.0  # the shift as a multiple of the least that counts, with its sign

    @property
    def latest(self) -> float:
        """The shift of the latest block alone, which is early and untested."""
        return self.recent[-1].levels[0] - self.usual if self.blocks >= MIN_PAST_BLOCKS + RECENT_BLOCKS else 0.0

    def add(self, value: float, time: float) -> bool:
        """True when the score is new."""
        self.values.append(value)
        if len(self.values) < BLOCK:
            return False
        ordered, self.values = sorted(self.values), []
        levels, variances = zip(*[_trimmed_mean(ordered, *band) for band in BANDS], strict=True)
        self._remember(Block(time, levels, variances))
        if self.blocks < MIN_PAST_BLOCKS + RECENT_BLOCKS:
            return False
        best, floor = self._compare(0), self._floor()
        if Z * best.error > 2 * MIN_SHIFT:
            steadier = (it for it in map(self._compare, (1, 2)) if it.error < best.error / 2)
            best = max([best, *steadier], key=lambda it: abs(it.shift) / max(floor, Z * it.error))
        self.usual, self.level, self.score = best.usual, best.level, best.shift / max(floor, Z * best.error)
        return True

    def _remember(self, block: Block) -> None:
        self.recent = [*self.recent[1 - RECENT_BLOCKS :], block]
        if self.blocks % self.stride == 0:
            self.past.append(block)
        self.blocks += 1
        if len(self.past) > MAX_PAST_BLOCKS:
            if block.time - self.past[1].time > MEMORY_SECONDS or self.stride >= 2**14:
                del self.past[0]
            else:
                self.past, self.stride = self.past[::2], self.stride * 2

    def _compare(self, band: int) -> Comparison:
        recent = [block.levels[band] for block in self.recent]
        level = sum(recent) / RECENT_BLOCKS
        older = sorted(_before_excursion([block.levels[band] for block in self.past], level))
        within = math.sqrt(sum([block.variances[band] for block in self.past[: len(older)]]) / len(older))
        between = (quantile(older, 0.9) - quantile(older, 0.1)) / 2.56
        error = max(within, between) * math.sqrt(1 / RECENT_BLOCKS + 1 / len(older))
        usual = quantile(older, 0.5)
        sign = math.copysign(1, level - usual)
        # Every recent block must show half of it, or one large task could pass for a drift.
        least = min(sign * (each - usual) for each in recent)
        return Comparison(usual, level, error, sign * max(0.0, min(abs(level - usual), 2 * least)))

    def _floor(self) -> float:
        """Until two days have been seen, a shift could be as much of a daily rhythm as fits in the time."""
        days = (self.past[-1].time - self.past[0].time) / DAY
        return max(MIN_SHIFT, DAILY_SWING * math.sin(math.pi * min(days, 0.5))) if days < 2 else MIN_SHIFT


def _before_excursion(levels: list[float], latest: float) -> list[float]:
    half = max(MIN_PAST_BLOCKS, len(levels) // 2)
    middle = quantile(sorted(levels[:half]), 0.5)
    end = len(levels)
    while end > half and (levels[end - 1] > middle) == (latest > middle):
        end -= 1
    return levels[:end]


def _trimmed_mean(ordered: list[float], start: int, end: int) -> tuple[float, float]:
    """With its variance, as Tukey and McLaughlin estimate it."""
    kept = ordered[start:end]
    winsorized = kept + kept[:1] * start + kept[-1:] * (len(ordered) - end)
    squares = math.dist(winsorized, [sum(winsorized) / len(ordered)] * len(ordered)) ** 2
    return sum(kept) / len(kept), squares / (len(kept) * (len(kept) - 1))
