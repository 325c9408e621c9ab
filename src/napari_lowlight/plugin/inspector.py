"""Finds out, in the background, what a run would do: which model, with which automatic values, or why not."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from napari.layers import Image

from ..arrays.axes import Index
from ..arrays.levels import Levels
from ..options import Options
from ..progress import Progress
from .source import Source

if TYPE_CHECKING:
    from ..engine.preview import Previewer

_SAMPLED_PIXELS = 2**20


@dataclass(frozen=True)
class Finding:
    layer: Image | None  # None for a model that was chosen with no layer open
    description: str
    measurement: bool
    limits: Levels | None  # of a relit photo
    in_use: dict[str, float]


@dataclass(frozen=True)
class Inspected(Progress):
    findings: Sequence[Finding] = ()


def state_of(source: Source, index: Index, level: int) -> tuple[object, ...]:
    """What differs once the pixels do. napari does not announce an edit in place, least of all in a hidden layer."""
    layout, array = source.layout(level), source.layer.data[level] if source.layer.multiscale else source.layer.data
    checksum = 0
    if isinstance(array, np.ndarray):
        every = slice(None, None, math.ceil(math.sqrt(math.prod(layout.size) * layout.samples / _SAMPLED_PIXELS)))
        checksum = zlib.crc32(np.asarray(array[layout.key(index, (every, every))]).tobytes())
    return index, level, checksum


class Inspector:
    """Keeps a `Previewer` for each layer for as long as that has the same pixels. It is used by one worker thread."""

    def __init__(self) -> None:
        self._kept: dict[Image, tuple[Any, object, tuple[object, ...], Previewer]] = {}

    def keep_only(self, sources: Sequence[Source]) -> None:
        self._kept = {layer: kept for layer, kept in self._kept.items() if any(layer is at.layer for at in sources)}

    def previewer(self, source: Source, state: tuple[object, ...]) -> "Previewer":
        from ..engine.preview import Previewer  # torch takes seconds to import

        data, evident, earlier, previewer = self._kept.get(source.layer, (None, None, (), None))
        was_edited = earlier[:-1] == state[:-1] and earlier != state
        if previewer is None or data is not source.picture.data or evident != source.evident_model or was_edited:
            previewer = Previewer(source.data, source.evident_model)
        self._kept[source.layer] = source.picture.data, source.evident_model, state, previewer
        return previewer


def inspect(previewer: "Previewer", source: Source, options: Options, index: Index, level: int) -> Finding:
    plan = previewer.plan(options)
    if plan.model.linear:
        return Finding(source.layer, plan.describe(), True, None, {})
    in_use = previewer.in_use(options, index, level)
    return Finding(source.layer, plan.describe(), False, previewer.limits(options), in_use)
