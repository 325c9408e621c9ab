"""Measure the noise of images without knowing their specimen.

A window's spectrum is that of the noise plus that of the specimen, so the noise is the floor on which the emptiest
windows lie. Differences between planes empty most windows of a stack. Coarse grain without a direction may be either
noise or a specimen that fills the field, so it counts as noise only on evidence.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .noise import Noise
from .spectra import FREQUENCY, SIDE, Block, Windows, levelled_off, peaks, ridges, undirected, widened, windows

_PLANE, _MIDDLE, _SLOPE, _BEND = (1,), (0, 1, 0), (1, 0, -1), (1, -2, 1)  # weights of adjacent planes
_FEWEST_WINDOWS = 9
_ROUNDS = 7
_BAND = np.digitize(FREQUENCY, [0.05, 0.125, 0.2, 0.33])
_COARSE, _FINE, _FINEST = 1, 3, 4  # bands
_MEMBERS = np.eye(_FINEST + 1)[_BAND] * (FREQUENCY > 0)[:, None]
# A band's power may exceed the floor by 1.5 deviations. The taper and the symmetry tie 7.6 frequencies together.
_EMPTY_UP_TO = 1 + 1.5 * np.sqrt(7.6 / _MEMBERS.sum(0))
_EMPTIEST = 0.03  # this share of the windows always counts as empty
_LIKE_NOISE = 1.3  # the most power in slopes over that in bends, where both show only noise
_MOSTLY_NOISE = 2  # and where a moving specimen adds about a tenth to the bends
_LASTING = 2  # the least power in planes over that in bends, where the specimen stays
_EVEN = 10  # the most that the 80th percentile of the power exceeds the 20th in noise; 7.2 if it is Gaussian
_SOME_GRAIN, _PLAIN_GRAIN = 2, 5  # coarse power over that of the ridges
_BACKGROUND = 0.15  # the least share of windows in the darkest tenth of the range, for that to be a background
_EMPTY_BACKGROUND = 0.55  # and the least share of those that are empty


class Measured(NamedTuple):
    noise: Noise
    at_most: Noise  # if all that is in doubt were noise too


class _Fit(NamedTuple):
    floor: np.ndarray
    shot: np.ndarray
    dark: float
    empty: np.ndarray  # (windows, bands)

    def relative(self, seen: Windows) -> np.ndarray:
        return seen.power / (self.floor + (seen.level - self.dark).clip(0)[:, None] * self.shot)


def measure(blocks: Sequence[Block]) -> Measured | None:
    """None if the blocks have too few pixels with any noise."""
    planes, slopes, bends = windows(blocks, _MIDDLE, _SLOPE, _BEND)
    correlation = 0.0
    if len(bends.level) >= _FEWEST_WINDOWS:
        fit = _fitted(bends, grain=True)
        coarse, finest = (_ratio(slopes, bends, fit, band) for band in (_COARSE, _FINEST))
        if finest < _LIKE_NOISE:
            return _measured(bends, fit, fleeting=coarse < _MOSTLY_NOISE and _specimen_lasts(planes, bends, fit))
        correlation = _correlation(finest)
    (planes,) = windows(blocks, _PLANE)
    if len(planes.level) < _FEWEST_WINDOWS:
        return None
    return _measured(planes, _fitted(planes, grain=True), fleeting=False, correlation=correlation)


def _measured(seen: Windows, generous: _Fit, fleeting: bool, correlation: float = 0.0) -> Measured:
    """Grain is noise if it is `fleeting`, new in every plane on a specimen that is not, or lies on a background."""
    at_most = Noise(levelled_off(generous.floor), levelled_off(generous.shot), generous.dark, correlation)
    coarseness = undirected(generous.floor)[_BAND == _COARSE].sum() / ridges(generous.floor)[_BAND == _COARSE].sum()
    in_background = coarseness > _PLAIN_GRAIN and _has_background(seen, generous)
    if (fleeting and coarseness > _SOME_GRAIN) or (in_background and not _counts_by_pixel(seen, generous)):
        return Measured(at_most, at_most)
    fit = _fitted(seen, grain=False)
    # A specimen may have a direction too, but it is not equally strong everywhere.
    low, high = np.quantile(fit.relative(seen), [0.2, 0.8], 0)
    even, lines = high < _EVEN * low, ridges(fit.floor)
    ripples = widened(peaks(fit.floor) & even) & even
    floor = lines + ripples * (fit.floor - np.maximum(lines, undirected(fit.floor))).clip(0)
    return Measured(Noise(floor, fit.shot, fit.dark, correlation), at_most)


def _fitted(seen: Windows, grain: bool) -> _Fit:
    """A line through the power of the empty windows against their intensity, for each frequency."""
    dark = float(np.percentile(seen.level, 2))
    light, least = (seen.level - dark).clip(0), 1e-6 * seen.power.mean()
    fit = _Fit(seen.power.mean(0) + least, np.zeros(SIDE**2), dark, np.ones((len(light), _FINEST + 1), bool))
    for done in range(_ROUNDS):
        weights = fit.empty[:, _BAND] / (fit.floor + light[:, None] * fit.shot) ** 2
        weights /= weights.sum(0)
        mean_light, mean_power = light @ weights, (weights * seen.power).sum(0)
        spread = light**2 @ weights - mean_light**2
        slope = (light @ (weights * seen.power) - mean_light * mean_power) / (spread + 1e-9 * light.var() + 1e-30)
        # A specimen's texture grows with its brightness too. Shot noise has ridges, or the shape of the floor's grain.
        shot = ridges(slope).clip(0)
        if grain:
            shot = shot + _grain_of_shot(slope - shot, fit.floor)
        floor = np.maximum(mean_power - mean_light * shot, 0.05 * mean_power + least)
        fit = fit._replace(floor=floor, shot=shot)
        if done >= 2:  # bright windows would all seem too full before there is a slope
            fit = fit._replace(empty=_empty(fit.relative(seen)))
    return fit


def _empty(relative: np.ndarray) -> np.ndarray:
    excess = relative @ _MEMBERS / _MEMBERS.sum(0)
    empty = excess < _EMPTY_UP_TO
    empty[:, :_FINEST] &= empty[:, 1:]  # a specimen shows in several bands
    empty[:, _COARSE:_FINE] &= empty[:, : _FINE - 1]
    return empty | (excess <= np.quantile(excess, _EMPTIEST, 0))


def _grain_of_shot(slope: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The floor's grain, at the scale that the slope has in the band where the specimen adds least to it."""
    grain = (undirected(floor) - ridges(floor)).clip(0)
    ratios = [slope[band == _BAND].sum() / (grain[band == _BAND].sum() + 1e-30) for band in range(_COARSE, _FINEST)]
    return grain * max(min(ratios), 0)


