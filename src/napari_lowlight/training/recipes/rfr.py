"""RFR's two phases: learn a decomposition by contrast or by self-distillation, then fine-tune."""

import copy
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from ...engine.device import mixed_precision
from ...nets.rfr import RFR, WORKING_LEVEL
from .. import losses
from ..config import RFRConfig
from ..datasets.crops import Pairs
from ..datasets.pairs import RealPairs
from .base import Moment, Recipe, decay

_DECOMPOSING, _FINE_TUNING = range(2)


class RFRRecipe(Recipe[Pairs]):
    dataset = RealPairs
    trains = RFR
    network: RFR
    config: RFRConfig

    def __init__(self, network: RFR, config: RFRConfig) -> None:
        super().__init__(network, config)
        self.normal_branch = copy.deepcopy(network.reflectance)
        self.first_phase = config.decomposition_share * (config.decomposition == "learned")

    @classmethod
    def network_config(cls, config: RFRConfig) -> dict[str, Any]:
        return {"decomposition": config.decomposition}

    def phase(self, fraction: float) -> int:
        return _DECOMPOSING if fraction < self.first_phase else _FINE_TUNING

    def rate(self, fraction: float) -> float:
        config, first = self.config, self.first_phase
        if config.fine_tuning_rate is None:
            return super().rate(fraction)
        if fraction < first:
            return config.rate * decay(config, fraction / first)
        return config.fine_tuning_rate * decay(config, (fraction - first) / (1 - first))

    def losses(self, batch: Pairs, moment: Moment) -> dict[str, Tensor]:
        if moment.phase == _DECOMPOSING:
            output, terms = self._decompose(batch, moment.fraction / self.first_phase)
        else:
            with mixed_precision(self.device):
                output, terms = batch.low.restored(self.network, batch.normal), {}
        return {"reconstruction": losses.reconstruction(output, batch.normal.pixels, self.config.ssim_weight), **terms}

    def _decompose(self, batch: Pairs, fraction: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        config, network, distil = self.config, self.network, self.config.recipe == "rfr-sd"
        scene, lit = batch.low.scene(network, batch.normal), batch.normal.pixels
        low, normal = network.level(batch.low.pixels, scene), lit / scene["final_gain"] * WORKING_LEVEL
        with mixed_precision(self.device):
            student = network.reflectance(losses.progressive_mix(low, normal, fraction) if config.progressive else low)
            teacher = self.normal_branch(normal)
            output = network.synthesis(teacher if distil else student, network.illumination(low)) * scene["final_gain"]
        if distil:
            return output, {"distillation": config.decomposition_weight * losses.distillation(student, teacher)}
        similarity = losses.pairwise_ssim(F.avg_pool2d(lit, 2)) if config.weighted_negatives else None
        contrast = losses.wnt_xent(student[-1].float(), teacher[-1].float(), similarity, config.temperature)
        return output, {"contrast": config.decomposition_weight * contrast}
