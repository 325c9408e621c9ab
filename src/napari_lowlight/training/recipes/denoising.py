"""The recipe behind `fluorescence`."""

import torch
from torch import Tensor

from ...engine.device import mixed_precision
from ...nets.base import mean_of
from ...nets.stack_denoiser import StackDenoiser
from ...restorers.denoise.restorer import Denoiser
from ...restorers.flux import blurred
from ..config import Config
from ..datasets.stacks import StackPairs, Stacks
from .base import Moment, Recipe

_DARK_FLOOR = 0.03  # of the mean variance: the least that any part of a crop counts as having
_BEST_RATIO = 0.004  # error over noise, 24 dB, beyond which a crop stops counting


class Denoising(Recipe[Stacks]):
    dataset = StackPairs
    trains = StackDenoiser
    restorer = Denoiser
    network: StackDenoiser
    blur: Tensor

    def __init__(self, network: StackDenoiser, config: Config) -> None:
        super().__init__(network, config)
        # `blurred` does part of its work on the host. What it makes of single pixels is the same blur as a matrix.
        self.register_buffer("blur", blurred(torch.eye(config.crop)[..., None])[..., 0], persistent=False)

    def losses(self, batch: Stacks, moment: Moment) -> dict[str, Tensor]:
        """Squared error, whose optimum keeps flux, as a logarithm: every crop counts by its PSNR."""
        known, noise = batch.noise.isfinite(), batch.noise.nan_to_num(0, 0, 0)
        with mixed_precision(self.device):
            error = (noise + self.network.correction(batch.features)).square() * known
        variance = mean_of(noise.square()) + 1e-12
        local_variance = self.blur.T @ noise.square() @ self.blur + _DARK_FLOOR * variance
        in_the_dark = self.config.dark_error_weight * log_ratio(error, local_variance)
        return {"error": log_ratio(error, variance), "error in the dark": in_the_dark}


def log_ratio(error: Tensor, variance: Tensor) -> Tensor:
    """Plus one, so that the terms are positive and can be drawn on a logarithmic axis."""
    return (mean_of(error / variance) / _BEST_RATIO + 1).log().mean() / 2
