"""The things that hold images: xarray, `Picture`, pyramids and plain arrays."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .axes import Layout, as_image
from .picture import Picture


def is_pyramid(image: Any) -> bool:
    """Whether this is a sequence of ever smaller arrays, as napari's multiscale layers hold."""
    if not isinstance(image, Sequence) or not image or not all(hasattr(level, "shape") for level in image):
        return False
    if len(image) == 1:
        return hasattr(image, "shapes")
    shapes = [level.shape for level in image]
    return all(len(a) == len(b) and a != b and np.greater_equal(a, b).all() for a, b in pairwise(shapes))


def unwrap(image: Any, axes: str | None = None) -> tuple[Any, Layout]:
    """The bare array, checked but not loaded, and its axes."""
    image = as_image(image)
    return image.data if _is_wrapped(image) else image, Layout.of(image, axes)


def rewrap(result: Any, like: Any) -> Any:
    """Put a result in the kind of container that its input came in."""
    if isinstance(like, Picture):
        return like.with_data(result)
    if not _is_wrapped(like):
        return result
    return like[tuple(slice(n) for n in result.shape)].copy(deep=False, data=result)


def _is_wrapped(image: Any) -> bool:
    return isinstance(image, Picture) or (hasattr(image, "dims") and hasattr(image, "coords"))


def finest(image: Any) -> Any:
    """The full-resolution level of a pyramid, or the image itself."""
    return image[0] if is_pyramid(image) else image
