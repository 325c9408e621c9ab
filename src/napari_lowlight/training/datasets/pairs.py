"""Pairs of photos: real ones, and real ones mixed with simulated ones."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ...models.store import Model
from ...progress import Job
from ..config import PairedConfig, SupervisedConfig
from ..frames import SceneFrame, photo_pairs
from ..images import Images
from ..simulation.camera import Darkness, darkened
from ..simulation.draws import Draws, random_crops
from ..simulation.jpeg import luma, resaved
from ..simulation.microscope import MIDDLE, measured
from ..validation import ReferenceValidation, Validation
from .base import Dataset, Mix, Parts
from .crops import Crops, Pairs, framed, joined
from .pools import photo_pool, random_specimens, specimen_pools
from .sampling import random_sample, stacked, turned

_STRONGEST_TINT = 0.08
_TINTED_WHEN_RESAVED = 0.7


class RealPairs(Dataset[Pairs]):
    varies_exposure: ClassVar[bool] = True
    read_pair = staticmethod(photo_pairs)

    def __init__(self, pairs: Sequence[tuple[SceneFrame, ...]], photos: int, config: PairedConfig) -> None:
        super().__init__(len(pairs), photos)
        self.pairs, self.config = pairs, config

    @classmethod
    def load(cls, images: Images, config: PairedConfig, start: Model) -> Job[tuple[Self, Validation]]:
        photos = yield from images.read_photos()
        pairs, held = yield from images.read_pairs(cls.read_pair, config, start.linear)
        dataset = cls(pairs, len(photos), config)
        yield from dataset._fill_pools(photos or [normal for _, normal in pairs])
        return dataset, ReferenceValidation.of(held, pairs)

    def read(self, rng: Generator) -> Parts:
        return self._read(self.config.batch, rng)

    def batch(self, parts: Parts, draws: Draws) -> Pairs:
        return self._varied(_pairs_in(parts, slice(None)), parts["exposures"], self.config.tinted_share, draws)

    def thumbnails(self) -> tuple[Tensor, Tensor]:
        both = torch.from_numpy(np.stack([[frame.thumbnail for frame in pair] for pair in self.pairs]))
        return both[:, 0], both[:, 1]

    def _fill_pools(self, clean: Sequence[SceneFrame]) -> Job[None]:
        yield from ()

    def _read(self, count: int, rng: Generator) -> Parts:
        samples, exposures = [], []
        for _ in range(count):
            sample = random_sample(self.pairs, self.config.crop, rng, self.config.reframed_share)
            exposures.append(_random_exposure(rng) if self.varies_exposure else (1, 0, False))
            samples.append(turned(sample, rng))
        return stacked(samples) | {"exposures": torch.tensor(exposures, dtype=torch.float32)}

    def _varied(self, pairs: Pairs, exposures: Tensor, tinted_share: float, draws: Draws) -> Pairs:
        """Other white balances and exposures of real pairs, up to a well-lit input, and now and then in grey."""
        if not self.varies_exposure:
            return pairs
        draws, (gain, towards_normal, grey) = draws.of(len(exposures)), exposures[..., None, None].chunk(3, 1)
        tint = (2 * draws.random(3, 1, 1) - 1) * _STRONGEST_TINT * draws.chance(tinted_share)

        def changed(low: Tensor, normal: Tensor) -> list[Tensor]:
            normal = (normal * (1 + tint * (1 - normal**4))).clamp(max=1)  # white stays white
            low = torch.lerp((low * (1 + tint) * gain).clamp(max=1), normal, towards_normal)
            return [torch.where(grey > 0, luma(images), images) for images in (low, normal)]

        pixels = changed(pairs.low.pixels, pairs.normal.pixels)
        thumbnails = changed(pairs.low.thumbnails, pairs.normal.thumbnails)
        return Pairs(*(Crops(*side, pairs.low.places) for side in zip(pixels, thumbnails, strict=True)))


class MixedPairs(RealPairs):
    config: SupervisedConfig

    def __init__(self, pairs: Sequence[tuple[SceneFrame, ...]], photos: int, config: SupervisedConfig) -> None:
        super().__init__(pairs, photos, config)
        shares = {kind: getattr(config, f"{kind}_share") for kind in ("darkened", "fluorescence", "resaved")}
        self.mix = Mix(config.batch, "real", **shares)

    def read(self, rng: Generator) -> Parts:
        chosen, count = self.mix.choose(rng), self.mix.counts["resaved"] + self.mix.counts["real"]
        return {"chosen": chosen} | (self._read(count, rng) if count else {})

    def batch(self, parts: Parts, draws: Draws) -> Pairs:
        counts, crop, batches = self.mix.counts, self.config.crop, []
        if counts["darkened"]:
            photos = random_crops(self.pools["photos"], crop, draws.of(counts["darkened"]))
            batches.append(framed(*darkened(photos, Darkness(), draws), draws))
        if counts["fluorescence"]:
            specimens = random_specimens(self.pools, crop, draws.of(counts["fluorescence"]))
            batches.append(framed(*_as_pictures(*measured(specimens, draws)), draws))
        first, rest = slice(counts["resaved"]), slice(counts["resaved"], None)
        if counts["resaved"]:
            low, normal = parts["pixels"][first].unbind(1)
            pairs = framed(*resaved(low, normal, draws), draws)
            batches.append(self._varied(pairs, parts["exposures"][first], _TINTED_WHEN_RESAVED, draws))
        if counts["real"]:
            pairs = _pairs_in(parts, rest)
            batches.append(self._varied(pairs, parts["exposures"][rest], self.config.tinted_share, draws))
        return joined(batches, parts["chosen"])

    def _fill_pools(self, clean: Sequence[SceneFrame]) -> Job[None]:
        if self.mix.counts["darkened"]:
            self.pools["photos"] = yield from photo_pool(clean, self.config.crop, self.config.seed)
        if self.mix.counts["fluorescence"]:
            self.pools |= yield from specimen_pools(clean, self.config.crop, self.config.seed)


def _pairs_in(parts: Parts, rows: slice) -> Pairs:
    pixels, thumbnails, places = (parts[name][rows] for name in Crops._fields)
    return Pairs(*(Crops(pixels[:, side], thumbnails[:, side], places) for side in range(2)))


def _random_exposure(rng: Generator) -> tuple[float, float, bool]:
    """A gain for the dark image, how far it moves towards the well-lit one, and whether both turn grey."""
    gain = float(np.exp(rng.uniform(-0.3, 0.2))) if rng.random() < 0.3 else 1
    return gain, rng.random() ** 2 * (rng.random() < 0.1), rng.random() < 0.04


def _as_pictures(stacks: Tensor, clean: Tensor) -> tuple[Tensor, Tensor]:
    """The middle planes in three colours, with the noisy one's range from black to white."""
    noisy = stacks[:, MIDDLE]
    black, white = noisy.amin((2, 3), keepdim=True), noisy.amax((2, 3), keepdim=True)
    noisy, clean = (((plane - black) / (white - black + 1e-3)).clamp(0, 1) for plane in (noisy, clean))
    return noisy.expand(-1, 3, -1, -1), clean.expand(-1, 3, -1, -1)
