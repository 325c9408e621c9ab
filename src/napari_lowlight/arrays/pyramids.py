"""Lists of arrays that show one image at ever lower resolution."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ..errors import LowlightError
from .axes import Layout, as_image
from .boxes import Box

_WINDOW, _CELLS = 256, 8  # levels are compared in their middles, by the means of a few cells
_SIGNIFICANT = 3  # times the noise of a cell's mean
_ALIKE = 0.5  # correlation
_BRIGHTER = 4.5  # binning 2 x 2 by sum makes a level four times as bright


class Pyramid(list[Any]):
    """Levels that are known to belong together."""


def is_pyramid(image: Any) -> bool:
    """Whether this is declared a pyramid, by us or by napari. `as_pyramid` looks at other lists."""
    return isinstance(image, Pyramid) or (isinstance(image, Sequence) and hasattr(image, "shapes"))


def as_pyramid(image: Any, axes: str | None = None) -> Pyramid | None:
    """The levels, if this is a list of ever smaller arrays. It raises if they show different things."""
    if is_pyramid(image):
        return Pyramid(image)
    if not isinstance(image, Sequence) or len(image) < 2 or not all(hasattr(level, "shape") for level in image):
        return None
    shapes = [tuple(level.shape) for level in image]
    if not all(len(a) == len(b) and a != b and np.greater_equal(a, b).all() for a, b in pairwise(shapes)):
        return None
    levels = Pyramid(map(as_image, image))
    letters = Layout.of(levels[0], axes).axes
    if not all(_show_the_same(fine, coarse, letters) for fine, coarse in pairwise(levels)):
        raise LowlightError("The list holds different images, not the levels of one; pass them one at a time.")
    return levels


def finest(image: Any, axes: str | None = None) -> Any:
    """The full-resolution level of a pyramid, or the image itself."""
    return (as_pyramid(image, axes) or [image])[0]


def _show_the_same(fine: Any, coarse: Any, axes: str) -> bool:
    large, small = Layout.of(fine, axes), Layout.of(coarse, axes)
    if (large.samples, large.length("C")) != (small.samples, small.length("C")):
        return False
    if min(small.size) < 2 * _CELLS:
        return True
    middle = tuple(n // 2 for n in small.stack_shape)
    above = tuple(at * n // m for at, n, m in zip(middle, large.stack_shape, small.stack_shape, strict=True))
    shares = [min(1, _WINDOW / n) for n in small.size]
    (a, noise_a), (b, noise_b) = _cells(fine, large, above, shares), _cells(coarse, small, middle, shares)
    dimmer, brighter = sorted(float(np.abs(cells).mean()) for cells in (a, b))
    if brighter > _BRIGHTER * (dimmer + _SIGNIFICANT * max(noise_a, noise_b)):
        return False
    if max(a.std(), b.std()) <= _SIGNIFICANT * max(noise_a, noise_b):  # too flat or too noisy to tell
        return True
    return bool(np.mean((a - a.mean()) * (b - b.mean())) >= _ALIKE * a.std() * b.std() > 0)


def _cells(image: Any, layout: Layout, index: tuple[int, ...], shares: list[float]) -> tuple[np.ndarray, float]:
    """The means of the cells of a window, and how much noise alone moves them."""
    rows, columns = (
        slice(round(n * (1 - s) / 2), round(n * (1 + s) / 2)) for n, s in zip(layout.size, shares, strict=True)
    )
    box: Box = rows, columns
    window = np.nan_to_num(np.asarray(layout.read(image, index, box))[..., 0].astype(np.float32), posinf=0, neginf=0)
    cells = [cell.mean() for band in np.array_split(window, _CELLS) for cell in np.array_split(band, _CELLS, 1)]
    return np.array(cells), float(np.diff(window).std() * _CELLS / np.sqrt(2 * window.size))
