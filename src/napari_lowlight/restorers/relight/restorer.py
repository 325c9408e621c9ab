"""The restorer of `photo`, `rfr-cl`, `rfr-sd` and `udcl`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...arrays.axes import Index, Layout
from ...arrays.boxes import Box, Size
from ...arrays.levels import Levels, beyond_range, photo_levels, refuse_beyond, surveyed_planes
from ...arrays.values import gaps_in
from ...nets.base import Region, lift_to
from ...nets.rfr import RFR
from ...nets.scene_retinex import SceneRetinex
from ...nets.udcl import PCFormer
from ...options import Options
from ..base import FLOAT, Backend, Output, ReadPlanes, Restorer, Tile, Trained, retinex_layers, to_pixels
from ..plane_stats import PlaneStats, to_unit
from ..scene_network import gaps_filled, run_network
from .exposure import PhotoStats, black_to_white, exposure_at_gain, own_exposure, photo_stats, shared_gain
from .highlights import roll_off

_TINY = 1e-6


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
        self._sample = self._sampled(image, layout) if options.shared_gain and layout.count > 1 else None
        super().__init__(model, image, layout, options)

    def _sampled(self, image: Any, layout: Layout) -> PlaneStats:
        """The planes that stand for the stack."""

        def stats_of(index: Index) -> PlaneStats:
            def read(box: Box) -> np.ndarray:
                return layout.read(image, index, box)[None, ..., : layout.colours]

            return photo_stats(read, layout.size, self.levels).stats

        indices = [index for channel in range(layout.length("C")) for index in surveyed_planes(layout, channel)]
        return PlaneStats(*(torch.cat(facts) for facts in zip(*map(stats_of, indices), strict=True)))

    def _adopt(self, options: Options) -> None:
        super()._adopt(options)
        self._gain = None
        if self._sample is not None and options.exposure != "keep":
            self._gain = shared_gain(self._meter, self._sample, options.exposure)

    def outputs(self, layers: bool) -> list[Output]:
        if not layers:
            return [Output(self.layout.samples, self.dtype)]
        colour, light = Output(self.colours, FLOAT), Output(min(self.colours, self.model.network.light_channels), FLOAT)
        return [colour, light, light, colour]

    def display_limits(self, image: Any) -> Levels:
        return self.levels

    def prepare(self, read: ReadPlanes, size: Size, channel: int) -> PhotoStats:
        def colours(box: Box) -> np.ndarray:
            part = read(box)[..., : self.colours]
            if self._range_is_guessed:
                refuse_beyond(part, self.levels, self.model.name)
            return part

        return photo_stats(colours, size, self.levels)

    def restore(self, tile: Tile, prepared: PhotoStats, backend: Backend, layers: bool) -> list[np.ndarray]:
        result, *lights = self._relit(tile, prepared, backend, layers)
        pixels = tile.original[..., : self.colours]
        original, constant = np.asarray(pixels), prepared.stats.constant.numpy()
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
            return [_fitted(values, self.dtype)]
        before, after = lights[0], torch.lerp(lights[0], lights[1], self.options.strength)
        light, relit = (self._in_units(layer, max(self.levels.black, 0)) for layer in (before, after))
        relit[constant] = light[constant]
        return retinex_layers(values, original, light, relit)

    def _relit(self, tile: Tile, prepared: PhotoStats, backend: Backend, lights: bool) -> list[Tensor]:
        """The core of a tile with white at 1 and, for a decomposition, its light before and after."""
        stats, device, core = prepared.stats, backend.device, (..., *tile.core)
        if self._gain is None:
            exposure = own_exposure(self._meter, stats, self.options.exposure)
        else:
            exposure = exposure_at_gain(stats, self._gain)
        thumbnail, exposure = stats.thumbnail.to(device), exposure.to(device)
        with backend.precision():
            scene = backend.network.analyze(thumbnail, exposure)
        unit, gaps = to_unit(tile.pixels[..., : self.colours], self.levels)
        visible = black_to_white(gaps_filled(unit.to(device), gaps, thumbnail, tile))
        layers = run_network(backend, visible, scene, tile, lights)
        restored, *light = (self._grey_kept(layer[core], stats.grey) for layer in layers)
        result = roll_off(restored, visible[core], lift_to(thumbnail, exposure))
        if prepared.border.any():
            border = Region([tile.place], (unit.shape[2], unit.shape[3])).sample(prepared.border.to(device))[core] > 0
            result.masked_fill_(border & (visible[core].amax(1, keepdim=True) == 0), 0)
        if not lights:
            return [result]
        # The roll-off is a change of light, so it goes to the relit layer and not to the reflectance.
        held = (result.amax(1, keepdim=True) + 1e-3) / (restored.amax(1, keepdim=True).clamp(min=0) + 1e-3)
        return [result, light[0], light[1].clamp(min=_TINY) * held]

    def _grey_kept(self, image: Tensor, grey: Tensor) -> Tensor:
        if self.colours == 1:
            return image.mean(1, keepdim=True)
        if not grey.any():
            return image
        return torch.where(grey.view(-1, 1, 1, 1).to(image.device), image.mean(1, keepdim=True), image)

    def _in_units(self, unit: Tensor, black: float) -> np.ndarray:
        values = to_pixels(unit * self.levels.span)
        return values + black if black else values


def _fitted(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "f":
        return values
    limits = np.iinfo(dtype)
    highest = np.nextafter(values.dtype.type(limits.max + 1), 0)  # the limit itself may round upwards
    return np.clip(np.rint(values, out=values), limits.min, highest, out=values)
