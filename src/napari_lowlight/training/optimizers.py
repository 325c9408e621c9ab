"""AdamW, with Muon for the hidden matrices.

They are not `torch.optim`'s. Its Muon takes no convolutions, and making any of its optimisers imports torch's compiler
and so triton, which crashes a process that draws with Mesa: triton's LLVM binds to the symbols of Mesa's.

All their state exists from the start and changes in place, and the rate is a tensor, as a CUDA graph needs.
"""

from abc import ABC, abstractmethod
from collections import defaultdict

import torch
from torch import Tensor, nn

from ..engine.device import has_bfloat16
from .config import Config

_MOMENTUM = 0.95
_ADAMW_STEP_SIZE = 0.2  # the root mean square of a typical update
_SMALLEST_MATRIX = 16


class Optimizer(ABC):
    def __init__(self, weights: list[Tensor], decay: float) -> None:
        self.decay = decay
        self.state = {weight: self._new_state(weight) for weight in weights}

    def step(self, gradients: dict[Tensor, Tensor], rate: Tensor) -> None:
        """Weights without a gradient stay as they are."""
        if weights := [weight for weight in self.state if weight in gradients]:
            torch._foreach_mul_(weights, 1 - rate * self.decay)
            self._descend(weights, [gradients[weight] for weight in weights], rate)

    def tensors(self) -> dict[str, Tensor]:
        """The state, by the names that it has in checkpoints."""
        return {f"{n}.{name}": slot for n, slots in enumerate(self.state.values()) for name, slot in slots.items()}

    def _slots(self, name: str, weights: list[Tensor]) -> list[Tensor]:
        return [self.state[weight][name] for weight in weights]

    @abstractmethod
    def _new_state(self, weight: Tensor) -> dict[str, Tensor]: ...

    @abstractmethod
    def _descend(self, weights: list[Tensor], gradients: list[Tensor], rate: Tensor) -> None: ...


class AdamW(Optimizer):
    def __init__(self, weights: list[Tensor], decay: float, betas: tuple[float, float]) -> None:
        super().__init__(weights, decay)
        self.betas = betas

    def _new_state(self, weight: Tensor) -> dict[str, Tensor]:
        return {"step": weight.new_zeros(()), **{name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}}

    def _descend(self, weights: list[Tensor], gradients: list[Tensor], rate: Tensor) -> None:
        steps, means, squares = (self._slots(name, weights) for name in ("step", "exp_avg", "exp_avg_sq"))
        torch._foreach_add_(steps, 1)
        torch._foreach_lerp_(means, gradients, 1 - self.betas[0])
        torch._foreach_lerp_(squares, torch._foreach_mul(gradients, gradients), 1 - self.betas[1])
        counts = torch.stack(steps)
        mean_bias, square_bias = (1 - torch.full_like(counts, beta) ** counts for beta in self.betas)
        deviations = torch._foreach_div(torch._foreach_sqrt(squares), square_bias.sqrt().unbind())
        torch._foreach_add_(deviations, 1e-8)
        torch._foreach_addcdiv_(weights, torch._foreach_mul(means, (-rate / mean_bias).unbind()), deviations)


class Muon(Optimizer):
    """Nesterov momentum, orthogonalised and scaled to the size of an AdamW step. Equal shapes go as one batch."""

    def _new_state(self, weight: Tensor) -> dict[str, Tensor]:
        return {"momentum": torch.zeros_like(weight)}

    def _descend(self, weights: list[Tensor], gradients: list[Tensor], rate: Tensor) -> None:
        momenta, by_shape = self._slots("momentum", weights), defaultdict(list)
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        for weight, direction in zip(weights, torch._foreach_lerp(gradients, momenta, _MOMENTUM), strict=True):
            by_shape[weight.shape].append((weight, direction.flatten(1)))
        for alike in by_shape.values():
            updates = _orthogonalised(torch.stack([direction for _, direction in alike])).float()
            updates = updates * (_ADAMW_STEP_SIZE * max(updates.shape[1:]) ** 0.5 * rate)
            for (weight, _), update in zip(alike, updates.unbind(), strict=True):
                weight.sub_(update.reshape(weight.shape))


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps bring every singular value near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    matrices = matrices.to(torch.bfloat16 if has_bfloat16(matrices.device) else torch.float32)
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices


def make_optimizers(module: nn.Module, config: Config) -> list[Optimizer]:
    hidden: list[Tensor] = []
    others: list[Tensor] = []
    for name, weight in module.named_parameters():
        is_matrix = name.endswith("weight") and weight.ndim > 1 and min(weight.shape[:2]) >= _SMALLEST_MATRIX
        (hidden if is_matrix and config.optimizer == "muon" else others).append(weight)
    muon_decay = config.weight_decay if config.muon_weight_decay is None else config.muon_weight_decay
    return [AdamW(others, config.weight_decay, config.betas), Muon(hidden, muon_decay)]
