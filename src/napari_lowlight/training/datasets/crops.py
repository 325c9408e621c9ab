"""Batches of photos. Each crop comes with the thumbnail of its whole frame, just as a tile does."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ...nets.base import THUMBNAIL, Region, Scene, SceneNetwork, mean_of
from ..simulation.draws import Draws


class Crops(NamedTuple):
    pixels: Tensor  # (N, 3, side, side)
    thumbnails: Tensor  # (N, 3, 64, 64)
    places: Tensor  # (N, 4), as in `Place`

    @property
    def region(self) -> Region:
        return Region(self.places, (self.pixels.shape[2], self.pixels.shape[3]))

    def scene(self, network: SceneNetwork, like: "Crops") -> Scene:
        """Networks are told the exposure of a well-lit image, which the meter learns to guess."""
        return network.analyze(self.thumbnails, mean_of(like.thumbnails))

    def restored(self, network: SceneNetwork, like: "Crops") -> Tensor:
        return network.restore(self.pixels, self.scene(network, like), self.region)


class Pairs(NamedTuple):
    low: Crops
    normal: Crops


def joined(batches: Sequence[Pairs], chosen: Tensor) -> Pairs:
    sides = zip(*batches, strict=True)
    return Pairs(*(Crops(*(torch.cat(parts)[chosen] for parts in zip(*side, strict=True))) for side in sides))


def framed(low: Tensor, normal: Tensor, draws: Draws) -> Pairs:
    """Give crops a frame. Thumbnail cells span more pixels in a large image, so it may be a mirrored mosaic."""
    draws, side = draws.of(len(low)), low.shape[-1]
    repeats = (draws.integers(8, 1, 1, 1) - 3).clamp(min=0).float().exp2().round().long()
    cells, pixel = THUMBNAIL // repeats, draws.arange(side)
    cell = draws.arange(THUMBNAIL)[:, None] % (2 * cells)
    cell = cell.minimum(2 * cells - 1 - cell)
    within = ((cell * side // cells <= pixel) & (pixel * cells < (cell + 1) * side)).float()
    means = within / within.sum(-1, keepdim=True)
    places = (repeats.view(-1, 1) * side * (draws.arange(4) >= 2)).float()
    return Pairs(*(Crops(pixels, means @ pixels @ means.mT, places) for pixels in (low, normal)))
