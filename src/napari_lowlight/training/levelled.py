"""The supervised recipe for `fluorescence` models and checkpoints of format version 1."""

from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor

from ..arrays.axes import Layout
from ..arrays.levels import Levels
from ..progress import Job
from ..restorers.denoise.levelled import LevelledDenoiser, measured_levels, without_hot_pixels
from ..restorers.plane_stats import plane_stats
from . import losses
from .frames import Frame, InRange, SceneFrame, scene_frames
from .sampling import Batch
from .sources import Source
from .supervised import Supervised


class Levelled(Supervised):
    restorer = LevelledDenoiser
    varies_exposure = False

    @classmethod
    def read_pair(
        cls, low: Source, normal: Source, layouts: tuple[Layout, Layout], in_range: InRange
    ) -> Job[list[tuple[Frame, ...]]]:
        sides = []
        for source, layout in zip((low, normal), layouts, strict=True):
            image, channels = source.open()[0], range(layout.length("C"))
            levels = [Levels(*in_range) if in_range else measured_levels(image, layout, at) for at in channels]
            frames = yield from scene_frames(source, layout, levels, partial(plane_stats, bound=without_hot_pixels))
            sides.append([frame and replace(frame, bound=without_hot_pixels) for frame in frames])
        return [(noisy, _in_units_of(clean, noisy)) for noisy, clean in zip(*sides, strict=True) if noisy and clean]

    def wanted_thumbnail(self, batch: Batch) -> Tensor:
        return batch.low_thumbnail

    def reconstruction(self, output: Tensor, batch: Batch) -> Tensor:
        peak = batch.low.amax((1, 2, 3), keepdim=True) + 1e-3
        output, target = output / peak, batch.normal / peak
        return losses.unbiased_error(output, target) + 0.05 * (1 - losses.ssim(output, target).mean())


def _in_units_of(clean: SceneFrame, noisy: SceneFrame) -> SceneFrame:
    """A clean measurement has its own scale and offset, while the model keeps the noisy one's."""
    x, y = clean.thumbnail.ravel(), noisy.thumbnail.ravel()
    scale = max(float(np.cov(x, y)[0, 1] / (x.var() + 1e-12)), 1e-3)
    offset = float(y.mean() - scale * x.mean())
    black = clean.levels.black - offset / scale * clean.levels.span
    levels = Levels(black, black + clean.levels.span / scale)
    return replace(clean, levels=levels, thumbnail=(clean.thumbnail * scale + offset).clip(0))
