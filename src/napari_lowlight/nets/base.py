"""What every network offers: analyse the scene once, then restore any tile of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

THUMBNAIL = 64
FLOOR = 1e-3  # keeps ratios and logarithms of black finite

Scene = dict[str, Tensor]


class Place(NamedTuple):
    """A tile's origin, and the size of the plane that it comes from."""

    top: int
    left: int
    height: int
    width: int


@dataclass(frozen=True)
class Region:
    """Where the tiles of a batch lie: one place for all of them, or one each."""

    places: Sequence[Place]
    size: tuple[int, int]

    @classmethod
    def whole(cls, image: Tensor) -> "Region":
        height, width = image.shape[-2:]
        return cls([Place(0, 0, height, width)], (height, width))

    def sample(self, scene_map: Tensor) -> Tensor:
        """This region of a map that is stretched over the plane, in the map's own precision."""
        rows, columns = self._ramps(scene_map, 1)
        with torch.autocast(scene_map.device.type, enabled=False):
            return rows[:, None] @ (scene_map @ columns[:, None].mT)

    def sample_features(self, scene_map: Tensor, stride: int) -> Tensor:
        """The same for many channels, at a fraction of the resolution and in channels-last order."""
        rows, columns = self._ramps(scene_map, stride)
        wide = columns[:, None] @ scene_map.permute(0, 2, 3, 1)
        return (rows @ wide.flatten(2)).unflatten(2, wide.shape[2:]).permute(0, 3, 1, 2)

    def _ramps(self, scene_map: Tensor, stride: int) -> tuple[Tensor, Tensor]:
        def along(axis: int) -> Tensor:
            cells = scene_map.shape[axis - 2]
            ramps = [_ramp(at[axis], self.size[axis], at[axis + 2], cells, stride) for at in self.places]
            return torch.from_numpy(np.stack(ramps)).to(scene_map)

        return along(0), along(1)


@lru_cache(maxsize=256)
def _ramp(start: int, length: int, full: int, cells: int, stride: int) -> np.ndarray:
    """Rows of the matrix that resizes `cells` samples to `full` pixels, bilinearly."""
    centres = start + (np.arange(length // stride) + 0.5) * stride
    at = np.clip(centres * cells / full - 0.5, 0, cells - 1)
    return np.maximum(1 - np.abs(at[:, None] - np.arange(cells)), 0).astype(np.float32)


class Network(nn.Module):
    """Images are (N, 3, Y, X) in [0, 1]. Exposures are wanted means, of shape (N, 1, 1, 1)."""

    architecture: ClassVar[str]
    light_channels: ClassVar[int] = 1
    align: int  # tile origins are multiples of this
    stride: int  # tile sides are multiples of this
    halo: int  # the context that a tile needs on each side
    tile: int = 1024  # the fastest tile on a CPU
    config: dict[str, Any]

    def analyze(self, thumbnail: Tensor, exposure: Tensor) -> Scene:
        """Decide everything that is global."""
        return {"gain": lift_to(thumbnail, exposure), "light": smooth_light(thumbnail)}

    def encode(self, tile: Tensor, scene: Scene, region: Region) -> list[Tensor]:
        """The work that does not depend on the exposure, which a preview can keep."""
        return [tile]

    def decode(self, encoded: list[Tensor], scene: Scene, region: Region) -> Tensor:
        raise NotImplementedError

    def restore(self, tile: Tensor, scene: Scene, region: Region) -> Tensor:
        return self.decode(self.encode(tile, scene, region), scene, region)

    def lighting(self, tile: Tensor, restored: Tensor, scene: Scene, region: Region) -> tuple[Tensor, Tensor]:
        """The illumination before and after. Reflectance is the restored tile over the second."""
        light = region.sample(scene["light"])
        return light, light * scene["gain"]

    def forward(self, image: Tensor, exposure: Tensor) -> Tensor:
        scene = self.analyze(F.adaptive_avg_pool2d(image, THUMBNAIL), exposure)
        return self.restore(image, scene, Region.whole(image))


def mean_of(images: Tensor) -> Tensor:
    return images.mean((1, 2, 3), keepdim=True)


def lift_to(thumbnail: Tensor, exposure: Tensor) -> Tensor:
    """The gain that brings a scene to an exposure."""
    return (exposure + FLOOR) / (mean_of(thumbnail) + FLOOR)


@lru_cache(maxsize=32)
def blur_matrix(length: int, sigma: float) -> np.ndarray:
    """Multiplying by this blurs with a Gaussian that is cut off at the ends and renormalised."""
    distance = np.arange(length)[:, None] - np.arange(length)
    weights = np.exp(-(distance**2) / (2 * sigma**2)) * (np.abs(distance) < 6 * sigma)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def smooth_light(thumbnail: Tensor) -> Tensor:
    """The classical estimate of illumination: the brightest channel, blurred."""
    blur = torch.from_numpy(blur_matrix(THUMBNAIL, 3.0)).to(thumbnail)
    with torch.autocast(thumbnail.device.type, enabled=False):
        return blur @ thumbnail.amax(1, keepdim=True) @ blur.T + FLOOR
