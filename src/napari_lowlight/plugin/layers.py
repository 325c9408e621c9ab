"""Between napari's layers and plain arrays: axes, the field of view, and where results go."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image

from ..arrays.axes import Index, Layout
from ..arrays.boxes import Box
from ..arrays.containers import unwrap
from ..arrays.picture import Picture
from ..arrays.pyramids import Pyramid, finest, is_pyramid
from ..errors import LowlightError
from ..io.files import origin_of
from ..models.auto import Choice, by_evidence
from .layer_io import FILE_KEY, calibration, layer_axes

TEMPORARY = "lowlight_temporary"  # marks previews and grids, which are no inputs


def image_layers(viewer: Any) -> list[Any]:
    return [layer for layer in viewer.layers if isinstance(layer, Image) and TEMPORARY not in layer.metadata]


def data_of(layer: Any) -> Any:
    if not layer.multiscale:
        return layer.data
    levels = Pyramid(layer.data)
    return levels if len(levels) > 1 else levels[0]


def guessed_axes(layer: Any) -> str:
    return layer_axes(finest(data_of(layer)), layer.axis_labels, layer.rgb)


def as_picture(layer: Any) -> Picture:
    """A layer's finest level, with what it and its file say about where it comes from."""
    axes, path = guessed_axes(layer), layer.source.path
    origin = layer.metadata.get(FILE_KEY, {}).get("origin") or (_origin_of(Path(path)) if path else None)
    return Picture(finest(data_of(layer)), axes, *calibration(axes, layer.scale, layer.units), origin=origin)


_origin_of = lru_cache(maxsize=256)(origin_of)


def evident_model(layer: Any) -> Choice | None:
    """What `auto` chooses for a layer, where its bare array would not tell."""
    return by_evidence(as_picture(layer))


def layout_of(layer: Any, axes: str | None = None, level: int = 0) -> Layout:
    return unwrap(layer.data[level] if layer.multiscale else layer.data, axes or guessed_axes(layer))[1]


def placement(layer: Any) -> dict[str, Any]:
    """Everything that puts another layer exactly on this one."""
    found = {name: np.array(getattr(layer, name)) for name in ("scale", "translate", "rotate", "shear")}
    return found | {
        "affine": np.array(layer.affine.affine_matrix),
        "units": layer.units,
        "axis_labels": layer.axis_labels,
    }


def part_placement(layer: Any, origin: Sequence[float], step: Sequence[float]) -> dict[str, Any]:
    """The same for an array that starts at `origin` of the layer's data and advances by `step`."""
    translate = layer.affine.inverse(layer.data_to_world(origin))
    return {"scale": np.multiply(layer.scale, step), "translate": np.array(translate)}


def plane_placement(layer: Any, layout: Layout) -> dict[str, Any]:
    """The same for a 2D layer on this one's Y and X."""
    if not layout.axes[: layer.ndim].endswith("YX"):
        raise LowlightError("A mask needs a layer whose last two axes are Y and X.")
    corners = [layer.data_to_world([0] * (layer.ndim - 2) + at)[-2:] for at in ([0, 0], [1, 0], [0, 1])]
    origin, down, across = np.array(corners, float)
    matrix = np.vstack([np.column_stack([down - origin, across - origin, origin]), [0, 0, 1]])
    return {"affine": matrix, "units": layer.units[-2:], "axis_labels": layer.axis_labels[-2:]}


def style_of(layer: Any, limits: Sequence[float]) -> dict[str, Any]:
    style = {"rgb": layer.rgb, "contrast_limits": tuple(limits), "blending": layer.blending}
    return style if layer.rgb else style | {"colormap": layer.colormap.model_dump()}


def add_result(viewer: Any, source: Any, data: Any, name: str, metadata: dict[str, Any], **style: Any) -> Any:
    carried = {FILE_KEY: source.metadata[FILE_KEY]} if FILE_KEY in source.metadata else {}
    options = placement(source) | style | {"metadata": carried | metadata}
    return viewer.add_image(data, name=f"{source.name} {name}", multiscale=is_pyramid(data), **options)


def field_of_view(viewer: Any, layer: Any, axes: str | None, level: int) -> tuple[Index, Box]:
    """The plane on screen and the part of it that shows, in the coordinates of a pyramid level."""
    layout = layout_of(layer, axes, level)
    letters = layout.axes[: layer.ndim]
    shown = {layer.ndim - viewer.dims.ndim + axis for axis in viewer.dims.displayed}
    if shown != {letters.find("Y"), letters.find("X")}:
        raise LowlightError("This needs the 2D view of the Y and X axes.")
    factors = layer.downsample_factors
    point = np.array(layer.world_to_data(viewer.dims.point[-layer.ndim :])) / factors[level]
    point = np.clip(np.rint(point), 0, np.subtract(layout.shape[: layer.ndim], 1)).astype(int)
    index = tuple(int(at) for letter, at in zip(letters, point, strict=True) if letter not in "YXS")
    first, last = (layer.corner_pixels + np.array([[0], [1]])) * (factors[layer.data_level] / factors[level])
    spans = [(int(first[at]), min(int(np.ceil(last[at])), layout.shape[at])) for at in map(letters.find, "YX")]
    if any(stop - start < 2 for start, stop in spans):  # not drawn yet, or out of sight
        spans = [(0, n) for n in layout.size]
    return index, (slice(*spans[0]), slice(*spans[1]))


class TemporaryLayer:
    """A preview or a grid: made when first shown, updated in place, and never the selected layer."""

    def __init__(self, viewer: Any, name: str) -> None:
        self._viewer, self._name = viewer, name
        self.layer: Any = None

    @property
    def present(self) -> bool:
        return self.layer is not None and self.layer in self._viewer.layers

    def show(self, data: np.ndarray, fixed: dict[str, Any], **changing: Any) -> None:
        """`fixed` options are used only when the layer is made."""
        if self.present:
            self.layer.data = data
            for name, value in changing.items():
                setattr(self.layer, name, value)
            return
        active = self._viewer.layers.selection.active
        self.layer = self._viewer.add_image(data, name=self._name, metadata={TEMPORARY: True}, **fixed | changing)
        if active is not None:
            self._viewer.layers.selection.active = active

    def remove(self) -> None:
        layer, present, self.layer = self.layer, self.present, None
        if present:
            self._viewer.layers.remove(layer)
