"""Specimens through optics and a detector, counted in photons. Stacks are (N, 7, side, side)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ...nets.stack_denoiser import REACH
from .draws import Draws, blur_matrices, blurred
from .specimens import PLANES, offsets, spots

MIDDLE = slice(REACH, REACH + 1)


def measured(specimens: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
    """The noisy planes, and the clean middle one."""
    draws, side = draws.of(len(specimens)), specimens.shape[-1]
    photons = torch.where(draws.chance(0.85), draws.log_uniform(1.5, 400), draws.log_uniform(300, 3e4))
    photons = torch.where(draws.chance(0.05), draws.log_uniform(0.25, 2), photons)
    light = _through_optics(specimens, draws) * photons
    noise = _detector_noise(light, photons, draws)

    # Hot pixels are in the clean plane too, since they may be real events.
    hot = (draws.random(1, side, side) < 1e-4) * draws.chance(0.05) * draws.log_uniform(10, 60)
    light = light + hot * _deviation(noise)
    full_well = torch.where(draws.chance(0.08), photons * draws.uniform(0.6, 1.2), math.inf)
    noisy, step = (light + noise).minimum(full_well), photons / draws.log_uniform(12, 255)
    noisy = torch.where(draws.chance(0.35), (noisy / step).round() * step, noisy)
    noisy = torch.where(draws.chance(0.35), noisy.clamp(min=0), noisy)

    margin, fill = _margins(side, draws), -draws.log_uniform(1, 60) * _deviation(noise)
    noisy, clean = (torch.where(margin, fill, planes) / photons for planes in (noisy, light.minimum(full_well)))
    return _with_poor_neighbours(noisy, draws), clean[:, MIDDLE]


def _through_optics(specimens: Tensor, draws: Draws) -> Tensor:
    """Blurred and scaled to about 1, with spots, haze, a background, bleaching and flicker."""
    light = blurred(specimens, draws.uniform(0.25, 1) + draws.sometimes(0.35, 0, 1.4))
    light = light / (F.avg_pool2d(light[:, MIDDLE], 4).amax((2, 3), keepdim=True) + 0.02)
    light = light * torch.where(draws.chance(0.07), draws.sometimes(0.5, 0, 0.15), 1)  # empty, or spots alone
    light = light + spots(light.shape[-1], draws) * draws.log_uniform(0.2, 3) * draws.chance(0.4)
    haze = blurred(light, draws.uniform(4, 15)) * draws.sometimes(0.6).square()
    background = draws.log_uniform(0.002, 0.3) + draws.sometimes(0.08, 0, 2)
    bleaching = offsets(draws) * draws.uniform(-0.06, 0.06)
    flicker = draws.normal(PLANES, 1, 1) * draws.sometimes(0.15, 0, 0.15)
    return (light + haze + background) * (bleaching + flicker).exp()


def _detector_noise(light: Tensor, photons: Tensor, draws: Draws) -> Tensor:
    side, counts = light.shape[-1], draws.poisson(light)
    excess = draws.sometimes(0.4, 0.2, 0.8)  # the gain of an EMCCD or a photomultiplier varies by photon
    variance = (1 + excess.square() / counts.clamp(min=1)).log()
    shot = counts * (draws.normal(PLANES, side, side) * variance.sqrt() - variance / 2).exp() - light

    read = 3 * draws.sometimes(0.8).square() + photons.sqrt() * draws.sometimes(0.15, 0, 1.5)
    uneven = (draws.normal(1, side, side) * draws.sometimes(0.25, 0, 0.4)).exp()  # sCMOS pixels differ
    pattern = draws.normal(1, side, side) * draws.sometimes(0.15, 0, 0.5)
    stripes = draws.normal(PLANES, side, 1) * draws.chance(0.15) + draws.normal(1, 1, side) * draws.chance(0.08)
    noise = shot + read * (draws.normal(PLANES, side, side) * uneven + pattern + stripes * draws.uniform(0, 0.3))

    resampled = 0.1 + draws.sometimes(0.13, 0.2, 0.8)
    scanned = resampled.maximum(draws.sometimes(0.15, 0.3, 0.8))  # a slow amplifier smears along the line
    noise = blur_matrices(side, resampled) @ noise @ blur_matrices(side, scanned).mT
    return torch.where(draws.chance(0.3), noise.mT, noise)


def _margins(side: int, draws: Draws) -> Tensor:
    """Registration and deskewing leave margins of one value, often far below the camera's offset."""
    axis = draws.arange(side) - side / 2
    angle = torch.where(draws.chance(0.6), draws.uniform(0, 4).floor(), draws.uniform(0, 4)) * (math.pi / 2)
    edge = side * draws.uniform(0.11, 0.48) + offsets(draws) * draws.normal(1, 1, 1) * 2 * draws.chance(0.5)
    return (axis * angle.cos() + axis[:, None] * angle.sin() > edge) & draws.chance(0.06)


def _with_poor_neighbours(noisy: Tensor, draws: Draws) -> Tensor:
    """Neighbours that show something else, single planes, and the ends of stacks, which repeat the middle plane."""
    offset = offsets(draws)

    def beyond_an_end(along: Tensor, probability: float) -> Tensor:
        return (along > draws.uniform(0, REACH).floor()) & draws.chance(probability)

    other = noisy.roll(1, 0)
    other = torch.where(draws.chance(0.7), noisy.flip(2, 3), other * _deviation(noisy) / (_deviation(other) + 1e-12))
    cut = beyond_an_end(torch.where(draws.chance(0.5), offset, -offset), 0.06) | (offset != 0) & draws.chance(0.05)
    missing = draws.chance(0.3) | beyond_an_end(offset, 0.14) | beyond_an_end(-offset, 0.14)
    return torch.where(missing, noisy[:, MIDDLE], torch.where(cut, other, noisy))


def _deviation(stacks: Tensor) -> Tensor:
    return stacks.std((1, 2, 3), keepdim=True)
