"""Power spectra of small windows, and the shapes in them that no specimen has.

A spectrum is the flattened result of `fft2`, scaled so that white noise has its variance at every frequency.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

SIDE = 32
_MOST_DEFECTS = 0.05  # share of a window
_MOST_WINDOWS = 1500
_BEYOND_OPTICS = 0.3  # cycles a pixel, from which on a specimen has little power
_SHARPENINGS = 10
_PEAK = 3  # times the median of its ring: the most that a specimen's background is taken to favour one direction

_ROW, _COLUMN = (at.ravel() for at in np.meshgrid(*[np.fft.fftfreq(SIDE, 1 / SIDE).astype(int)] * 2, indexing="ij"))
FREQUENCY = np.hypot(_ROW, _COLUMN) / SIDE  # cycles a pixel
_RING = np.rint(FREQUENCY * SIDE).astype(int)
_LINES = [line % SIDE for line in (_ROW, _COLUMN, _ROW + _COLUMN, _ROW - _COLUMN)]
_HANN = np.outer(*[np.sin(np.pi * (np.arange(SIDE) + 0.5) / SIDE) ** 2] * 2)
_TAPER = (_HANN / np.linalg.norm(_HANN)).astype(np.float32)
_LEAKAGE = np.outer([1, 4, 1], [1, 4, 1]) / 36  # of power into adjacent frequencies, by this taper


class Block(NamedTuple):
    planes: np.ndarray  # (N, Y, X), with the defects filled in
    defects: np.ndarray


class Windows(NamedTuple):
    power: np.ndarray  # (windows, SIDE * SIDE)
    level: np.ndarray  # their mean intensities


def windows(blocks: Sequence[Block], *weights: Sequence[int]) -> list[Windows]:
    """The same windows of sums of adjacent planes, with each set of weights.

    The sums are scaled to keep the noise of one plane. Windows that have many defects or no noise are left out.
    """
    shape = len(weights[0]), SIDE, SIDE
    views = [
        [sliding_window_view(part, shape) for part in block]
        for block in blocks
        if np.all(np.greater_equal(block.planes.shape, shape))
    ]
    places = sum(planes[..., 0, 0, 0].size for planes, _ in views)
    stride = max(SIDE // 4, int(np.sqrt(places / _MOST_WINDOWS)))
    found = [np.empty((0, *shape), np.float32)]
    for planes, defects in views:
        found.append(planes[:, ::stride, ::stride][defects[:, ::stride, ::stride].mean((3, 4, 5)) <= _MOST_DEFECTS])
    pixels = np.concatenate(found)
    taps = (np.array(weights) / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32)
    sums = np.einsum("wnyx,kn->kwyx", pixels, taps)
    noisy = np.ptp(sums, (2, 3)).all(0)
    levels = taps**2 @ np.einsum("wnyx,yx->nw", pixels[noisy], _TAPER**2).astype(float)
    sums = sums[:, noisy]
    sums -= np.average(sums, (2, 3), _TAPER, keepdims=True)
    powers = np.abs(fft.fft2(sums * _TAPER)).reshape(*levels.shape, SIDE**2).astype(float) ** 2
    return [Windows(*both) for both in zip(powers, levels, strict=True)]


def ridges(spectrum: np.ndarray) -> np.ndarray:
    """What runs on to the highest frequencies: white noise, and noise that is smeared along one direction."""
    return np.max([_medians(spectrum, line, FREQUENCY > _BEYOND_OPTICS) for line in _LINES], 0)


def peaks(spectrum: np.ndarray) -> np.ndarray:
    """Where it stands far above the other directions: ripples, and streaks at any angle."""
    return spectrum > _PEAK * undirected(spectrum)


def undirected(spectrum: np.ndarray) -> np.ndarray:
    """What it has in every direction."""
    return _medians(spectrum, _RING, _RING >= 0)


def widened(chosen: np.ndarray) -> np.ndarray:
    """With the adjacent frequencies, into which the taper spreads a peak."""
    return np.asarray(ndimage.maximum_filter(chosen.reshape(SIDE, SIDE), 3, mode="wrap")).ravel()


def levelled_off(spectrum: np.ndarray) -> np.ndarray:
    """At the lowest frequencies, where a window shows mostly the specimen, no more than just beyond them."""
    return np.where(_RING < 2, ridges(spectrum).clip(spectrum[_RING == 2].mean()), spectrum)


def sharpened(spectrum: np.ndarray) -> np.ndarray:
    """As a square, without the taper's blur, by Richardson and Lucy's deconvolution. Stripes get their length back."""
    blur = partial(ndimage.convolve, weights=_LEAKAGE, mode="wrap")
    seen = sharp = spectrum.reshape(SIDE, SIDE) + 1e-30
    for _ in range(_SHARPENINGS):
        sharp = sharp * blur(seen / blur(sharp))
    return sharp


def _medians(spectrum: np.ndarray, labels: np.ndarray, among: np.ndarray) -> np.ndarray:
    return np.asarray(ndimage.median(spectrum[among], labels[among], np.arange(labels.max() + 1)))[labels]
