"""The thumbnails of photos, without what is no part of the picture: black borders and transparent pixels."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...arrays.boxes import Box, Size
from ...arrays.levels import Levels
from ...nets.base import THUMBNAIL
from ..base import ReadPlanes
from ..plane_stats import plane_stats


class PhotoStats(NamedTuple):
    """Facts about a batch of planes, each along the first axis."""

    thumbnail: Tensor  # (N, 3, 64, 64) over the whole plane, with the picture continued over its borders
    picture: Tensor  # the same size, of the picture alone, by which its exposure is judged
    border: Tensor  # (N, 1, 64, 64): 1 in the cells that a black border touches
    constant: Tensor
    grey: Tensor


def black_to_white(unit: Tensor) -> Tensor:
    return unit.clamp(0, 1)


def photo_stats(read: ReadPlanes, size: Size, levels: Levels) -> PhotoStats:
    """`read` gives the colours and, if there is one, alpha."""

    def visible(box: Box) -> np.ndarray:
        pixels = read(box)
        return _without_transparent(pixels) if pixels.shape[-1] in (2, 4) else pixels

    stats = plane_stats(visible, size, levels, black_to_white)
    thumbnail, picture = stats.thumbnail.clone(), stats.thumbnail.clone()
    border = torch.zeros_like(thumbnail[:, :1])
    used = (thumbnail.amax(1) > 0) & stats.seen
    rows, columns = used.any(2), used.any(1)
    framed = ~(rows[:, 0] & rows[:, -1] & columns[:, 0] & columns[:, -1] & stats.seen.flatten(1).all(1)) & rows.any(1)
    cells = torch.arange(THUMBNAIL)
    for plane in framed.nonzero().flatten().tolist():
        inside = _span(rows[plane]), _span(columns[plane])
        picture[plane] = _stretched(thumbnail[(plane, ..., *inside)], stats.seen[(plane, *inside)])
        for axis, span in enumerate(inside, 1):
            nearest = cells.clamp(span.start, span.stop - 1)
            thumbnail[plane] = thumbnail[plane].index_select(axis, nearest)
            border[plane].index_fill_(axis, cells[nearest != cells], 1)
    return PhotoStats(thumbnail, picture, border, stats.constant, stats.grey)


def _without_transparent(pixels: np.ndarray) -> np.ndarray:
    """The colours, masked where they are transparent over 2 x 2 pixels or more."""
    clear = np.pad(np.asarray(pixels[..., -1:]) == 0, [(0, 0), (1, 1), (1, 1), (0, 0)])
    corners = (slice(1, None), slice(-1))
    squares = np.logical_and.reduce([clear[:, rows, columns] for rows in corners for columns in corners])
    hidden = np.logical_or.reduce([squares[:, rows, columns] for rows in corners for columns in corners])
    colours = pixels[..., :-1]
    return np.ma.masked_where(np.broadcast_to(hidden, colours.shape), colours)


def _span(used: Tensor) -> slice:
    first, last = (int(cell) for cell in used.nonzero()[[0, -1], 0])
    if last - first > 2:  # the outermost lit cells are partly black
        first, last = first + (first > 0), last - (last < THUMBNAIL - 1)
    return slice(first, last + 1)


def _stretched(cells: Tensor, seen: Tensor) -> Tensor:
    """Holes get an even sample of the other cells, so that the histogram stays that of the picture."""
    if seen.any() and not seen.all():
        known, cells = cells[:, seen], cells.clone()
        cells[:, ~seen] = known[:, torch.linspace(0, known.shape[1] - 1, int((~seen).sum())).long()]
    return F.interpolate(cells[None], THUMBNAIL, mode="nearest-exact")[0]
