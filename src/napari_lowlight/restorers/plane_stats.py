"""One look at a whole plane: its thumbnail, and a few facts that its tiles cannot know."""

from collections.abc import Callable
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..arrays.boxes import Box, Size, grid, whole
from ..arrays.levels import Levels
from ..nets.base import THUMBNAIL
from .base import ReadPlanes

PART = (1024, 4096)  # planes are summed in parts of this size, whatever their chunks


class PlaneStats(NamedTuple):
    """Facts about a batch of planes, each along the first axis."""

    thumbnail: Tensor  # (N, 3, 64, 64), with gaps filled in
    seen: Tensor  # (N, 64, 64): the cells that are not all gaps
    constant: Tensor
    grey: Tensor


class _PartSums(NamedTuple):
    total: Tensor
    weight: Tensor
    lowest: Tensor
    highest: Tensor

    def merge(self, other: "_PartSums") -> "_PartSums":
        lowest, highest = self.lowest.minimum(other.lowest), self.highest.maximum(other.highest)
        return _PartSums(self.total + other.total, self.weight + other.weight, lowest, highest)


def to_unit(pixels: np.ndarray, levels: Levels) -> tuple[Tensor, Tensor | None]:
    """(N, Y, X, colours) to (N, colours, Y, X) with white at 1, and where it was masked, NaN or infinite."""
    planar = np.moveaxis(pixels, -1, 1)
    unit = torch.from_numpy(levels.normalize(np.asarray(planar)))
    if np.ma.is_masked(planar):
        unit[torch.from_numpy(np.ma.getmaskarray(planar).copy())] = torch.nan
    elif pixels.dtype.kind != "f" or unit.sum().isfinite():
        return unit, None
    gaps = ~unit.isfinite()
    return unit.masked_fill_(gaps, 0), gaps


def plane_stats(read: ReadPlanes, size: Size, levels: Levels, bound: Callable[[Tensor], Tensor]) -> PlaneStats:
    """`read` gives the colours alone, and `bound` limits them to what a network may see."""
    sums = reduce(_PartSums.merge, (_sum_part(read(box), box, size, levels, bound) for box in grid(whole(size), PART)))
    mean = sums.total.sum((2, 3), keepdim=True) / sums.weight.sum((2, 3), keepdim=True).clamp(min=1)
    thumbnail = torch.where(sums.weight > 0, sums.total / sums.weight, mean).expand(-1, 3, -1, -1).contiguous()
    grey = (thumbnail.amax(1) - thumbnail.amin(1)).amax((1, 2)) < 1e-6
    return PlaneStats(thumbnail, sums.weight.amax(1) > 0, (sums.lowest >= sums.highest).all(1), grey)


def _sum_part(pixels: np.ndarray, box: Box, size: Size, levels: Levels, bound: Callable[[Tensor], Tensor]) -> _PartSums:
    unit, gaps = to_unit(pixels, levels)
    rows, columns = (torch.from_numpy(_bins(at.start, at.stop, n)) for at, n in zip(box, size, strict=True))
    if gaps is None:
        weight = torch.outer(rows.sum(1), columns.sum(1)).expand(*unit.shape[:2], -1, -1)
        lowest, highest = unit.amin((2, 3)), unit.amax((2, 3))
    else:
        weight = rows @ (~gaps).float() @ columns.T
        lowest, highest = unit.masked_fill(gaps, np.inf).amin((2, 3)), unit.masked_fill(gaps, -np.inf).amax((2, 3))
    unit = bound(unit)
    return _PartSums(rows @ (unit @ columns.T), weight, lowest, highest)


@lru_cache(maxsize=64)
def _bins(start: int, stop: int, full: int) -> np.ndarray:
    """Which pixels fall in which thumbnail cell, as in adaptive average pooling."""
    cell, pixel = np.arange(THUMBNAIL)[:, None], np.arange(start, stop)
    return ((cell * full // THUMBNAIL <= pixel) & (pixel * THUMBNAIL < (cell + 1) * full)).astype(np.float32)
