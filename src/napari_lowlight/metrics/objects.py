"""The integrated intensity of labelled objects or of points, before and after denoising."""

from collections import defaultdict
from numbers import Real
from typing import Any

import numpy as np

from ..arrays.axes import Index, Layout, read_part
from ..arrays.boxes import Box, extent
from ..arrays.containers import unwrap
from ..arrays.pyramids import finest
from ..errors import LowlightError
from .noise import in_blocks, pixel_variance
from .residual import PlanePair
from .scores import plane_name

RADIUS = 4.0
LARGEST_RADIUS = 64
Members = tuple[np.ndarray, np.ndarray]  # for each pixel of an object: the object's number, and its flat position
_LEAST_BACKGROUND = 0.25  # of a block that counts as background


class Objects:
    """Adds up each object, tile by tile. One that spans several Z planes is one object; in time, it is one a frame."""

    def __init__(self, labels: Any, layout: Layout, radius: float = RADIUS) -> None:
        self._layout, self._radius = layout, radius
        labels = finest(labels)
        labels = labels if hasattr(labels, "shape") else np.asarray(labels)
        shape = tuple(labels.shape)
        self._labels = self._points = None
        if (axes := self._axes_of(len(shape), shape)) is not None:
            self._labels = labels if labels.dtype == bool else unwrap(labels, axes)[0]
        elif len(shape) == 2 and (axes := self._axes_of(shape[1])) is not None:
            if not (isinstance(radius, Real) and 0 < radius <= LARGEST_RADIUS):
                raise LowlightError(f"The radius must be above 0 and at most {LARGEST_RADIUS} pixels, not {radius!r}.")
            self._points = np.rint(np.asarray(labels, float))
        else:
            raise LowlightError(
                f"The labels have shape {shape}, which is neither that of the image, {layout.shape}, or of its planes, "
                "nor that of a list of points."
            )
        self._axes = axes
        self._sums: dict[tuple[tuple[str, int], ...], list[np.ndarray]] = defaultdict(list)

    def _axes_of(self, count: int, shape: tuple[int, ...] | None = None) -> str | None:
        """The image's last axes, as napari lines layers up. Objects may also hold for all channels."""
        lengths = list(zip(self._layout.axes, self._layout.shape, strict=True))
        for left_out in ("S", "SC"):
            last = [(letter, n) for letter, n in lengths if letter not in left_out][-count:]
            axes = "".join(letter for letter, _ in last)
            if len(last) == count and {"Y", "X"} <= set(axes) and shape in (None, tuple(n for _, n in last)):
                return axes
        return None

    def add(self, pair: PlanePair, index: Index, sample: int | None, box: Box) -> None:
        place = list(zip(self._layout.stack_axes, index, strict=True))
        numbers, positions = self._labelled(place, box) if self._points is None else self._around_points(place, box)
        outside = ~pair.gaps
        outside.flat[positions] = False
        counted = ~pair.gaps.flat[positions]
        numbers, positions = numbers[counted], positions[counted]
        if not len(numbers):
            return
        names, members = np.unique(numbers, return_inverse=True)
        area = np.bincount(members)
        planes = pair.raw, pair.result, pixel_variance(pair.raw, pair.gaps)
        sums = [np.bincount(members, plane.ravel()[positions]) for plane in planes]
        key = (*(at for at in place if at[0] != "Z"), *([] if sample is None else [("S", sample)]))
        self._sums[key].append(np.rec.fromarrays([names, area, area * _background(pair.raw, outside), *sums]))

    def rows(self) -> list[dict[str, Any]]:
        rows = []
        for key, parts in self._sums.items():
            plane = {"plane": plane_name(key)} if key else {}
            records = np.concatenate(parts)
            numbers, *quantities = (records[name] for name in records.dtype.names or ())
            names, members = np.unique(numbers, return_inverse=True)
            area, background, before, after, variance = (np.bincount(members, values) for values in quantities)
            with np.errstate(divide="ignore", invalid="ignore"):
                columns = {
                    "object": names,
                    "pixels": area.astype(int),
                    "background": background,
                    "before": before,
                    "after": after,
                    "change": (after - before) / np.abs(before - background),
                    "deviations": (after - before) / np.sqrt(variance),
                }
            lists = (column.tolist() for column in columns.values())
            rows += [plane | dict(zip(columns, values, strict=True)) for values in zip(*lists, strict=True)]
        return rows

    def _position(self, place: list[tuple[str, int]]) -> list[int]:
        """A plane's position along those of its axes that the objects have too."""
        shared = [at for letter, at in place if letter in self._axes]
        return shared[len(shared) - (len(self._axes) - 2) :]

    def _labelled(self, place: list[tuple[str, int]], box: Box) -> Members:
        assert self._labels is not None
        key = Layout(self._axes, tuple(self._labels.shape)).key(self._position(place), box)
        plane = np.ma.filled(read_part(self._labels, key), 0)
        plane = plane if self._axes.index("Y") < self._axes.index("X") else plane.T
        positions = np.flatnonzero(plane)
        numbers = plane.ravel()[positions]
        if numbers.dtype.kind == "f" and (numbers != np.rint(numbers)).any():
            raise LowlightError("The labels must be whole numbers: one for each object, and 0 for the background.")
        return numbers.astype(np.int64), positions

    def _around_points(self, place: list[tuple[str, int]], box: Box) -> Members:
        """A disc in each point's own plane. Discs may overlap."""
        assert self._points is not None
        along = [at for at, letter in enumerate(self._axes) if letter not in "YX"]
        centres = self._points[:, [self._axes.index("Y"), self._axes.index("X")]] - [box[0].start, box[1].start]
        size, reach = extent(box), int(self._radius)
        near = ((centres >= -reach) & (centres < np.add(size, reach))).all(1)
        numbers = np.flatnonzero(near & (self._points[:, along] == self._position(place)).all(1))
        disc = np.argwhere(np.hypot(*np.mgrid[-reach : reach + 1, -reach : reach + 1]) <= self._radius) - reach
        pixels = centres[numbers, None].astype(int) + disc
        inside = ((pixels >= 0) & (pixels < size)).all(-1)
        return np.broadcast_to(numbers[:, None], inside.shape)[inside], np.ravel_multi_index(pixels[inside].T, size)


def _background(raw: np.ndarray, outside: np.ndarray) -> float:
    """The typical level away from the objects. A median of single pixels would jump between whole counts."""
    share = in_blocks(outside).mean((2, 3))
    free = share >= _LEAST_BACKGROUND
    if not free.any():
        return float(raw[outside].mean() if outside.any() else np.nan)
    return float(np.median(in_blocks(raw * outside).mean((2, 3))[free] / share[free]))
