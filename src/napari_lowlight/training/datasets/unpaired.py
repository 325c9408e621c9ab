"""Dark photos and well-lit ones of other scenes."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ...models.store import Model
from ...progress import Job
from ..config import UDCLConfig
from ..frames import SceneFrame
from ..images import Images
from ..simulation.camera import Darkness, darkened
from ..simulation.draws import Draws, random_crops
from ..validation import ReferenceValidation, Validation
from .base import Dataset, Parts
from .crops import Crops, Pairs, framed
from .pools import photo_pool
from .sampling import random_sample, stacked, turned

# With no real pair to learn from, the simulation has to supply the very dark photos and their colour casts.
_DARKNESS = Darkness(darkest=0.01, bias=1.7, cast_share=0.7)
_THUMBNAILS_AT_ONCE = 256


class Unpaired(NamedTuple):
    """`dark` has no target."""

    dark: Crops
    lit: Crops
    simulated: Pairs | None


class UnpairedPhotos(Dataset[Unpaired]):
    paired = False

    def __init__(self, dark: Sequence[SceneFrame], lit: Sequence[SceneFrame], config: UDCLConfig) -> None:
        super().__init__(len(dark), len(lit))
        self.dark, self.lit, self.config = [(frame,) for frame in dark], [(frame,) for frame in lit], config

    @classmethod
    def load(cls, images: Images, config: UDCLConfig, start: Model) -> Job[tuple[Self, Validation]]:
        photos = yield from images.read_photos()
        dark, normal, held = yield from images.read_unpaired(config)
        lit = [frame for (frame,) in normal] + photos
        dataset = cls(dark, lit, config)
        if config.darkened_identity_weight or config.warm_up_share:
            dataset.pools["photos"] = yield from photo_pool(lit, config.crop, config.seed)
        return dataset, ReferenceValidation.of(held, normal)

    def read(self, rng: Generator) -> Parts:
        crop, reframed = self.config.crop, self.config.reframed_share
        sides = [side for side in (self.dark, self.lit) for _ in range(self.config.unpaired_batch)]
        return stacked([turned(random_sample(side, crop, rng, reframed), rng) for side in sides])

    def batch(self, parts: Parts, draws: Draws) -> Unpaired:
        real = parts["pixels"][:, 0], parts["thumbnails"][:, 0], parts["places"]
        dark, lit = (Crops(*side) for side in zip(*(part.chunk(2) for part in real), strict=True))
        if not self.pools:
            return Unpaired(dark, lit, None)
        photos = random_crops(self.pools["photos"], self.config.crop, draws.of(self.config.batch))
        return Unpaired(dark, lit, framed(*darkened(photos, _DARKNESS, draws), draws))

    def thumbnails(self) -> tuple[Tensor, Tensor]:
        scenes = torch.from_numpy(np.stack([frame.thumbnail for (frame,) in self.lit]))
        draws = Draws.seeded(self.config.seed)
        dark, lit = zip(*(darkened(part, Darkness(), draws) for part in scenes.split(_THUMBNAILS_AT_ONCE)), strict=True)
        return torch.cat(dark), torch.cat(lit)
