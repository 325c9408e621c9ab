"""The preview layer: the rendered field of view, placed on its source and cut by the wipe."""

from typing import Any

import numpy as np

from ..arrays.axes import Index, Layout
from .layers import TemporaryLayer, part_placement, placement, style_of


class PreviewLayer(TemporaryLayer):
    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer, "preview")
        self._latest: Any = None

    def update(self, source: Any, layout: Layout, index: Index, level: int, rendering: Any, limits: Any) -> None:
        self._latest = source, layout, index, level, rendering, limits

    def draw(self, wipe: float) -> None:
        """Show the part to the right of `wipe`, so that the source shows to its left."""
        if self._latest is None:
            return
        source, layout, index, level, rendering, limits = self._latest
        hidden = min(int(wipe * rendering.pixels.shape[1]), rendering.pixels.shape[1] - 1)
        pixels = rendering.pixels[:, hidden:]
        starts = iter(index)
        corner = {"Y": rendering.origin[0], "X": rendering.origin[1] + hidden * rendering.step, "S": 0}
        letters = layout.axes[: source.ndim]
        origin = np.array([corner[letter] if letter in corner else next(starts) for letter in letters])
        steps = np.array([rendering.step if letter in "YX" else 1 for letter in letters])
        factors = source.downsample_factors[level]
        centre = origin * factors + (steps * factors - 1) / 2 * np.isin(list(letters), ["Y", "X"])
        data = layout.from_planes(pixels.reshape(*(1,) * len(index), *pixels.shape))
        where = part_placement(source, centre, steps * factors)
        self.show(data, placement(source) | style_of(source, limits), **where)
        if self.layer.metadata.setdefault("limits", limits) != limits:
            self.layer.metadata["limits"] = self.layer.contrast_limits = limits

    def remove(self) -> None:
        self._latest = None
        super().remove()
