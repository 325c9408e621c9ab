"""What the loop needs from a recipe."""

import math
from typing import Any, ClassVar, Generic, NamedTuple

import torch
from torch import Tensor, nn

from ...nets.base import Network
from ...restorers.base import Restorer
from ...restorers.relight.restorer import Relighter
from ..config import Config
from ..datasets.base import Batch, Dataset
from ..simulation.draws import Draws


class Moment(NamedTuple):
    """All that differs from one step to the next, apart from the batch."""

    phase: int
    fraction: Tensor  # of the run that is done
    draws: Draws


class Recipe(nn.Module, Generic[Batch]):
    """Owns a network and the modules that only training needs, and scores the batches of its `dataset`."""

    dataset: ClassVar[type[Dataset]]
    trains: ClassVar[type[Network]]
    restorer: ClassVar[type[Restorer]] = Relighter

    def __init__(self, network: Network, config: Any) -> None:
        super().__init__()
        self.network, self.config = network, config

    @classmethod
    def network_config(cls, config: Any) -> dict[str, Any]:
        """The architecture that a config asks for."""
        return {}

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def phase(self, fraction: float) -> int:
        """Which terms apply this far into the run."""
        return 0

    def losses(self, batch: Batch, moment: Moment) -> dict[str, Tensor]:
        """Named terms, whose sum the loop descends.

        On CUDA this is recorded once a phase, and then replayed. So it must not read a tensor's value, make a tensor
        from host data, or depend on anything that changes, other than its arguments and its own tensors.
        """
        raise NotImplementedError

    def rate(self, fraction: float) -> float:
        return self.config.rate * decay(self.config, fraction)


def decay(config: Config, fraction: float) -> float:
    if config.schedule == "cosine":
        return (1 + math.cos(math.pi * fraction)) / 2
    return min(1, (1 - fraction) / (1 - config.decay_from))
