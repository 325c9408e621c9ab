"""A gain that lifts the dark part of a picture and holds its lights, following the edges between them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...nets.base import Region, blurred
from .constants import EDGE_SIGMA, EDGE_VARIANCE, HELD, LIGHT_FLOOR

ToneCurve = Callable[[Tensor, Tensor], Tensor]
_SOFTNESS = 4  # of the bends where the gain starts and stops falling, in inverse log brightness
_SHORTEST_FALL = 0.7  # in log brightness


class Exposure(NamedTuple):
    """How some planes are to be lit. Each is (N, 1, 1, 1), and can be interpolated between frames."""

    log_gain: Tensor  # for the dark part
    shadows: Tensor  # from 0, one gain for all, to 1, a gain of 1 for the lights
    dark: Tensor  # the log brightness at which the gain starts to fall
    black: Tensor  # below this, colour is only noise on a backdrop; 0 if there is none

    def fall(self, log_light: Tensor) -> Tensor:
        """The local gain over that of the dark part. The local gain never falls below 1."""
        held = (self.dark + _SHORTEST_FALL).clamp(min=math.log(HELD + LIGHT_FLOOR))
        rise = (F.softplus(log_light - self.dark, _SOFTNESS) - F.softplus(log_light - held, _SOFTNESS)) / (
            held - self.dark
        )
        return (rise * (-self.shadows * self.log_gain.clamp(min=0))).exp()


class Illumination(NamedTuple):
    """A guided filter of the log brightness. Its two maps come from the thumbnail, so any tile can use them."""

    slope: Tensor
    intercept: Tensor

    @classmethod
    def of(cls, thumbnail: Tensor) -> "Illumination":
        cells = log_brightness(thumbnail)
        mean, square = blurred(torch.cat([cells, cells**2], 1), EDGE_SIGMA).chunk(2, 1)
        variance = (square - mean**2).clamp(min=0)
        slope = variance / (variance + EDGE_VARIANCE)
        return cls(*blurred(torch.cat([slope, mean * (1 - slope)], 1), EDGE_SIGMA).chunk(2, 1))

    def log_light(self, image: Tensor, region: Region | None = None) -> Tensor:
        """Of the thumbnail itself, or of a tile that lies in `region`."""
        slope, intercept = self if region is None else map(region.sample, self)
        return torch.addcmul(intercept, slope, log_brightness(image))


def log_brightness(image: Tensor) -> Tensor:
    return ((image.amax(1, keepdim=True) + image.mean(1, keepdim=True)) / 2 + LIGHT_FLOOR).log()


def dimmed_thumbnail(thumbnail: Tensor, exposure: Exposure, tone: ToneCurve) -> Tensor:
    return tone(thumbnail, exposure.fall(Illumination.of(thumbnail).log_light(thumbnail)))
