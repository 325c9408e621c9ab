"""What the loop needs from a recipe."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from numpy.random import Generator
from torch import Tensor, nn

from ..arrays.axes import Layout
from ..nets.base import Network
from ..progress import Job
from ..restorers.base import Restorer
from ..restorers.relight.restorer import Relighter
from .config import Config
from .frames import Frame, InRange, SceneFrame, photo_frames
from .sources import Source


@dataclass(frozen=True)
class Dataset:
    """`pairs` holds (low, normal), or just (low,) if unpaired. `photos` are well-lit images on their own."""

    pairs: list[tuple[Any, ...]]  # of the frames that the recipe's `read_pair` makes
    photos: list[tuple[SceneFrame, ...]]


class Recipe(nn.Module):
    """Owns a network and the modules that only training needs, and returns named loss terms."""

    paired: ClassVar[bool] = True
    trains: ClassVar[type[Network]]
    restorer: ClassVar[type[Restorer]] = Relighter

    def __init__(self, network: Network, config: Any, data: Dataset) -> None:
        super().__init__()
        self.network, self.config, self.data = network, config, data

    @classmethod
    def network_config(cls, config: Any) -> dict[str, Any]:
        """The architecture that a config asks for."""
        return {}

    @classmethod
    def read_pair(
        cls, low: Source, normal: Source, layouts: tuple[Layout, Layout], in_range: InRange
    ) -> Job[list[tuple[Frame, ...]]]:
        """The planes of two sources that there is something to learn from."""
        dark = yield from photo_frames(low, layouts[0], in_range)
        lit = yield from photo_frames(normal, layouts[1], in_range)
        return [(x, y) for x, y in zip(dark, lit, strict=True) if x and y]

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def losses(self, rng: Generator, fraction: float) -> dict[str, Tensor]:
        """Draw a batch and score it, `fraction` of the way through the run. The loop descends the sum."""
        raise NotImplementedError

    def rate(self, fraction: float) -> float:
        return self.config.rate * decay(self.config, fraction)


def decay(config: Config, fraction: float) -> float:
    if config.schedule == "cosine":
        return (1 + math.cos(math.pi * fraction)) / 2
    return min(1, (1 - fraction) / (1 - config.decay_from))
