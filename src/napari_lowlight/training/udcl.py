"""UDCL-Transformer's unpaired recipe (eq. 9), with its PatchGAN and its two contrastive losses."""

from functools import partial
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor, nn

from ..engine.device import mixed_precision
from ..models.vgg import vgg_layers
from ..nets.base import mean_of
from ..nets.blocks import channels_last, conv, halve
from ..nets.udcl import PAPER_SIZE, PCFormer
from . import losses
from .config import UDCLConfig
from .recipe import Dataset, Recipe
from .sampling import Batch, real_sample, simulated_sample
from .simulate import darkened

# The first ReLU of each block. For VGG-19 these are the paper's layers 2, 7, 12, 21 and 30.
VGG_TAPS = {"vgg19": (2, 7, 12, 21, 30), "vgg16": (2, 7, 12, 19, 26)}
_darken = partial(darkened, even=True)
PLACES = 256  # one positive and 255 negatives


def patch_gan() -> nn.Sequential:
    """Five downsampling layers that score overlapping patches."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise((3, 32, 64, 128, 128, 128)):
        layers += [nn.utils.parametrizations.spectral_norm(halve(inputs, outputs)), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, conv(128, 1))


class VGGFeatures:
    """Not a module, which keeps its frozen weights out of checkpoints."""

    def __init__(self, name: str, file: str | None) -> None:
        self.taps = VGG_TAPS[name]
        self.layers = vgg_layers(name, file, "udcl")[: self.taps[-1]].to(memory_format=torch.channels_last)

    def __call__(self, image: Tensor) -> list[Tensor]:
        mean, deviation = image.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        current, features = channels_last((image - mean) / deviation), []
        for depth, layer in enumerate(self.layers.to(image.device), 1):
            current = layer(current)
            if depth in self.taps:
                features.append(current)
        return features


class UDCLRecipe(Recipe):
    paired = False
    trains = PCFormer
    network: PCFormer
    config: UDCLConfig

    def __init__(self, network: PCFormer, config: UDCLConfig, data: Dataset) -> None:
        super().__init__(network, config, data)
        self.critic = patch_gan()
        self.projections = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 256), nn.ReLU(), nn.Linear(256, 256)) for width in network.feature_widths
        )
        needs_vgg = config.pixel_contrast_weight and config.warm_up_share < 1
        self.vgg = VGGFeatures(config.vgg, config.vgg_file) if needs_vgg else None

    @classmethod
    def network_config(cls, config: UDCLConfig) -> dict[str, Any]:
        size = PAPER_SIZE if config.size == "paper" else {}
        return {**size, "skips": config.skips, "residual_blocks": config.residual_blocks}

    def losses(self, rng: Generator, fraction: float) -> dict[str, Tensor]:
        config, terms = self.config, {}
        warming_up = fraction < config.warm_up_share
        if config.darkened_identity_weight or warming_up:
            # Eq. 8 on artificially darkened normal images. Without it, nothing rewards removing noise.
            samples = [simulated_sample(self.data.photos, config.crop, rng, _darken) for _ in range(config.batch)]
            batch = Batch.of(samples, self.device)
            restored = losses.reconstruction(self._restore(batch), batch.normal, config.ssim_weight)
            terms["darkened identity"] = config.darkened_identity_weight * restored
        return terms if warming_up else terms | self._paper_losses(rng)

    def _restore(self, batch: Batch) -> Tensor:
        with mixed_precision(self.device):
            return self.network.restore(batch.low, batch.scene(self.network), batch.region)

    def _paper_losses(self, rng: Generator) -> dict[str, Tensor]:
        config, network = self.config, self.network
        dark, lit = (
            Batch.of([real_sample(frames, config.crop, rng) for _ in range(config.unpaired_batch)], self.device)
            for frames in (self.data.pairs, self.data.photos)
        )
        levelled = network.level(dark.low, network.analyze(dark.low_thumbnail, mean_of(lit.normal_thumbnail)))
        with mixed_precision(self.device):
            source = network.features(levelled)
            enhanced = network.generate(levelled, source)
        terms = {"identity": config.identity_weight * losses.identity(self._restore(lit), lit.normal)}
        terms |= self._adversarial(enhanced, lit.normal)
        if self.vgg is not None:
            with mixed_precision(self.device):
                features = [self.vgg(image) for image in (enhanced, lit.normal, dark.low)]
            terms["pixel contrast"] = config.pixel_contrast_weight * losses.pixel_contrast(*features)
        if config.patch_contrast_weight:
            terms["patch contrast"] = config.patch_contrast_weight * self._patch_contrast(enhanced, source, rng)
        return terms

    def _adversarial(self, enhanced: Tensor, normal: Tensor) -> dict[str, Tensor]:
        """Each term reaches only its own side's weights, so one descent serves both players."""
        real, fake = self.critic(torch.cat([normal, enhanced.detach()]) * 2 - 1).chunk(2)
        fooled = self.critic.requires_grad_(False)(enhanced * 2 - 1)
        self.critic.requires_grad_(True)
        adversarial = self.config.adversarial_weight * losses.generator_loss(fooled)
        return {"adversarial": adversarial, "critic": losses.critic_loss(real, fake)}

    def _patch_contrast(self, enhanced: Tensor, source: list[Tensor], rng: Generator) -> Tensor:
        with mixed_precision(self.device):
            result = self.network.features(enhanced)
        terms = []
        # The full-resolution layer is left out: matching it rewards keeping the noise.
        for project, *pair in zip(self.projections, result[1:], source[1:], strict=True):
            places = torch.from_numpy(rng.permutation(pair[0][0, 0].numel())[:PLACES]).to(self.device)
            queries, keys = (project(F.instance_norm(layer.float()).flatten(2)[..., places].mT) for layer in pair)
            terms.append(losses.patch_nce(queries, keys))
        return torch.stack(terms).mean()
