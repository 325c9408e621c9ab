"""Seven noiseless planes of moving or three-dimensional specimens, as (N, 7, side, side).

Pools are 8-bit views (N, Y, X, planes) that hold square roots, so that 8 bits are enough for dim parts too.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ...nets.stack_denoiser import REACH
from .draws import Draws, bell, blur_matrices, blurred, random_crops

PLANES = 2 * REACH + 1
RECORDED_PLANES = 2 * PLANES - 1  # enough to take every second one
_MOST_SPOTS = 160


def offsets(draws: Draws) -> Tensor:
    """How far each plane lies from the middle one."""
    return (draws.arange(PLANES) - REACH).float().view(1, PLANES, 1, 1)


def imaged(pool: Tensor, side: int, draws: Draws) -> Tensor:
    """Single images, as a time-lapse with motion and flashes, or as two sheets that pass through the focus."""
    pace = draws.log_uniform(0.04, 3.5) * draws.chance(0.75)
    z_step = draws.log_uniform(0.07, 1.4) * draws.chance(0.4)

    def sheet() -> Tensor:
        layer = _moving(pool, side, pace, draws)
        height = _smooth_field(1, side, draws.uniform(6, 40), draws) * draws.uniform(0.2, 1.3) * (z_step > 0)
        defocus = (offsets(draws) * z_step - height).square()
        sharp = bell(defocus / 2)
        return layer * sharp + blurred(layer, draws.uniform(1.5, 6)) * (1 - sharp) * draws.uniform() / (1 + defocus / 8)

    flashes = F.interpolate(draws.field(draws.uniform(0.8, 5), PLANES, side // 4, side // 4), side, mode="bilinear")
    flashes = _lasting(flashes, draws.log_uniform(0.3, 4)) * draws.sometimes(0.22, 0, 0.5)
    return (sheet() + sheet() * draws.sometimes(0.4)) * flashes.exp()


def recorded(pool: Tensor, side: int, draws: Draws) -> Tensor:
    """Runs of planes from real stacks, forwards or backwards."""
    stride = 1 + draws.chance(0.3).long()
    first = (draws.uniform() * (RECORDED_PLANES - (PLANES - 1) * stride)).long()
    order = torch.where(draws.chance(0.5), offsets(draws), -offsets(draws)).long() + REACH
    return random_crops(pool, side, draws).square().gather(1, (first + order * stride).expand(-1, -1, side, side))


def drawn(side: int, draws: Draws) -> Tensor:
    """Cells, membranes, filaments and granules, cut from random volumes."""
    depth = draws.log_uniform(0.7, 30)

    def volume(sigma: Tensor) -> Tensor:
        return _lasting(draws.field(sigma, PLANES, side, side), depth * (sigma / 6).sqrt())

    cell_size, wide, narrow = draws.uniform(5, 25), draws.uniform(6, 20), draws.uniform(3, 10)
    body, first, second = volume(cell_size) - draws.uniform(-0.5, 1.3), volume(wide), volume(narrow)
    cells = (body * draws.uniform(3, 25)).clamp(min=-20).sigmoid()
    granules = (volume(draws.uniform(0.8, 3.5)) * draws.uniform(0, 0.7)).exp()
    membranes = bell((body * cell_size / draws.uniform(0.7, 2.5)).square()) * draws.sometimes(0.35, 0, 2)
    threads = bell((first * wide).square()) * draws.uniform(0, 1.5)
    threads = (threads + bell((second * narrow).square()) * draws.uniform(0, 1.5)) * draws.chance(0.45)
    tubes = bell((first.square() + second.square()) * draws.uniform(4, 30)) * draws.sometimes(0.35, 0, 3)
    return cells * (granules * draws.uniform(0.02, 0.7) + threads + tubes) + membranes * granules


def spots(side: int, draws: Draws) -> Tensor:
    """Points that diffuse, blink and pass through the focus."""
    each = 1, 1, _MOST_SPOTS
    walk = (draws.normal(2, PLANES, _MOST_SPOTS) * draws.log_uniform(0.05, 3) * draws.chance(0.6)).cumsum(2)
    places = draws.random(2, 1, _MOST_SPOTS) * side + walk
    sigma = draws.uniform(0.7, 2.4) * (1 + 0.15 * draws.normal(*each)).clamp(min=0.6)
    rows, columns = (
        bell((draws.arange(side)[:, None] - at[:, :, None]).square() / (2 * sigma.square())) for at in places.unbind(1)
    )
    present = draws.random(*each) < draws.log_uniform(0.02, 1)
    defocus = (offsets(draws) * draws.log_uniform(0.15, 1.5) - draws.normal(*each)) * draws.chance(0.45)
    lit = draws.random(PLANES, 1, _MOST_SPOTS) > draws.sometimes(0.25, 0, 0.8)
    brightness = present * lit * bell(defocus.square() / 2) * (0.15 + draws.random(*each).square())
    return (rows * brightness) @ columns.mT


def _moving(pool: Tensor, side: int, pace: Tensor, draws: Draws) -> Tensor:
    """A view that drifts, shakes and deforms from plane to plane, at any angle."""
    view = (pool[draws.integers(len(pool))].permute(0, 3, 1, 2) / 255).square()
    flow = _smooth_field(2, side, draws.uniform(8, 50), draws) * draws.uniform()
    drift = (flow + draws.normal(2, 1, 1) * draws.sometimes(0.4)).chunk(2, 1)
    shake = draws.normal(2 * PLANES, 1, 1) * draws.sometimes(0.3)
    wobble = F.interpolate(draws.field(draws.uniform(0.6, 3), 2 * PLANES, side // 8, side // 8), side, mode="bilinear")
    jitter = (shake + wobble * draws.sometimes(0.5, 0, 0.7)).chunk(2, 1)

    axis = draws.arange(side) + 0.5 - side / 2
    x = axis + (drift[0] * offsets(draws) + jitter[0]) * pace
    y = axis[:, None] + (drift[1] * offsets(draws) + jitter[1]) * pace
    angle, zoom = draws.uniform(0, 2 * math.pi), draws.log_uniform(0.55, 1.4) * 2 / pool.shape[1]
    across = (x * angle.cos() - y * angle.sin()) * zoom + draws.uniform(-0.3, 0.3)
    down = (x * angle.sin() + y * angle.cos()) * zoom + draws.uniform(-0.3, 0.3)
    grid = torch.stack([across, down], -1).flatten(1, 2)
    moved = F.grid_sample(view, grid, "bicubic", "reflection", align_corners=False)
    return moved.reshape(-1, PLANES, side, side).clamp(min=0) ** draws.uniform(0.8, 1.5)


def _lasting(noise: Tensor, planes: Tensor) -> Tensor:
    """Correlate noise over about this many planes. Its deviation stays the same."""
    mix = blur_matrices(PLANES, planes)[:, 0]
    return ((mix / mix.norm(dim=-1, keepdim=True)) @ noise.flatten(2)).view(noise.shape)


def _smooth_field(planes: int, side: int, sigma: Tensor, draws: Draws) -> Tensor:
    """It is made at a quarter of the size, since it has no fine detail."""
    return F.interpolate(draws.field(sigma / 4, planes, side // 4, side // 4), side, mode="bicubic")
