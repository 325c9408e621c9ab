"""Hand an array to a writer piece by piece, so that it need not fit in memory."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .axes import read_part
from .scheduling import scheduler_for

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
    keys = _slab_keys(array, ())
    if hasattr(array, "dask"):
        return _computed_in_order(array[key] for key in keys)
    return (np.asarray(read_part(array, key)) for key in keys)


def _slab_keys(array: Any, outer: tuple[int, ...]) -> Iterator[tuple[int | slice, ...]]:
    axis = len(outer)
    row_bytes = math.prod(array.shape[axis + 1 :]) * array.dtype.itemsize
    # Cutting through a dask block would compute it twice.
    block = array.chunksize[axis] if hasattr(array, "chunksize") else 1
    if row_bytes > _SLAB_BYTES and block == 1:
        for row in range(array.shape[axis]):
            yield from _slab_keys(array, (*outer, row))
        return
    step = max(1, _SLAB_BYTES // (row_bytes * block)) * block
    for start in range(0, array.shape[axis], step):
        yield (*outer, slice(start, start + step))


def _computed_in_order(parts: Iterator[Any]) -> Iterator[np.ndarray]:
    """Compute dask arrays one by one. What the next one needs too, such as neighbouring planes, is handed on to it."""
    from dask.array.core import concatenate3
    from dask.core import flatten, get_dependencies
    from dask.task_spec import DataNode

    def graph_of(part: Any) -> dict[Any, Any]:
        return {} if part is None else dict(part.dask.cull(set(flatten(part.__dask_keys__()))))

    part = next(parts)
    graph = graph_of(part)
    while part is not None:
        following = next(parts, None)
        upcoming = graph_of(following)
        new = upcoming.keys() - graph.keys()
        shared = list({key for task in new for key in get_dependencies(upcoming, task) if key not in new})
        with scheduler_for(part) as compute:
            blocks, values = compute(graph, [part.__dask_keys__(), shared])
        yield np.asarray(concatenate3(blocks))
        part, graph = (
            following,
            upcoming | {key: DataNode(key, value) for key, value in zip(shared, values, strict=True)},
        )
