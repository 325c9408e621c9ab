"""The exposure meter: how bright a scene should be, judged from the shape of its thumbnail."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...arrays.boxes import ceil_div
from ...nets.base import mean_of
from ...nets.tracing import tracing
from .constants import (
    BACKDROP,
    BLACK_LEVEL,
    BLACK_SHARE,
    BLACKNESS,
    BRIGHT_QUANTILE,
    GLARE,
    LAMPS_QUANTILE,
    METER_REACH,
    SILHOUETTES,
)

FEATURES = 45
# Chosen on validation scenes. A narrow kernel gives the average for a scene unlike any that it knows.
_RIDGE, _KERNEL_WIDTH = 0.12, 0.6
_COLOUR_LAYOUT, _IGNORED = slice(15, 23), 1e6  # JPEG changes these features of a dark image, and they add nothing
_SCENES_FOR_A_REFIT, _MOST_ANCHORS = 100, 1000


class Meter(nn.Module):
    """Kernel ridge regression from scene features to the mean of the well-lit image."""

    anchors: Tensor
    weights: Tensor
    centre: Tensor
    spread: Tensor
    average: Tensor

    def __init__(self, anchors: int = 1) -> None:
        super().__init__()
        self.register_buffer("anchors", torch.zeros(anchors, FEATURES))
        self.register_buffer("weights", torch.zeros(anchors))
        self.register_buffer("centre", torch.zeros(FEATURES))
        self.register_buffer("spread", torch.ones(FEATURES))
        self.register_buffer("average", torch.tensor(0.45))

    def forward(self, thumbnail: Tensor) -> Tensor:
        """The mean that each scene would have if it were well lit. Its backdrop stays black."""
        deviation = self._deviation(thumbnail).clamp(*METER_REACH).view(-1, 1, 1, 1)
        familiar = 1 - ramp(brightest(thumbnail), GLARE)
        return (self.average + deviation * familiar) * mean_of(subject_weights(thumbnail))

    def fit(self, thumbnails: Tensor, exposures: Tensor) -> None:
        """Learn from dark scenes and their wanted means. A few scenes only shift the level."""
        wanted = exposures.flatten() / mean_of(subject_weights(thumbnails)).flatten().clamp(min=0.5)
        if len(wanted) < _SCENES_FOR_A_REFIT:
            errors = wanted - self.average - self._deviation(thumbnails)
            doubt = errors.std() / len(errors) ** 0.5 if len(errors) > 1 else 0.05
            self.average = self.average + F.softshrink(errors.mean(), float(doubt))
            return
        step = ceil_div(len(wanted), _MOST_ANCHORS)
        features, wanted = _features(thumbnails[::step]), wanted[::step]
        self.centre, self.spread, self.average = (
            features.mean(0),
            (features.std(0) + 1e-3) * _KERNEL_WIDTH,
            wanted.mean(),
        )
        self.spread[_COLOUR_LAYOUT] = _IGNORED
        self.anchors = (features - self.centre) / self.spread
        gram = _kernel(self.anchors, self.anchors) + _RIDGE * torch.eye(len(wanted))
        self.weights = torch.linalg.solve(gram, wanted - self.average)

    def _deviation(self, thumbnail: Tensor) -> Tensor:
        return _kernel((_features(thumbnail) - self.centre) / self.spread, self.anchors) @ self.weights


def subject_weights(thumbnail: Tensor) -> Tensor:
    """For each cell, 1 if it is part of the scene and 0 if it is night sky or a black backdrop."""
    cells = thumbnail.amax(1, keepdim=True)
    black = 1 - ramp(cells / black_level(thumbnail), BLACKNESS)
    return 1 - black * ramp(mean_of(black) - SILHOUETTES * ramp(brightest(thumbnail), GLARE), BACKDROP)


def black_level(thumbnail: Tensor) -> Tensor:
    bright = quantile(thumbnail.amax(1, keepdim=True), BRIGHT_QUANTILE)
    return (BLACK_SHARE * bright).clamp(1e-6, BLACK_LEVEL)


def brightest(thumbnail: Tensor) -> Tensor:
    return quantile(thumbnail.amax(1, keepdim=True), LAMPS_QUANTILE)


def _features(thumbnail: Tensor) -> Tensor:
    """The histogram, colour, layout and edges of a scene, all relative to its mean."""
    relative = thumbnail / (mean_of(thumbnail) + 1e-6)
    grey, peak = relative.mean(1), relative.amax(1)
    log_grey = (grey + 0.05).log()

    def quantiles(cells: Tensor, *shares: float) -> Tensor:
        ordered = _sorted(cells.flatten(1))
        return ordered[:, [int(share * int(ordered.shape[1])) for share in shares]]

    def steps(lag: int) -> list[Tensor]:
        down, across = log_grey[:, lag:] - log_grey[:, :-lag], log_grey[..., lag:] - log_grey[..., :-lag]
        return [down.abs(), across.abs()]

    contrasts = [down.mean((1, 2)) + across.mean((1, 2)) for down, across in (steps(1), steps(4))]
    saturation, middle = (peak - relative.amin(1)).mean((1, 2)), grey[:, 16:48, 16:48].mean((1, 2))
    return torch.cat(
        [
            quantiles(log_grey, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 0.998),
            (quantiles(peak, 0.1, 0.5, 0.9, 0.98, 0.998) + 0.05).log(),
            relative.mean((2, 3))[:, ::2],
            F.adaptive_avg_pool2d((relative[:, ::2] + 0.05).log() - log_grey[:, None], 2).flatten(1),
            F.adaptive_avg_pool1d(grey.mean(2), 3),
            F.adaptive_avg_pool2d(log_grey, 3).flatten(1),
            *(quantiles(edges, 0.25, 0.5, 0.9) for edges in steps(1)),
            torch.stack([saturation, middle, *contrasts], 1),
        ],
        1,
    )


def _kernel(a: Tensor, b: Tensor) -> Tensor:
    return (-0.15 * torch.cdist(a, b).square() / FEATURES).exp()


def ramp(values: Tensor, limits: tuple[float, float]) -> Tensor:
    """0 below the first limit, and 1 above the second."""
    return ((values - limits[0]) / (limits[1] - limits[0])).clamp(0, 1)


def quantile(cells: Tensor, share: float, weights: Tensor | None = None) -> Tensor:
    """Of each thumbnail, as (N, 1, 1, 1)."""
    values = cells.flatten(1)
    count = int(values.shape[1])
    if weights is None:
        return _sorted(values)[:, int(share * count)].view(-1, 1, 1, 1)
    order = values.sort().indices if tracing() else torch.from_numpy(values.numpy().argsort())
    reached = weights.flatten(1).gather(1, order).cumsum(1)
    rank = torch.searchsorted(reached, share * reached[:, -1:]).clamp(max=count - 1)
    return values.gather(1, order.gather(1, rank)).view(-1, 1, 1, 1)


def _sorted(values: Tensor) -> Tensor:
    """numpy sorts several times faster than torch, but a trace cannot follow it."""
    return values.sort().values if tracing() else torch.from_numpy(np.sort(values.numpy()))
