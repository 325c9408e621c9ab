"""The things that hold images: xarray, `Picture` and plain arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .axes import Layout, as_image, read_part
from .picture import Picture


def unwrap(image: Any, axes: str | None = None) -> tuple[Any, Layout]:
    """The bare array, checked but not loaded, and its axes."""
    image = as_image(image)
    return image.data if names_axes(image) else image, Layout.of(image, axes)


def rewrap(result: Any, like: Any) -> Any:
    """Put a result in the kind of container that its input came in."""
    if isinstance(like, Picture):
        return like.with_data(result)
    if not names_axes(like):
        return result
    return like[tuple(slice(n) for n in result.shape)].copy(deep=False, data=result)


def names_axes(image: Any) -> bool:
    """Whether this is a `Picture` or an xarray."""
    return isinstance(image, Picture) or (hasattr(image, "dims") and hasattr(image, "coords"))


class _Uncopied:
    """dask copies any array that has a `copy` method, which would load a memory map whole."""

    def __init__(self, array: Any) -> None:
        self._array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, len(array.shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        return read_part(self._array, key)


def as_dask(array: Any, chunks: Any = None) -> Any:
    """Any array as a dask array, without reading it. By default it keeps its own chunks."""
    import dask.array as da  # takes a third of a second

    if isinstance(array, da.Array):
        return array if chunks is None else array.rechunk(chunks)
    chunks = chunks or getattr(array, "chunks", None) or "16 MiB"
    meta = np.empty((0,) * len(array.shape), array.dtype)
    return da.from_array(_Uncopied(array), chunks, name=False, asarray=False, fancy=False, meta=meta)


def transposed(array: Any, order: Sequence[int]) -> Any:
    """Any array with its axes in another order, without reading it."""
    if list(order) == sorted(order):
        return array
    return (array if isinstance(array, np.ndarray) else as_dask(array)).transpose(list(order))
