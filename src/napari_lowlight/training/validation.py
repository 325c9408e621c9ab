"""Scores on held-out images, through the same path that users run."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from skimage.metrics import peak_signal_noise_ratio

from ..arrays.boxes import whole
from ..engine.preview import Previewer, View
from ..errors import LowlightError
from ..models.store import Model
from ..options import Options
from ..progress import drain
from .frames import Frame
from .simulation.camera import Darkness, darkened
from .simulation.draws import Draws

_BEST_SCORE = 100.0
_SIMULATION_REVISION = 1


class HeldOut(NamedTuple):
    """White is at 1, and gaps are NaN."""

    planes: np.ndarray  # (N, Y, X, S): the input among its neighbours
    own: int
    reference: np.ndarray  # (Y, X, S)


class Validation(ABC):
    """What the loop needs to follow a run."""

    names: list[str]  # of the sources that it scores
    protocol: str  # for the card
    measure: str = "held-out PSNR"  # for progress messages
    least_gain: float | None = None  # in dB. If this is set, a run that gains less returns its starting model.
    revision: int = 0  # raised when the same images would get another score than an earlier release gave them

    @abstractmethod
    def score(self, model: Model, device: str) -> tuple[float, np.ndarray]:
        """A score in dB, where more is better, and an RGB picture in [0, 1] to show."""


@dataclass(frozen=True)
class ReferenceValidation(Validation):
    items: list[HeldOut]
    names: list[str]
    protocol: str
    revision: int

    @classmethod
    def of(cls, held: Sequence[tuple[Frame, ...]], training: Sequence[tuple[Frame, ...]]) -> "ReferenceValidation":
        """Items without a dark image get a simulated one."""
        paired = len(held[0]) == 2
        kind = "pairs" if paired else "normal images, darkened by simulation"
        protocol = f"plain PSNR on {len(held)} held-out {kind}"
        trained_on = {_content(frames[-1]) for frames in training}
        if seen := sum(_content(frames[-1]) in trained_on for frames in held):
            protocol += f", {seen} of them with a copy among the training images"
        items = [_held_out(frames, number) for number, frames in enumerate(held)]
        return cls(items, [frames[0].source.name for frames in held], protocol, 0 if paired else _SIMULATION_REVISION)

    def score(self, model: Model, device: str) -> tuple[float, np.ndarray]:
        """The mean PSNR, and the first image as input, result and reference side by side, in RGB."""
        options, scores = Options(model=model, in_range=(0, 1), axes="ZYXS", device=device), []
        previews: list[np.ndarray] = []
        for planes, own, reference in self.items:
            result = drain(Previewer(planes).render(options, View((own,), whole(planes.shape[1:3])))).pixels
            valid = np.isfinite(planes[own] + reference)
            with np.errstate(divide="ignore"):
                scores.append(peak_signal_noise_ratio(reference[valid], result[valid], data_range=1))
            previews = previews or [planes[own], result, reference]
        preview = np.nan_to_num(np.hstack(previews)).clip(0, 1)
        return float(np.minimum(scores, _BEST_SCORE).mean()), np.broadcast_to(preview, (*preview.shape[:2], 3))


def _held_out(frames: tuple[Frame, ...], seed: int) -> HeldOut:
    (planes, own), reference = frames[0].scored(), frames[-1].scored()[0][0]
    gaps = ~np.isfinite(planes[own] + reference)
    if gaps.all():
        raise LowlightError(f"The middle of {frames[0].source.name}, which is held out, is all NaN or masked.")
    if len(frames) == 1:
        photo = torch.from_numpy(np.nan_to_num(reference)).permute(2, 0, 1)[None]
        pair = darkened(photo, Darkness(well_lit_share=0), Draws.seeded(seed))
        low, reference = (np.where(gaps, np.nan, image[0].permute(1, 2, 0).numpy()) for image in pair)
        planes = low[None]
    return HeldOut(planes, own, reference)


def _content(frame: Frame) -> tuple[object, ...]:
    return frame.source.digest, frame.index, frame.top, frame.colour
