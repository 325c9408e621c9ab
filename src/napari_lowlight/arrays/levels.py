"""Black and white: from an image's own units to [0, 1], and back."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..errors import LowlightError
from .axes import EVERYTHING, Box, Index, Layout

SURVEYED_PLANES = 16
SURVEYED_PIXELS = 2**25
_WINDOW = 1024
# Resampling overshoots white a little, and a few hot pixels say nothing about the range.
_OVERSHOOT, _STRAY_SHARE = 1.5, 1e-3


class Levels(NamedTuple):
    black: float
    white: float

    @classmethod
    def given(cls, in_range: Any) -> "Levels":
        try:
            black, white = (float(value) for value in in_range)
        except (TypeError, ValueError):
            black = white = np.nan
        if not (np.isfinite([black, white]).all() and black < white):
            raise LowlightError(f"in_range must be (black, white) with black below white, not {in_range!r}.")
        return cls(black, white)

    @property
    def span(self) -> float:
        return self.white - self.black

    def normalize(self, pixels: np.ndarray) -> np.ndarray:
        """A new float32 array in which black is 0 and white is 1."""
        with np.errstate(over="ignore"):
            unit = (pixels - np.float64(self.black) if self._far_from_zero else pixels).astype(np.float32, order="C")
        if self.black and not self._far_from_zero:
            unit -= self.black
        unit *= 1 / self.span
        return unit

    @property
    def _far_from_zero(self) -> bool:
        """Whether float32 would lose the signal in the offset."""
        return abs(self.black) > 100 * self.span


def surveyed_planes(layout: Layout, channel: int) -> list[Index]:
    """The planes that stand for a channel. They depend on the shape alone, so lazy equals eager."""
    height, width = layout.size
    affordable = SURVEYED_PIXELS // (height * width * layout.length("C"))
    return layout.spread(min(SURVEYED_PLANES, max(3, affordable)), channel)


def surveyed_parts(image: Any, layout: Layout, channel: int) -> Iterable[np.ndarray]:
    """The colours of the surveyed planes; of very large planes, sixteen windows each."""
    boxes: list[Box] = [EVERYTHING]
    if layout.size[0] * layout.size[1] > SURVEYED_PIXELS:
        rows, columns = (np.unique(np.linspace(0, max(n - _WINDOW, 0), 4).astype(int)) for n in layout.size)
        boxes = [(slice(y, y + _WINDOW), slice(x, x + _WINDOW)) for y in rows for x in columns]
    for index in surveyed_planes(layout, channel):
        for box in boxes:
            yield layout.read(image, index, box)[..., : layout.colours]


def photo_levels(image: Any, layout: Layout) -> Levels:
    """The nominal range of a photo. A dark photo does not fill it, so it is never stretched to fit."""
    if image.dtype.kind == "u" and image.dtype.itemsize <= 2:
        return Levels(0, np.iinfo(image.dtype).max)
    top = 0.0
    for channel in range(layout.length("C")):
        for part in surveyed_parts(image, layout, channel):
            step = max(1, int((part.size / 2**18) ** 0.5))
            values = part[::step, ::step]
            values = values[np.isfinite(values)]
            if values.size:
                rank = values.size - 1 - max(int(values.size * _STRAY_SHARE), values.size > 16)
                top = max(top, float(np.partition(values, rank)[rank]))
    nominal = (1, 255, 65535) if image.dtype.kind == "f" else (255, 65535)
    return Levels(0, next((white for white in nominal if top <= white * (_OVERSHOOT if white == 1 else 1.1)), top))


def measured_levels(image: Any, layout: Layout, channel: int) -> Levels:
    """The range that a channel really uses, without its hot and dead pixels."""
    ranges = [found for part in surveyed_parts(image, layout, channel) if (found := _used_range(part))]
    black = min((low for low, _ in ranges), default=0.0)
    white = max((high for _, high in ranges), default=0.0)
    return Levels(black, white if white > black else black + max(1.0, abs(black)))


def _used_range(part: np.ndarray) -> tuple[float, float] | None:
    if part.dtype.kind == "f":
        finite = np.isfinite(part)
        if not finite.any():
            return None
        if not finite.all():
            part = np.where(finite, part, np.median(part[finite]))
    darkest, brightest = float(part.min()), float(part.max())
    if darkest == brightest:  # an empty plane does not show the camera's offset
        return None
    if min(part.shape[:2]) < 2:
        return darkest, brightest
    # A value counts if a diagonal neighbour shares it, which rules out bad rows and columns too.
    low = float(np.maximum(part[1:, 1:], part[:-1, :-1]).min())
    high = float(np.minimum(part[1:, 1:], part[:-1, :-1]).max())
    if high <= low:
        return darkest, brightest
    floor, ceiling = low - (high - low) / 2, high + (high - low) * 1.5
    return (
        darkest if darkest >= floor else float(part[part >= floor].min()),
        brightest if brightest <= ceiling else float(part[part <= ceiling].max()),
    )
