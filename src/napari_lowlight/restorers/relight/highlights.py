"""Keep a relit picture from clipping."""

import torch
from torch import Tensor

_ALMOST_WHITE = 250 / 255
_HIGHLIGHTS = 0.8


def roll_off(restored: Tensor, original: Tensor, gain: Tensor) -> Tensor:
    """Hold highlights under a curve of the input that reaches white only where the input does.

    A bright sky then keeps its clouds and its colour, and at a gain of 1 nothing changes.
    """
    peak, before = restored.amax(1, keepdim=True).clamp_(min=1e-6), original.amax(1, keepdim=True)
    steepness = 1.3 * gain.clamp(min=1) ** 2
    curve = steepness * before / ((steepness - 1) * before + 1)
    ceiling = curve.clamp_(_HIGHLIGHTS, _ALMOST_WHITE).maximum(before)
    knee = ((ceiling - before) * 0.15).clamp_(min=1e-6)
    excess = (peak - ceiling + knee).clamp_(min=0)
    removed = excess * excess / (excess + knee)
    held = peak - removed
    # Networks learn from references whose highlights are bleached, so a bright input lends its own colour.
    own_colour = (removed * 8).clamp_(max=1) * (before * 4 - 1).clamp_(0, 1)
    from_input = own_colour * held / before.clamp(min=1e-6)
    return torch.addcmul(restored * ((1 - own_colour) * held / peak), original, from_input).clamp_(min=0)
