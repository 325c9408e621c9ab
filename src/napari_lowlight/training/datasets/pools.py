"""Views of clean images, kept on the training device for the simulation to draw from."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...progress import Job
from ...restorers.denoise.neighbours import neighbour_axis
from ..frames import Frame
from ..simulation import specimens
from ..simulation.draws import Draws
from .sampling import random_box

_MOST_BYTES = 2**30
_FEWEST_VIEWS = 256  # in all, so that a few images still give many places and scales
_MOST_VIEWS = 16  # of one image among many
_MOST_REDUCTION = 1.5  # in stops. Reduction hides an image's own noise and JPEG blocks.
_SPECIMEN_SHARES = {"micrographs": 18, "stacks": 4, "drawn": 9, "scenes": 3}


def photo_pool(frames: Sequence[Frame], crop: int, seed: int) -> Job[Tensor]:
    return _pool([[frame] for frame in frames], crop * 9 // 8, 3, seed, lambda view: view)


def specimen_pools(frames: Sequence[Frame], crop: int, seed: int) -> Job[dict[str, Tensor]]:
    """Grey images are taken for linear micrographs, or stacks if deep enough. Photos are about square roots already."""
    micrographs, stacks = [], []
    for run in _runs([frame for frame in frames if not frame.is_photo]):
        depth = specimens.RECORDED_PLANES
        stacks += [run[first : first + depth] for first in range(0, len(run) - depth + 1, depth)]
        micrographs += [[frame] for frame in run if len(run) < depth]
    scenes, pools = [[frame] for frame in frames if frame.is_photo], {}
    if micrographs:
        pools["micrographs"] = yield from _pool(micrographs, crop * 4 // 3, 1, seed, lambda view: view[:1].sqrt())
    if stacks:
        pools["stacks"] = yield from _pool(stacks, crop, len(stacks[0]), seed, lambda view: view[::3].sqrt())
    if scenes:
        pools["scenes"] = yield from _pool(scenes, crop * 4 // 3, 1, seed, lambda view: view.mean(0, keepdim=True))
    return pools


def random_specimens(pools: dict[str, Tensor], side: int, draws: Draws) -> Tensor:
    """Of every kind that there is a pool for, and drawn ones. A very small batch gets the commonest kinds."""
    shares = {kind: share for kind, share in _SPECIMEN_SHARES.items() if kind in pools or kind == "drawn"}
    ends = np.rint(np.cumsum(list(shares.values())) / sum(shares.values()) * draws.count).astype(int)
    made = []
    for kind, count in zip(shares, np.diff(ends, prepend=0).tolist(), strict=True):
        if count and kind == "drawn":
            made.append(specimens.drawn(side, draws.of(count)))
        elif count:
            make = specimens.recorded if kind == "stacks" else specimens.imaged
            made.append(make(pools[kind], side, draws.of(count)))
    return torch.cat(made)


def _runs(frames: Sequence[Frame]) -> list[list[Frame]]:
    """Planes that follow each other along Z or T."""
    runs = defaultdict(list)
    for frame in frames:
        along = neighbour_axis(frame.layout, "auto")
        others = [at for letter, at in zip(frame.layout.stack_axes, frame.index, strict=True) if letter != along]
        runs[frame.source.name, frame.colour, *others].append(frame)
    return list(runs.values())


def _pool(
    items: Sequence[Sequence[Frame]], side: int, channels: int, seed: int, coded: Callable[[Tensor], Tensor]
) -> Job[Tensor]:
    """(N, side, side, channels) in 8 bits. Each item gives about as many views as would cover it."""
    rng = np.random.default_rng(seed)
    covering = np.clip([item[0].size[0] * item[0].size[1] // side**2 for item in items], 1, _MOST_VIEWS)
    count = min(max(covering.sum(), _FEWEST_VIEWS), _MOST_BYTES // (side**2 * channels))
    numbers = np.resize(rng.permutation(np.repeat(np.arange(len(items)), covering)), count)
    pool = torch.empty(len(numbers), side, side, channels, dtype=torch.uint8)
    for slot, number in enumerate(np.sort(numbers)):  # in order, so that each file is decoded once
        first = items[number][0]
        box = random_box(first.size, min(int(side * 2 ** rng.uniform(0, _MOST_REDUCTION)), *first.size), rng)
        pixels = torch.from_numpy(np.concatenate([frame.colours(box) for frame in items[number]]))
        view = F.interpolate(pixels[None], side, mode="bicubic", antialias=True)[0].clamp(0, 1)
        pool[slot] = (coded(view) * 255).round().permute(1, 2, 0)
        yield first.source.reading()
    return pool
