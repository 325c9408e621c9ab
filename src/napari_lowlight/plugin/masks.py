"""The pixels of an image that a Labels, Shapes or Points layer marks, wherever either has been moved."""

from typing import Any

import numpy as np
from napari.layers import Image, Labels, Points, Shapes
from scipy import ndimage

from ..arrays.boxes import Size
from ..errors import LowlightError
from .geometry import between, to_world


def plane_mask(layer: Labels | Shapes, image: Image, size: Size) -> np.ndarray:
    """It holds for every plane."""
    if isinstance(layer, Shapes):
        matrix = between(layer, image, 2)
        shapes = [_moved(shape[:, -2:], matrix) for shape in layer.data]
        return Shapes(shapes, shape_type=layer.shape_type).to_labels(size) > 0 if shapes else np.zeros(size, bool)
    if layer.ndim != 2 or layer.multiscale:
        raise LowlightError(f"A mask must be one plane, but {layer.name} has shape {tuple(layer.data.shape)}.")
    painted, matrix = np.asarray(layer.data) > 0, between(image, layer, 2)
    if painted.shape == size and np.allclose(matrix, np.eye(3)):
        return painted
    return ndimage.affine_transform(painted, matrix, output_shape=size, order=0, mode="grid-constant")


def objects_on(layer: Labels | Points, image: Image) -> Any:
    """What `evaluate` takes as labels. Labels that were never placed are taken to be pixel for pixel."""
    ndim = min(layer.ndim, image.ndim)
    if isinstance(layer, Points):
        if layer.ndim > image.ndim:
            raise LowlightError(f"The points of {layer.name} have more dimensions than {image.name}.")
        return _moved(np.asarray(layer.data, float), between(layer, image, ndim))
    is_placed = not np.allclose(to_world(layer), np.eye(layer.ndim + 1))
    if is_placed and not np.allclose(between(layer, image, ndim), np.eye(ndim + 1), atol=1e-3):
        raise LowlightError(
            f"{layer.name} does not lie pixel for pixel on {image.name}; give both one scale and place."
        )
    return layer.data[0] if layer.multiscale else layer.data


def _moved(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return points @ matrix[:-1, :-1].T + matrix[:-1, -1]
