"""Whether an image and its reference are in the same units, and the data range of each channel."""

import math
from functools import cached_property, reduce
from typing import Any

from ..arrays.axes import Layout
from ..arrays.values import EIGHT_TO_SIXTEEN_BITS, ValueStats, channel_stats, percentile_span
from ..errors import LowlightError

_DEPTHS = (8, 10, 12, 14, 16)
_UNIT_OVERSHOOT, _OVERSHOOT = 1.5, 1.1  # noise and resampling take floats a little past white
_ALIKE = 1.25  # means within this factor show the same brightness
_UNLIKE = 4  # and only beyond this one, clearly not
_FEW_COUNTS = 16  # floats below this are no 8-bit picture
_AFFINE_TAIL = 0.001


class Side:
    """An image or its reference. Its values are read when they are first needed."""

    def __init__(self, array: Any, layout: Layout) -> None:
        self.array, self.layout, self.dtype = array, layout, array.dtype

    @cached_property
    def channels(self) -> list[ValueStats]:
        return channel_stats(self.array, self.layout)

    @cached_property
    def stats(self) -> ValueStats:
        return reduce(ValueStats.merge, self.channels)

    @property
    def least_white(self) -> float:
        """The first of 1 (for floats), 255 and 65535 that covers the values."""
        if self.dtype.itemsize == 1:
            return 255
        if self.dtype.kind == "f" and self.stats.peak <= _UNIT_OVERSHOOT:
            return 1
        return 255 if self.stats.peak <= _with_slack(255, self.stats) else 65535

    def nominal_ranges(self) -> list[float]:
        """For each channel: 1 for floats in [0, 1], and otherwise the smallest usual bit depth that holds it."""
        if self.dtype.itemsize == 1:
            return [255.0] * self.layout.length("C")
        return [_nominal_range(stats, self.dtype.kind == "f") for stats in self.channels]

    def used_ranges(self) -> list[float]:
        """For each channel: from its 0.1 to its 99.9 percentile or, if it is too sparse for those, all of it."""
        spans = []
        for channel, stats in enumerate(self.channels):
            span = stats.count and percentile_span(self.array, self.layout, channel, stats.count, _AFFINE_TAIL)
            spans.append(span or max(stats.highest - stats.lowest, 0) or 1.0)
        return spans


def whites_of(image: Side, reference: Side, data_range: float | None) -> tuple[float, float] | None:
    """The white of each, if they are stored on different scales. It raises if that cannot be told."""
    if image.dtype.kind == reference.dtype.kind == "f":
        if data_range:
            return None
    elif image.dtype.name == reference.dtype.name:
        return None
    if not (image.stats.mean and reference.stats.mean):
        return None
    narrow, wide = sorted((image, reference), key=lambda side: (side.least_white, side.stats.mean))
    white = _white_of_wider(narrow, wide, data_range)
    if white is None:
        return None
    return (narrow.least_white, white) if narrow is image else (white, narrow.least_white)


def _white_of_wider(narrow: Side, wide: Side, data_range: float | None) -> float | None:
    """None means that `wide` is in the units of `narrow`."""
    own, peak, ratio = narrow.least_white, wide.stats.peak, wide.stats.mean / narrow.stats.mean
    given = data_range if data_range and data_range > own and peak <= data_range * _OVERSHOOT else None
    if _alike(ratio, 1):
        return None
    # Equal brightness on some usual scale is the best evidence.
    usual = [given, 65535 if peak > 255 else None]
    if wide.stats.widened:
        usual.append(own * EIGHT_TO_SIXTEEN_BITS)
    elif own == 1:
        usual.append(255 if peak <= 255 * _UNIT_OVERSHOOT else None)
        usual.append(_nominal_range(wide.stats, is_float=False))
    for white in filter(None, usual):
        if _alike(ratio, white / own):
            return white

    # One is darker than the other, so only the types and the ranges can tell.
    says_nothing_of_white = own != 1 and narrow.dtype.itemsize > 1
    if own == wide.least_white or says_nothing_of_white:
        return None
    if wide.dtype.kind == "f" and (peak < _FEW_COUNTS or (own == 255 and wide.stats.mean < 255)):
        return None
    if given:
        return given
    if wide.least_white == 255 and (ratio > _UNLIKE or data_range):
        return 255
    if peak >= 2**14 or wide.stats.widened:
        return 65535
    raise LowlightError(
        f"The scale is ambiguous: one image is {narrow.dtype.name} up to {narrow.stats.peak:g}, and the other "
        f"{wide.dtype.name} up to {peak:g}. Give the second one's white as data_range, or convert both to one dtype."
    )


def _alike(a: float, b: float) -> bool:
    return abs(math.log(a / b)) <= math.log(_ALIKE)


def _with_slack(white: float, stats: ValueStats) -> float:
    return white if stats.whole else white * _OVERSHOOT


def _nominal_range(stats: ValueStats, is_float: bool) -> float:
    if is_float and stats.peak <= _UNIT_OVERSHOOT:
        return 1.0 if stats.lowest > -0.5 else 2.0  # [-1, 1]
    span = max(stats.highest, 0) - min(stats.lowest, 0)
    return next((2.0**bits - 1 for bits in _DEPTHS if span <= _with_slack(2**bits - 1, stats)), span)
