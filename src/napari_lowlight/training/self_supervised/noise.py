"""A description of an instrument's noise, from which more of it can be drawn."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..simulation.draws import Draws
from .spectra import SIDE, sharpened

_GAUSSIAN_FROM = 1e4  # photons


class NoiseFilters(NamedTuple):
    """What turns white noise and photon counts into an instrument's noise, for each of N samples."""

    kernels: Tensor  # (N, 2, SIDE, SIDE), for the floor and for the shot noise
    photon: Tensor  # (N, 1, 1, 1): the intensity of one
    mixing: Tensor  # (N, planes, planes)

    def draw(self, light: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
        """The floor's noise and the shot noise, for (N, planes, Y, X) of light above the dark level.

        They wrap around at the edges, which a network that pads with zeros cannot see.
        """
        size, photons = light.shape[2:], light.clamp(min=0) / self.photon
        counted = photons.clamp(max=_GAUSSIAN_FROM)
        counts = (draws.poisson(counted) - counted) * (photons / _GAUSSIAN_FROM).clamp(min=1).sqrt()
        white = torch.stack([draws.normal(*light.shape[1:]), counts], 1)
        white = (self.mixing[:, None] @ white.flatten(3)).view(white.shape)
        kernels = F.pad(self.kernels, (0, size[1] - SIDE, 0, size[0] - SIDE)).roll((-SIDE // 2, -SIDE // 2), (2, 3))
        floor, shot = torch.fft.irfft2(torch.fft.rfft2(white) * torch.fft.rfft2(kernels)[:, :, None], size).unbind(1)
        return floor, shot


@dataclass(frozen=True)
class Noise:
    """Its power spectrum at the intensity x is `floor + (x - dark) * shot`."""

    floor: np.ndarray
    shot: np.ndarray
    dark: float
    correlation: float = 0.0  # between adjacent planes

    def whitened(self) -> "Noise":
        """Without what makes it unusual."""
        floor, shot = (np.full_like(spectrum, np.median(spectrum)) for spectrum in (self.floor, self.shot))
        return Noise(floor, shot, self.dark)

    def filters(self, planes: int) -> NoiseFilters:
        """For one sample, on the host."""
        photon = max(self.shot.mean(), 1e-12)
        responses = np.sqrt([sharpened(self.floor), sharpened(self.shot) * photon])
        kernels = np.fft.fftshift(np.fft.ifft2(responses).real, (1, 2))
        distance = np.arange(planes)[:, None] - np.arange(planes)
        mixing = np.linalg.cholesky(self.correlation ** (distance**2) + 1e-4 * np.eye(planes))
        parts = kernels, np.full((1, 1, 1), photon), mixing
        return NoiseFilters(*(torch.from_numpy(part).float()[None] for part in parts))
