"""What people use without a network. Each takes and gives a plane (Y, X, colours) in its own units."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from skimage import exposure, restoration

from ..arrays.levels import Levels
from ..metrics.noise import BLOCK, block_variance, spectra

Baseline = Callable[[np.ndarray], np.ndarray]
_GAMMA = 1 / 2.2
_SIGMA = 1.5
_PATCH, _SEARCH, _CUT_OFF = 5, 6, 0.8  # in pixels, pixels and deviations of the noise


def for_photos(levels: Levels) -> dict[str, Baseline]:
    def from_black_to_white(change: Baseline) -> Baseline:
        return lambda plane: change(levels.normalize(plane).clip(0, 1)).reshape(plane.shape) * levels.white

    return {
        "gamma": from_black_to_white(lambda unit: exposure.adjust_gamma(unit, _GAMMA)),
        "CLAHE": from_black_to_white(
            lambda unit: exposure.equalize_adapthist(unit if unit.shape[-1] == 3 else unit[..., 0])
        ),
    }


def _gaussian(plane: np.ndarray) -> np.ndarray:
    return ndimage.gaussian_filter(plane, _SIGMA, axes=(0, 1))


def _non_local_means(plane: np.ndarray) -> np.ndarray:
    result = plane.copy()
    for colour in np.moveaxis(result, -1, 0) if min(plane.shape[:2]) >= BLOCK else ():
        if noise := float(np.sqrt(block_variance(spectra(colour)).mean())):
            colour[...] = restoration.denoise_nl_means(colour, _PATCH, _SEARCH, _CUT_OFF * noise, sigma=noise)
    return result


FOR_MEASUREMENTS: dict[str, Baseline] = {"raw": np.copy, "Gaussian": _gaussian, "non-local means": _non_local_means}
