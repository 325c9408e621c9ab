"""Where a network runs, and in what precision."""

import copy
import ctypes
import os
import platform
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from weakref import WeakKeyDictionary

import torch
from torch import nn

from ..errors import LowlightError
from ..models.store import Model
from ..nets.base import Network

_prepared: WeakKeyDictionary[Model, dict[tuple[torch.device, bool], Network]] = WeakKeyDictionary()


@cache
def choose_device(name: str) -> torch.device:
    available: dict[str, Callable[[], bool]] = {
        "cuda": torch.cuda.is_available,
        "mps": torch.backends.mps.is_available,
        "cpu": lambda: True,
    }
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


@cache
def reuse_freed_memory() -> None:
    """Have glibc keep up to 384 MiB of freed memory. Otherwise it returns each tile's tensors to the
    system, and page faults take four tenths of the time. Setting GLIBC_TUNABLES turns this off.
    """
    if platform.libc_ver()[0] == "glibc" and "GLIBC_TUNABLES" not in os.environ:
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, mebibytes in ((trim_threshold, 384), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(option, mebibytes << 20)


def release_freed_memory() -> None:
    """After a large block. Small results that outlive it would otherwise pin its memory in every thread's heap."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def prepared(model: Model, device: torch.device) -> Network:
    """The model's network on a device, made once and kept for as long as the model lives."""
    networks = _prepared.setdefault(model, {})
    key = device, has_bfloat16(device)
    if key not in networks:
        reuse_freed_memory()
        network = copy.deepcopy(model.network).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for layer in network.modules():
            if has_bfloat16(device) and isinstance(layer, nn.Conv2d | nn.Linear):
                layer.bfloat16()  # once, where autocast would do it for every tile
        networks[key] = network
    return networks[key]


def is_out_of_memory(error: RuntimeError) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)  # MPS has no type for it
