"""Hot and dead pixels: alone, in clusters of up to five, or in a line."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...nets.stack_denoiser import CELL
from ...nets.tracing import tracing
from .cells import by_cell, local_means, spread, typical_step

# In typical steps beyond the pixels around. Where outliers are common they are single photons on an EMCCD or a
# photomultiplier, which are noise, and only what is far beyond them is hot.
_OUTLIER, _HOT, _SURELY_HOT = 6, 14, 300
_RARE = 0.002  # share of outliers
_SHARPER_THAN_OPTICS = 10  # a real spot, however small, lifts its neighbours by more than a tenth of its height
_RADIUS, _CLUSTER = 2, 5


def hot_pixels(planes: Tensor, step: Tensor, left_out: Tensor | None) -> Tensor | None:
    padded = F.pad(planes, (_RADIUS,) * 4, mode="reflect")
    outliers = (by_cell(_excess(planes, padded)) > spread(_OUTLIER * step)).flatten(-3, -2)
    suspects = outliers.nonzero()
    if tracing():  # the first pixel joins them, since older ONNX Runtimes crash when they sort an empty list
        suspects = F.pad(suspects, (0, 0, 0, 1))
    elif not len(suspects):
        return None
    plane, _, row, column = at = suspects.unbind(1)
    quiet_step = typical_step(planes, outliers if left_out is None else outliers | left_out)
    limit = quiet_step * (_HOT + (local_means(outliers.float()) / _RARE) ** 2).clamp(max=_SURELY_HOT)
    side = 2 * _RADIUS + 1
    window = torch.arange(side**2, device=planes.device)
    around = padded[:, 0][plane[:, None], row[:, None] + window // side, column[:, None] + window % side].sort().values
    low, middle, high = around[:, _CLUSTER], around[:, side**2 // 2], around[:, -1 - _CLUSTER]
    value = planes[at]
    height = torch.where(value > middle, value - high, low - value)
    skirt = torch.where(value > middle, high - middle, middle - low)
    cell = plane, 0, row // CELL, column // CELL
    hot = outliers[at] & (height > limit[cell].maximum(_SHARPER_THAN_OPTICS * (skirt - quiet_step[cell])))
    return outliers.index_put_(at, hot) if tracing() or hot.any() else None


def _excess(planes: Tensor, padded: Tensor) -> Tensor:
    """How far each pixel stands beyond both that lie two to its sides, or both that lie two above and below."""
    inner, before, after = slice(_RADIUS, -_RADIUS), slice(-2 * _RADIUS), slice(2 * _RADIUS, None)
    left, right, up, down = (
        padded[..., inner, before],
        padded[..., inner, after],
        padded[..., before, inner],
        padded[..., after, inner],
    )
    ceiling, floor = left.maximum(right).clamp_(max=up.maximum(down)), left.minimum(right).clamp_(min=up.minimum(down))
    return (planes - ceiling).clamp_(min=floor.sub_(planes))
