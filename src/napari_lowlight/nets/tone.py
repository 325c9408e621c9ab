"""Tone curves: what a gain does to the values of a photo.

Gains compose: a curve at gain a and then at gain b is that curve at a * b. So an image that is dimmed in places
comes out of a network as if those places had a gain of their own.
"""

import torch
from torch import Tensor

# Real cameras lie along contrast + shoulder = 1.85, far from plain sRGB at (1, 0). These were fitted to LOL's
# training pairs and to exposure brackets, and the weights depend on them.
_CONTRAST, _SHOULDER = 1.35, 0.55
_STOPS_PER_DOUBLING = 2.4 / _CONTRAST  # of a value in the lower midtones


def plain(image: Tensor, gain: Tensor) -> Tensor:
    return image * gain


def shouldered(image: Tensor, gain: Tensor) -> Tensor:
    """A gain under which white stays white."""
    return image * gain * (1 + (gain**2 - 1) * image**2).rsqrt()


def shoulder(lit: Tensor, gain: Tensor) -> Tensor:
    """The same for an image that has had its gain already. A gain of 1 or less changes nothing."""
    return lit * (1 + (1 - gain**-2).clamp(min=0) * lit**2).rsqrt()


def camera(image: Tensor, gain: Tensor) -> Tensor:
    """A longer exposure on a typical camera."""
    return develop(light_of(image) * gain**_STOPS_PER_DOUBLING)


def light_of(photo: Tensor, contrast: Tensor | float = _CONTRAST, squeeze: Tensor | float = _SHOULDER) -> Tensor:
    """`contrast` deepens a camera's toe, and its shoulder squeezes light from beyond white under it."""
    coded = _s_curve(photo, 1 / contrast)
    linear = torch.where(coded < 0.04045, coded / 12.92, ((coded + 0.055) / 1.055) ** 2.4)
    return linear / (1 - squeeze * linear)


def develop(light: Tensor, contrast: Tensor | float = _CONTRAST, squeeze: Tensor | float = _SHOULDER) -> Tensor:
    light = light.clamp(min=0)
    linear = (light / (1 + squeeze * light)).clamp(max=1)
    return _s_curve(torch.where(linear < 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055), contrast)


def stops_to(thumbnail: Tensor, exposure: Tensor) -> Tensor:
    """The change of a camera's exposure that gives a scene this mean. By bisection, within ten stops."""
    light, stops = light_of(thumbnail), torch.full_like(exposure, 1 / 3)  # not 0, where a well-lit image ties
    for halving in range(13):
        mean = develop(light * stops.exp2()).mean((1, 2, 3), keepdim=True)
        stops = stops + (exposure - mean).sign() * 5 / 2**halving
    return stops


def _s_curve(coded: Tensor, contrast: Tensor | float) -> Tensor:
    coded = coded.clamp(0, 1)
    raised = coded**contrast
    return raised / (raised + (1 - coded) ** contrast)
