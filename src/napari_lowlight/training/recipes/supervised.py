"""The recipe behind `photo`: RFR's eq. 9 on real and simulated pairs."""

from torch import Tensor

from ...engine.device import mixed_precision
from ...models.vgg import VGG
from ...nets.base import smooth_light
from ...nets.scene_retinex import SceneRetinex
from ...nets.tone import shoulder
from ...restorers.denoise.levelled import LevelledDenoiser
from .. import losses
from ..config import SupervisedConfig
from ..datasets.crops import Crops, Pairs
from ..datasets.levelled import LevelledPairs
from ..datasets.pairs import MixedPairs
from .base import Moment, Recipe

_PERCEPTUAL_TAPS = (4, 9, 16)  # the ends of VGG-16's first three blocks
_PERCEPTUAL_SIDE = 112  # VGG sees only the middle of a crop, since it costs far more than the network


class Supervised(Recipe[Pairs]):
    dataset = MixedPairs
    trains = SceneRetinex
    network: SceneRetinex
    config: SupervisedConfig

    def __init__(self, network: SceneRetinex, config: SupervisedConfig) -> None:
        super().__init__(network, config)
        self.vgg = VGG("vgg16", _PERCEPTUAL_TAPS, config.vgg_file, "udcl") if config.perceptual_weight else None

    def losses(self, batch: Pairs, moment: Moment) -> dict[str, Tensor]:
        config, lit = self.config, self._lit(batch)
        with mixed_precision(self.device):
            scene = batch.low.scene(self.network, lit)
            output = self.network.restore(batch.low.pixels, scene, batch.low.region)
        # RFR eq. 3: the reflectance is the normal image's, so the relit illumination is too.
        relit = shoulder(scene["log_relit"].exp(), scene["shoulder"])
        retinex = config.retinex_weight * (relit / smooth_light(lit.thumbnails)).log().abs().mean()
        terms = {"reconstruction": self._reconstruction(output, batch), "retinex": retinex}
        if config.shadows_weight:
            terms["shadows"] = config.shadows_weight * losses.shadow_error(output, batch.normal.pixels)
        if self.vgg is not None:
            first = max(config.crop - _PERCEPTUAL_SIDE, 0) // 2
            middle = slice(first, first + _PERCEPTUAL_SIDE)
            with mixed_precision(self.device):
                features = [self.vgg(image[..., middle, middle]) for image in (output, batch.normal.pixels)]
            terms["perceptual"] = config.perceptual_weight * losses.perceptual(*features)
        return terms

    def _lit(self, batch: Pairs) -> Crops:
        """The crops whose light the result should have."""
        return batch.normal

    def _reconstruction(self, output: Tensor, batch: Pairs) -> Tensor:
        output = output.clamp(max=1) + output.clamp(min=1).log()  # a clipped reference says little about how far
        return losses.reconstruction(output, batch.normal.pixels, self.config.ssim_weight)


class Levelled(Supervised):
    """For `fluorescence` models and checkpoints of format version 1."""

    dataset = LevelledPairs
    restorer = LevelledDenoiser

    def _lit(self, batch: Pairs) -> Crops:
        return batch.low

    def _reconstruction(self, output: Tensor, batch: Pairs) -> Tensor:
        peak = batch.low.pixels.amax((1, 2, 3), keepdim=True) + 1e-3
        output, target = output / peak, batch.normal.pixels / peak
        return losses.unbiased_error(output, target) + 0.05 * (1 - losses.ssim(output, target).mean())
