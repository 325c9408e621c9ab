"""Pairs for `fluorescence` models and checkpoints of format version 1."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...arrays.axes import Layout
from ...arrays.levels import Levels
from ...progress import Job
from ...restorers.denoise.levelled import measured_levels, without_hot_pixels
from ...restorers.plane_stats import plane_stats
from ..frames import InRange, SceneFrame, scene_frames
from ..sources import Source
from .pairs import MixedPairs


class LevelledPairs(MixedPairs):
    varies_exposure = False

    @staticmethod
    def read_pair(
        low: Source, normal: Source, layouts: tuple[Layout, Layout], in_range: InRange
    ) -> Job[list[tuple[SceneFrame, ...]]]:
        sides = []
        for source, layout in zip((low, normal), layouts, strict=True):
            image, channels = source.open()[0], range(layout.length("C"))
            levels = [Levels(*in_range) if in_range else measured_levels(image, layout, at) for at in channels]
            frames = yield from scene_frames(source, layout, levels, partial(plane_stats, bound=without_hot_pixels))
            sides.append([frame and replace(frame, bound=without_hot_pixels) for frame in frames])
        return [(noisy, _in_units_of(clean, noisy)) for noisy, clean in zip(*sides, strict=True) if noisy and clean]


def _in_units_of(clean: SceneFrame, noisy: SceneFrame) -> SceneFrame:
    """A clean measurement has its own scale and offset, while the model keeps the noisy one's."""
    x, y = clean.thumbnail.ravel(), noisy.thumbnail.ravel()
    scale = max(float(np.cov(x, y)[0, 1] / (x.var() + 1e-12)), 1e-3)
    offset = float(y.mean() - scale * x.mean())
    black = clean.levels.black - offset / scale * clean.levels.span
    levels = Levels(black, black + clean.levels.span / scale)
    return replace(clean, levels=levels, thumbnail=(clean.thumbnail * scale + offset).clip(0))
