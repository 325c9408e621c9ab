"""How an image is brought to its reference before scoring, and the label that says so."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays.axes import Layout
from ..arrays.levels import photo_levels, surveyed_parts
from ..errors import LowlightError

METRICS = ("psnr", "ssim", "nrmse", "niqe", "lpips")
_DEPTHS = (8, 10, 12, 14, 16)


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
            names = [self.metrics] if isinstance(self.metrics, str) else self.metrics
            object.__setattr__(self, "metrics", [name.lower() for name in names])
            if not names or not set(self.metrics) <= set(METRICS):
                raise LowlightError(f"Choose metrics from {', '.join(METRICS)}, not {list(names)}.")
        if self.data_range is not None and not 0 < self.data_range < np.inf:
            raise LowlightError(f"The data range must be above 0, not {self.data_range!r}.")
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


def _values(image: Any, layout: Layout) -> list[np.ndarray]:
    if isinstance(image, np.ndarray) and layout.colours == layout.samples:
        parts = [image]
    else:
        parts = [part for channel in range(layout.length("C")) for part in surveyed_parts(image, layout, channel)]
    parts = [part[np.isfinite(part)] if part.dtype.kind == "f" else part for part in parts]
    return [part for part in parts if part.size] or [np.zeros(1)]


def nominal_range(image: Any, layout: Layout) -> float:
    """1 for floats in [0, 1], and otherwise the smallest usual bit depth that holds the data."""
    if image.dtype.itemsize == 1:
        return 255.0
    if image.dtype.kind == "f" and photo_levels(image, layout).white == 1:
        return 1.0
    values = _values(image, layout)
    span = max(float(part.max()) for part in values) - min(0, *(float(part.min()) for part in values))
    slack = 1.1 if image.dtype.kind == "f" else 1
    return next((2.0**bits - 1 for bits in _DEPTHS if span <= (2**bits - 1) * slack), span)


def percentile_range(image: Any, layout: Layout) -> float:
    low, high = np.percentile(np.concatenate([part.ravel() for part in _values(image, layout)]), [0.1, 99.9])
    return float(high - low) or 1.0


def unit_factor(image: Any, layout: Layout, reference: Any, reference_range: float) -> float:
    """What brings an image to its reference's scale when they are stored differently."""
    own = nominal_range(image, layout)
    if own == reference_range:
        return 1
    eight_against_sixteen = {image.dtype.char, reference.dtype.char} == {"B", "H"}
    if 1 not in (own, reference_range) and not eight_against_sixteen:
        return 1
    return reference_range / (65535 if image.dtype.char == "H" and own > 255 else own)
