"""NIQE (Mittal, Soundararajan and Bovik, 2013): how far an image's local statistics are from pristine photos'."""

import os
import zipfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage, special

from ..errors import LowlightError
from ..io.paths import user_path
from .full_reference import to_grey

BLOCK = 96
BUNDLED_MODEL = Path(__file__).with_name("niqe_pristine.npz")
Pristine = tuple[np.ndarray, np.ndarray]
# A bicubic kernel with antialiasing for exactly half the size, as in the reference implementation.
_HALVING = np.array([-3, -9, 29, 111, 111, 29, -9, -3]) / 256


def load_pristine(path: str | os.PathLike[str] | None) -> Pristine:
    try:
        with np.load(user_path(path or BUNDLED_MODEL)) as file:
            return file["mu_pris_param"].reshape(36), file["cov_pris_param"].reshape(36, 36)
    except (OSError, KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise LowlightError(f"{path} is not a NIQE model: an .npz with mu_pris_param and cov_pris_param.") from error


def fit_pristine(photos: Iterable[np.ndarray]) -> Pristine:
    """Fit a model to the sharpest blocks of good photos, (Y, X, colours) in [0, 1]."""
    rows = np.concatenate([features[sharp > 0.75 * sharp.max()] for features, sharp in map(_features, photos)])
    rows = rows[np.isfinite(rows).all(1)]
    return rows.mean(0), np.cov(rows, rowvar=False)


def niqe(plane: np.ndarray, pristine: Pristine) -> float:
    """Lower is better. It is NaN if fewer than two blocks have any detail."""
    rows, _ = _features(plane)
    whole = rows[np.isfinite(rows).all(1)]
    if len(whole) < 2:
        return np.nan
    difference = pristine[0] - np.nanmean(rows, 0)
    return float(np.sqrt(difference @ np.linalg.pinv((pristine[1] + np.cov(whole, rowvar=False)) / 2) @ difference))


def _features(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """36 features and a sharpness for each block."""
    height, width = plane.shape[:2]
    if (height // BLOCK) * (width // BLOCK) < 2:
        raise LowlightError(f"NIQE needs at least {BLOCK} x {2 * BLOCK} pixels, but the image is {height} x {width}.")
    luma = to_grey(plane[: height // BLOCK * BLOCK, : width // BLOCK * BLOCK])[..., 0].astype(np.float64)
    luma = np.rint(luma * 219 + 16 if plane.shape[-1] == 3 else luma * 255)  # colour goes to video-range Y
    fine, sharpness = _at_scale(luma, BLOCK)
    for _ in range(2):
        luma = ndimage.correlate1d(luma, _HALVING, axis=0, origin=-1)[::2].T
    return np.hstack([fine, _at_scale(luma, BLOCK // 2)[0]]), sharpness


def _at_scale(luma: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray]:
    def smooth(values: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(values, 7 / 6, mode="nearest", radius=3)

    def blocks(values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values) // side, side, -1, side).swapaxes(1, 2).reshape(-1, side, side)

    mean = smooth(luma)
    deviation = np.sqrt(np.abs(smooth(luma * luma) - mean * mean))
    centred = luma - mean
    centred[np.abs(centred) < 1e-9] = 0  # in flat areas, rounding errors would count as left or right
    normalised = blocks(centred / (deviation + 1))
    shape, left, right = _fit_aggd(normalised)
    columns = [shape, (left + right) / 2]
    for shift in ((0, 1), (1, 0), (1, 1), (1, -1)):
        shape, left, right = _fit_aggd(normalised * np.roll(normalised, shift, (1, 2)))
        columns += [shape, (right - left) * special.gamma(2 / shape) / special.gamma(1 / shape), left, right]
    return np.stack(columns, 1), blocks(deviation).mean((1, 2))


def _fit_aggd(blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shape, left scale and right scale of an asymmetric generalised Gaussian, by matching moments."""
    values = blocks.reshape(len(blocks), -1)
    squares = values * values
    with np.errstate(divide="ignore", invalid="ignore"):
        left, right = (np.sqrt((squares * side).sum(1) / side.sum(1)) for side in (values < 0, values > 0))
        skew = left / right
        ratio = np.abs(values).mean(1) ** 2 / squares.mean(1) * (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2
    shape = np.interp(ratio, *_moment_ratios())
    scale = np.sqrt(special.gamma(1 / shape) / special.gamma(3 / shape))
    return shape, left * scale, right * scale


@cache
def _moment_ratios() -> tuple[np.ndarray, np.ndarray]:
    shapes = np.arange(0.2, 10, 0.001)
    return special.gamma(2 / shapes) ** 2 / (special.gamma(1 / shapes) * special.gamma(3 / shapes)), shapes