def _ratio(slopes: Windows, bends: Windows, fit: _Fit, band: int) -> float:
    """Of their power in the emptiest windows. Noise has as much in either, and what moves has more in slopes."""
    slope, bend = (fit.relative(seen) @ _MEMBERS[:, band] for seen in (slopes, bends))
    emptier = slope + bend <= np.quantile(slope + bend, 0.2)
    return float(slope[emptier].sum() / bend[emptier].sum())


def _correlation(ratio: float) -> float:
    """Of adjacent planes that were blurred by a Gaussian, if slopes have this much more power than bends."""
    candidates = np.linspace(0, 0.9, 91)
    return float(np.interp(ratio, (1 - candidates**4) / (1 - (4 * candidates - candidates**4) / 3), candidates))


def _specimen_lasts(planes: Windows, bends: Windows, fit: _Fit) -> bool:
    """From plane to plane. That its layout does says less, since its texture may still change with each step in Z."""
    texture = planes.power[:, _BAND == _COARSE].sum() > _LASTING * bends.power[:, _BAND == _COARSE].sum()
    layout = planes.level.var() + planes.power.mean() > _LASTING * bends.power.mean()
    return bool(texture or (layout and not _counts_by_pixel(bends, fit)))


def _has_background(seen: Windows, fit: _Fit) -> bool:
    dark = seen.level < fit.dark + 0.1 * (np.percentile(seen.level, 98) - fit.dark)
    return bool(dark.mean() > _BACKGROUND and fit.empty[dark, _COARSE].mean() > _EMPTY_BACKGROUND)


def _counts_by_pixel(seen: Windows, fit: _Fit) -> bool:
    """Whether there is white shot noise. Then nothing blurs the photons, and grain is likely the specimen's."""
    bright = np.percentile(seen.level, 98) - fit.dark
    corners, edges = FREQUENCY > 0.55, abs(FREQUENCY - 0.3) < 0.05
    shot = fit.shot[corners].mean()
    return bool(bright * shot > 0.5 * fit.floor[corners].mean() and shot > 0.5 * np.median(fit.shot[edges]))
