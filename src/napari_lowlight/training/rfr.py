"""RFR's two phases: learn a decomposition by contrast or by self-distillation, then fine-tune."""

import copy
from typing import Any

import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from ..engine.device import mixed_precision
from ..nets.rfr import RFR, WORKING_LEVEL
from . import losses
from .config import RFRConfig
from .recipe import Dataset, Recipe, decay
from .sampling import Batch, real_sample


class RFRRecipe(Recipe):
    trains = RFR
    network: RFR
    config: RFRConfig

    def __init__(self, network: RFR, config: RFRConfig, data: Dataset) -> None:
        super().__init__(network, config, data)
        self.normal_branch = copy.deepcopy(network.reflectance)
        self.first_phase = config.decomposition_share * (config.decomposition == "learned")

    @classmethod
    def network_config(cls, config: RFRConfig) -> dict[str, Any]:
        return {"decomposition": config.decomposition}

    def rate(self, fraction: float) -> float:
        config, first = self.config, self.first_phase
        if config.fine_tuning_rate is None:
            return super().rate(fraction)
        if fraction < first:
            return config.rate * decay(config, fraction / first)
        return config.fine_tuning_rate * decay(config, (fraction - first) / (1 - first))

    def losses(self, rng: Generator, fraction: float) -> dict[str, Tensor]:
        config = self.config
        samples = [real_sample(self.data.pairs, config.crop, rng, vary=True) for _ in range(config.batch)]
        batch = Batch.of(samples, self.device)
        if fraction < self.first_phase:
            output, terms = self._decompose(batch, fraction / self.first_phase)
        else:
            with mixed_precision(self.device):
                output, terms = self.network.restore(batch.low, batch.scene(self.network), batch.region), {}
        return {"reconstruction": losses.reconstruction(output, batch.normal, config.ssim_weight), **terms}

    def _decompose(self, batch: Batch, fraction: float) -> tuple[Tensor, dict[str, Tensor]]:
        config, network, distil = self.config, self.network, self.config.recipe == "rfr-sd"
        scene = batch.scene(network)
        low, normal = network.level(batch.low, scene), batch.normal / scene["final_gain"] * WORKING_LEVEL
        with mixed_precision(self.device):
            student = network.reflectance(losses.progressive_mix(low, normal, fraction) if config.progressive else low)
            teacher = self.normal_branch(normal)
            output = network.synthesis(teacher if distil else student, network.illumination(low)) * scene["final_gain"]
        if distil:
            return output, {"distillation": config.decomposition_weight * losses.distillation(student, teacher)}
        similarity = losses.pairwise_ssim(F.avg_pool2d(batch.normal, 2)) if config.weighted_negatives else None
        contrast = losses.wnt_xent(student[-1].float(), teacher[-1].float(), similarity, config.temperature)
        return output, {"contrast": config.decomposition_weight * contrast}
