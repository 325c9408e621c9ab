"""What the loop needs from a dataset."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ...models.store import Model
from ...progress import Job
from ..images import Images
from ..simulation.draws import Draws
from ..validation import Validation

Batch = TypeVar("Batch")
Parts: TypeAlias = dict[str, Tensor]


class Dataset(ABC, Generic[Batch]):
    """Makes each batch in two halves: `read` on the host, ahead of time, and `batch` on the training device.

    What a batch holds is between a dataset and its recipe. It need not have a target.
    """

    paired: ClassVar[bool] = True

    def __init__(self, planes: int, photos: int = 0) -> None:
        self.planes, self.photos = planes, photos  # how many it draws from. An epoch is one crop of each plane.
        self.pools: dict[str, Tensor] = {}  # what stays on the training device

    @classmethod
    @abstractmethod
    def load(cls, images: Images, config: Any, start: Model) -> Job[tuple[Self, Validation]]:
        """Look at the images, and hold some of them out."""

    @abstractmethod
    def read(self, rng: Generator) -> Parts:
        """Real crops for one step, with the same names and shapes every time. Several threads call this at once."""

    @abstractmethod
    def batch(self, parts: Parts, draws: Draws) -> Batch:
        """Finish a batch on the device, under the rules of `Recipe.losses`."""

    def thumbnails(self) -> tuple[Tensor, Tensor] | None:
        """Dark scenes and well-lit ones, for the exposure meter to learn from."""
        return None

    def to(self, device: torch.device) -> Self:
        self.pools = {name: pool.to(device) for name, pool in self.pools.items()}
        return self


class Mix:
    """Fills a batch with several kinds of crops in given shares, even where these come to no whole numbers.

    Shapes cannot change from step to step. So `counts` of each kind are made, and `choose` leaves the spare ones out.
    """

    def __init__(self, size: int, rest: str, **shares: float) -> None:
        self._size = size
        self._ends = np.cumsum([*shares.values(), 1]).clip(max=1).round(12)
        slots = np.diff(self._ends, prepend=0) * size
        self.counts = {kind: math.ceil(round(n, 6)) for kind, n in zip([*shares, rest], slots, strict=True)}

    def choose(self, rng: Generator) -> Tensor:
        """Which crops make the batch, of all kinds joined in the order of `counts`."""
        kinds = np.searchsorted(self._ends, (np.arange(self._size) + rng.random()) / self._size, "right")
        counts = np.array(list(self.counts.values()))
        within_kind = np.arange(self._size) - np.searchsorted(kinds, kinds)
        return torch.from_numpy(counts.cumsum()[kinds] - counts[kinds] + np.minimum(within_kind, counts[kinds] - 1))
