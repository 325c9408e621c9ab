"""The four layers of a decomposition, and how to put them together again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays.axes import Layout
from ..arrays.containers import unwrap
from ..arrays.levels import Levels
from ..arrays.pyramids import Pyramid, is_pyramid
from ..progress import Job, Progress

_DISPLAY_GAMMA = 2.2


class Retinex(NamedTuple):
    """``reflectance * relit`` is the enhanced image; ``reflectance * illumination + noise`` is the input.

    Reflectance has no unit, and the others are in the input's. Alpha is left out. For a colour image,
    `illumination` and `relit` keep a colour axis of length 1 (3 for RFR), so the products broadcast.
    """

    reflectance: Any
    illumination: Any
    relit: Any
    noise: Any

    def recombine(self, stops: Any = 0.0, *, linear: bool = False) -> Any:
        """Dodge and burn: relight by `stops`, a number or a map that broadcasts against `relit`.

        A stop doubles the light. Photos store light through a gamma curve; pass `linear` for data that does not.

        >>> Retinex(np.full(2, 0.5), 1.0, np.full(2, 100.0), 0.0).recombine(np.array([0, 1]), linear=True)
        array([ 50., 100.])
        """
        return self.reflectance * (self.relit * np.float32(2) ** (stops / (1 if linear else _DISPLAY_GAMMA)))


def dodge_and_burn(
    parts: Retinex,
    layout: Layout,
    edits: Sequence[tuple[np.ndarray, float, float]],
    linear: bool,
    dtype: np.dtype,
) -> Job[Any]:
    """Recombine with edits of (mask, stops, feather). A mask is (Y, X) and holds for every plane."""
    from skimage import filters, transform

    total = np.zeros(layout.size, np.float32)
    for done, (mask, stops, feather) in enumerate(edits):
        yield Progress(done, len(edits))
        shrink = max(1, int(feather / 4))  # a wide blur needs few pixels
        soft = filters.gaussian(mask[::shrink, ::shrink].astype(np.float32), feather / shrink)
        total += stops * (transform.resize(soft, mask.shape, order=1, mode="edge") if shrink > 1 else soft)
    everywhere = layout.from_planes(total.reshape(*(1,) * len(layout.stack_shape), *layout.size, 1))
    result = Retinex(*(unwrap(part)[0] for part in parts)).recombine(everywhere, linear=linear)
    if linear or dtype.kind == "f":
        return result
    return result.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def without_single_sample(part: Any) -> tuple[Any, bool]:
    """A layer of a colour image without its colour axis if that has length 1, and whether it is still colour."""
    if is_pyramid(part):
        levels = [without_single_sample(level) for level in part]
        return Pyramid(level for level, _ in levels), levels[0][1]
    return (part, True) if part.shape[-1] > 1 else (part[..., 0], False)


def layer_limits(parts: Retinex, layout: Layout) -> list[Levels]:
    """Contrast limits for the four layers, from the middle of the stack."""
    limits = []
    for name, part in zip(Retinex._fields, parts, strict=True):
        array, own = unwrap(part[-1] if is_pyramid(part) else part, layout.axes)
        step = 1 + max(own.size) // 512
        rows, columns = (slice(max(n // 2 - 2048, 0), n // 2 + 2048, step) for n in own.size)
        values = np.abs(own.read(array, tuple(n // 2 for n in own.stack_shape), (rows, columns)))
        values = values[np.isfinite(values)]
        top = float(np.percentile(values, 99.5) if values.size else 0) or 1.0
        limits.append(Levels(-top if name == "noise" else 0, top))
    return limits
