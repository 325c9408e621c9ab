"""Sets of images that would teach a model the wrong thing, or make its card claim a gain that is none."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..errors import LowlightError
from .frames import Frame
from .sources import Source

_SAME = 1e-4  # of white, which allows for rounding to 16 bits
_DEEPEST_DOUBTFUL = 2**14


def refuse_copies(pairs: Sequence[tuple[Frame, ...]]) -> None:
    for low, normal in pairs:
        (planes, own), reference = low.scored(), normal.scored()[0][0]
        valid = np.isfinite(planes[own] + reference)
        if valid.any() and np.ptp(reference[valid]) > _SAME >= np.abs(planes[own] - reference)[valid].max():
            raise LowlightError(f"The reference ({normal.source.name}) equals its input ({low.source.name}).")


def refuse_shared(lows: Sequence[Source], normals: Sequence[Source]) -> None:
    dark = {source.digest: source for source in lows}
    for source in normals:
        if source.digest in dark:
            raise LowlightError(f"The well-lit image ({source.name}) equals a dark one ({dark[source.digest].name}).")


def refuse_unfilled_range(references: Sequence[Frame]) -> None:
    """Taken for 16 bits, a well-lit image of 12 is nearly black. One dark scene among others of its dtype is fine."""
    deep: dict[str, list[Source]] = defaultdict(list)
    for frame in references:
        if frame.levels.white == np.iinfo(np.uint16).max:
            deep[frame.source.dtype].append(frame.source)
    for dtype, sources in deep.items():
        if (peak := float(np.median([source.peak for source in sources]))) < _DEEPEST_DOUBTFUL:
            raise LowlightError(
                f"The well-lit {dtype} images, such as {sources[0].name}, reach only about {peak:g} of 65535; "
                "give their real range as in_range, such as (0, 4095) for 12 bits."
            )
