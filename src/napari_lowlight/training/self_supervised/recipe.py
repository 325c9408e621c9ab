"""The recipe that adapts `fluorescence` without references."""

from torch import Tensor

from ...engine.device import mixed_precision
from ...nets.base import mean_of
from ...nets.stack_denoiser import StackDenoiser
from ...restorers.denoise.restorer import Denoiser
from ..config import SelfSupervisedConfig
from ..recipes.base import Moment, Recipe
from ..recipes.denoising import log_ratio
from ..simulation.draws import blurred
from .dataset import Crops, MeasuredNoise

_APERTURE = 3.0  # pixels: the Gaussian over which the light of a spot is summed


class SelfSupervised(Recipe[Crops]):
    dataset = MeasuredNoise
    trains = StackDenoiser
    restorer = Denoiser
    network: StackDenoiser
    config: SelfSupervisedConfig

    def losses(self, batch: Crops, moment: Moment) -> dict[str, Tensor]:
        """Squared error alone would dim the faint spots that strong noise hides, so their sums count extra."""
        with mixed_precision(self.device):
            error = batch.noise + self.network.correction(batch.features)
        sums = blurred(error, error.new_full((1, 1, 1, 1), _APERTURE))
        squares = error.square() + self.config.flux_weight * batch.apertures * sums.square()
        return {"error": log_ratio(squares, mean_of(batch.noise.square()) + 1e-12)}
