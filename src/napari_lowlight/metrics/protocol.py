"""How an image is brought to its reference before scoring, and the label that says so."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..errors import LowlightError
from ..io.paths import user_path

METRICS = ("psnr", "ssim", "nrmse", "niqe", "lpips")
QUALITY_SCORES = ("noise_before", "noise_after", "snr_before", "snr_after", "structure", "score")


@dataclass(frozen=True)
class Protocol:
    metrics: Sequence[str] | None = None
    data_range: float | None = None
    match_mean: bool = False
    grey_ssim: bool = False
    affine_fit: bool = False
    niqe_model: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if self.metrics is not None:
            several = isinstance(self.metrics, Iterable) and not isinstance(self.metrics, str)
            names = [str(name).lower() for name in (self.metrics if several else [self.metrics])]
            if not names or not set(names) <= set(METRICS):
                raise LowlightError(f"Choose metrics from {', '.join(METRICS)}, not {names}.")
            object.__setattr__(self, "metrics", names)
        if self.data_range is not None and not (isinstance(self.data_range, Real) and 0 < self.data_range < np.inf):
            raise LowlightError(f"The data range must be a number above 0, not {self.data_range!r}.")
        if self.niqe_model is not None:
            user_path(self.niqe_model)
        if self.match_mean and self.affine_fit:
            raise LowlightError("Choose either mean matching or an affine fit, not both.")

    def chosen(self, has_reference: bool) -> list[str]:
        names = list(self.metrics or (METRICS[:3] if has_reference else ["niqe"]))
        if not has_reference and (names != ["niqe"] or self.match_mean or self.affine_fit):
            raise LowlightError("Without a reference, only plain NIQE can be measured.")
        return names

    def label(self, names: Sequence[str]) -> str:
        parts = ["mean matched" if self.match_mean else "affine fit" if self.affine_fit else "plain"]
        parts += ["grey SSIM"] * (self.grey_ssim and "ssim" in names)
        parts += [f"NIQE model {os.path.basename(self.niqe_model or 'bundled')}"] * ("niqe" in names)  # noqa: PTH119
        return "; ".join(parts + ["LPIPS on VGG-16"] * ("lpips" in names))

    def align(self, image: np.ndarray, reference: np.ndarray, valid: Any, data_range: float) -> np.ndarray:
        """`valid` picks the pixels that count."""
        if not (self.match_mean or self.affine_fit):
            return image
        x, y = image[valid].astype(np.float64), reference[valid].astype(np.float64)
        if self.match_mean:
            matched = image * float(y.mean() / (x.mean() or 1))
            return matched.clip(min(0, float(y.min())), max(data_range, float(y.max())))
        slope = ((x - x.mean()) * (y - y.mean())).mean() / (x.var() or 1)
        return (image - float(x.mean())) * float(slope) + float(y.mean())
