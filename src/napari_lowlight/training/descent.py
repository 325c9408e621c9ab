"""One step of training, from simulation to the moving average, in which the host never waits for the device."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from .datasets.base import Dataset, Parts
from .optimizers import make_optimizers
from .recipes.base import Moment, Recipe
from .replay import Replayed
from .simulation.draws import Draws

_WARM_UP_SHARE = 0.05  # a short run reaches its full rate after this share, if that comes before `warm_up_steps`
_AVERAGED_SHARE, _MOST_AVERAGED = 1 / 8, 1000  # of the steps so far


class Losses(NamedTuple):
    names: tuple[str, ...]
    values: Tensor  # on the device. They are NaN if the gradient was not finite, and the weights stayed as they were.


class Descent:
    """What changes from step to step is written into tensors that stay in place, so that a graph can replay it."""

    def __init__(self, recipe: Recipe, dataset: Dataset, average: nn.Module) -> None:
        self.recipe, self.dataset, self.average = recipe, dataset, average
        self.optimizers = make_optimizers(recipe, recipe.config)
        self._device = device = recipe.device
        self._draws = Draws(torch.Generator(device), device)
        self._rate, self._fraction, self._newest_share = (torch.zeros((), device=device) for _ in range(3))
        self._parts: Parts = {}
        self._running: dict[int, Callable[[], Losses]] = {}  # the work of the current phase

    def step(self, step: int, fraction: float, parts: Parts) -> Losses:
        config, on_cuda = self.recipe.config, self._device.type == "cuda"
        self._parts = self._parts or {name: torch.empty_like(part, device=self._device) for name, part in parts.items()}
        for name, part in parts.items():
            self._parts[name].copy_(part, non_blocking=on_cuda)
        warm_up = min(1, max((step + 1) / config.warm_up_steps, fraction / _WARM_UP_SHARE))
        self._rate.fill_(self.recipe.rate(fraction) * warm_up)
        self._fraction.fill_(fraction)
        self._newest_share.fill_(1 / min(1 + step * _AVERAGED_SHARE, _MOST_AVERAGED))
        self._draws.generator.manual_seed(int(np.random.SeedSequence([config.seed, step]).generate_state(1)[0]))
        if (phase := self.recipe.phase(fraction)) not in self._running:
            self._running = {phase: self._runner(partial(self._descend, phase))}
        names, values = self._running[phase]()
        return Losses(names, values.clone())  # the next replay overwrites them

    def close(self) -> None:
        """Free the graph, which holds all the memory that a step needs."""
        self._running = {}

    def _runner(self, work: Callable[[], Losses]) -> Callable[[], Losses]:
        return Replayed(work, self._draws.generator, self._device) if self._device.type == "cuda" else work

    @torch.no_grad()
    def _descend(self, phase: int) -> Losses:
        batch, weights = self.dataset.batch(self._parts, self._draws), _weights_of(self.recipe)
        with torch.enable_grad():
            terms = self.recipe.losses(batch, Moment(phase, self._fraction, self._draws))
            values = torch.stack([term.float() for term in terms.values()])
            found = torch.autograd.grad(values.sum(), weights, allow_unused=True)
        gradients = {
            weight: torch.empty_like(weight).copy_(gradient)  # in the weight's own layout, which is faster
            for weight, gradient in zip(weights, found, strict=True)
            if gradient is not None
        }
        # The host cannot look at a gradient without waiting. So a bad step is taken too, with a length of 0.
        finite = _clip(list(gradients.values()), self.recipe.config.gradient_limit)
        for optimizer in self.optimizers:
            optimizer.step(gradients, self._rate * finite)
        moves = torch._foreach_sub(_weights_of(self.recipe.network), _weights_of(self.average))
        torch._foreach_mul_(moves, self._newest_share * finite)
        torch._foreach_add_(_weights_of(self.average), moves)
        return Losses(tuple(terms), torch.where(finite, values, torch.nan))


def _clip(gradients: list[Tensor], limit: float) -> Tensor:
    """Returns whether they were finite. If not, they become 0."""
    norm = nn.utils.get_total_norm(gradients)
    for gradient in gradients:
        gradient.nan_to_num_(0, 0, 0)
    torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp(max=1).nan_to_num(0))
    return norm.isfinite()


def _weights_of(module: nn.Module) -> list[Tensor]:
    return list(module.parameters())
