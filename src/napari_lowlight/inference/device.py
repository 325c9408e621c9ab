"""Where a network runs, and in what precision."""

import copy
from contextlib import AbstractContextManager
from functools import cache
from weakref import WeakKeyDictionary

import torch

from ..errors import LowlightError
from ..models.base import Network
from ..models.store import Model

_prepared: WeakKeyDictionary[Model, dict[torch.device, Network]] = WeakKeyDictionary()


@cache
def choose_device(name: str) -> torch.device:
    available = {"cuda": torch.cuda.is_available, "mps": torch.backends.mps.is_available, "cpu": lambda: True}
    if name == "auto":
        name = next(kind for kind, present in available.items() if present())
    kind, _, number = name.partition(":")
    if kind not in available or (number and not number.isdigit()):
        raise LowlightError(f"Unknown device {name!r}: choose from auto, cpu, cuda, cuda:N and mps.")
    if not available[kind]() or (kind == "cuda" and int(number or 0) >= torch.cuda.device_count()):
        raise LowlightError(f"The device {name!r} is not available on this computer.")
    return torch.device(name)


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 is native. Emulated, it is six times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    native = torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.cpu._is_avx512_bf16_supported()
    return device.type == "cpu" and native


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def prepared(model: Model, device: torch.device) -> Network:
    """The model's network on a device, made once and kept for as long as the model lives."""
    networks = _prepared.setdefault(model, {})
    if device not in networks:
        networks[device] = copy.deepcopy(model.network).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return networks[device]


def is_out_of_memory(error: RuntimeError) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(
        error
    )  # MPS has no type for it
