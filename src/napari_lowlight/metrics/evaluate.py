"""`evaluate`: scores for images and stacks."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays.axes import Index
from ..arrays.containers import finest, unwrap
from ..arrays.levels import photo_levels
from ..errors import LowlightError
from ..progress import Job, Progress, drain
from . import full_reference
from .niqe import load_pristine, niqe
from .protocol import Protocol, nominal_range, percentile_range, unit_factor


class Scores(dict[str, Any]):
    """The scores, with "data_range", "nan_pixels" and "protocol". `planes` has the same for each plane."""

    planes: dict[str, dict[str, Any]]


def evaluate(
    image: Any,
    reference: Any = None,
    *,
    metrics: Sequence[str] | None = None,
    data_range: float | None = None,
    match_mean: bool = False,
    axes: str | None = None,
    niqe_model: str | os.PathLike[str] | None = None,
    grey_ssim: bool = False,
    affine_fit: bool = False,
) -> Scores:
    """Score an image or a stack.

    Parameters
    ----------
    image, reference : array
        Of the same shape. Floats in [0, 1] are brought to the scale of integers, and the other way round.
    metrics : list of str, optional
        From "psnr", "ssim", "nrmse", "niqe" and "lpips". By default the first three, or NIQE without a reference.
    data_range : float, optional
        By default, the smallest usual bit depth that holds the reference.
    match_mean : bool
        First scale the image to the reference's mean, as many papers do.
    axes : str, optional
        As in `enhance`.
    niqe_model : path, optional
        A pristine model. Scores with the bundled one differ from published ones.
    grey_ssim : bool
        Compute SSIM on luma.
    affine_fit : bool
        First fit scale and offset. The data range then defaults to the reference's 0.1 to 99.9 percentiles.

    Returns
    -------
    Scores
        A dict. For a stack, PSNR pools the error of all planes and the other scores are means over planes.

    Examples
    --------
    >>> reference = np.full((32, 32), 100, np.uint8)
    >>> scores = evaluate(reference + 5, reference)
    >>> round(scores["psnr"], 2), scores["data_range"], scores["protocol"]
    (34.15, 255.0, 'plain')
    """
    protocol = Protocol(metrics, data_range, match_mean, grey_ssim, affine_fit, niqe_model)
    return drain(Scorer(image, reference, protocol, axes).scores())


def check_shapes(image: Any, reference: Any) -> None:
    if tuple(image.shape) != tuple(reference.shape):
        raise LowlightError(f"The image has shape {tuple(image.shape)} but its reference has {tuple(reference.shape)}.")


class Scorer:
    """An image and its reference on a common scale, read one plane at a time."""

    def __init__(self, image: Any, reference: Any, protocol: Protocol, axes: str | None = None) -> None:
        self.image, self.layout = unwrap(finest(image), axes)
        self.protocol, self.names = protocol, protocol.chosen(reference is not None)
        self.reference, self.factor = None, 1.0
        if reference is None:
            self.white = self.data_range = protocol.data_range or photo_levels(self.image, self.layout).white
            return
        self.reference = unwrap(finest(reference))[0]
        check_shapes(self.image, self.reference)
        self.white = nominal_range(self.reference, self.layout)
        if protocol.data_range is None or self.image.dtype.kind != self.reference.dtype.kind:
            self.factor = unit_factor(self.image, self.layout, self.reference, self.white)
        fitted = protocol.affine_fit and not protocol.data_range and percentile_range(self.reference, self.layout)
        self.data_range = float(protocol.data_range or fitted or self.white)

    def scores(self) -> Job[Scores]:
        layout = self.layout
        rows: dict[str, dict[str, Any]] = {}
        facts = {"data_range": float(self.data_range), "protocol": self.protocol.label(self.names)}
        for index in np.ndindex(layout.stack_shape):
            name = " ".join(f"{letter}{at}" for letter, at in zip(layout.stack_axes, index, strict=True))
            rows[name] = self._score(index) | facts
            yield Progress(len(rows), layout.count)
        gaps = np.array([row["nan_pixels"] for row in rows.values()])
        weights = layout.size[0] * layout.size[1] - gaps
        if not weights.any():
            raise LowlightError("Every pixel is NaN in the image or its reference.")
        scores = Scores({name: _pooled(name, [row[name] for row in rows.values()], weights) for name in self.names})
        scores.update(nan_pixels=int(gaps.sum()), **facts)
        scores.planes = rows
        return scores

    def maps(self, kind: str) -> Job[np.ndarray]:
        """SSIM or absolute error at each pixel, without the colour axis."""
        layout = self.layout.with_samples(1)
        result = np.empty(layout.shape, np.float32)
        for done, index in enumerate(np.ndindex(layout.stack_shape), 1):
            image, reference, gaps = self._planes(index)
            local = self._ssim_map(image, reference, gaps) if kind == "ssim" else np.abs(image - reference).mean(-1)
            layout.to_planes(result)[index] = local[..., None]
            yield Progress(done, layout.count)
        return result.squeeze(layout.axes.index("S")) if "S" in layout.axes else result

    def _planes(self, index: Index) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        # float32 is faster, and exact enough unless a large offset dwarfs the range.
        dtype: Any = np.float32 if self.white < 8 * self.data_range else np.float64
        arrays = self.image, self.image if self.reference is None else self.reference
        image, reference = (self.layout.read(a, index)[..., : self.layout.colours].astype(dtype) for a in arrays)
        image *= self.factor
        gaps: Any = None if np.isfinite(image.sum() + reference.sum()) else ~np.isfinite(image + reference).all(-1)
        if gaps is None or not gaps.all():
            image = self.protocol.align(image, reference, ... if gaps is None else ~gaps, self.data_range)
        return image, reference, gaps

    def _ssim_map(self, image: np.ndarray, reference: np.ndarray, gaps: np.ndarray | None) -> np.ndarray:
        if self.protocol.grey_ssim:
            image, reference = full_reference.to_grey(image), full_reference.to_grey(reference)
        return full_reference.ssim_map(image, reference, self.data_range, gaps)

    def _score(self, index: Index) -> dict[str, Any]:
        image, reference, gaps = self._planes(index)
        names = self.names
        found: dict[str, float] = {}
        valid: Any = ... if gaps is None else ~gaps
        if gaps is None or not gaps.all():
            if {"psnr", "nrmse"} & set(names):
                found |= full_reference.errors(image[valid], reference[valid], self.data_range)
            if "ssim" in names:
                found["ssim"] = full_reference.mean_ssim(self._ssim_map(image, reference, gaps))
            if "niqe" in names:
                found["niqe"] = niqe(image / self.white, load_pristine(self.protocol.niqe_model))
            if "lpips" in names:
                from .lpips import lpips  # the only metric that needs torch

                pair = (plane if gaps is None else np.where(gaps[..., None], 0, plane) for plane in (image, reference))
                found["lpips"] = lpips(*(plane / self.white for plane in pair))
        return {name: found.get(name, np.nan) for name in names} | {
            "nan_pixels": 0 if gaps is None else int(gaps.sum())
        }


def _pooled(name: str, scores: list[float], weights: np.ndarray) -> float:
    values = np.array(scores)
    known = np.isfinite(values) | ((name == "psnr") & (values > 0))
    if len(values) == 1 or not known.any():
        return float(values[0])
    if name != "psnr":
        return float(values[known].mean())
    with np.errstate(divide="ignore"):
        return float(-10 * np.log10(np.average(10 ** (-values[known] / 10), weights=weights[known])))
