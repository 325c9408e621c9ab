"""Real crops, read before the step that needs them."""

import os
from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import numpy as np
import torch

from .base import Dataset, Parts

_MOST_READERS = 8


def prefetched(dataset: Dataset, seed: int, first_step: int, device: torch.device) -> Generator[Parts, None, None]:
    """Each step's crops depend only on the seed and the step, so not on which thread reads them, or when."""

    def read(step: int) -> Parts:
        parts = dataset.read(np.random.default_rng([seed, step]))
        # CUDA copies from pinned memory without making the host wait.
        return {name: part.pin_memory() for name, part in parts.items()} if device.type == "cuda" else parts

    readers = 1 if device.type == "cpu" else min(os.cpu_count() or 1, _MOST_READERS)
    threads = ThreadPoolExecutor(readers, "training-reader")
    try:
        orders = (threads.submit(read, step) for step in count(first_step))
        ahead = deque(islice(orders, 2 * readers - 1))
        for order in orders:
            ahead.append(order)
            yield ahead.popleft().result()
    finally:
        threads.shutdown(cancel_futures=True)
