"""Scores without references, by Stein's unbiased risk estimate for noise of a known spectrum.

The squared error of a denoiser f is |f(y) - y|^2 + 2 kept - |noise|^2, where `kept` is the mean of
noise * (f(y + noise) - f(y)) for small amounts of fresh noise. The last term is the same for every model, so the
difference between two models is known far better than the error of either.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage

from ...arrays.boxes import ceil_div
from ...engine.api import enhance
from ...models.store import Model
from ..simulation.draws import Draws
from ..validation import Validation
from .recordings import Recording
from .spectra import SIDE, Block

_PIXELS = 2**18  # of all recordings together
_FEWEST_PLANES = 4  # of a stack
_NUDGE = 0.2  # of the noise: small enough for a derivative, and far above the rounding of bfloat16
_MISJUDGED = (0.9, 1.1)  # a gain must hold even if the noise has this much of the measured power
_STANDARD_ERRORS = 2
_CLEAR_LOSS = 0.1  # dB


class Probe(NamedTuple):
    noise: np.ndarray
    kept_before: np.ndarray  # by the starting model


class Scene:
    """The scored blocks of one recording, as (blocks, planes, Y, X), and what the starting model makes of them."""

    def __init__(self, recording: Recording, pixels: int, start: Model, device: str) -> None:
        self.measured, self._start, self._device = recording.measured, start, device
        first = recording.blocks[0].planes
        depth, count = max(_FEWEST_PLANES, pixels // first[0].size), ceil_div(pixels, first.size)
        self.noisy = np.stack([_most_intact(block, depth) for block in recording.blocks[:count]])
        self.before = self._denoised(self.noisy, start)
        self.black, self.white = np.nanpercentile(self.before, [0.1, 99.9]).tolist()
        self._probe = cache(self._new_probe)
        self._error = max(self._mean(self._probe(at_most=False).kept_before), 1e-12)
        self.psnr = float(10 * np.log10(max((self.white - self.black) ** 2 / self._error, 1)))

    def compare(self, model: Model) -> tuple[float, np.ndarray]:
        """The gain over the starting model in dB, and the result. A gain that is in doubt counts as 0."""
        after = self._denoised(self.noisy, model)
        closer = (self.before - self.noisy) ** 2 - (after - self.noisy) ** 2
        probe = self._probe(at_most=False)
        kept = self._kept(probe.noise, model, after)
        removed = 2 * (probe.kept_before - kept)
        # The error of a denoiser that fits the noise equals `kept`, so the better of the two sets the scale.
        saved = self._mean(closer + removed)
        error = max(self._mean(kept), 1e-12) if saved > 0 else self._error
        gain = float(np.sign(saved) * 10 * np.log10(1 + abs(saved) / error))
        sure = gain > 0 and all(_surely_positive(closer + share * removed) for share in _MISJUDGED)
        if sure and self.measured.at_most is not self.measured.noise:
            probe = self._probe(at_most=True)
            sure = _surely_positive(closer + 2 * (probe.kept_before - self._kept(probe.noise, model, after)))
        return gain if sure or np.isnan(gain) else min(gain, 0), after

    def _new_probe(self, at_most: bool) -> Probe:
        noise = self.measured.at_most if at_most else self.measured.noise
        light = ndimage.gaussian_filter(np.nan_to_num(self.before - noise.dark), 1, axes=(2, 3))
        floor, shot = noise.filters(light.shape[1]).draw(torch.from_numpy(light), Draws.seeded(0).of(len(light)))
        drawn = (floor + shot).numpy()
        return Probe(drawn, self._kept(drawn, self._start, self.before))

    def _kept(self, noise: np.ndarray, model: Model, result: np.ndarray) -> np.ndarray:
        return noise * (self._denoised(self.noisy + _NUDGE * noise, model) - result) / _NUDGE

    def _denoised(self, blocks: np.ndarray, model: Model) -> np.ndarray:
        return np.asarray(enhance(blocks, model, axes="PZYX", device=self._device))

    def _mean(self, values: np.ndarray) -> float:
        return float(values[np.isfinite(self.noisy)].mean(dtype=float))


def _most_intact(block: Block, depth: int) -> np.ndarray:
    """The run of at most so many planes that has the fewest defects, with NaN for those."""
    defects = block.defects.sum((1, 2))
    first = min(range(max(len(defects) - depth, 0) + 1), key=lambda at: defects[at : at + depth].sum())
    return np.where(block.defects, np.nan, block.planes)[first : first + depth]


def _surely_positive(values: np.ndarray) -> bool:
    """Whether the sum is beyond chance. Squares as large as a window count as independent."""
    for axis in (2, 3):
        values = np.add.reduceat(np.nan_to_num(values), range(0, values.shape[axis], SIDE), axis, float)
    return bool(values.mean() > _STANDARD_ERRORS * values.std() / np.sqrt(values.size))


class RiskValidation(Validation):
    """Nothing needs to be held out, since the network never trains on the images' pixels."""

    measure = "estimated PSNR"
    protocol = "estimated without references"
    least_gain = 1.0  # the estimate can err by this much, as no spectrum tells all about a real camera

    def __init__(self, recordings: list[Recording], start: Model, device: str) -> None:
        self.names = [recording.name for recording in recordings]
        self.scenes = [Scene(recording, _PIXELS // len(recordings), start, device) for recording in recordings]
        self._gains: dict[str, list[float]] = {}
        self._start = start.digest

    def score(self, model: Model, device: str) -> tuple[float, np.ndarray]:
        """The picture has one plane as it is, after the starting model and after this one."""
        compared = [(0.0, s.before) if model.digest == self._start else s.compare(model) for s in self.scenes]
        self._gains[model.digest] = gains = [gain for gain, _ in compared]
        shown = self.scenes[0]
        planes = np.hstack([blocks[0, blocks.shape[1] // 2] for blocks in (shown.noisy, shown.before, compared[0][1])])
        preview = np.nan_to_num((planes - shown.black) / max(shown.white - shown.black, 1e-12)).clip(0, 1)
        return float(np.mean([scene.psnr for scene in self.scenes]) + np.mean(gains)), np.dstack([preview] * 3)

    def worse_on(self, model: Model) -> list[str]:
        """The recordings on which a model that was scored is clearly worse than the start."""
        gains = zip(self.names, self._gains[model.digest], strict=True)
        return [name for name, gain in gains if gain < -_CLEAR_LOSS]
