"""Batches of crops. Each crop comes with the thumbnail of its whole frame, just as a tile does."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from ..nets.base import THUMBNAIL, Place, Region, Scene, SceneNetwork, mean_of
from .frames import SceneFrame
from .simulate import Pair, to_grey

Simulation = Callable[[np.ndarray, Generator], Pair]


class Sample(NamedTuple):
    """The low image first and the normal one second. An unpaired sample has the same image twice."""

    crops: np.ndarray  # (2, 3, crop, crop)
    thumbnails: np.ndarray  # (2, 3, 64, 64)
    place: Place


@dataclass(frozen=True)
class Batch:
    low: Tensor
    normal: Tensor
    low_thumbnail: Tensor
    normal_thumbnail: Tensor
    region: Region

    @classmethod
    def of(cls, samples: Sequence[Sample], device: torch.device) -> "Batch":
        crops = torch.from_numpy(np.stack([sample.crops for sample in samples], 1)).to(device)
        thumbnails = torch.from_numpy(np.stack([sample.thumbnails for sample in samples], 1)).to(device)
        region = Region([sample.place for sample in samples], (crops.shape[-2], crops.shape[-1]))
        return cls(crops[0], crops[1], thumbnails[0], thumbnails[1], region)

    def scene(self, network: SceneNetwork) -> Scene:
        """Networks are told the exposure of the reference, which the meter learns to guess."""
        return network.analyze(self.low_thumbnail, mean_of(self.normal_thumbnail))


def real_sample(items: Sequence[tuple[SceneFrame, ...]], crop: int, rng: Generator, vary: bool = False) -> Sample:
    frames = items[int(rng.integers(len(items)))]
    place = random_place(frames[0].size, crop, rng)
    box = slice(place.top, place.top + crop), slice(place.left, place.left + crop)
    (low, low_gaps), (normal, normal_gaps) = frames[0].read(box), frames[-1].read(box)
    crops = np.stack([low, normal])
    for gaps in (low_gaps, normal_gaps):
        if gaps is not None:
            crops[..., gaps] = 0
    crops = np.pad(crops, [(0, 0), (0, 0), *((0, crop - n) for n in low.shape[1:])], "symmetric")
    sample = Sample(crops, np.stack([frames[0].thumbnail, frames[-1].thumbnail]), place)
    return _turned(_relit(sample, rng) if vary else sample, rng)


def simulated_sample(
    photos: Sequence[tuple[SceneFrame, ...]], crop: int, rng: Generator, simulate: Simulation
) -> Sample:
    side = crop * 3 // 2
    pair = np.stack(simulate(random_view(photos[int(rng.integers(len(photos)))][-1], side, rng), rng))
    place = random_place((side, side), crop, rng)
    # Thumbnail cells span more pixels in a large image, so the frame becomes the corner of a mirrored mosaic.
    repeats = int(rng.choice([1, 1, 1, 2, 2, 4, 8]))
    corner = F.adaptive_avg_pool2d(torch.from_numpy(pair), THUMBNAIL // repeats).numpy()
    thumbnails = np.pad(corner, [(0, 0), (0, 0), *[(0, THUMBNAIL - corner.shape[-1])] * 2], "symmetric")
    crops = pair[..., place.top : place.top + crop, place.left : place.left + crop]
    return _turned(Sample(crops, thumbnails, place._replace(height=side * repeats, width=side * repeats)), rng)


def random_place(size: tuple[int, int], crop: int, rng: Generator) -> Place:
    top, left = (int(rng.integers(max(n - crop, 0) + 1)) for n in size)
    return Place(top, left, *size)


def random_view(frame: SceneFrame, side: int, rng: Generator) -> np.ndarray:
    window = min(int(side * 2 ** rng.uniform(0, 1.5)), *frame.size)
    place = random_place(frame.size, window, rng)
    pixels, _ = frame.read((slice(place.top, place.top + window), slice(place.left, place.left + window)))
    return F.interpolate(torch.from_numpy(pixels)[None], side, mode="bicubic", antialias=True)[0].clamp(0, 1).numpy()


def _turned(sample: Sample, rng: Generator) -> Sample:
    """Any of the eight flips and rotations."""
    crops, thumbnails, (top, left, height, width) = sample
    side = crops.shape[-1]
    if rng.random() < 0.5:
        crops, thumbnails, left = crops[..., ::-1], thumbnails[..., ::-1], width - left - side
    if rng.random() < 0.25:
        crops, thumbnails, top = crops[..., ::-1, :], thumbnails[..., ::-1, :], height - top - side
    if rng.random() < 0.25:
        return Sample(crops.swapaxes(2, 3), thumbnails.swapaxes(2, 3), Place(left, top, width, height))
    return Sample(crops, thumbnails, Place(top, left, height, width))


def _relit(sample: Sample, rng: Generator) -> Sample:
    """Other exposures of a real pair, up to a well-lit input, and now and then in grey."""
    gain = float(np.exp(rng.uniform(-0.3, 0.2))) if rng.random() < 0.3 else 1
    towards_normal = rng.random() ** 2 * (rng.random() < 0.1)
    grey = rng.random() < 0.04

    def change(pair: np.ndarray) -> np.ndarray:
        low = np.minimum(pair[0] * gain, 1)
        images = low + (pair[1] - low) * towards_normal, pair[1]
        return np.stack([to_grey(image) if grey else image for image in images])

    return Sample(change(sample.crops), change(sample.thumbnails), sample.place)
