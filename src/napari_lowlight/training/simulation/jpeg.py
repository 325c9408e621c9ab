"""What saving a photo does to it."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .draws import Draws

_BLOCK = 8
_RED, _GREEN, _BLUE = 0.299, 0.587, 0.114  # their shares of luma
_BLUE_RANGE, _RED_RANGE = 2 * (1 - _BLUE), 2 * (1 - _RED)  # of their differences from it
_CHROMA_COARSENESS = 1.3


def luma(images: Tensor) -> Tensor:
    red, green, blue = images.chunk(3, 1)
    return _RED * red + _GREEN * green + _BLUE * blue


def in_8_bits(images: Tensor) -> Tensor:
    return (images * 255).round() / 255


def compressed(images: Tensor, draws: Draws) -> Tensor:
    """Through JPEG, with halved chroma, each at a quality of its own."""
    height, width = images.shape[2:]
    padded = F.pad(images * 255, (0, -width % (2 * _BLOCK), 0, -height % (2 * _BLOCK)), "replicate")
    coarseness, grey = draws.log_uniform(0.08, 0.9), luma(padded)
    chroma = torch.cat([(padded[:, 2:] - grey) / _BLUE_RANGE, (padded[:, :1] - grey) / _RED_RANGE], 1)
    chroma = _quantised(F.avg_pool2d(chroma, 2), coarseness * _CHROMA_COARSENESS)
    to_blue, to_red = F.interpolate(chroma, scale_factor=2.0, mode="bilinear").chunk(2, 1)
    grey = _quantised(grey, coarseness)
    red, blue = grey + _RED_RANGE * to_red, grey + _BLUE_RANGE * to_blue
    green = (grey - _RED * red - _BLUE * blue) / _GREEN
    return (torch.cat([red, green, blue], 1)[..., :height, :width] / 255).clamp(0, 1)


def _quantised(planes: Tensor, coarseness: Tensor) -> Tensor:
    index = torch.arange(_BLOCK, device=planes.device)
    cosines = ((2 * index + 1) * index[:, None] * (math.pi / (2 * _BLOCK))).cos()
    transform = cosines / cosines.norm(dim=1, keepdim=True)
    table = 12 + 7 * (index + index[:, None])  # a ramp close to the standard table for luma
    step = (table * coarseness[..., None, None]).round().clamp(min=1)
    blocks = planes.unflatten(3, (-1, _BLOCK)).unflatten(2, (-1, _BLOCK)).transpose(3, 4)
    spectra = (transform @ blocks @ transform.T / step).round() * step
    return (transform.T @ spectra @ transform).transpose(3, 4).reshape(planes.shape).round()


def resaved(low: Tensor, normal: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """Real pairs as they reach a user second hand: enlarged, or saved as JPEG."""
    draws, pair, side = draws.of(len(low)), torch.cat([low, normal], 1), low.shape[-1]
    enlarged = F.interpolate(pair[..., : side * 5 // 8, : side * 5 // 8], side, mode="bicubic").clamp(0, 1)
    low, normal = torch.where(draws.chance(0.35), enlarged, pair).chunk(2, 1)
    return in_8_bits(torch.where(draws.chance(0.6), compressed(low, draws), low)), normal
