"""Where a network runs, and in what precision."""

import copy
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, partial
from weakref import WeakKeyDictionary

import torch
from torch import nn

from ..errors import LowlightError, if_imported
from ..models.store import Model
from ..nets.base import Network
from ..restorers.base import Backend

_networks: WeakKeyDictionary[Model, dict[tuple[torch.device, bool], Network]] = WeakKeyDictionary()
# One tile at a time has all of a device. Two threads on MPS abort the process (pytorch issue 197805).
_locks: defaultdict[tuple[str, int], AbstractContextManager[bool]] = defaultdict(threading.RLock)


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


def lock_of(device: torch.device) -> AbstractContextManager[bool]:
    return _locks[device.type, device.index or 0]


@contextmanager
def running_on(model: Model, device_name: str) -> Iterator[Backend]:
    """Hold a device for one tile."""
    device = choose_device(device_name)
    with lock_of(device), _threads_of_a_dask_worker():
        network = _network_on(model, device)
        with torch.inference_mode():
            yield Backend(network, device, partial(mixed_precision, device))


@contextmanager
def _threads_of_a_dask_worker() -> Iterator[None]:
    """A worker starts torch on one thread, and a tile should have all that the worker was given."""
    before = wanted = torch.get_num_threads()
    if distributed := if_imported("distributed"):
        with suppress(ValueError):  # not on a worker
            wanted = distributed.get_worker().state.nthreads
    if wanted == before:
        yield
        return
    torch.set_num_threads(wanted)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _network_on(model: Model, device: torch.device) -> Network:
    """Made once, and kept for as long as the model lives."""
    networks = _networks.setdefault(model, {})
    key = device, has_bfloat16(device)
    if key not in networks:
        network = copy.deepcopy(model.network).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for layer in network.modules():
            if has_bfloat16(device) and isinstance(layer, nn.Conv2d | nn.Linear):
                layer.bfloat16()  # once, where autocast would do it for every tile
        networks[key] = network
    return networks[key]


def is_out_of_memory(error: RuntimeError) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)  # MPS has no type for it
