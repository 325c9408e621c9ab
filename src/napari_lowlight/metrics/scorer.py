"""Scores against a reference, and NIQE, for images and stacks."""

import math
from typing import Any

import numpy as np

from ..arrays.axes import Index, Layout, as_image
from ..arrays.colours import fourth_is_data
from ..arrays.containers import names_axes, unwrap
from ..arrays.pyramids import finest
from ..errors import LowlightError
from ..progress import Job, Progress
from . import full_reference
from .niqe import load_pristine, niqe
from .protocol import Protocol
from .scale import Side, whites_of
from .scores import Scores, check_shapes, plane_name


class Scorer:
    """An image and its reference on a common scale, read one plane at a time."""

    def __init__(self, image: Any, reference: Any, protocol: Protocol, axes: str | None = None) -> None:
        image, reference = finest(image, axes), finest(reference, axes)
        self.protocol, self.names = protocol, protocol.chosen(reference is not None)
        self.reference, self.factors = None, (1.0, 1.0)
        if reference is not None:
            check_shapes(as_image(image), as_image(reference))
        self.image, self.layout = unwrap(image, axes)
        if reference is not None and not (axes or names_axes(image)):
            self.layout = unwrap(reference)[1]
        if "C" not in self.layout.axes and fourth_is_data(
            unwrap(image if reference is None else reference)[0], self.layout
        ):
            self.layout = Layout(self.layout.axes.replace("S", "C"), self.layout.shape)  # alpha would be left out
        own, channels = Side(self.image, self.layout), self.layout.length("C")
        given = [float(protocol.data_range)] * channels if protocol.data_range else None
        if reference is None:
            white = 65535.0 if self.image.dtype.char == "H" else float(own.least_white)
            self.whites = self.data_ranges = given or [white] * channels
            self._dtype: type[np.floating] = np.float32
            return
        self.reference = unwrap(reference)[0]
        truth = Side(self.reference, self.layout)
        fitted = protocol.match_mean or protocol.affine_fit  # these find the scale themselves
        if whites := None if fitted else whites_of(own, truth, protocol.data_range):
            # Scores are in the reference's units, unless the given range is plainly in the image's.
            white = min(whites[::-1], key=lambda white: abs(math.log(white / (protocol.data_range or whites[1]))))
            self.factors = white / whites[0], white / whites[1]
            self.whites = [float(white)] * channels
        else:
            self.whites = truth.nominal_ranges()
        self.data_ranges = given or (truth.used_ranges() if protocol.affine_fit else self.whites)
        # float32 is faster, and exact enough unless a large offset dwarfs the range.
        self._dtype = np.float32 if max(self.whites) < min(8 * min(self.data_ranges), 2**17) else np.float64

    def scores(self) -> Job[Scores]:
        layout = self.layout
        rows: dict[str, dict[str, Any]] = {}
        facts: dict[str, Any] = {"protocol": self.protocol.label(self.names)}
        if self.factors != (1, 1):
            facts["scaled_by"] = self.factors[0] / self.factors[1]
        for index in np.ndindex(layout.stack_shape):
            name = plane_name(zip(layout.stack_axes, index, strict=True))
            rows[name] = self._score(index) | {"data_range": self.data_ranges[layout.channel(index)]} | facts
            yield Progress(len(rows), layout.count)
        gaps = np.array([row["nan_pixels"] for row in rows.values()])
        weights = layout.size[0] * layout.size[1] - gaps
        if not weights.any():
            raise LowlightError("Every pixel is NaN or masked in the image or its reference.")
        scores = Scores({name: _pooled(name, [row[name] for row in rows.values()], weights) for name in self.names})
        data_range = self.data_ranges if len(set(self.data_ranges)) > 1 else self.data_ranges[0]
        scores.update(nan_pixels=int(gaps.sum()), data_range=data_range, **facts)
        scores.planes = rows
        return scores

    def maps(self, kind: str) -> Job[np.ndarray]:
        """SSIM or absolute error at each pixel, without the colour axis."""
        layout = self.layout.with_samples(1)
        result = np.empty(layout.shape, np.float32)
        for done, index in enumerate(np.ndindex(layout.stack_shape), 1):
            image, reference, gaps = self._planes(index)
            if kind == "ssim":
                local = self._ssim_map(image, reference, gaps, self.data_ranges[layout.channel(index)])
            else:
                local = np.abs(image - reference).mean(-1)
            layout.to_planes(result)[index] = local[..., None]
            yield Progress(done, layout.count)
        return result.squeeze(layout.axes.index("S")) if "S" in layout.axes else result

    def _planes(self, index: Index) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Both planes on one scale, with NaN for what is masked, and where either has a gap."""
        arrays = self.image, self.image if self.reference is None else self.reference
        image, reference = (
            np.ma.filled(self.layout.read(array, index)[..., : self.layout.colours].astype(self._dtype), np.nan)
            for array in arrays
        )
        image *= self.factors[0]
        reference *= self.factors[1]
        gaps: Any = None if np.isfinite(image.sum() + reference.sum()) else ~np.isfinite(image + reference).all(-1)
        if gaps is None or not gaps.all():
            data_range = self.data_ranges[self.layout.channel(index)]
            image = self.protocol.align(image, reference, ... if gaps is None else ~gaps, data_range)
        return image, reference, gaps

    def _ssim_map(self, image: np.ndarray, reference: np.ndarray, gaps: np.ndarray | None, span: float) -> np.ndarray:
        if self.protocol.grey_ssim:
            image, reference = full_reference.to_grey(image), full_reference.to_grey(reference)
        return full_reference.ssim_map(image, reference, span, gaps)

    def _score(self, index: Index) -> dict[str, Any]:
        image, reference, gaps = self._planes(index)
        data_range, white = (values[self.layout.channel(index)] for values in (self.data_ranges, self.whites))
        names = self.names
        found: dict[str, float] = {}
        valid: Any = ... if gaps is None else ~gaps
        if gaps is None or not gaps.all():
            if {"psnr", "nrmse"} & set(names):
                found |= full_reference.errors(image[valid], reference[valid], data_range)
            if "ssim" in names:
                found["ssim"] = full_reference.mean_ssim(self._ssim_map(image, reference, gaps, data_range))
            if "niqe" in names:
                found["niqe"] = niqe(image / white, load_pristine(self.protocol.niqe_model))
            if "lpips" in names:
                from .lpips import lpips  # the only metric that needs torch

                pair = (plane if gaps is None else np.where(gaps[..., None], 0, plane) for plane in (image, reference))
                found["lpips"] = lpips(*(plane / white for plane in pair))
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
