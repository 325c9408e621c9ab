"""Where layers lie in the viewer, and which part of one is on screen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from ..arrays.axes import Index, Layout
from ..arrays.boxes import Box
from ..errors import LowlightError

_MARGIN = 0.03  # between the data and what is put beside it, as a share of its height


def placement(layer: Layer) -> dict[str, Any]:
    """Everything that puts another layer exactly on this one."""
    found = {name: np.array(getattr(layer, name)) for name in ("scale", "translate", "rotate", "shear")}
    return found | {
        "affine": np.array(layer.affine.affine_matrix),
        "units": layer.units,
        "axis_labels": layer.axis_labels,
    }


def part_placement(layer: Layer, origin: Sequence[float], step: Sequence[float]) -> dict[str, Any]:
    """The same for an array that starts at `origin` of the layer's data and advances by `step`."""
    translate = layer.affine.inverse(layer.data_to_world(origin))
    return placement(layer) | {"scale": np.multiply(layer.scale, step), "translate": np.array(translate)}


def plane_placement(layer: Layer) -> dict[str, Any]:
    """The same for a 2D layer on this one's last two axes."""
    affine = np.eye(3)
    affine[:2] = to_world(layer)[-3:-1, -3:]
    return {"affine": affine, "units": layer.units[-2:], "axis_labels": layer.axis_labels[-2:]}


def to_world(layer: Layer, units: Sequence[Any] | None = None) -> np.ndarray:
    """The homogeneous matrix from a layer's data to the world, in its own `units` or in others."""
    origin, *ends = (np.array(layer.data_to_world(at), float) for at in np.eye(layer.ndim + 1, layer.ndim, -1))
    matrix = np.eye(layer.ndim + 1)
    matrix[:-1] = np.column_stack([*(end - origin for end in ends), origin])
    return np.diag([*_unit_factors(layer.units, units), 1]) @ matrix


def between(source: Layer, target: Layer, ndim: int) -> np.ndarray:
    """The homogeneous matrix from the last axes of one layer's data to those of another's."""
    last = np.s_[-ndim - 1 :, -ndim - 1 :]
    return np.linalg.solve(to_world(target)[last], to_world(source, target.units)[last])


def _unit_factors(own: Sequence[Any], others: Sequence[Any] | None) -> list[float]:
    """Axes line up from the end. Like napari, this leaves units alone that cannot be converted."""
    factors = [1.0] * len(own)
    for back, (unit, other) in enumerate(zip(own[::-1], (others or ())[::-1], strict=False), 1):
        if unit.is_compatible_with(str(other)):
            factors[-back] = float((1 * unit).m_as(str(other)))
    return factors


def plane_in_view(viewer: ViewerModel, layer: Image, layout: Layout, level: int = 0) -> Index:
    """`dims.point` is in the viewer's units, which are not those of every layer."""
    world = [*[0] * layer.ndim, *viewer.dims.point, 1][-layer.ndim - 1 :]  # `dims` lags behind a hidden layer
    point = np.linalg.solve(to_world(layer, viewer.dims.units), world)[:-1]
    point = np.rint(point / layer.downsample_factors[level]).clip(0, np.subtract(layout.shape[: layer.ndim], 1))
    index = [int(at) for letter, at in zip(layout.axes, point, strict=False) if letter not in "YXS"]
    return (*index, *[0] * (len(layout.stack_shape) - len(index)))  # an RGB layer's colours may be told to be planes


def box_in_view(viewer: ViewerModel, layer: Image, layout: Layout, level: int = 0) -> Box:
    """The part of a plane that shows, in the coordinates of the pyramid level that `layout` describes."""
    letters = layout.axes[: layer.ndim]
    shown = {layer.ndim - viewer.dims.ndim + axis for axis in viewer.dims.displayed}
    if shown != {letters.find("Y"), letters.find("X")} or layer.rgb != layout.axes[layer.ndim :].endswith("S"):
        raise LowlightError("This needs the 2D view of the Y and X axes.")
    factors = layer.downsample_factors
    corners = layer.corner_pixels if layer.corner_pixels.shape[1] == layer.ndim else np.zeros((2, layer.ndim))
    first, last = (corners + np.array([[0], [1]])) * (factors[layer.data_level] / factors[level])
    spans = [(int(first[at]), min(int(np.ceil(last[at])), layout.shape[at])) for at in map(letters.find, "YX")]
    if any(stop - start < 2 for start, stop in spans):  # not drawn yet, or out of sight
        spans = [(0, n) for n in layout.size]
    return slice(*spans[0]), slice(*spans[1])


def beside_the_data(viewer: ViewerModel, height: int) -> dict[str, Any]:
    """The placement of a picture that is as high as all layers together, and hides none of them."""
    if not viewer.layers:
        return {}
    (top, _), (bottom, right) = np.nan_to_num(viewer.layers.extent.world)[:, -2:]
    scale = (bottom - top or height) / height
    where = {"scale": (scale, scale), "translate": (top, right + _MARGIN * height * scale)}
    return where | {"units": (viewer.layers.units or viewer.layers[0].units)[-2:]}


def look_at(viewer: ViewerModel, layer: Layer) -> None:
    """napari's `fit_to_view` fails for a layer with fewer dimensions than the viewer."""
    if viewer.dims.displayed != (viewer.dims.ndim - 2, viewer.dims.ndim - 1):
        viewer.fit_to_view()
        return
    first, last = layer.extent.world[:, -2:] * _unit_factors(layer.units, viewer.dims.units)[-2:]
    viewer.scene.camera.center = tuple((first + last) / 2)
    viewer.scene.camera.zoom = (1 - _MARGIN) * float(np.min(np.divide(viewer.canvas.size, last - first + 1e-30)))
