"""Scores against a reference, by scikit-image. Planes are float (Y, X, colours), and NaN is left out."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import ndimage
from skimage import metrics

from ..errors import LowlightError

WINDOW = 11
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_BAND = 256


def errors(image: np.ndarray, reference: np.ndarray, data_range: float) -> dict[str, float]:
    """PSNR and NRMSE of matching values."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "psnr": float(metrics.peak_signal_noise_ratio(reference, image, data_range=data_range)),
            "nrmse": float(metrics.normalized_root_mse(reference, image)),
        }


def ssim_map(image: np.ndarray, reference: np.ndarray, data_range: float, gaps: np.ndarray | None) -> np.ndarray:
    """SSIM at each pixel, with the Gaussian window of Wang et al. It is NaN wherever the window meets a gap."""
    height, width = image.shape[:2]
    if min(height, width) < WINDOW:
        raise LowlightError(f"SSIM needs at least {WINDOW} x {WINDOW} pixels, but the image is {height} x {width}.")
    if gaps is not None:
        image, reference = (np.where(gaps[..., None], 0, plane) for plane in (image, reference))

    def band(start: int) -> np.ndarray:  # bands stay in the cache, and run side by side
        top = max(start - WINDOW, 0)
        rows = slice(top, start + _BAND + WINDOW)
        _, local = metrics.structural_similarity(
            reference[rows], image[rows], data_range=data_range, channel_axis=-1, full=True,
            gaussian_weights=True, sigma=1.5, use_sample_covariance=False,
        )  # fmt: skip
        return local[start - top : start - top + _BAND].mean(-1)

    with ThreadPoolExecutor(4) as pool:
        local = np.concatenate(list(pool.map(band, range(0, height, _BAND))))
    return local if gaps is None else np.where(ndimage.maximum_filter(gaps, WINDOW), np.nan, local)


def mean_ssim(local: np.ndarray) -> float:
    inner = local[WINDOW // 2 : -(WINDOW // 2), WINDOW // 2 : -(WINDOW // 2)]
    inner = inner[~np.isnan(inner)]
    return float(inner.mean(dtype=np.float64)) if inner.size else np.nan


def to_grey(plane: np.ndarray) -> np.ndarray:
    return (plane @ LUMA)[..., None] if plane.shape[-1] == 3 else plane
