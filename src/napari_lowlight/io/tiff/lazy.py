"""A TIFF's pixels as a dask array, which can travel to a cluster."""

import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import TiffPageSeries

from ...arrays.boxes import round_up
from ...arrays.containers import as_dask
from ...arrays.picture import check_decodable
from .contents import Contents, read_contents

LARGE_PAGE = 2**24  # pixels. A larger page is read by its tiles or strips.
_CHUNK = 512
Address = tuple[int, int, int]  # image, part and level


def lazily(path: Path, address: Address, series: TiffPageSeries) -> Any:
    page, sides = series.keyframe, {}
    if page.imagelength * page.imagewidth > LARGE_PAGE or page.is_tiled:
        if series.dataoffset:
            sides = {"Y": _CHUNK, "X": _CHUNK * 4}
        else:
            rows, columns = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
            check_decodable(rows * columns)
            sides = {"Y": round_up(_CHUNK, rows), "X": round_up(_CHUNK, columns)}
    stack = series.ndim - page.ndim
    chunks = [1 if at < stack else sides.get(axis, -1) for at, axis in enumerate(series.axes)]
    pixels = _Pixels(path.resolve(), path.stat().st_mtime_ns, address, series.shape, series.dtype)
    return as_dask(pixels, tuple(chunks))


@dataclass(frozen=True)
class _Pixels:
    path: Path
    version: int
    address: Address
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, key: tuple[slice, ...]) -> np.ndarray:
        return _kept_open(self)(key)


@lru_cache(maxsize=32)
def _kept_open(pixels: _Pixels) -> Any:
    """A function that reads any part."""
    import zarr

    (image, part, level), contents = pixels.address, _contents(pixels.path, pixels.version)
    series = contents.images[image].parts[part][level]
    page = series.keyframe
    if series.dataoffset:
        stored, path = np.dtype(page.parent.byteorder + series.dtype.char), page.parent.filehandle.path
        # Mapped anew each time, so that pages that have been read do not count as memory in use.
        return lambda key: np.array(np.memmap(path, stored, "r", series.dataoffset, series.shape)[key], series.dtype)
    by_page = not page.is_tiled and math.prod(page.shaped[2:4]) <= LARGE_PAGE
    return zarr.open_array(series.aszarr(level=0, chunkmode="page" if by_page else "strile"), mode="r").__getitem__


@lru_cache(maxsize=4)
def _contents(path: Path, _version: int) -> Contents:
    """Finding a page means walking all those before it, which should happen once."""
    contents = read_contents(path)
    contents.file.filehandle.open()
    return contents
