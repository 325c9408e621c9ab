"""The supervised recipe for `fluorescence`: noisy planes with their neighbours, against clean ones."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..arrays.axes import Layout
from ..arrays.boxes import Box
from ..arrays.colours import fourth_is_data
from ..arrays.levels import Levels
from ..engine.device import mixed_precision
from ..errors import LowlightError
from ..nets.base import mean_of
from ..nets.stack_denoiser import REACH, StackDenoiser
from ..progress import Job
from ..restorers.denoise.defects import mended
from ..restorers.denoise.neighbours import neighbour_axis, stack_features
from ..restorers.denoise.restorer import Denoiser, in_whole_cells
from ..restorers.flux import blurred
from .config import SupervisedConfig
from .frames import Frame, InRange, SceneFrame
from .recipe import Dataset, Recipe
from .sampling import random_place, random_view
from .simulate import fluorescence
from .sources import Source

_ALONE_SHARE = 0.25  # of crops that get no neighbours, so that the model stays good on single planes
_FIT_CELL = 8  # means of such cells have little of the reference's own noise, which would lower the fitted scale
_DARK_FLOOR = 0.03  # of the mean variance: the least that any part of a crop counts as having
_BEST_RATIO = 0.004  # error over noise, 24 dB, beyond which a crop stops counting


@dataclass(frozen=True, kw_only=True)
class StackFrame(Frame):
    """One colour of a plane, with the neighbours that `enhance` would give it."""

    colour: int
    axis: int | None = None

    @property
    def has_neighbours(self) -> bool:
        return self.axis is not None

    def read(self, box: Box) -> tuple[np.ndarray, int]:
        """Planes (N, Y, X) with NaN for gaps, and which of them is its own."""
        stack, own = [slice(at, at + 1) for at in self.index], 0
        if self.axis is not None:
            at = self.index[self.axis]
            stack[self.axis], own = slice(max(at - REACH, 0), at + REACH + 1), min(at, REACH)
        pixels = self.layout.read_planes(self.source.open()[0], stack, self._in_plane(box))[..., self.colour]
        return np.where(np.ma.getmaskarray(pixels), np.nan, self.levels.normalize(np.asarray(pixels))), own

    def scored(self) -> tuple[np.ndarray, int]:
        planes, own = self.read(self._middle())
        return planes[..., None], own


class Denoising(Recipe):
    trains = StackDenoiser
    restorer = Denoiser
    network: StackDenoiser
    config: SupervisedConfig

    def __init__(self, network: StackDenoiser, config: SupervisedConfig, data: Dataset) -> None:
        super().__init__(network, config, data)
        if config.darkened_share:
            raise LowlightError("darkened_share is for photo models; this one keeps intensities.")

    @classmethod
    def read_pair(
        cls, low: Source, normal: Source, layouts: tuple[Layout, Layout], _: InRange
    ) -> Job[list[tuple[Frame, ...]]]:
        layout = layouts[0]
        pairs: list[tuple[Frame, ...]] = []
        if layout.colours != layouts[1].colours:
            raise LowlightError(f"Of {low.name} and {normal.name}, one is grey and the other is in colour.")
        letter = neighbour_axis(layout, "auto")
        axis = layout.stack_axes.index(letter) if letter else None
        colours = 4 if fourth_is_data(low.open()[0], layout) and layouts[1].samples == 4 else layout.colours
        for index in np.ndindex(layout.stack_shape):
            for colour in range(colours):
                noisy = StackFrame(
                    source=low, layout=layout, index=index, levels=Levels(0, 1), size=layout.size, colour=colour
                )
                if pair := _in_one_unit(noisy, replace(noisy, source=normal, layout=layouts[1])):
                    pairs.append((replace(pair[0], axis=axis), pair[1]))
            yield low.reading()
        return pairs

    def losses(self, rng: Generator, fraction: float) -> dict[str, Tensor]:
        """Squared error, whose optimum keeps flux, as a logarithm: every crop counts by its PSNR."""
        shares = (np.arange(self.config.batch) + rng.random()) / self.config.batch
        crops = [
            self._simulated(rng) if share < self.config.fluorescence_share else self._real(rng) for share in shares
        ]
        features, noise = (
            torch.cat(part).to(self.device) for part in zip(*(self._example(*crop, rng) for crop in crops), strict=True)
        )
        known, noise = noise.isfinite(), noise.nan_to_num(0, 0, 0)
        with mixed_precision(self.device):
            error = (noise + self.network.correction(features)).square() * known
        variance = mean_of(noise.square()) + 1e-12
        scales = {"error": variance, "error in the dark": blurred(noise.square()) + _DARK_FLOOR * variance}
        # Plus one, so that the terms are positive and can be drawn on a logarithmic axis.
        return {name: (mean_of(error / scale) / _BEST_RATIO + 1).log().mean() / 2 for name, scale in scales.items()}

    def _real(self, rng: Generator) -> tuple[np.ndarray, int, np.ndarray]:
        noisy, clean = self.data.pairs[int(rng.integers(len(self.data.pairs)))]
        place, crop = random_place(noisy.size, self.config.crop, rng), self.config.crop
        box = slice(place.top, place.top + crop), slice(place.left, place.left + crop)
        planes, own = noisy.read(box)
        if rng.random() < _ALONE_SHARE:
            planes, own = planes[own : own + 1], 0
        return planes, own, clean.read(box)[0]

    def _simulated(self, rng: Generator) -> tuple[np.ndarray, int, np.ndarray]:
        if self.data.photos:
            photo: SceneFrame = self.data.photos[int(rng.integers(len(self.data.photos)))][-1]
            texture = random_view(photo, self.config.crop, rng)
        else:
            texture = np.nan_to_num(self._cropped(self._real(rng)[2])).clip(0, 1)
        noisy, clean = fluorescence(texture, rng)
        return noisy[:1], 0, clean[:1]

    def _cropped(self, planes: np.ndarray) -> np.ndarray:
        return np.pad(planes, [(0, 0), *((0, self.config.crop - n) for n in planes.shape[1:])], "symmetric")

    def _example(self, noisy: np.ndarray, own: int, clean: np.ndarray, rng: Generator) -> tuple[Tensor, Tensor]:
        """The network's input, made as the restorer makes it, and the noise to remove, with NaN where unknown."""
        # No rotations: a detector's stripes and smear keep their direction.
        flips = tuple(axis for axis in (1, 2) if rng.random() < 0.5)
        both = in_whole_cells(np.flip(self._cropped(np.concatenate([noisy, clean])), flips))
        planes, wanted = mended(both[:-1]), slice(own, own + 1)
        noise = planes.planes[wanted] - both[-1:]
        if planes.defects is not None:
            noise.masked_fill_(planes.defects[wanted], torch.nan)
        return stack_features(self.network.detail(planes.planes), planes, wanted), noise


