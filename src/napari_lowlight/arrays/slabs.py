"""Hand an array to a writer piece by piece, so that it need not fit in memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

Report = Callable[[float], object]  # told the fraction written; it may raise to cancel
_SLAB_BYTES = 2**26


@dataclass(frozen=True)
class Stream:
    """An array that exists only as consecutive pieces along its first axis."""

    shape: tuple[int, ...]
    dtype: np.dtype
    pieces: Iterator[np.ndarray]

    def __getitem__(self, key: Any) -> Any:
        raise TypeError("A stream can only be read in order.")


def slabs(array: Any, report: Report) -> Iterator[np.ndarray]:
    """Pieces that, laid end to end, are the array in C order."""
    done, total = 0, math.prod(array.shape)
    for slab in array.pieces if isinstance(array, Stream) else _cut(array):
        yield slab
        done += slab.size
        report(done / total)


def _cut(array: Any) -> Iterator[np.ndarray]:
    row_bytes = math.prod(array.shape[1:]) * array.dtype.itemsize
    # Cutting through a dask block would compute it twice.
    block = array.chunksize[0] if hasattr(array, "chunksize") else 1
    if row_bytes > _SLAB_BYTES and block == 1:
        for row in range(array.shape[0]):
            yield from _cut(array[row])
        return
    step = max(1, _SLAB_BYTES // (row_bytes * block)) * block
    for start in range(0, array.shape[0], step):
        yield np.asarray(array[start : start + step])
