"""Render what is on screen, keeping everything that the next slider move leaves unchanged."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays.axes import Index, Layout
from ..arrays.boxes import Box, ceil_div, extent
from ..arrays.containers import unwrap
from ..arrays.levels import SURVEYED_PIXELS, Levels
from ..arrays.pyramids import is_pyramid
from ..models.store import load_model
from ..options import Options
from ..progress import Job, Progress
from ..restorers.base import Prepared
from .plan import RenderPlan, make_plan, surveyed_level
from .tiles import Memos, PreparedPlanes, Region, Renderer, empty_results

QUICK_PIXELS = 2**19


@dataclass(frozen=True)
class View:
    """Part of one plane, in the coordinates of one level of a pyramid."""

    index: Index
    box: Box
    level: int = 0


@dataclass(frozen=True)
class Rendering:
    """Every `step`-th pixel (Y, X, S) of a view, starting at `origin`."""

    pixels: np.ndarray
    origin: tuple[int, int]
    step: int


@dataclass(frozen=True)
class Draft(Progress):
    rendering: Rendering | None = None


class Previewer:
    def __init__(self, image: Any) -> None:
        self._image = image
        self._plan_key: object = None

    def plan(self, options: Options) -> RenderPlan:
        """Raises whatever a full run would raise about these options."""
        model = None if options.model == "auto" else load_model(options.model)  # its file may have been retrained
        key = model, options.axes, options.in_range, options.neighbours, options.shared_gain
        if key != self._plan_key:
            self._plan, self._plan_key = make_plan(self._image, options), key
            self._limits: Levels | None = None
            self._looks: dict[Layout, PreparedPlanes] = {}
            self._memo_key: object = None
            self._memos: Memos = {}
        return self._plan.adjusted(options)

    def limits(self, options: Options) -> Levels:
        plan = self.plan(options)
        self._limits = self._limits or display_limits(plan, self._image)
        return self._limits

    def refine(self, options: Options, view: View) -> Job[Rendering]:
        """A large view first gets a draft from a fraction of its pixels, and then the exact result."""
        area = math.prod(extent(view.box))
        if area > 2 * QUICK_PIXELS:
            draft = yield from self.render(options, view, math.ceil((area / QUICK_PIXELS) ** 0.5))
            if area > SURVEYED_PIXELS:
                return draft
            yield Draft(0, 1, rendering=draft)
        return (yield from self.render(options, view))

    def render(self, options: Options, view: View, step: int = 1) -> Job[Rendering]:
        plan = self.plan(options)
        image, layout = unwrap(self._image[view.level] if is_pyramid(self._image) else self._image, plan.layout.axes)
        prepared = self._prepare(plan, image, layout, view)
        sparse = _EveryNth(image, layout, step)
        plan = replace(plan, layout=Layout(layout.axes, sparse.shape))
        rows, columns = (slice(at.start // step, ceil_div(at.stop, step)) for at in view.box)
        area, memos = math.prod(extent((rows, columns))), None
        if area <= 2 * QUICK_PIXELS:
            if self._memo_key != (key := (view, step, options.device, options.tile_size)):
                self._memo_key, self._memos = key, {}
            memos = self._memos
        renderer = Renderer(plan, Region.read(plan, sparse, view.index, (rows, columns)), prepared, memos)
        targets, done = empty_results(plan, (1, *extent((rows, columns)))), 0
        for pixels in renderer.fill((rows, columns), targets, (plan.tile_size, plan.tile_size)):
            done += pixels
            yield Progress(done, area)
        return Rendering(targets[0][0], (rows.start * step, columns.start * step), step)

    def _prepare(self, plan: RenderPlan, image: Any, layout: Layout, view: View) -> Prepared:
        if layout.stack_shape == plan.layout.stack_shape:  # a pyramid that also shrinks in Z has other planes
            image, layout = unwrap(surveyed_level(self._image, layout.axes)[0], layout.axes)
        looks = self._looks.setdefault(layout, PreparedPlanes(plan, image, layout))
        return looks.around(looks.of(view.index), [view.index])


def display_limits(plan: RenderPlan, image: Any) -> Levels:
    return plan.restorer.display_limits(unwrap(surveyed_level(image, plan.layout.axes)[0])[0])


class _EveryNth:
    """An array with only every `step`-th row and column, read on demand."""

    def __init__(self, array: Any, layout: Layout, step: int) -> None:
        self._array = array
        self._steps = [step if letter in "YX" else 1 for letter in layout.axes]
        self.shape = tuple(ceil_div(n, step) for n, step in zip(layout.shape, self._steps, strict=True))

    def __getitem__(self, key: tuple[slice, ...]) -> Any:
        pairs = zip(key, self._steps, strict=True)
        return self._array[tuple(at if n == 1 else slice(at.start * n, at.stop * n, n) for at, n in pairs)]
