"""Scores on held-out images, through the same path that users run."""

from dataclasses import dataclass

import numpy as np
from skimage.metrics import peak_signal_noise_ratio

from ..engine.api import enhance
from ..errors import LowlightError
from ..models.store import Model
from .data import Frame
from .simulate import darkened

_BEST_SCORE = 100.0


@dataclass(frozen=True)
class Validation:
    """Pairs as (Y, X, 3) with white at 1."""

    pairs: list[tuple[np.ndarray, np.ndarray]]
    names: list[str]
    protocol: str

    @classmethod
    def of(cls, items: list[tuple[Frame, ...]], training: list[tuple[Frame, ...]]) -> "Validation":
        """Items without a dark image get a simulated one."""
        pairs = []
        for number, frames in enumerate(items):
            images, gaps = zip(*(frame.centre() for frame in frames), strict=True)
            low, normal = images if len(images) == 2 else darkened(images[0], np.random.default_rng(number))
            for gap in gaps:
                if gap is not None:
                    low, normal = (np.where(gap, np.nan, image) for image in (low, normal))
            if np.isnan(normal).all():
                raise LowlightError(f"The middle of {frames[0].source.name}, which is held out, is all NaN or masked.")
            pairs.append((np.moveaxis(low, 0, -1), np.moveaxis(normal, 0, -1)))
        kind = "pairs" if len(items[0]) == 2 else "normal images, darkened by simulation"
        names = [frames[0].source.name for frames in items]
        protocol = f"plain PSNR on {len(items)} held-out {kind}"
        trained_on = {_content(frames[-1]) for frames in training}
        if seen := sum(_content(frames[-1]) in trained_on for frames in items):
            protocol += f", {seen} of them with a copy among the training images"
        return cls(pairs, names, protocol)

    def score(self, model: Model, device: str) -> tuple[float, np.ndarray]:
        """The mean PSNR, and the first image as input, result and reference side by side."""
        scores, preview = [], None
        for low, normal in self.pairs:
            result = enhance(low, model, in_range=(0, 1), axes="YXS", device=device)
            valid = np.isfinite(normal)
            with np.errstate(divide="ignore"):
                psnr = peak_signal_noise_ratio(normal[valid], result[valid], data_range=1)
            scores.append(np.minimum(psnr, _BEST_SCORE))
            preview = np.nan_to_num(np.hstack([low, result, normal])).clip(0, 1) if preview is None else preview
        return float(np.mean(scores)), np.asarray(preview)


def _content(frame: Frame) -> tuple[object, ...]:
    return frame.source.digest, frame.index, frame.top
