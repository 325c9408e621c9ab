"""Fit values into the integers of PNG, JPEG, WebP, BMP and video, or refuse. Nothing is clipped to fit."""

import numpy as np

from ..arrays.values import EIGHT_TO_SIXTEEN_BITS
from ..errors import LowlightError

FEWEST_LEVELS = 16  # a picture that is left with fewer is black, and rounding has taken its content
_HALF_A_LEVEL = 0.5 / 255
_EXACT = 0.01  # of a level, which allows for the rounding of float32


def as_integers(pixels: np.ndarray, suffix: str, bits: int) -> np.ndarray:
    """A plane (Y, X, S) as uint8 or, where the format has 16 `bits`, as uint16."""
    if pixels.dtype.char == "B" or (pixels.dtype.char == "H" and bits == 16):
        return pixels.astype(pixels.dtype.char, copy=False)
    lowest, highest, top = float(pixels.min()), float(pixels.max()), 2**bits - 1
    if not np.isfinite([lowest, highest]).all():
        raise _refusal(suffix, "NaN or infinity")
    fractions = pixels.dtype.kind == "f" and highest < 1 + _HALF_A_LEVEL
    if lowest < (-_HALF_A_LEVEL if fractions else -0.5):
        raise _refusal(suffix, f"negative values such as {lowest:g}")
    if highest >= 65535.5:
        raise _refusal(suffix, f"values as high as {highest:g}")
    levels = np.multiply(pixels, top if fractions else 1, dtype=np.float32).clip(0, 65535 if not fractions else top)
    if highest >= 255.5 and bits == 8:
        levels /= EIGHT_TO_SIXTEEN_BITS
        if not _is_whole(levels) and _colours(levels).mean() < FEWEST_LEVELS:
            raise _refusal(suffix, f"values up to {highest:g} in its 8 bits", ".png or .tif")
    elif _colours(levels).max() < FEWEST_LEVELS and not _is_whole(levels):
        raise _refusal(suffix, f"fractions as fine as these, which reach only {_colours(pixels).max():g}")
    deep = bits == 16 and (fractions or highest >= 255.5)
    return np.rint(levels).astype(np.uint16 if deep else np.uint8)


def _colours(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., : 3 if pixels.shape[-1] >= 3 else 1]


def _is_whole(levels: np.ndarray) -> bool:
    """Whether rounding loses nothing. Tiny values are near a whole number too, but all of them near 0."""
    return bool(np.abs(levels - np.rint(levels)).max() <= min(_EXACT, _colours(levels).max() / 1000))


def _refusal(suffix: str, what: str, instead: str = ".tif") -> LowlightError:
    return LowlightError(f"A {suffix} file cannot hold {what}; use {instead}.")
