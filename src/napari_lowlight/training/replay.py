"""Replays work as a CUDA graph, which launches a step's thousands of small kernels at once."""

from collections.abc import Callable
from typing import Generic, TypeVar

import torch

Result = TypeVar("Result")
EAGER_CALLS = 3  # cuDNN and cuBLAS set themselves up in the first calls, which a graph cannot record


class Replayed(Generic[Result]):
    """Each call does the work once. A replay reads and writes the same tensors as the last, those of its result too."""

    def __init__(self, work: Callable[[], Result], generator: torch.Generator, device: torch.device) -> None:
        self._work, self._generator, self._device = work, generator, device
        self._stream, self._graph, self._calls = torch.cuda.Stream(device), torch.cuda.CUDAGraph(), 0

    def __call__(self) -> Result:
        self._calls += 1
        with torch.cuda.device(self._device):
            if self._calls <= EAGER_CALLS:
                self._stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self._stream):
                    result = self._work()
                torch.cuda.current_stream().wait_stream(self._stream)
                return result
            if self._calls == EAGER_CALLS + 1:
                self._graph.register_generator_state(self._generator)  # so that a replay draws from its current seed
                # Recording runs nothing. By default it would forbid other threads to pin memory meanwhile.
                with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                    self._result = self._work()
            self._graph.replay()
            return self._result
