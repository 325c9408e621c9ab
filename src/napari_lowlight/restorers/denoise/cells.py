"""Statistics on the network's grid of 16 x 16 cells. Planes are (N, 1, Y, X), in whole cells."""

import torch.nn.functional as F
from torch import Tensor

from ...nets.stack_denoiser import CELL


def cell_means(planes: Tensor, columns: int = CELL) -> Tensor:
    return planes.unflatten(-2, (-1, CELL)).mean(-2).unflatten(-1, (-1, columns)).mean(-1)


def local_means(planes: Tensor, columns: int = CELL) -> Tensor:
    """For each cell, the mean over it and the cells that touch it."""
    return F.avg_pool2d(cell_means(planes, columns), 3, 1, 1, count_include_pad=False)


def by_cell(planes: Tensor) -> Tensor:
    """A view that broadcasts against `spread` cells."""
    return planes.unflatten(-2, (-1, CELL))


def spread(cells: Tensor) -> Tensor:
    return cells.repeat_interleave(CELL, -1)[..., None, :]


def typical_step(planes: Tensor, left_out: Tensor | None) -> Tensor:
    """The size of the steps between adjacent pixels that differ. With few photons, that is one photon.

    It is a mean of square roots, which edges and hot pixels hardly move.
    """
    roots = (planes[..., ::2] - planes[..., 1::2]).abs_().sqrt_()
    if left_out is not None:
        roots.masked_fill_(left_out[..., ::2] | left_out[..., 1::2], 0)
    total = local_means(roots, CELL // 2)
    return (total / local_means(roots.sign_(), CELL // 2).clamp(min=1e-6)).square()
