"""Store a lazy array in zarr, block by block, and make the coarser levels of its pyramid from what was stored."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..arrays.axes import Layout
from ..arrays.boxes import ceil_div
from ..arrays.containers import as_dask
from ..arrays.picture import Picture
from ..arrays.scheduling import scheduler_for
from ..arrays.slabs import Report

Shape = tuple[int, ...]
_SMALLEST_LEVEL = 1024
_CHUNK_SIDE = 1024
_VALUES_PER_TASK = 2**23  # of the finer level


def level_shapes(picture: Picture, planes_kept: bool = False) -> list[Shape]:
    """The shapes of all levels: those of the source's pyramid, or else halves. TIFF needs every plane in each."""
    shapes, sides = [picture.shape], [axis in "YX" for axis in picture.axes]
    if picture.coarser_shapes:
        own = np.where(sides, picture.coarser_shapes, picture.shape) if planes_kept else picture.coarser_shapes
        return shapes + [tuple(map(int, shape)) for shape in own]
    while max(size := Layout(picture.axes, shapes[-1]).size) > _SMALLEST_LEVEL and min(size) > 1:
        shapes.append(tuple(n // 2 if is_side else n for n, is_side in zip(shapes[-1], sides, strict=True)))
    return shapes


def store_pyramid(
    group: Any, shapes: dict[str, Shape], data: Any, report: Report, names: Sequence[str] = (), compress: bool = True
) -> list[Any]:
    """The stored arrays, by their paths in `shapes`. `names` are those of the axes."""
    levels: list[Any] = []
    for path, shape in shapes.items():
        level = _shrunk(levels[-1], shape) if levels else data
        told = (lambda _: report(1)) if levels else report
        create = partial(group.create_array, path, **{} if compress else {"compressors": None})
        levels.append(store_array(create, level, told, names, group.metadata.zarr_format))
    return levels


def store_array(create: Any, data: Any, report: Report, names: Sequence[str], zarr_format: int = 3) -> Any:
    data = as_dask(data)
    # Each block must cover whole chunks of the store, so that workers need no lock.
    blocks = tuple(sizes[0] for sizes in data.chunks)
    if any(size != sizes[0] for sizes in data.chunks for size in sizes[:-1]) or any(s[-1] > s[0] for s in data.chunks):
        data = data.rechunk(blocks)
    chunks = [_chunk_of(block, n) for block, n in zip(blocks, data.shape, strict=True)]
    if zarr_format == 2:  # what readers of OME-Zarr 0.4 expect
        layout = {
            "chunk_key_encoding": {"name": "v2", "separator": "/"},
            "compressors": {"id": "blosc", "cname": "zstd", "clevel": 1},
        }
    else:
        layout = {"dimension_names": list(names) or None}
    stored = create(shape=data.shape, dtype=data.dtype.newbyteorder("="), chunks=tuple(chunks), **layout)

    def after_task(_key: Any, _result: Any, _graph: Any, state: Any, _worker: Any) -> None:
        done = len(state["finished"])
        report(done / (done + sum(len(state[kind]) for kind in ("ready", "waiting", "running"))))

    # Given to this run alone: `with Callback()` would also hear every other computation in the process.
    with scheduler_for(data) as scheduler:
        data.store(stored, lock=False, scheduler=scheduler, callbacks=[(None, None, None, after_task, None)])
    return stored


def _chunk_of(block: int, length: int) -> int:
    """A side that suits a viewer, and that no edge of a block cuts through."""
    sides = range(min(block, _CHUNK_SIDE), _CHUNK_SIDE // 2, -1)
    return next((side for side in sides if block == length or block % side == 0), block)


def _shrunk(stored: Any, shape: Shape) -> Any:
    import dask.array as da

    factors = [n / m for n, m in zip(stored.shape, shape, strict=True)]
    chunks = [max(1, ceil_div(side, round(factor) or 1)) for side, factor in zip(stored.chunks, factors, strict=True)]
    for axis in sorted(range(len(shape)), key=shape.__getitem__, reverse=True)[:2]:
        chunks[axis] = min(shape[axis], _CHUNK_SIDE)
    while math.prod(chunks) * math.prod(factors) > _VALUES_PER_TASK and max(chunks) > 1:
        chunks[chunks.index(max(chunks))] = ceil_div(max(chunks), 2)
    sizes = da.core.normalize_chunks(tuple(chunks), shape)
    return da.map_blocks(_Means(stored, shape), chunks=sizes, meta=np.empty((0,) * len(shape), stored.dtype))


class _Means:
    """Makes one block of a coarser level. Each of its values is the mean of those that it covers."""

    def __init__(self, finer: Any, shape: Shape) -> None:
        self._finer, self._edges = finer, list(map(_edges, finer.shape, shape))

    def __call__(self, block_info: Any = None) -> np.ndarray:
        spans = block_info[None]["array-location"]
        edges = [own[start : stop + 1] for own, (start, stop) in zip(self._edges, spans, strict=True)]
        values = self._finer[tuple(slice(int(own[0]), int(own[-1])) for own in edges)]
        means = values.astype(np.result_type(values.dtype, np.float32), copy=False)
        for axis, own in enumerate(edges):
            if (counts := np.diff(own)).max() > 1:
                sums = np.add.reduceat(means, own[:-1] - own[0], axis)
                means = sums / counts.reshape(-1, *(1,) * (means.ndim - axis - 1)).astype(sums.dtype)
        return (means if values.dtype.kind == "f" else np.rint(means)).astype(values.dtype)


def _edges(finer: int, coarser: int) -> np.ndarray:
    """Where each coarse pixel starts among the fine ones. A whole factor is kept, however the size was rounded."""
    factor = max(1, round(finer / coarser))
    if coarser in (finer // factor, ceil_div(finer, factor)):
        return np.minimum(np.arange(coarser + 1) * factor, finer)
    return np.arange(coarser + 1) * finer // coarser
