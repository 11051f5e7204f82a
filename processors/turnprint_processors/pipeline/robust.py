"""The robust statistics that the detectors share. Each takes values that are already sorted."""

from collections.abc import Sequence
from operator import sub

import msgspec


def quantile(ordered: Sequence[float], share: float) -> float:
    place = share * (len(ordered) - 1)
    low = int(place)
    return ordered[low] + (place - low) * (ordered[min(low + 1, len(ordered) - 1)] - ordered[low])


def peak_width(ordered: Sequence[float]) -> float:
    """The standard deviation of the main peak, from the shortest interval that holds 40% of the values.

    Unlike the MAD it ignores the distance between two peaks.
    """
    span = max(1, round(0.4 * len(ordered)))
    return float(min(map(sub, ordered[span:], ordered)))


class Window(msgspec.Struct, array_like=True):
    """The latest values, with a summary that is refreshed now and then, so that adding one costs little."""

    values: list[float] = []
    count: int = 0
    median: float = 0.0
    low: float = 0.0  # the second lowest
    high: float = 0.0  # the second highest
    width: float = 0.0

    def add(self, value: float) -> None:
        self.values.append(value)
        self.count += 1
        if self.count % (32 if self.count > 128 else 4) == 0:
            del self.values[:-256]
            ordered = sorted(self.values)
            self.median, self.low, self.high = quantile(ordered, 0.5), ordered[1], ordered[-2]
            self.width = peak_width(ordered)
