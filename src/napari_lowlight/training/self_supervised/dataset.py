"""Simulated specimens under the measured noise.

The network already knows specimens, so denoised copies of the images would teach it no more than drawn ones do.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from ...errors import LowlightError
from ...models.store import Model
from ...nets.stack_denoiser import REACH
from ...progress import Job, Progress
from ...restorers.denoise.cells import by_cell, cell_means, spread, typical_step
from ...restorers.denoise.neighbours import OFFSETS, trust_in
from ..config import Config
from ..datasets.base import Dataset, Parts
from ..datasets.stacks import Stacks
from ..images import Images
from ..simulation.draws import Draws, blurred
from ..simulation.microscope import MIDDLE
from ..simulation.specimens import PLANES, drawn, spots
from ..validation import Validation
from .noise import NoiseFilters
from .recordings import NoisyImages, Recording
from .risk import RiskValidation

_OTHER_KIND_SHARE = 0.1  # of crops that are stacks though the images are single planes, or the reverse
_WHITE_SHARE = 0.12  # of crops with white noise, so that the model keeps faint objects where a disturbance is absent
_DEEP = 16  # planes of a simulated stack, whose ends lack neighbours
_FAINTEST_RANGE = 4  # deviations of the noise: images that show less may still have something in them
_MISMEASURED = 0.1  # the deviation of the noise's logarithmic scale


class Crops(NamedTuple):
    features: Tensor  # as in `Stacks`
    noise: Tensor
    apertures: Tensor  # (N, 1, Y, X): 1 around spots, and 0 away from them


class MeasuredNoise(Dataset[Crops]):
    """Its pools have each recording's noise, and then the whitened version of each."""

    paired = False

    def __init__(self, recordings: list[Recording], whites: list[float], config: Config) -> None:
        super().__init__(sum(len(block.planes) for recording in recordings for block in recording.blocks))
        self._count, self._side = config.batch, config.crop
        self._depths = [len(recording.blocks[0].planes) for recording in recordings]
        noises = [recording.measured.noise for recording in recordings]
        noises += [noise.whitened() for noise in noises]
        filters = zip(*(noise.filters(PLANES) for noise in noises), strict=True)
        self.pools = {name: torch.cat(parts) for name, parts in zip(NoiseFilters._fields, filters, strict=True)}
        ranges = [
            max(white - noise.dark, _FAINTEST_RANGE * noise.floor.mean() ** 0.5)
            for noise, white in zip(noises, 2 * whites, strict=True)
        ]
        self.pools["range"] = torch.tensor(ranges, dtype=torch.float32).view(-1, 1, 1, 1)

    @classmethod
    def load(cls, images: Images, config: Config, start: Model) -> Job[tuple[Self, Validation]]:
        if not isinstance(images, NoisyImages):
            raise LowlightError("The recipe 'self-supervised' takes noisy images alone, with no second set.")
        yield Progress(0, 1, "Scoring the starting model")
        validation = RiskValidation(images.recordings, start, config.device)
        return cls(images.recordings, [scene.white for scene in validation.scenes], config), validation

    def read(self, rng: Generator) -> Parts:
        """Whose noise each crop gets, and which of its neighbours exist."""
        recordings = rng.integers(len(self._depths), size=self._count)
        depths = np.take(self._depths, recordings)
        depths = np.where(rng.random(self._count) < _OTHER_KIND_SHARE, np.where(depths > 1, 1, _DEEP), depths)
        depths = np.where(depths > REACH + 1, _DEEP, depths)[:, None]
        neighbours = rng.integers(depths) + OFFSETS
        present = (neighbours >= 0) & (neighbours < depths)
        noises = recordings + len(self._depths) * (rng.random(self._count) < _WHITE_SHARE)
        return {"noises": torch.from_numpy(noises), "present": torch.from_numpy(present)[..., None, None]}

    def batch(self, parts: Parts, draws: Draws) -> Crops:
        draws, own = draws.of(self._count), {name: pool[parts["noises"]] for name, pool in self.pools.items()}
        light, apertures = _specimens(self._side, draws)
        light = light * own.pop("range")
        planes = light
        for part in NoiseFilters(**own).draw(light, draws):
            planes = planes + part * (draws.normal(1, 1, 1) * _MISMEASURED).exp()
        features, noise = Stacks.of(planes, light[:, MIDDLE])
        features[:, 1:] = _trusted(features[:, 1:], planes) * parts["present"]
        return Crops(features, noise, apertures)


def _specimens(side: int, draws: Draws) -> tuple[Tensor, Tensor]:
    """Light above the dark level, with the images' range at 1. Some are empty, and some have far brighter spots."""
    light = blurred(drawn(side, draws), draws.uniform(0.4, 1.1) + draws.sometimes(0.35, 0, 1.4))
    light = light / (F.avg_pool2d(light[:, MIDDLE], 4).amax((2, 3), keepdim=True) + 0.02)
    light = light * draws.log_uniform(0.25, 1.3) * draws.chance(0.75)
    points = spots(2 * side, draws)[..., :side, :side]  # sparser, since lone faint spots are the first to be lost
    points = points * draws.chance(0.7)
    apertures = (8 * points[:, MIDDLE]).clamp(max=1)
    points = points * draws.log_uniform(0.3, 2) * (1 + draws.sometimes(0.07, 0, 30))
    return light + points + draws.sometimes(0.6, 0, 0.7).square(), apertures


def _trusted(differences: Tensor, planes: Tensor) -> Tensor:
    """As the restorer shows them to the network. It trusts neighbours less where the noise is smooth."""
    steps = typical_step(planes, None)
    others = torch.cat([steps[:, :REACH], steps[:, REACH + 1 :]], 1)
    trust = trust_in(cell_means(differences.abs()), steps[:, MIDDLE], others)
    return (by_cell(differences) * spread(trust)).flatten(-3, -2)
