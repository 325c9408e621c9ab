"""The restorer of `photo`, `rfr-cl`, `rfr-sd` and `udcl`."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...arrays.axes import Index, Layout
from ...arrays.boxes import Box, Size
from ...arrays.levels import SURVEYED_PLANES, Levels, beyond_range, photo_levels, refuse_beyond
from ...arrays.picture import in_dtype
from ...arrays.values import gaps_in
from ...nets.base import SceneNetwork
from ...nets.rfr import RFR
from ...nets.scene_retinex import SceneRetinex
from ...nets.udcl import PCFormer
from ...options import Options
from ..base import FLOAT, Backend, Output, Prepared, ReadPlanes, Restorer, Tile, Trained, retinex_layers, to_pixels
from ..plane_stats import to_unit
from .constants import BRIGHTER_QUARTER
from .exposure import judge
from .lighting import Lighting, relit_tile
from .thumbnails import PhotoStats, photo_stats
from .timeline import Timeline, time_axis


class Relighter(Restorer):
    """Everything global is decided from thumbnails, so any tile can be relit alone."""

    kind = "relight"
    networks = (SceneRetinex, RFR, PCFormer)
    keeps_intensities = False

    def __init__(self, model: Trained, image: Any, layout: Layout, options: Options) -> None:
        assert model.meter is not None
        self._meter = model.meter
        self.levels = Levels(*options.in_range) if options.in_range else photo_levels(image, layout)
        # A range that is given, or is that of the dtype, holds by definition.
        self._range_is_guessed = not options.in_range and image.dtype.char not in "BH"
        super().__init__(model, image, layout, options)
        self._through = self._brighter_plane(image) if options.shared_gain and layout.count > 1 else None

    def _brighter_plane(self, image: Any) -> Index:
        """The channel, depth and position whose light sets the gain of all."""
        layout, axis = self.layout, time_axis(self.layout)
        middle, others = layout.stack_shape[axis] // 2, [*layout.stack_shape[:axis], *layout.stack_shape[axis + 1 :]]
        spread = Layout(f"{'P' * len(others)}YX", (*others, 1, 1)).spread(SURVEYED_PLANES)
        planes = [(*index[:axis], middle, *index[axis:]) for index in spread]
        if len(planes) > 1:
            planes.sort(
                key=lambda index: float(self.prepare(layout.reader(image, index), layout.size, 0).picture.mean())
            )
        return planes[math.ceil(BRIGHTER_QUARTER * (len(planes) - 1))]

    def looks_at(self, layout: Layout, index: Index) -> list[Index]:
        return [] if self._through is None else Timeline(layout, self._through).samples_for(index)

    def outputs(self, layers: bool) -> list[Output]:
        if not layers:
            return [Output(self.layout.samples, self.dtype)]
        colour, light = Output(self.colours, FLOAT), Output(min(self.colours, self.model.network.light_channels), FLOAT)
        return [colour, light, light, colour]

    def display_limits(self, image: Any) -> Levels:
        return self.levels

    def prepare(self, read: ReadPlanes, size: Size, channel: int) -> PhotoStats:
        def checked(box: Box) -> np.ndarray:
            part = read(box)
            if self._range_is_guessed:
                refuse_beyond(part[..., : self.colours], self.levels, self.model.name)
            return part

        return photo_stats(checked, size, self.levels)

    def decide(self, prepared: Prepared) -> Lighting:
        assert isinstance(self.model.network, SceneNetwork)
        stats = prepared.own
        exposure_of = partial(judge, meter=self._meter, tone=self.model.network.tone, options=self.options)
        if self._through is None or self.options.exposure == "keep":
            return Lighting(stats, exposure_of(stats.picture), stats.thumbnail)
        timeline = Timeline(prepared.layout, self._through)
        return Lighting(stats, *timeline.follow(prepared.indices, stats, prepared.others, exposure_of))

    def restore(self, tile: Tile, decided: Lighting, backend: Backend, layers: bool) -> list[np.ndarray]:
        unit, gaps = to_unit(tile.pixels[..., : self.colours], self.levels)
        result, *lights = relit_tile(unit, gaps, tile.place, tile.core, tile.memo, decided, backend, layers)
        pixels = tile.original[..., : self.colours]
        original, constant = np.asarray(pixels), decided.stats.constant.numpy()
        values = self._in_units(result, self.levels.black)
        untouched = gaps_in(pixels)
        if self._range_is_guessed:
            beyond = beyond_range(np.asarray(tile.pixels[..., : self.colours]), self.levels)[(slice(None), *tile.core)]
            if beyond.any():
                untouched = beyond if untouched is None else untouched | beyond
        if constant.any():
            untouched = constant.reshape(-1, 1, 1, 1) | (False if untouched is None else untouched)
        values = self._blended(values, original, untouched)
        if not layers:
            return [in_dtype(values, self.dtype)]
        before, after = lights[0], torch.lerp(lights[0], lights[1], self.options.strength)
        light, relit = (self._in_units(layer, max(self.levels.black, 0)) for layer in (before, after))
        relit[constant] = light[constant]
        return retinex_layers(values, original, light, relit)

    def _in_units(self, unit: Tensor, black: float) -> np.ndarray:
        values = to_pixels(unit * self.levels.span)
        return values + black if black else values
