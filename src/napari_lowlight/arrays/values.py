"""What all of an image's values are like. Nothing here is sampled, so lazy equals eager."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from .axes import Layout
from .boxes import grid, whole

EIGHT_TO_SIXTEEN_BITS = 257
_PART = (1024, 4096)


@dataclass(frozen=True)
class ValueStats:
    """Of the values that are not alpha, masked, NaN or infinite."""

    lowest: float = math.inf
    highest: float = -math.inf
    total: float = 0.0  # of the magnitudes
    count: int = 0
    whole: bool = True  # no value has a fraction
    widened: bool = True  # every value is an 8-bit one, stretched to 16 bits

    @classmethod
    def of(cls, values: np.ndarray) -> "ValueStats":
        lowest = float(values.min())
        whole = values.dtype.kind != "f" or bool((values == np.rint(values)).all())
        widened = whole and not (values % np.uint16(EIGHT_TO_SIXTEEN_BITS)).any()
        total = float((np.abs(values, dtype=np.float64) if lowest < 0 else values).sum(dtype=np.float64))
        return cls(lowest, float(values.max()), total, values.size, whole, widened)

    def merge(self, other: "ValueStats") -> "ValueStats":
        return ValueStats(
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
            self.total + other.total,
            self.count + other.count,
            self.whole and other.whole,
            self.widened and other.widened,
        )

    @property
    def peak(self) -> float:
        return max(-self.lowest, self.highest, 0)

    @property
    def mean(self) -> float:
        return self.total / max(self.count, 1)


def gaps_in(pixels: np.ndarray) -> np.ndarray | None:
    """Where pixels are masked, NaN or infinite, if anywhere."""
    gaps: Any = np.ma.getmask(pixels)
    if pixels.dtype.kind == "f":
        gaps = ~np.isfinite(np.asarray(pixels)) | gaps
    return gaps if gaps.any() else None


def valid_values(image: Any, layout: Layout, channel: int) -> Iterator[np.ndarray]:
    """One channel, in parts that are never empty."""
    for index in np.ndindex(layout.stack_shape):
        for box in grid(whole(layout.size), _PART) if layout.channel(index) == channel else ():
            part = layout.read(image, index, box)[..., : layout.colours]
            gaps = gaps_in(part)
            values = np.asarray(part) if gaps is None else np.asarray(part)[~gaps]
            if values.size:
                yield values


def channel_stats(image: Any, layout: Layout) -> list[ValueStats]:
    return [
        reduce(ValueStats.merge, map(ValueStats.of, valid_values(image, layout, channel)), ValueStats())
        for channel in range(layout.length("C"))
    ]


def percentile_span(image: Any, layout: Layout, channel: int, count: int, share: float) -> float:
    """From the `share` quantile of a channel's `count` values to the opposite one. Only the tails are kept."""
    rank = share * (count - 1)
    kept = int(rank) + 2
    tails = np.empty(0)
    for values in valid_values(image, layout, channel):
        tails = np.concatenate([tails, values.ravel()])
        if len(tails) > 2 * kept:
            tails.partition([kept, -kept - 1])
            tails = np.concatenate([tails[:kept], tails[-kept:]])
    tails.sort()
    low, high = np.interp([rank, len(tails) - 1 - rank], np.arange(len(tails)), tails)
    return float(high - low)
