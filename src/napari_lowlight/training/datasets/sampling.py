"""Crops of real photos, read on the host."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from ...arrays.boxes import Box, Size
from ...nets.base import THUMBNAIL, Place
from ..frames import SceneFrame


class Sample(NamedTuple):
    """The same crop of one frame, or of both frames of a pair."""

    pixels: np.ndarray  # (frames, 3, side, side)
    thumbnails: np.ndarray  # (frames, 3, 64, 64)
    place: Place


def random_box(size: Size, side: int, rng: Generator) -> Box:
    top, left = (int(rng.integers(max(n - side, 0) + 1)) for n in size)
    return slice(top, top + side), slice(left, left + side)


def mirrored_to(side: int, images: np.ndarray) -> np.ndarray:
    missing = [(0, side - n) for n in images.shape[-2:]]
    return np.pad(images, [(0, 0)] * (images.ndim - 2) + missing, "symmetric") if np.any(missing) else images


def random_sample(items: Sequence[tuple[SceneFrame, ...]], side: int, rng: Generator, reframed: float = 0) -> Sample:
    """With the probability `reframed`, the frame is cut down around the crop, so that scenes are harder to memorise."""
    frames = items[int(rng.integers(len(items)))]
    size = frames[0].size
    box = random_box(size, side, rng)
    if not reframed or rng.random() >= reframed:
        thumbnails = np.stack([frame.thumbnail for frame in frames])
        return Sample(mirrored_to(side, _read(frames, box)), thumbnails, Place(box[0].start, box[1].start, *size))
    rows, columns = (
        slice(int(rng.integers(at.start + 1)), int(rng.integers(min(at.stop, n), n + 1)))
        for at, n in zip(box, size, strict=True)
    )
    pixels, top, left = _read(frames, (rows, columns)), box[0].start - rows.start, box[1].start - columns.start
    thumbnails = F.adaptive_avg_pool2d(torch.from_numpy(pixels), THUMBNAIL).numpy()
    crops = mirrored_to(side, pixels[..., top : top + side, left : left + side])
    return Sample(crops, thumbnails, Place(top, left, *pixels.shape[2:]))


def turned(sample: Sample, rng: Generator) -> Sample:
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


def stacked(samples: Sequence[Sample]) -> dict[str, Tensor]:
    return {
        "pixels": torch.from_numpy(np.stack([sample.pixels for sample in samples])),
        "thumbnails": torch.from_numpy(np.stack([sample.thumbnails for sample in samples])),
        "places": torch.tensor([sample.place for sample in samples], dtype=torch.float32),
    }


def _read(frames: Sequence[SceneFrame], box: Box) -> np.ndarray:
    """A gap in either frame is black in both."""
    parts = [frame.read(box) for frame in frames]
    pixels = np.stack([part for part, _ in parts])
    for _, gaps in parts:
        if gaps is not None:
            pixels[..., gaps] = 0
    return pixels
