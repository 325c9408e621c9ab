"""Render what is on screen, keeping everything that the next slider move leaves unchanged."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays.axes import Box, Index, Layout
from ..arrays.containers import is_pyramid, unwrap
from ..arrays.levels import SURVEYED_PIXELS, Levels, surveyed_parts
from ..models.store import load_model
from ..progress import Job, Progress
from .api import survey_of
from .plan import check, make_plan
from .settings import Settings
from .survey import Survey
from .tiles import Memo, Patch, Renderer, extent, with_context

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
        self.image = image
        self._survey_key: Any = None
        self._memo_key: Any = None
        self._memo: Memo = {}
        self._limits: Levels | None = None

    def prepare(self, settings: Settings) -> Survey:
        """Raises whatever a full run would raise about these settings."""
        model = None if settings.model == "auto" else load_model(settings.model)  # its file may have been retrained
        if (key := (model, settings.axes, settings.in_range)) != self._survey_key:
            self._survey: Survey = survey_of(self.image, settings)
            self._survey_key, self._memo_key, self._limits = key, None, None
        check(self._survey, settings)
        return self._survey

    def limits(self, settings: Settings) -> Levels:
        survey = self.prepare(settings)
        self._limits = self._limits or display_levels(survey)
        return self._limits

    def refine(self, settings: Settings, view: View) -> Job[Rendering]:
        """A large view first gets a draft from a fraction of its pixels, and then the exact result."""
        area = math.prod(extent(view.box))
        if area > 2 * QUICK_PIXELS:
            draft = yield from self.render(settings, view, math.ceil((area / QUICK_PIXELS) ** 0.5))
            if area > SURVEYED_PIXELS:
                return draft
            yield Draft(0, 1, rendering=draft)
        return (yield from self.render(settings, view))

    def render(self, settings: Settings, view: View, step: int = 1) -> Job[Rendering]:
        survey = self.prepare(settings)
        image, layout = unwrap(self.image[view.level] if is_pyramid(self.image) else self.image, survey.layout.axes)
        if layout.stack_shape == survey.layout.stack_shape:
            look = survey.look(view.index)
        else:  # a pyramid that also shrinks in Z has other planes at each level
            own = Survey(image, replace(settings, model=survey.model, axes=layout.axes))
            own.levels = survey.levels
            look = own.look(view.index)
        shape = tuple(-(-n // step) if a in "YX" else n for a, n in zip(layout.axes, layout.shape, strict=True))
        plan = replace(make_plan(survey, settings), layout=Layout(layout.axes, shape))
        rows, columns = (slice(at.start // step, -(-at.stop // step)) for at in view.box)
        context = with_context(plan, (rows, columns))
        wanted = tuple(slice(at.start * step, at.stop * step, step) for at in context)
        source = Patch(layout.read(image, view.index, (wanted[0], wanted[1]))[None], context[0].start, context[1].start)
        area, memo = math.prod(extent((rows, columns))), None
        if area <= 2 * QUICK_PIXELS:
            if self._memo_key != (key := (view, step, settings.device, settings.tile_size)):
                self._memo_key, self._memo = key, {}
            memo = self._memo
        renderer = Renderer(plan, look, layout.channel(view.index), memo)
        targets, done = renderer.allocate((rows, columns)), 0
        for pixels in renderer.fill(source, (rows, columns), targets, (plan.tile_size, plan.tile_size)):
            done += pixels
            yield Progress(done, area)
        return Rendering(targets[0].pixels[0], (rows.start * step, columns.start * step), step)


def display_levels(survey: Survey) -> Levels:
    """Contrast limits for a result. For measured data, these do the brightening."""
    if not survey.model.linear:
        return survey.levels[0]
    ranges = []
    for channel in range(survey.layout.length("C")):
        for part in surveyed_parts(survey.image, survey.layout, channel):
            # Means of 3 x 3 pixels are about as clean as the result will be.
            step = max(1, round(part.size**0.5 / 256))
            windows = np.lib.stride_tricks.sliding_window_view(part[..., 0], np.minimum(part.shape[:2], 3))
            values = windows[::step, ::step].mean((2, 3))
            values = values[np.isfinite(values)]
            if values.size and np.ptp(values) > 0:
                ranges.append(np.percentile(values, [0.1, 99.9]))
    black, white = (float(np.min(ranges)), float(np.max(ranges))) if ranges else (0, 0)
    return Levels(black, white) if black < white else survey.levels[0]
