"""Well-lit photos, underexposed. Images are (N, 3, Y, X) in [0, 1]."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...nets import tone
from ...nets.base import mean_of
from .draws import Draws, blurred
from .jpeg import compressed, in_8_bits, luma

_NEARLY_WHITE = 0.92  # what is brighter than this in a photo may have been a lamp


class Darkness(NamedTuple):
    """What kind of dark photos to make."""

    darkest: float = 0.012  # the lowest mean
    bias: float = 1.0  # above 1, more of them are very dark
    cast_share: float = 0.25  # whose black has a colour
    well_lit_share: float = 0.1  # that stay as they are, so that a model learns to leave those alone


class _Camera(NamedTuple):
    """A tone curve for each sample."""

    contrast: Tensor
    shoulder: Tensor

    @classmethod
    def drawn(cls, draws: Draws) -> "_Camera":
        """Real cameras lie along contrast + shoulder = 1.85."""
        contrast = draws.uniform(1.1, 1.7)
        return cls(contrast, (draws.uniform(1.65, 2.05) - contrast).clamp(0, 0.9))

    def light_of(self, photos: Tensor) -> Tensor:
        return tone.light_of(photos, *self)

    def develop(self, light: Tensor) -> Tensor:
        return tone.develop(light, *self)


def darkened(photos: Tensor, darkness: Darkness, draws: Draws) -> tuple[Tensor, Tensor]:
    """Dark and well-lit versions, through a camera's curve, with lamps, black skies, noise, 8 bits and JPEG."""
    draws = draws.of(len(photos))
    camera, grey = _Camera.drawn(draws), draws.chance(0.08)
    photos = _rarer_scenes(torch.where(grey, luma(photos), photos), draws)
    light = _ungraded(photos, camera, draws)
    normal = camera.develop(light)
    low = _underexposed(light, mean_of(normal), camera, grey, darkness, draws)
    low = torch.where(draws.chance(0.42), compressed(low, draws), low)

    # What people try first: a finished photo, multiplied by a small number.
    plain, noise = draws.chance(0.09), draws.normal(*photos.shape[1:]) * draws.log_uniform(0.001, 0.02)
    scaled = photos * draws.log_uniform(0.06, 0.7) + torch.where(grey, luma(noise), noise) * draws.chance(0.4)
    low, normal = torch.where(plain, scaled.clamp(0, 1), low), torch.where(plain, photos, normal)

    low = torch.where(draws.chance(0.9), in_8_bits(low), low)
    return torch.where(draws.chance(darkness.well_lit_share), normal, low), normal


def _rarer_scenes(photos: Tensor, draws: Draws) -> Tensor:
    """What collections of good photos lack: fog and walls, and night skies."""
    photos = torch.lerp(photos, photos.mean((2, 3), keepdim=True), draws.sometimes(0.04, 0.6, 1))
    grey = luma(photos)
    shapes = draws.field(draws.uniform(20, 60), *grey.shape[1:]) + 2 * (grey - mean_of(grey)) - draws.uniform(-0.7, 0.6)
    night = (shapes * draws.uniform(2, 30)).clamp(max=1).maximum(draws.uniform(0, 0.05))
    return torch.where(draws.chance(0.14), photos * night, photos)


def _ungraded(photos: Tensor, camera: _Camera, draws: Draws) -> Tensor:
    """The scene's light. Straight from a camera, photos are harsher than in collections, and exposed otherwise."""
    middle = camera.light_of(mean_of(photos)) + 1e-6
    light = (camera.light_of(photos) / middle) ** (1 + draws.sometimes(0.5, 0, 0.5)) * middle
    stops = draws.sometimes(0.5, -0.7, 1.3) - draws.sometimes(0.12, 0, 3.5)
    lamps = ((luma(photos) - _NEARLY_WHITE) / (1 - _NEARLY_WHITE)).clamp(0, 1) * draws.sometimes(0.45, 1, 5)
    return light * stops.exp2() * (1 + lamps.square())


def _underexposed(
    light: Tensor, lit_mean: Tensor, camera: _Camera, grey: Tensor, darkness: Darkness, draws: Draws
) -> Tensor:
    towards_lit = (1.12 * draws.uniform() ** darkness.bias).clamp(max=1)
    dark_mean = darkness.darkest * (lit_mean / darkness.darkest).clamp(min=1) ** towards_lit
    exposed = light * (camera.light_of(dark_mean) / (camera.light_of(lit_mean) + 1e-6)).clamp(max=1)

    photons_at_mean = draws.log_uniform(5, 2500) * (1 + 10 * dark_mean)
    photons = photons_at_mean / (camera.light_of(dark_mean.minimum(lit_mean)) + 1e-6)
    read_noise = draws.uniform(0, 2.5).square()
    deviation = (exposed.clamp(max=4) * photons + read_noise.square()).sqrt() / photons
    white_balance = 1 + draws.random(3, 1, 1) * 0.5 * ~grey
    low = camera.develop(exposed + _sensor_noise(light.shape[2:], grey, draws) * white_balance * deviation)

    crushed = draws.sometimes(0.4, 0, 0.005) * (dark_mean / 0.03).clamp(max=1)
    cast = draws.normal(3, 1, 1) * draws.sometimes(darkness.cast_share, 0, 0.004) * ~grey
    black = crushed - draws.sometimes(0.04, 0, 0.02) + cast
    return ((low - black) / (1 - black)).clamp(0, 1)


def _sensor_noise(size: torch.Size, grey: Tensor, draws: Draws) -> Tensor:
    """With a deviation near 1. Demosaicing spreads colour noise further than grey noise."""
    noise = blurred(draws.normal(3, *size), draws.uniform(0.2, 0.8) + draws.sometimes(0.3, 0, 0.8))
    shared = noise.mean(1, keepdim=True)
    colour = blurred(noise - shared, draws.uniform(0.2, 1.6).square() / 1.6) * draws.uniform(0.5, 1.5)
    noise = shared + colour * ~grey
    blotches = draws.field(draws.log_uniform(1.5, 7), 3, *size) * draws.sometimes(0.35, 0, 0.4) * ~grey
    bands = draws.normal(1, size[0], 1) * draws.sometimes(0.08, 0, 0.25)
    return noise / (noise.std((1, 2, 3), keepdim=True) + 1e-12) + blotches + bands
