"""Whether samples that look like RGB(A) by their number are the colours of a picture."""

from typing import Any

import numpy as np

from .axes import Layout
from .levels import photo_levels, surveyed_parts

_OPAQUE = 0.9  # of white
_DIM = 1 / 3
_NOISY_SHARE = 0.02  # of pixels that stand above both of their neighbours


def has_empty_colour(image: Any, layout: Layout) -> bool:
    """A merge of one or two stains leaves a colour without any picture."""
    varies = np.zeros(3, bool)
    for part in surveyed_parts(image, layout, 0):
        for rows in (part[:: 1 + len(part) // 8], part):  # a few rows settle it for any photo
            varies |= [np.fmax.reduce(rows[..., n], None) > np.fmin.reduce(rows[..., n], None) for n in range(3)]
            if varies.all():
                return False
    return bool(varies.any())


def fourth_is_data(image: Any, layout: Layout) -> bool:
    """Whether the last of four samples is plainly no alpha: it is all zero, or noisy and far from opaque."""
    if layout.samples != 4:
        return False
    parts = [
        np.nan_to_num(np.ma.filled(part[:: 1 + len(part) // 256, :, 3], 0))
        for part in surveyed_parts(image, layout, 0, samples=4)
    ]
    peak = max(float(part.max()) for part in parts)
    peaks = sum(int(((part[:, 1:-1] > part[:, :-2]) & (part[:, 1:-1] > part[:, 2:])).sum()) for part in parts)
    if peaks <= _NOISY_SHARE * sum(part.size for part in parts):
        return peak == 0
    white = photo_levels(image, layout).white
    return peak < _OPAQUE * white or bool(np.mean([part.mean() for part in parts]) < _DIM * white)
