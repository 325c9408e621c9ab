"""How bright a picture is to be. It depends on the scene alone, and not on its noise."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from ...nets.base import FLOOR, mean_of
from ...nets.tracing import tracing
from ...options import Options
from . import constants as limits
from .meter import Meter, black_level, brightest, quantile, ramp, subject_weights
from .shadows import Exposure, Illumination, ToneCurve

_BISECTIONS = 16


def judge(picture: Tensor, meter: Meter, tone: ToneCurve, options: Options, means: Tensor | None = None) -> Exposure:
    """The exposure for each of some thumbnails. `means` are wanted for each, in place of the options' exposure."""
    own, subject = mean_of(picture), subject_weights(picture)
    log_light = Illumination.of(picture).log_light(picture)
    grey = picture.mean(1, keepdim=True)
    top = quantile(grey, limits.LIGHTS_QUANTILE, subject)
    contrast = ramp(top / (quantile(grey, limits.DARK_QUANTILE) + FLOOR), limits.UNEVEN).maximum(
        ramp(top, limits.NEAR_WHITE)
    )
    lights = ramp(top, limits.LIGHTS) * contrast
    lamps = ramp(brightest(picture), limits.LAMPS) * contrast
    if options.shadows == "auto":  # under a black sky, what the lamps light is all there is to see
        shadows = lights.maximum(lamps * (limits.SHADOWS_FOR_LAMPS + 1 - mean_of(subject))).clamp(max=1)
    else:
        shadows = torch.full_like(own, options.shadows)
    black = black_level(picture) * ramp(1 - subject.amin((2, 3), keepdim=True), limits.NEUTRAL_BACKDROP)
    exposure = Exposure(torch.zeros_like(own), shadows, quantile(log_light, limits.DARK_QUANTILE, subject), black)
    if options.exposure == "keep":
        return exposure._replace(black=torch.zeros_like(own))
    share = exposure._replace(log_gain=torch.ones_like(own)).fall(log_light).log() + 1  # of the log gain, by cell

    def mean_at(log_gain: Tensor) -> Tensor:
        return mean_of(tone(picture, torch.where(log_gain > 0, log_gain * share, log_gain).exp()))

    if means is not None:
        return exposure._replace(log_gain=_solved(mean_at, means, own))
    if options.exposure != "auto":
        return exposure._replace(log_gain=_solved(mean_at, options.exposure, own))
    need = 1 - ramp(own, limits.WELL_LIT)
    log_gain = _solved(mean_at, meter(picture), own).clamp(min=0) * need
    uneven = lights.minimum(shadows)
    if tracing() or uneven.any():  # under a lamp or a bright sky, the mean says little of the dark part
        need = need.maximum(1 - ramp(quantile(grey, 0.5), limits.BACKLIT))
        log_gain = torch.lerp(log_gain, _for_the_dark_part(grey, subject, share, tone) * need, uneven)
    log_gain = torch.lerp(log_gain, log_gain.clamp(max=math.log(limits.MOST_NIGHT_GAIN)), lamps)
    return exposure._replace(log_gain=(log_gain.expm1() * _structure(picture)).log1p())


def _for_the_dark_part(grey: Tensor, subject: Tensor, share: Tensor, tone: ToneCurve) -> Tensor:
    """The least log gain that lifts each of its quantiles as far as `LIFTED_TO` says."""
    levels = torch.cat([quantile(grey, rank, subject) for rank in limits.LIFTED_TO], 1)
    shares = torch.cat([quantile(share, 1 - rank, subject) for rank in limits.LIFTED_TO], 1)
    wanted = torch.tensor(list(limits.LIFTED_TO.values())).view(1, -1, 1, 1)
    log_gains = _solved(lambda log_gain: tone(levels, (log_gain * shares).exp()), wanted, levels)
    return log_gains.amax(1, keepdim=True).clamp(0, math.log(limits.MOST_NIGHT_GAIN))


def _solved(brightness: Callable[[Tensor], Tensor], wanted: Tensor | float, like: Tensor) -> Tensor:
    """The log gain at which `brightness` is as wanted."""
    log_gain = torch.zeros_like(like)
    for halving in range(1, _BISECTIONS + 1):
        log_gain = log_gain + (wanted - brightness(log_gain)).sign() * (math.log(limits.MOST_GAIN) / 2**halving)
    return log_gain


def _structure(thumbnail: Tensor) -> Tensor:
    """0 for pure noise or a flat field, and 1 for a scene, whose nearby cells resemble each other."""
    level = mean_of(thumbnail) + 1e-6
    grey = thumbnail.mean(1, keepdim=True) / level - 1
    shared = (mean_of(grey[:, :, 2:] * grey[:, :, :-2]) + mean_of(grey[..., 2:] * grey[..., :-2])) / 2
    variance = mean_of(grey.square()) + 1e-8
    scene = ramp(shared / variance, limits.RESEMBLANCE) * ramp(shared.clamp(min=0).sqrt(), limits.CONTRAST)
    # Grass is as random as noise, but its contrast survives averaging and it lies well above black.
    return scene.maximum(ramp(variance.sqrt(), limits.TEXTURE) * ramp(level, limits.TEXTURE_LEVEL))
