"""What is read from an image before any tile: its axes, its model, its levels and looks at its planes."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..arrays.axes import Box, Index, Layout, grid
from ..arrays.levels import Levels, measured_levels, photo_levels, surveyed_planes
from ..models.store import Model, load_model
from .look import PART, Look, finish, sum_part
from .settings import Settings


def auto_model(image: Any, layout: Layout) -> str:
    """A tone curve would falsify measured intensities, so only pictures get `photo`."""
    if layout.colours == 3:
        return "photo"
    if layout.count == 1:
        unit_floats = image.dtype.kind == "f" and photo_levels(image, layout).white == 1
        if unit_floats or image.dtype.itemsize == 1:
            return "photo"
    return "fluorescence"


def look_at(read: Callable[[Box], np.ndarray], layout: Layout, levels: Levels, linear: bool) -> Look:
    """Look at a batch of planes, of which `read` gives any part as (N, Y, X, S)."""
    boxes = grid(layout.size, PART)
    return finish((sum_part(read(b)[..., : layout.colours], b, layout.size, levels, linear) for b in boxes), linear)


class Survey:
    """Depends on the model, axes and range alone, so a preview keeps it while the sliders move."""

    def __init__(self, image: Any, settings: Settings) -> None:
        self.image, self.layout = image, Layout.of(image, settings.axes)
        name = auto_model(image, self.layout) if settings.model == "auto" else settings.model
        self.model: Model = load_model(name)
        self._in_range = settings.in_range
        self._looks: dict[Index, Look] = {}

    @cached_property
    def levels(self) -> list[Levels]:
        """Black and white for each channel."""
        return find_levels(self.image, self.layout, self.model.linear, self._in_range)

    def look(self, index: Index) -> Look:
        if index not in self._looks:
            if len(self._looks) > 256:
                self._looks.clear()
            levels = self.levels[self.layout.channel(index)]
            self._looks[index] = look_at(
                lambda box: self.layout.read(self.image, index, box)[None],
                self.layout,
                levels,
                self.model.linear,
            )
        return self._looks[index]

    def sample(self) -> Look:
        """Looks at the planes that stand for the stack."""
        channels = range(self.layout.length("C"))
        looks = [self.look(index) for channel in channels for index in surveyed_planes(self.layout, channel)]
        return Look(*(torch.cat(facts) for facts in zip(*looks, strict=True)))


def find_levels(image: Any, layout: Layout, linear: bool, in_range: tuple[float, float] | None) -> list[Levels]:
    channels = layout.length("C")
    if in_range is not None:
        return [Levels(*in_range)] * channels
    if linear:
        return [measured_levels(image, layout, channel) for channel in range(channels)]
    return [photo_levels(image, layout)] * channels