def _in_one_unit(noisy: StackFrame, clean: StackFrame) -> tuple[StackFrame, StackFrame] | None:
    """Both on the noisy one's range, since a reference has a scale and offset of its own. None if either is flat."""
    both = mended(in_whole_cells(np.concatenate([frame.scored()[0][..., 0] for frame in (noisy, clean)])))
    planes = both.planes.double()
    valid = torch.ones_like(planes[:1], dtype=torch.bool) if both.defects is None else ~both.defects[:1]
    planes[1] = in_whole_cells(clean.scored()[0][..., 0])[0]  # a clean image is flat without being a margin
    valid &= planes[1:].isfinite()
    if not valid.any():
        return None
    counts = torch.nn.functional.avg_pool2d(valid.double(), _FIT_CELL)
    sums = torch.nn.functional.avg_pool2d(planes.masked_fill(~valid, 0), _FIT_CELL)
    y, x = (sums / counts)[:, 0][:, counts[0, 0] > 0].numpy()
    values = planes[:1][valid]
    if np.ptp(x) == 0 or values.min() == values.max():
        return None
    scale, offset = np.polynomial.Polynomial.fit(x, y, 1, w=counts[counts > 0].sqrt().numpy()).convert().coef[::-1]
    if scale <= 0:  # an empty plane, in which only noise was fitted
        return None
    levels = Levels(float(values.min()), float(values.max()))
    return replace(noisy, levels=levels), replace(
        clean, levels=Levels(*(float((end - offset) / scale) for end in levels))
    )
