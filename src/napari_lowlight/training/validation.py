"""Scores on held-out images, through the same path that users run."""

from dataclasses import dataclass

import numpy as np
from skimage.metrics import peak_signal_noise_ratio

from ..engine.api import enhance
from ..models.store import Model
from .data import Frame
from .simulate import darkened

_LARGEST_SIDE = 640
_BEST_SCORE = 100.0


@dataclass(frozen=True)
class Validation:
    """Pairs as (Y, X, 3) with white at 1."""

    pairs: list[tuple[np.ndarray, np.ndarray]]
    names: list[str]
    protocol: str

    @classmethod
    def of(cls, items: list[tuple[Frame, ...]]) -> "Validation":
        """Items without a dark image get a simulated one."""
        pairs = []
        for number, frames in enumerate(items):
            images = [_centre(frame) for frame in frames]
            low, normal = images if len(images) == 2 else darkened(images[0], np.random.default_rng(number))
            pairs.append((np.moveaxis(low, 0, -1), np.moveaxis(normal, 0, -1)))
        kind = "pairs" if len(items[0]) == 2 else "normal images, darkened by simulation"
        names = [frames[0].source.name for frames in items]
        return cls(pairs, names, f"plain PSNR on {len(items)} held-out {kind}")

    def score(self, model: Model, device: str) -> tuple[float, np.ndarray]:
        """The mean PSNR, and the first image as input, result and reference side by side."""
        scores, preview = [], None
        for low, normal in self.pairs:
            result = enhance(low, model, in_range=(0, 1), axes="YXS", device=device)
            with np.errstate(divide="ignore"):
                scores.append(np.minimum(peak_signal_noise_ratio(normal, result, data_range=1), _BEST_SCORE))
            preview = np.hstack([low, result, normal]).clip(0, 1) if preview is None else preview
        return float(np.mean(scores)), np.asarray(preview)


def _centre(frame: Frame) -> np.ndarray:
    top, left = (max(n - _LARGEST_SIDE, 0) // 2 for n in frame.size)
    return frame.read((slice(top, top + _LARGEST_SIDE), slice(left, left + _LARGEST_SIDE)))[0]
