"""The recipe behind `photo`: RFR's eq. 9 on real and simulated pairs."""

from typing import ClassVar

import torch
from numpy.random import Generator
from torch import Tensor

from ..engine.device import mixed_precision
from ..nets.base import mean_of, smooth_light
from ..nets.scene_retinex import SceneRetinex
from ..nets.tone import shoulder
from . import losses
from .config import SupervisedConfig
from .recipe import Recipe
from .sampling import Batch, Sample, real_sample, simulated_sample
from .simulate import darkened, fluorescence


class Supervised(Recipe):
    trains = SceneRetinex
    network: SceneRetinex
    config: SupervisedConfig
    varies_exposure: ClassVar[bool] = True

    def losses(self, rng: Generator, fraction: float) -> dict[str, Tensor]:
        config = self.config
        shares = (torch.arange(config.batch) + rng.random()) / config.batch
        batch = Batch.of([self._sample(share, rng) for share in shares.tolist()], self.device)
        lit = self.wanted_thumbnail(batch)
        with mixed_precision(self.device):
            scene = self.network.analyze(batch.low_thumbnail, mean_of(lit))
            output = self.network.restore(batch.low, scene, batch.region)
        # RFR eq. 3: the reflectance is the normal image's, so the relit illumination is too.
        relit = shoulder(scene["log_relit"].exp(), scene["shoulder"])
        retinex = config.retinex_weight * (relit / smooth_light(lit)).log().abs().mean()
        return {"reconstruction": self.reconstruction(output, batch), "retinex": retinex}

    def wanted_thumbnail(self, batch: Batch) -> Tensor:
        return batch.normal_thumbnail

    def reconstruction(self, output: Tensor, batch: Batch) -> Tensor:
        output = output.clamp(max=1) + output.clamp(min=1).log()  # a clipped reference says little about how far
        return losses.reconstruction(output, batch.normal, self.config.ssim_weight)

    def _sample(self, share: float, rng: Generator) -> Sample:
        config, data = self.config, self.data
        if share < config.darkened_share + config.fluorescence_share:
            simulate = darkened if share < config.darkened_share else fluorescence
            return simulated_sample(data.photos or data.pairs, config.crop, rng, simulate)
        return real_sample(data.pairs, config.crop, rng, vary=self.varies_exposure)
