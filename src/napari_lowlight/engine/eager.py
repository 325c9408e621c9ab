"""Render arrays that are in memory, and videos from front to back."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..arrays.axes import Index
from ..arrays.boxes import spans, whole
from ..progress import Job, Progress
from .plan import RenderPlan
from .tiles import PreparedPlanes, Region, Renderer, read_planes, run_key, with_mask


def render_array(plan: RenderPlan, image: np.ndarray) -> Job[list[np.ndarray]]:
    layout = plan.layout
    results = [np.empty(output.shape, dtype) for output, dtype in plan.outputs]
    planes, looks, done = layout.to_planes(image), PreparedPlanes(plan, image, layout), 0
    for index, wanted in _runs(plan):
        loaded = plan.with_neighbours(wanted)
        renderer = _renderer(plan, planes[run_key(plan, index, loaded)], index, wanted, looks)
        targets = [layout.to_planes(result)[run_key(plan, index, wanted)] for result in results]
        for pixels in renderer.fill(whole(layout.size), targets):
            done += pixels
            yield Progress(done, image.size // layout.samples)
    return [with_mask(result, image, layout.axes.find("S")) for result in results]


def render_in_order(plan: RenderPlan, frames: Any) -> Iterator[np.ndarray]:
    """For (T, Y, X, S), in order. A decoder is fast only in order, which a dask graph does not promise."""
    box = whole(plan.layout.size)
    looks = PreparedPlanes(plan, copy.copy(frames), plan.layout)  # a decoder of its own, which runs ahead
    held, loaded = np.empty((0, *frames.shape[1:]), frames.dtype), slice(0, 0)
    for index, wanted in _runs(plan):
        needed = plan.with_neighbours(wanted)
        held = held[needed.start - loaded.start :]
        if needed.stop > loaded.stop:
            fresh = read_planes(plan, frames, index, slice(loaded.stop, needed.stop), box)
            held = np.concatenate([held, fresh]) if len(held) else fresh
        loaded = needed
        yield _renderer(plan, held, index, wanted, looks).render(box)[0]


def _runs(plan: RenderPlan) -> Iterator[tuple[Index, slice]]:
    """Groups of consecutive planes that cover the stack."""
    shape, axis = plan.layout.stack_shape, plan.run_axis
    length = 1 if axis is None else shape[axis]
    for index in np.ndindex(*(1 if at == axis else n for at, n in enumerate(shape))):
        for planes in spans(slice(0, length), plan.restorer.planes_per_tile(plan.layout.size)):
            yield index, planes


def _renderer(plan: RenderPlan, pixels: np.ndarray, index: Index, wanted: slice, looks: PreparedPlanes) -> Renderer:
    """`pixels` are the wanted planes with their neighbours."""
    size, axis, first = plan.layout.size, plan.run_axis, plan.with_neighbours(wanted).start
    source = Region(pixels, whole(size), slice(wanted.start - first, wanted.stop - first))
    indices = [
        tuple(at if n == axis else kept for n, kept in enumerate(index)) for at in range(wanted.start, wanted.stop)
    ]
    own = plan.restorer.prepare(source.__getitem__, size, plan.layout.channel(index))
    return Renderer(plan, source, looks.around(own, indices))
