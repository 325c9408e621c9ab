"""The layer that shows what Run would make of one source, in that source's place."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from ..arrays.axes import Index, Layout
from ..arrays.boxes import Box
from ..arrays.levels import Levels
from ..arrays.picture import in_dtype
from .geometry import part_placement
from .layers import TemporaryLayer, covers, results_of
from .source import Source

if TYPE_CHECKING:
    from ..engine.preview import Rendering


@dataclass(frozen=True)
class Sight:
    """The part of a layer that is on screen."""

    layout: Layout  # of the pyramid level
    level: int
    index: Index
    box: Box | None  # None if nothing is to be drawn

    def contains(self, other: "Sight") -> bool:
        if not (self.box and other.box and (self.layout, self.index) == (other.layout, other.index)):
            return False
        return all(a.start <= b.start and b.stop <= a.stop for a, b in zip(self.box, other.box, strict=True))


class PreviewLayer(TemporaryLayer):
    """A source that would show through it, or add to it, is hidden meanwhile. So are that source's earlier results."""

    def __init__(self, viewer: ViewerModel, source: Image) -> None:
        super().__init__(viewer, source)
        self._source = source
        self._borrowed: dict[Image, tuple[bool, bool]] = {}  # how visible each was, and how we left it
        self._rendering: Rendering | None = None
        self._limits: Levels | None = None
        self._wiped: tuple[object, np.ndarray] | None = None
        self._stepped_aside = False
        self.sight: Sight | None = None

    @property
    def is_exact(self) -> bool:
        return self._rendering is not None and self._rendering.step == 1

    @property
    def overruled(self) -> bool:
        """Whether the user has deleted this layer, or shown or hidden one that it stands in for."""
        deleted = self.layer is not None and not self.present
        return deleted or any(layer.visible != left for layer, (_, left) in self._borrowed.items())

    def update(self, sight: Sight, rendering: "Rendering", limits: Levels | None) -> None:
        self.sight, self._rendering, self._limits, self._wiped = sight, rendering, limits, None

    def draw(self, source: Source, wanted: Sight, wipe: float, name: str) -> None:
        """The input shows to the left of `wipe`."""
        sight, rendering, layer = self.sight, self._rendering, self._source
        if sight is None or rendering is None:
            return
        if sight.layout.axes != wanted.layout.axes or len(source.picture.shape) != len(sight.layout.shape):
            self.remove()
            return
        is_first = not self.present
        is_covered, style = covers(layer), source.result_style(self._limits)
        cut = min(int(wipe * rendering.pixels.shape[1]), rendering.pixels.shape[1] - 1)
        key = cut, is_covered, source.style["contrast_limits"], source.style["gamma"]
        if self._wiped is None or self._wiped[0] != key:
            pixels = rendering.pixels[:, cut:] if is_covered else self._with_input(rendering, cut, source)
            self._wiped = key, sight.layout.from_planes(pixels.reshape(*(1,) * len(sight.index), *pixels.shape))
        self.show(self._wiped[1], name=name, **style | self._placement(sight, rendering, cut * is_covered))
        assert self.layer is not None
        # Until the next picture is there, the source is better than a hole.
        steps_aside = not (is_covered or sight.contains(wanted)) and (self.layer.visible or self._stepped_aside)
        if steps_aside != self._stepped_aside:
            self._stepped_aside, self.layer.visible = steps_aside, not steps_aside
        if not is_covered or (not layer.visible and (is_first or layer in self._borrowed)):
            self._borrow(layer, is_covered or steps_aside)
        for result in results_of(self._viewer, layer):
            if result.visible:
                self._borrow(result, False)

    def remove(self) -> None:
        self.sight = self._rendering = self._wiped = None
        self._stepped_aside = False
        super().remove()
        borrowed, self._borrowed = self._borrowed, {}
        for layer, (before, left) in borrowed.items():
            if layer.visible == left != before:
                layer.visible = before

    def _borrow(self, layer: Image, visible: bool) -> None:
        self._borrowed[layer] = self._borrowed.get(layer, (layer.visible,))[0], visible
        if layer.visible != visible:
            layer.visible = visible

    def _with_input(self, rendering: "Rendering", cut: int, source: Source) -> np.ndarray:
        pixels, shown = rendering.pixels.copy(), np.asarray(rendering.original[:, :cut])
        if self._limits:  # the input must look as it did under its own limits
            colours = np.s_[..., : source.layout().colours]
            unit = (
                Levels(*source.style["contrast_limits"]).normalize(shown[colours]).clip(0, 1) ** source.style["gamma"]
            )
            shown = shown.astype(np.float32)
            shown[colours] = self._limits.black + unit * self._limits.span
            shown = in_dtype(shown, pixels.dtype)
        pixels[:, :cut] = shown
        return pixels

    def _placement(self, sight: Sight, rendering: "Rendering", cut: int) -> dict[str, object]:
        letters, starts = sight.layout.axes[: self._source.ndim], iter(sight.index)
        corner = {"Y": rendering.origin[0], "X": rendering.origin[1] + cut * rendering.step, "S": 0}
        origin = np.array([corner[letter] if letter in corner else next(starts) for letter in letters])
        in_plane = np.isin(list(letters), ["Y", "X"])
        factors = np.divide(self._source.level_shapes[0], sight.layout.shape[: len(letters)])
        steps = np.where(in_plane, rendering.step, 1) * factors
        return part_placement(self._source, origin * factors + (steps - 1) / 2 * in_plane, steps)
