"""What happens to a network's output before it is a result: highlights for photos, flux for measurements."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

FLUX_SIGMA, FLUX_HALO = 8, 32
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


def restore_flux(restored: Tensor, original: Tensor) -> Tensor:
    """Give back the light that the network moved: the sum is kept, and local sums nearly so."""
    rows, columns = (torch.from_numpy(_mirrored_blur(n)).to(restored) for n in restored.shape[-2:])
    return restored + rows @ (original - restored) @ columns


@lru_cache(maxsize=16)
def _mirrored_blur(length: int) -> np.ndarray:
    """A Gaussian that is mirrored at the ends, so that its rows and columns both sum to 1."""
    offsets = np.arange(-FLUX_HALO, FLUX_HALO + 1)
    taps = np.exp(-(offsets**2) / (2 * FLUX_SIGMA**2))
    sources = np.lib.stride_tricks.sliding_window_view(np.pad(np.arange(length), FLUX_HALO, "symmetric"), len(taps))
    matrix = np.zeros((length, length), np.float32)
    np.add.at(matrix, (np.arange(length)[:, None], sources), (taps / taps.sum()).astype(np.float32))
    return matrix
