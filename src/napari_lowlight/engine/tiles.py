"""Render any region of some planes, tile by tile, with the same pixels as the whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ..arrays.axes import Index, Layout
from ..arrays.boxes import Box, Size, ceil_div, extent, grid, round_up, within
from ..errors import LowlightError
from ..nets.base import Place
from ..restorers.base import Prepared, Tile
from .device import is_out_of_memory, running_on
from .plan import RenderPlan

Memos = dict[tuple[int, ...], dict[str, Any]]  # by tile
_REMEMBERED_PLANES = 128


@dataclass(frozen=True)
class Region:
    """Pixels (N, Y, X, S) that lie at `box` in consecutive planes. Those outside `wanted` are neighbours."""

    pixels: np.ndarray
    box: Box
    wanted: slice

    @classmethod
    def read(cls, plan: RenderPlan, image: Any, index: Index, box: Box) -> "Region":
        """Load what rendering `box` of one plane needs, and no more."""
        box, at = plan.with_halo(box), position(plan, index)
        planes = plan.with_neighbours(slice(at, at + 1))
        pixels = read_planes(plan, image, index, planes, box)
        return cls(pixels, box, slice(at - planes.start, at + 1 - planes.start))

    def __getitem__(self, box: Box) -> np.ndarray:
        """Part of the wanted planes."""
        return self.pixels[(self.wanted, *within(box, self.box))]


def position(plan: RenderPlan, index: Index) -> int:
    """How far a plane lies along the axis that tiles run along."""
    return 0 if plan.run_axis is None else index[plan.run_axis]


def run_key(plan: RenderPlan, index: Index, planes: slice) -> tuple[int | slice | None, ...]:
    """What picks `planes` along that axis, as (N, Y, X, S), from an array of shape (*stack, Y, X, S)."""
    axis = plan.run_axis
    return (*index, None) if axis is None else (*index[:axis], planes, *index[axis + 1 :])


def read_planes(plan: RenderPlan, image: Any, index: Index, planes: slice, box: Box) -> np.ndarray:
    stack = [slice(at, at + 1) for at in index]
    if plan.run_axis is not None:
        stack[plan.run_axis] = planes
    return plan.layout.read_planes(image, stack, box)


def prepare_plane(plan: RenderPlan, image: Any, layout: Layout, index: Index) -> Any:
    """The restorer's look at one plane, which it reads part by part if it needs it at all."""
    return plan.restorer.prepare(layout.reader(image, index), layout.size, layout.channel(index))


class PreparedPlanes:
    """Remembers the looks at the latest planes of an image, which the next ones will look at too."""

    def __init__(self, plan: RenderPlan, image: Any, layout: Layout) -> None:
        self._restorer, self._layout = plan.restorer, layout
        self.of = lru_cache(_REMEMBERED_PLANES)(partial(prepare_plane, plan, image, layout))

    def around(self, own: Any, indices: list[Index]) -> Prepared:
        others = {other: self.of(other) for index in indices for other in self._restorer.looks_at(self._layout, index)}
        return Prepared(own, self._layout, indices, others)


def empty_results(plan: RenderPlan, shape: tuple[int, ...]) -> list[np.ndarray]:
    return [np.empty((*shape, layout.samples), dtype) for layout, dtype in plan.outputs]


def with_mask(result: np.ndarray, source: np.ndarray, samples_axis: int | None = -1) -> np.ndarray:
    """The result of a masked array is masked in the same places."""
    if not np.ma.isMaskedArray(source):
        return result
    mask: Any = np.ma.getmaskarray(source)
    if mask.shape != result.shape:
        mask = mask.any(samples_axis, keepdims=True)
    return np.ma.MaskedArray(result, np.broadcast_to(mask, result.shape).copy())


class Renderer:
    """A plan applied to one region."""

    def __init__(self, plan: RenderPlan, source: Region, prepared: Prepared, memos: Memos | None = None) -> None:
        self._plan, self._source, self._memos = plan, source, memos
        self._decided = plan.restorer.decide(prepared)

    def render(self, box: Box) -> list[np.ndarray]:
        original = self._source[box]
        results = empty_results(self._plan, original.shape[:3])
        for _ in self.fill(box, results):
            pass
        return [with_mask(result, original) for result in results]

    def fill(self, box: Box, targets: list[np.ndarray], step: Size | None = None) -> Iterator[int]:
        """Render `box` into `targets`, which have its size. Yields the number of pixels in each finished tile."""
        align = self._plan.restorer.align
        for part in grid(box, step or self._plan.step):
            views = [target[(slice(None), *within(part, box))] for target in targets]
            try:
                self._render_tile(part, views)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if max(extent(part)) <= align:
                    raise LowlightError("The device has no memory left; use the CPU.") from None
            else:
                yield views[0][..., 0].size
                continue
            # Outside the handler, so that the failed attempt's tensors are free again.
            height, width = (round_up(ceil_div(n, 2), align) for n in extent(part))
            yield from self.fill(part, views, (height, width))

    def _render_tile(self, box: Box, targets: list[np.ndarray]) -> None:
        plan, source = self._plan, self._source
        context = plan.with_halo(box)
        place = Place(context[0].start, context[1].start, *plan.layout.size)
        memo = {} if self._memos is None else self._memos.setdefault((*place, *extent(context)), {})
        pixels = source.pixels[(slice(None), *within(context, source.box))]
        tile = Tile(pixels, source.wanted, within(box, context), place, memo)
        with running_on(plan.model, plan.options.device) as backend:
            results = plan.restorer.restore(tile, self._decided, backend, plan.layers)
        for target, result in zip(targets, results, strict=True):
            colours = result.shape[-1]
            for colour in range(colours):  # three long runs are much faster than one of triples
                target[..., colour] = result[..., colour]
            if colours < target.shape[-1]:
                target[..., colours:] = tile.original[..., colours:]
