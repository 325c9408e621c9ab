"""How bright each plane is to be."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...arrays.boxes import Size
from ...arrays.levels import Levels
from ...nets.base import FLOOR, THUMBNAIL, lift_to, mean_of
from ..base import ReadPlanes
from ..plane_stats import PlaneStats, plane_stats
from .meter import Meter

_BRIGHTEST_IN_A_STACK = 0.8


class PhotoStats(NamedTuple):
    stats: PlaneStats  # with the picture stretched over black borders
    border: Tensor  # (N, 1, 64, 64): 1 in the cells that a black border touches


def black_to_white(unit: Tensor) -> Tensor:
    return unit.clamp(0, 1)


def photo_stats(read: ReadPlanes, size: Size, levels: Levels) -> PhotoStats:
    stats = plane_stats(read, size, levels, black_to_white)
    thumbnail, border = _without_black_borders(stats.thumbnail)
    grain = stats.grain * ((mean_of(stats.thumbnail) + 1e-6) / (mean_of(thumbnail) + 1e-6)).flatten()
    return PhotoStats(stats._replace(thumbnail=thumbnail, grain=grain), border)


def own_exposure(meter: Meter, stats: PlaneStats, exposure: str | float) -> Tensor:
    """The wanted mean of each plane, judged alone."""
    if exposure == "auto":
        return meter(stats.thumbnail, stats.grain)
    own = mean_of(stats.thumbnail)
    return own if exposure == "keep" else torch.full_like(own, float(exposure))


def shared_gain(meter: Meter, sample: PlaneStats, exposure: str | float) -> float:
    """The gain that suits the brighter planes, so that fades stay fades and few planes are overexposed."""
    own = mean_of(sample.thumbnail).flatten()
    filled = ~sample.constant
    if not filled.any():
        return 1.0
    brighter = filled & (own >= own[filled].quantile(0.75, interpolation="lower"))
    return float(lift_to(sample.thumbnail, own_exposure(meter, sample, exposure)).flatten()[brighter].quantile(0.5))


def exposure_at_gain(stats: PlaneStats, gain: float) -> Tensor:
    own = mean_of(stats.thumbnail)
    return ((own + FLOOR) * gain - FLOOR).clamp(torch.zeros_like(own), own.clamp(min=_BRIGHTEST_IN_A_STACK))


def _without_black_borders(thumbnail: Tensor) -> tuple[Tensor, Tensor]:
    """Stretch the picture over bars of pure black, so that they count for neither exposure nor light."""
    thumbnail, border = thumbnail.clone(), torch.zeros_like(thumbnail[:, :1])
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
    return thumbnail, border
