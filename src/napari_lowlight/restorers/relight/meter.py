"""The exposure meter: how bright a scene should be, judged from the shape of its thumbnail.

Its features do not change when a scene is made brighter, so a brighter input is not asked for a darker result.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...arrays.boxes import ceil_div
from ...nets.base import mean_of

FEATURES = 45
WELL_LIT = 0.405
_REACH = 0.2  # how far from the average a scene may be judged
_SAME_TASTE = 0.03  # references this near to the usual level do not move it
_RIDGE = 0.2
_SCENES_FOR_A_REFIT, _MOST_ANCHORS = 100, 1000


class Meter(nn.Module):
    """Kernel ridge regression from scene features to the mean of the well-lit image."""

    anchors: Tensor
    weights: Tensor
    centre: Tensor
    spread: Tensor
    average: Tensor
    when_clean: Tensor

    def __init__(self, anchors: int = 1) -> None:
        super().__init__()
        self.register_buffer("anchors", torch.zeros(anchors, FEATURES))
        self.register_buffer("weights", torch.zeros(anchors))
        self.register_buffer("centre", torch.zeros(FEATURES))
        self.register_buffer("spread", torch.ones(FEATURES))
        self.register_buffer("average", torch.tensor(0.45))
        self.register_buffer("when_clean", torch.tensor(WELL_LIT))

    def forward(self, thumbnail: Tensor, grain: Tensor) -> Tensor:
        """The exposure for each scene, never below its own. `grain` is its noise over its mean."""
        own = mean_of(thumbnail).flatten()
        wanted = self.average + self._deviation(thumbnail).clamp(-_REACH, _REACH)
        wanted = wanted + 0.04 * _ramp(own, 0.12, 0.35)  # makes up for the highlights that are rolled off
        # A clean picture at WELL_LIT is left alone, so its darker versions may not end above that.
        # Only a noisy one, which was starved of light, gets the estimate.
        wanted = torch.lerp(self.when_clean, wanted, _ramp(grain, 0.02, 0.027))
        lift = (wanted * signal_share(thumbnail) - own).clamp(min=0)
        return (own + lift * _structure(thumbnail)).view(-1, 1, 1, 1)

    def fit(self, thumbnails: Tensor, exposures: Tensor) -> None:
        """Learn from dark scenes and their wanted means. A few scenes only shift the level."""
        wanted = exposures.flatten() / signal_share(thumbnails).clamp(min=0.5)
        if len(wanted) < _SCENES_FOR_A_REFIT:
            errors = wanted - self.average - self._deviation(thumbnails)
            doubt = errors.std() / len(errors) ** 0.5 if len(errors) > 1 else 0.05
            shift = F.softshrink(errors.mean(), float(doubt))
            self.average = self.average + shift
            offset = wanted.mean() - self.when_clean
            self.when_clean = self.when_clean + F.softshrink(offset, float(doubt) + _SAME_TASTE)
            return
        step = ceil_div(len(wanted), _MOST_ANCHORS)
        features, wanted = _features(thumbnails[::step]), wanted[::step]
        self.centre, self.spread, self.average = features.mean(0), features.std(0) + 1e-3, wanted.mean()
        self.anchors = (features - self.centre) / self.spread
        gram = _kernel(self.anchors, self.anchors) + _RIDGE * torch.eye(len(wanted))
        self.weights = torch.linalg.solve(gram, wanted - self.average)

    def _deviation(self, thumbnail: Tensor) -> Tensor:
        return _kernel((_features(thumbnail) - self.centre) / self.spread, self.anchors) @ self.weights


def signal_share(thumbnail: Tensor) -> Tensor:
    """How much of the frame is more than night sky or empty canvas."""
    cells = thumbnail.amax(1).flatten(1)
    bright = cells.topk(cells.shape[1] // 20).values[:, -1:]
    bright = torch.maximum(bright, cells.mean(1, keepdim=True)) + 1e-6
    share = _ramp(cells / bright, 0.015, 0.05).mean(1)
    return (share * (1 + 0.35 * _ramp(share, 0.55, 0.7))).clamp(max=1)  # deep shadows are part of any scene


def _structure(thumbnail: Tensor) -> Tensor:
    """0 for pure noise or a flat field, and 1 for a scene, whose nearby cells resemble each other."""
    grey = thumbnail.mean(1)
    level = grey.mean((1, 2), keepdim=True) + 1e-6
    grey = grey / level - 1
    shared = ((grey[:, 2:] * grey[:, :-2]).mean((1, 2)) + (grey[..., 2:] * grey[..., :-2]).mean((1, 2))) / 2
    variance = grey.square().mean((1, 2)) + 1e-8
    scene = _ramp(shared / variance, 0.08, 0.2) * _ramp(shared.clamp(min=0).sqrt(), 0.005, 0.02)
    # Grass is as random as noise, but its contrast survives averaging and it lies well above black.
    texture = _ramp(variance.sqrt(), 0.1, 0.15) * _ramp(level.flatten(), 0.03, 0.06)
    return scene.maximum(texture)


def _features(thumbnail: Tensor) -> Tensor:
    """The histogram, colour, layout and edges of a scene, all relative to its mean."""
    relative = thumbnail / (mean_of(thumbnail) + 1e-6)
    grey, peak = relative.mean(1), relative.amax(1)
    log_grey = (grey + 0.05).log()

    def quantiles(cells: Tensor, *shares: float) -> Tensor:
        ordered = torch.from_numpy(np.sort(cells.flatten(1).numpy()))
        return ordered[:, [int(share * ordered.shape[1]) for share in shares]]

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


def _ramp(values: Tensor, start: float, end: float) -> Tensor:
    return ((values - start) / (end - start)).clamp(0, 1)
