"""Render arrays that are not in memory, as dask graphs with the same pixels as the eager path."""

import math
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import torch

from ..arrays.axes import Box
from .device import release_freed_memory
from .eager import fill_planes
from .look import PART, Look, finish, sum_part
from .plan import Plan
from .tiles import Patch, Renderer, with_context

WHOLE_PLANE_PIXELS = 2**24  # a larger plane is cut into blocks
_BLOCK = 2048
_torch_is_busy = threading.Lock()


def render_lazily(plan: Plan, image: Any, looks: da.Array | None = None) -> list[da.Array]:
    """`looks` come from another level of the same pyramid."""
    height, width = plan.layout.size
    whole = height * width <= WHOLE_PLANE_PIXELS
    widths = [layout.samples for layout, _ in plan.outputs]
    dtype = plan.outputs[0][1]
    if whole and looks is None:
        planes = _chunked(plan, image, plan.layout.size)
        work = [_render_planes, planes, _sent_once(plan)]
    else:
        block = plan.layout.size if whole else tuple(-(-_BLOCK // step) * step for step in plan.step)
        layout = plan.layout
        chunks = (*(1,) * len(layout.stack_shape), *block, -1)
        planes = da.broadcast_to(0, (*layout.stack_shape, *layout.size, layout.samples), chunks)  # only a grid
        # Each block reads its own halo. With dask's overlap, the whole plane would pile up waiting for its look.
        if loaded := isinstance(image, da.Array) and not _cheap_to_reread(image):
            source = _chunked(plan, image, layout.size)
        else:
            source = _sent_once(_Reread(image) if isinstance(image, da.Array) else image)
        looks = lazy_looks(plan, image) if looks is None else looks
        work = [partial(_render_block, planes.chunks[-3:-1], loaded), planes, source, looks, _sent_once(plan)]
    joined = da.map_blocks(
        *work,
        chunks=(*planes.chunks[:-1], (sum(widths),)),
        meta=np.empty((0,) * planes.ndim, dtype),
        name=f"lowlight-{uuid.uuid4().hex}",
    )
    ends = np.cumsum(widths).tolist()
    return [plan.layout.from_planes(joined[..., end - n : end]) for end, n in zip(ends, widths, strict=True)]


def lazy_looks(plan: Plan, image: Any) -> da.Array:
    """One look for each plane, in blocks of shape (1, ..., 1) that each hold an object."""
    parts = _chunked(plan, _Reread(image) if _cheap_to_reread(image) else image, PART)
    meta = np.empty((0,) * parts.ndim, object)
    ones = tuple((1,) * count for count in parts.numblocks)
    sums = da.map_blocks(_sum_block, parts, _sent_once(plan), chunks=ones, meta=meta, name=f"sums-{uuid.uuid4().hex}")
    gathered = sums.rechunk({parts.ndim - 3: -1, parts.ndim - 2: -1})
    chunks = (*ones[:-3], (1,), (1,), (1,))
    return da.map_blocks(partial(_finish_block, plan.model.linear), gathered, chunks=chunks, meta=meta)


def _sent_once(value: object) -> Any:
    """As a node of the graph, a plan and its model travel once to each worker, not with every task."""
    return dask.delayed(value, name=f"shared-{uuid.uuid4().hex}", traverse=False)


class _Reread:
    """Hides a dask array's graph. If looks and tiles shared chunks, a whole plane would wait in memory for its look."""

    def __init__(self, array: da.Array) -> None:
        self._array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim

    def __getitem__(self, key: Any) -> np.ndarray:
        return self._array[key].compute(scheduler="synchronous")


def _cheap_to_reread(image: Any) -> bool:
    if not isinstance(image, da.Array) or math.prod(image.chunksize) > 4 * WHOLE_PLANE_PIXELS:
        return False
    distributed = sys.modules.get("distributed")
    return not (distributed and distributed.futures_of(image))  # persisted chunks are in memory anyway


def _chunked(plan: Plan, image: Any, block: tuple[int, ...]) -> da.Array:
    """The image as (*stack, Y, X, S), in blocks of one plane, so that viewing a plane computes no other."""
    sides = {"Y": block[0], "X": block[1], "S": -1}
    chunks = tuple(sides.get(letter, 1) for letter in plan.layout.axes)
    if isinstance(image, da.Array):
        return plan.layout.to_planes(image.rechunk(chunks))
    meta = np.empty((0,) * len(chunks), image.dtype)
    return plan.layout.to_planes(da.from_array(image, chunks, name=False, meta=meta))


def _render_planes(planes: np.ndarray, plan: Plan, block_id: tuple[int, ...] = ()) -> np.ndarray:
    targets = [np.empty((*planes.shape[:-1], layout.samples), dtype) for layout, dtype in plan.outputs]
    with _fair_share_of_cores():
        for _ in fill_planes(plan, np.asarray(planes), targets, plan.layout.channel(block_id)):
            pass
    return np.concatenate(targets, -1, dtype=targets[0].dtype)


def _render_block(
    chunks: Any,
    loaded: bool,
    _grid: np.ndarray,
    image: Any,
    look: np.ndarray,
    plan: Plan,
    block_id: tuple[int, ...] = (),
) -> np.ndarray:
    """`image` is this block's plane as (1, ..., Y, X, S) if it is `loaded`, and otherwise the whole lazy array."""
    starts = [sum(sizes[:at]) for sizes, at in zip(chunks, block_id[-3:-1], strict=True)]
    rows, columns = (
        slice(start, start + sizes[at]) for start, sizes, at in zip(starts, chunks, block_id[-3:-1], strict=True)
    )
    context = with_context(plan, (rows, columns))
    pixels = image[(*(0,) * (image.ndim - 3), *context)] if loaded else plan.layout.read(image, block_id[:-3], context)
    source = Patch(pixels[None], context[0].start, context[1].start)
    with _fair_share_of_cores():
        results = Renderer(plan, look.item(), plan.layout.channel(block_id)).render(source, (rows, columns))
        release_freed_memory()
    joined = np.concatenate(results, -1, dtype=results[0].dtype)
    return joined.reshape(*(1,) * len(block_id[:-3]), *joined.shape[1:])


def _sum_block(pixels: np.ndarray, plan: Plan, block_id: tuple[int, ...] = ()) -> np.ndarray:
    top, left = block_id[-3] * PART[0], block_id[-2] * PART[1]
    box: Box = slice(top, top + pixels.shape[-3]), slice(left, left + pixels.shape[-2])
    part = np.asarray(pixels).reshape(1, *pixels.shape[-3:])[..., : plan.layout.colours]
    levels = plan.levels[plan.layout.channel(block_id)]
    with _fair_share_of_cores():
        sums = sum_part(part, box, plan.layout.size, levels, plan.model.linear)
        release_freed_memory()
    return _boxed(sums, pixels.ndim)


def _finish_block(linear: bool, sums: np.ndarray) -> np.ndarray:
    look: Look = finish(sums.flat, linear)
    return _boxed(look, sums.ndim)


def _boxed(value: object, dimensions: int) -> np.ndarray:
    box = np.empty((1,) * dimensions, object)
    box[(0,) * dimensions] = value
    return box


@contextmanager
def _fair_share_of_cores() -> Iterator[None]:
    """One task at a time uses torch, with all of this process's cores; the others read and write."""
    with _torch_is_busy:
        if distributed := sys.modules.get("distributed"):
            with suppress(ValueError):  # not on a worker
                torch.set_num_threads(distributed.get_worker().state.nthreads)
        yield
