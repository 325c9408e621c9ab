"""The restorer of `photo`, `rfr-cl`, `rfr-sd` and `udcl`."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...arrays.axes import Index, Layout
from ...arrays.boxes import Box, Size
from ...arrays.levels import SURVEYED_PLANES, Levels, beyond_range, photo_levels, refuse_beyond
from ...arrays.picture import in_dtype
from ...arrays.values import gaps_in
from ...nets.base import FLOOR, Region, SceneNetwork, mean_of
from ...nets.rfr import RFR
from ...nets.scene_retinex import SceneRetinex
from ...nets.udcl import PCFormer
from ...options import Options
from ..base import FLOAT, Backend, Output, Prepared, ReadPlanes, Restorer, Tile, Trained, retinex_layers, to_pixels
from ..flux import blurred
from ..plane_stats import to_unit
from ..scene_network import gaps_filled, run_network
from .constants import BRIGHTER_QUARTER, COLOURLESS, HARDLY_LIFTED, LIGHT_FLOOR, NEAR_WHITE
from .exposure import judge
from .meter import ramp
from .shadows import Exposure, Illumination, ToneCurve, dimmed_thumbnail
from .thumbnails import PhotoStats, black_to_white, photo_stats
from .timeline import Timeline, time_axis

_TINY = 1e-6


class Lighting(NamedTuple):
    """How some planes are to be lit."""

    stats: PhotoStats
    exposure: Exposure
    scene: Tensor  # the thumbnails that the network relights them by: their own, or the lasting scene of a stack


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
        result, *lights = self._relit(tile, decided, backend, layers)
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

    def _relit(self, tile: Tile, lighting: Lighting, backend: Backend, lights: bool) -> list[Tensor]:
        """The core of a tile with white at 1 and, for a decomposition, its light before and after."""
        stats, device, core, tone = lighting.stats, backend.device, (..., *tile.core), backend.network.tone
        exposure = Exposure(*(part.to(device) for part in lighting.exposure))
        lasting, own, gain = lighting.scene.to(device), stats.thumbnail.to(device), exposure.log_gain.exp()
        unit, gaps = to_unit(tile.pixels[..., : self.colours], self.levels)
        shown = visible = black_to_white(gaps_filled(unit.to(device), gaps, own, tile))
        region, memo = Region([tile.place], (unit.shape[2], unit.shape[3])), tile.memo
        is_uneven = bool((exposure.shadows * exposure.log_gain > 0).any())
        if is_uneven or lights:
            log_light = Illumination.of(own).log_light(visible, region)
            fall = exposure.fall(log_light)
        if is_uneven:
            # The lights are dimmed before the network, so that noise is removed at the level where it will be seen.
            shown, memo = tone(visible, fall), {}
            lasting, own = (dimmed_thumbnail(thumbnail, exposure, tone) for thumbnail in (lasting, own))
        with backend.precision():
            scene = backend.network.analyze(lasting, mean_of(tone(lasting, gain)), own)
        layers = run_network(backend, shown, scene, tile.place, memo, lights)
        restored, *light = (self._grey_kept(layer, stats.grey) for layer in layers)
        result = _held_to_curve(restored, visible, shown, exposure.log_gain, tone)[core].clamp(0, 1)
        result = _with_neutral_backdrop(result, exposure, tone)
        if stats.border.any():
            border = region.sample(stats.border.to(device))[core] > 0
            result.masked_fill_(border & (visible[core].amax(1, keepdim=True) == 0), 0)
        if not lights:
            return [result]
        if light:  # the network has an illumination of its own
            return [result, light[0][core] / fall[core], light[1][core].clamp(min=FLOOR)]
        before = (log_light[core].exp() - LIGHT_FLOOR).clamp(FLOOR, 1)
        return [result, before, tone(before, gain * fall[core]).clamp(min=_TINY)]

    def _grey_kept(self, image: Tensor, grey: Tensor) -> Tensor:
        if self.colours == 1:
            return image.mean(1, keepdim=True)
        if not grey.any():
            return image
        return torch.where(grey.view(-1, 1, 1, 1).to(image.device), image.mean(1, keepdim=True), image)

    def _in_units(self, unit: Tensor, black: float) -> np.ndarray:
        values = to_pixels(unit * self.levels.span)
        return values + black if black else values


def _held_to_curve(restored: Tensor, visible: Tensor, shown: Tensor, log_gain: Tensor, tone: ToneCurve) -> Tensor:
    """Keep a well-lit picture as bright as it was, and what is near white as far from white as it was."""
    unlifted, peak = 1 - ramp(log_gain.abs(), HARDLY_LIFTED), visible.amax(1, keepdim=True)
    if not unlifted.any() and peak.max() <= NEAR_WHITE[0]:
        return restored
    curve = tone(shown, log_gain.exp())
    if unlifted.any():
        restored = restored + unlifted * blurred(curve - restored)
    return torch.lerp(restored, curve, ramp(peak, NEAR_WHITE))


def _with_neutral_backdrop(result: Tensor, exposure: Exposure, tone: ToneCurve) -> Tensor:
    """The colour of what is black is that of the sensor's noise."""
    if not exposure.black.any():
        return result
    black = tone(exposure.black, exposure.log_gain.exp()).clamp(min=_TINY)
    return torch.lerp(result.mean(1, keepdim=True), result, ramp(result.amax(1, keepdim=True) / black, COLOURLESS))
