"""The one look at a whole plane: its thumbnail, and a few facts that tiles cannot know."""

from collections.abc import Iterable
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..arrays.axes import Box
from ..arrays.levels import Levels
from ..nets.base import THUMBNAIL, mean_of

PART = (1024, 4096)  # planes are summed in parts of this size, whatever their chunks
_QUANTISATION_GRAIN = 0.175 / 255  # what rounding to 8 bits alone gives


class Look(NamedTuple):
    """Facts about a batch of planes, each along the first axis."""

    thumbnail: Tensor  # (N, 3, 64, 64), with gaps and black borders filled in
    border: Tensor  # (N, 1, 64, 64): 1 in the cells that a black border touches
    grain: Tensor  # colour noise over the mean
    constant: Tensor
    grey: Tensor


class Sums(NamedTuple):
    """What part of a plane adds to its look."""

    total: Tensor
    weight: Tensor
    lowest: Tensor
    highest: Tensor
    grain: Tensor  # (N, 2): sum and count

    def merge(self, other: "Sums") -> "Sums":
        lowest, highest = self.lowest.minimum(other.lowest), self.highest.maximum(other.highest)
        return Sums(self.total + other.total, self.weight + other.weight, lowest, highest, self.grain + other.grain)


def to_unit(pixels: np.ndarray, levels: Levels) -> tuple[Tensor, Tensor | None]:
    """(N, Y, X, colours) to (N, colours, Y, X) with white at 1, and where it was NaN or infinite."""
    unit = torch.from_numpy(levels.normalize(np.moveaxis(pixels, -1, 1)))
    if pixels.dtype.kind != "f" or unit.sum().isfinite():
        return unit, None
    gaps = ~unit.isfinite()
    return unit.masked_fill_(gaps, 0), gaps


def bounded(unit: Tensor, linear: bool) -> Tensor:
    """What a network may see. Measured data may pass white, but not as lone hot pixels."""
    if not linear:
        return unit.clamp(0, 1)
    unit = unit.clamp(0, 1e6)
    if unit.max() <= 1:
        return unit
    ring = F.pad(unit, (1, 1, 1, 1))
    beside = ring[..., 1:-1, :-2].maximum(ring[..., 1:-1, 2:])
    above = ring[..., :-2, 1:-1].maximum(ring[..., 2:, 1:-1])
    neighbour = beside.minimum(above)
    return torch.where((unit > 1) & (unit > 3 * neighbour), neighbour, unit)


def sum_part(pixels: np.ndarray, box: Box, size: tuple[int, int], levels: Levels, linear: bool) -> Sums:
    """Sum the pixels (N, Y, X, colours) that lie at `box` in planes of `size`."""
    unit, gaps = to_unit(pixels, levels)
    rows, columns = (torch.from_numpy(_bins(at.start, at.stop, n)) for at, n in zip(box, size, strict=True))
    if gaps is None:
        weight = torch.outer(rows.sum(1), columns.sum(1)).expand(*unit.shape[:2], -1, -1)
        lowest, highest = unit.amin((2, 3)), unit.amax((2, 3))
    else:
        weight = rows @ (~gaps).float() @ columns.T
        lowest, highest = (
            unit.masked_fill(gaps, np.inf).amin((2, 3)),
            unit.masked_fill(gaps, -np.inf).amax((2, 3)),
        )
    unit = bounded(unit, linear)
    return Sums(rows @ (unit @ columns.T), weight, lowest, highest, _grain(unit))


def finish(parts: Iterable[Sums], linear: bool) -> Look:
    sums = reduce(Sums.merge, parts)
    mean = sums.total.sum((2, 3), keepdim=True) / sums.weight.sum((2, 3), keepdim=True).clamp(min=1)
    thumbnail = torch.where(sums.weight > 0, sums.total / sums.weight, mean).expand(-1, 3, -1, -1).contiguous()
    border = torch.zeros_like(thumbnail[:, :1])
    if not linear:
        _fill_black_borders(thumbnail, border)
    noise = sums.grain[:, 0].clamp(min=0) / sums.grain[:, 1].clamp(min=1)
    grain = (noise**2 - _QUANTISATION_GRAIN**2).clamp(min=0).sqrt() / (mean_of(thumbnail).flatten() + 1e-6)
    grey = (thumbnail.amax(1) - thumbnail.amin(1)).amax((1, 2)) < 1e-6
    return Look(thumbnail, border, grain, (sums.lowest >= sums.highest).all(1), grey)


@lru_cache(maxsize=64)
def _bins(start: int, stop: int, full: int) -> np.ndarray:
    """Which pixels fall in which thumbnail cell, as in adaptive average pooling."""
    cell, pixel = np.arange(THUMBNAIL)[:, None], np.arange(start, stop)
    return ((cell * full // THUMBNAIL <= pixel) & (pixel < -(-(cell + 1) * full // THUMBNAIL))).astype(np.float32)


def _grain(unit: Tensor) -> Tensor:
    """Pixel-to-pixel changes of colour on every eighth row, less those that come with a change of brightness.

    Sensors make the first kind, and texture mostly the second.
    """
    if unit.shape[1] == 1:
        return torch.zeros(len(unit), 2)
    green, blue = unit[:, 1, ::8], unit[:, 2, ::8]
    colour, brightness = (rows.diff(2).abs().sum((1, 2)) / 3 for rows in (blue - green, green))
    return torch.stack([colour - brightness / 2, (green[..., 1:-1] > 0).sum((1, 2))], 1)


def _fill_black_borders(thumbnail: Tensor, border: Tensor) -> None:
    """Stretch the picture over bars of pure black, so that they count for neither exposure nor light."""
    lit = thumbnail.amax(1) > 0
    rows, columns = lit.any(2), lit.any(1)
    framed = ~(rows[:, 0] & rows[:, -1] & columns[:, 0] & columns[:, -1]) & rows.any(1)
    cells = torch.arange(THUMBNAIL)
    for plane in framed.nonzero().flatten().tolist():
        for axis, used in ((1, rows[plane]), (2, columns[plane])):
            first, last = int(cells[used][0]), int(cells[used][-1])
            if last - first > 2:  # the outermost lit cells are partly black
                first, last = first + (first > 0), last - (last < THUMBNAIL - 1)
            nearest = cells.clamp(first, last)
            thumbnail[plane] = thumbnail[plane].index_select(axis, nearest)
            border[plane].index_fill_(axis, cells[nearest != cells], 1)
