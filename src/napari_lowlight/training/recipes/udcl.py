"""UDCL-Transformer's unpaired recipe (eq. 9), with its PatchGAN and its two contrastive losses."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...engine.device import mixed_precision
from ...models.vgg import VGG
from ...nets.blocks import conv, halve
from ...nets.udcl import PAPER_SIZE, PCFormer
from .. import losses
from ..config import UDCLConfig
from ..datasets.crops import Crops
from ..datasets.unpaired import Unpaired, UnpairedPhotos
from ..simulation.draws import Draws
from .base import Moment, Recipe

# The first ReLU of each block. For VGG-19 these are the paper's layers 2, 7, 12, 21 and 30.
VGG_TAPS = {"vgg19": (2, 7, 12, 21, 30), "vgg16": (2, 7, 12, 19, 26)}
PLACES = 256  # one positive and 255 negatives
_WARMING_UP, _ALL_LOSSES = range(2)


def patch_gan() -> nn.Sequential:
    """Five downsampling layers that score overlapping patches."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((3, 32, 64, 128, 128, 128)):
        layers += [nn.utils.parametrizations.spectral_norm(halve(inputs, outputs)), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, conv(128, 1))


class UDCLRecipe(Recipe[Unpaired]):
    dataset = UnpairedPhotos
    trains = PCFormer
    network: PCFormer
    config: UDCLConfig

    def __init__(self, network: PCFormer, config: UDCLConfig) -> None:
        super().__init__(network, config)
        self.critic = patch_gan()
        self.projections = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 256), nn.ReLU(), nn.Linear(256, 256)) for width in network.feature_widths
        )
        needs_vgg = config.pixel_contrast_weight and config.warm_up_share < 1
        self.vgg = VGG(config.vgg, VGG_TAPS[config.vgg], config.vgg_file, "udcl") if needs_vgg else None

    @classmethod
    def network_config(cls, config: UDCLConfig) -> dict[str, Any]:
        size = PAPER_SIZE if config.size == "paper" else {}
        return {**size, "skips": config.skips, "residual_blocks": config.residual_blocks}

    def phase(self, fraction: float) -> int:
        return _WARMING_UP if fraction < self.config.warm_up_share else _ALL_LOSSES

    def losses(self, batch: Unpaired, moment: Moment) -> dict[str, Tensor]:
        config, terms = self.config, {}
        if batch.simulated is not None:
            # Eq. 8 on artificially darkened normal images. Without it, nothing rewards removing noise.
            low, normal = batch.simulated
            restored = losses.reconstruction(self._restore(low, normal), normal.pixels, config.ssim_weight)
            terms["darkened identity"] = config.darkened_identity_weight * restored
        return terms if moment.phase == _WARMING_UP else terms | self._paper_losses(batch.dark, batch.lit, moment.draws)

    def _restore(self, crops: Crops, like: Crops) -> Tensor:
        with mixed_precision(self.device):
            return crops.restored(self.network, like)

    def _paper_losses(self, dark: Crops, lit: Crops, draws: Draws) -> dict[str, Tensor]:
        config, network = self.config, self.network
        levelled = network.level(dark.pixels, dark.scene(network, lit))
        with mixed_precision(self.device):
            source = network.features(levelled)
            enhanced = network.generate(levelled, source)
        terms = {"identity": config.identity_weight * losses.identity(self._restore(lit, lit), lit.pixels)}
        terms |= self._adversarial(enhanced, lit.pixels)
        if self.vgg is not None:
            with mixed_precision(self.device):
                features = [self.vgg(image) for image in (enhanced, lit.pixels, dark.pixels)]
            terms["pixel contrast"] = config.pixel_contrast_weight * losses.pixel_contrast(*features)
        if config.patch_contrast_weight:
            terms["patch contrast"] = config.patch_contrast_weight * self._patch_contrast(enhanced, source, draws)
        return terms

    def _adversarial(self, enhanced: Tensor, normal: Tensor) -> dict[str, Tensor]:
        """Each term reaches only its own side's weights, so one descent serves both players."""
        real, fake = self.critic(torch.cat([normal, enhanced.detach()]) * 2 - 1).chunk(2)
        fooled = self.critic.requires_grad_(False)(enhanced * 2 - 1)
        self.critic.requires_grad_(True)
        adversarial = self.config.adversarial_weight * losses.generator_loss(fooled)
        return {"adversarial": adversarial, "critic": losses.critic_loss(real, fake)}

    def _patch_contrast(self, enhanced: Tensor, source: list[Tensor], draws: Draws) -> Tensor:
        with mixed_precision(self.device):
            result = self.network.features(enhanced)
        terms = []
        # The full-resolution layer is left out: matching it rewards keeping the noise.
        for project, *pair in zip(self.projections, result[1:], source[1:], strict=True):
            area = pair[0].shape[2] * pair[0].shape[3]
            places = draws.of(1).random(area)[0].topk(min(PLACES, area)).indices
            standard = (F.instance_norm(layer.float()).flatten(2).index_select(2, places).mT for layer in pair)
            terms.append(losses.patch_nce(*map(project, standard)))
        return torch.stack(terms).mean()
