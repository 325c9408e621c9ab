"""Operators that ONNX lacks, or has only for fixed sizes, in terms of those that it has.

Each covers the way in which the networks and restorers call it. They keep their own, which are faster in torch.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..restorers.plane_stats import bins


class PortableOperators(TorchFunctionMode):
    """Swaps them in, for the calling thread alone."""

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return _PORTABLE.get(func, func)(*args, **(kwargs or {}))


def _tensor(data: Any, **options: Any) -> Tensor:
    """`torch.tensor` would turn traced sizes into constants."""
    if isinstance(data, list | tuple):
        return torch.stack([_tensor(item, **options) for item in data])
    return torch.as_tensor(data, **options)


def _unfold(planes: Tensor, axis: int, size: int, step: int) -> Tensor:
    axis %= planes.ndim
    starts = torch.arange(0, planes.shape[axis] - size + 1, step)
    windows = planes.index_select(axis, (starts[:, None] + torch.arange(size)).flatten())
    return _unflatten(windows, axis, (-1, size)).movedim(axis + 1, planes.ndim)


def _unflatten(values: Tensor, axis: int, sizes: Sequence[int]) -> Tensor:
    axis %= values.ndim
    return values.reshape(*values.shape[:axis], *sizes, *values.shape[axis + 1 :])


def _repeat_last(values: Tensor, count: int, axis: int) -> Tensor:
    assert axis == -1
    return values[..., None].expand(*values.shape, count).flatten(-2)


def _pooled(values: Tensor, cells: int) -> Tensor:
    weights = bins(0, values.shape[-1], values.shape[-1], cells)
    return values @ (weights / weights.sum(1, keepdim=True)).t()


def _transposed(values: Tensor) -> Tensor:
    return values.transpose(values.ndim - 2, values.ndim - 1)


_PORTABLE: dict[object, Callable[..., Tensor]] = {
    torch.tensor: _tensor,
    Tensor.unfold: _unfold,
    Tensor.unflatten: _unflatten,
    Tensor.repeat_interleave: _repeat_last,
    Tensor.mT.__get__: _transposed,  # type: ignore[attr-defined]
    F.adaptive_avg_pool1d: _pooled,
    F.adaptive_avg_pool2d: lambda values, cells: _transposed(_pooled(_transposed(_pooled(values, cells)), cells)),
    Tensor.exp2: lambda values: 2**values,
    Tensor.expm1: lambda values: values.exp() - 1,
    torch.fmin: lambda first, second: torch.where((second < first) | first.isnan(), second, first),
    torch.fmax: lambda first, second: torch.where((second > first) | first.isnan(), second, first),
    torch.cdist: lambda first, second, **_: (first[:, None] - second).square().sum(2).sqrt(),
    torch.searchsorted: lambda ordered, values: (ordered < values).sum(1, keepdim=True),
}
