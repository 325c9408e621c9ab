"""`imread` and `imwrite`."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..arrays.containers import finest, unwrap
from ..arrays.picture import Picture
from ..arrays.slabs import Report
from ..errors import LowlightError
from . import photo, raw, tiff_reader, tiff_writer, video, zarr_store
from .atomic import atomic

_READERS: dict[str, Callable[[Path], Picture]] = {
    suffix: module.read for module in (photo, tiff_reader, zarr_store, raw, video) for suffix in module.SUFFIXES
}
_WRITERS: dict[str, Callable[[Path, Picture, Report], None]] = {
    **{suffix: module.write for module in (photo, zarr_store, video) for suffix in module.SUFFIXES},
    **dict.fromkeys(tiff_reader.SUFFIXES, tiff_writer.write),
}
READABLE, WRITABLE = frozenset(_READERS), frozenset(_WRITERS)
IMAGE_SUFFIXES = READABLE - set(video.SUFFIXES)


def imread(path: str | os.PathLike[str]) -> Picture:
    """Read an image at its full depth, upright, with its axes, pixel size, colour profile and EXIF.

    Zarr, video and TIFF over 256 MiB are read lazily. `numpy.asarray` accepts the result.

    >>> import skimage.data
    >>> picture = imread(Path(skimage.data.__file__).with_name("chelsea.png"))
    >>> picture.shape, picture.axes
    ((300, 451, 3), 'YXS')
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise LowlightError(f"{path} does not exist.")
    read = zarr_store.read if path.is_dir() else _READERS.get(path.suffix.lower(), photo.read)
    try:
        return read(path)
    except Exception as error:  # every decoder has error types of its own
        cause = str(error).rstrip(".") or type(error).__name__
        raise LowlightError(f"Cannot read {path}: {cause}.") from error


def imwrite(path: str | os.PathLike[str], image: Any, *, axes: str | None = None) -> None:
    """Write an array or a `Picture`, atomically, in the format that the suffix names.

    Lazy arrays are written piece by piece. Only TIFF and zarr keep floats as they are.
    """
    write_picture(Path(path).expanduser(), as_picture(image, axes))


def as_picture(image: Any, axes: str | None = None) -> Picture:
    data, layout = unwrap(finest(image), axes)
    return replace(image, axes=layout.axes) if isinstance(image, Picture) else Picture(data, layout.axes)


def check_format(path: Path) -> None:
    if path.suffix.lower() not in WRITABLE:
        raise LowlightError(f"Cannot write {path.name}: its suffix must be one of {', '.join(_WRITERS)}.")


def write_picture(path: Path, picture: Picture, report: Report = lambda _: None) -> None:
    check_format(path)
    if path.is_dir() and any(path.iterdir()) and not zarr_store.is_store(path):
        raise LowlightError(f"Cannot write {path}: it is a folder.")
    with atomic(path) as draft:
        _WRITERS[path.suffix.lower()](draft, picture, report)
