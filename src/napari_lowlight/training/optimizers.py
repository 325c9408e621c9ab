"""AdamW, with Muon for the hidden matrices. torch's own Muon takes no convolutions."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from ..engine.device import has_bfloat16
from ..models.triton_guard import avoid_triton_clash
from .config import Config


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised and scaled to the size of an AdamW step."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for weight in group["params"]:
            if weight.grad is None:
                continue
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.05)
            update = _orthogonalised(weight.grad.lerp(momentum, 0.95).flatten(1))
            size = 0.2 * max(update.shape) ** 0.5 * group["lr"]
            weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.reshape(weight.shape), alpha=size)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps bring every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = (matrix / (matrix.norm() + 1e-12)).to(torch.bfloat16 if has_bfloat16(matrix.device) else torch.float32)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


def make_optimizers(module: nn.Module, config: Config) -> list[torch.optim.Optimizer]:
    avoid_triton_clash()
    hidden: list[Tensor] = []
    others: list[Tensor] = []
    for name, weight in module.named_parameters():
        is_matrix = name.endswith("weight") and weight.ndim > 1 and min(weight.shape[:2]) >= 16
        (hidden if is_matrix and config.optimizer == "muon" else others).append(weight)
    adam = torch.optim.AdamW(others, 0.0, config.betas, weight_decay=config.weight_decay, foreach=True)
    return [adam, Muon(hidden, config.weight_decay)] if hidden else [adam]
