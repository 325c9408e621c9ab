"""`imread` and `imwrite`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..arrays.containers import unwrap
from ..arrays.picture import Origin, Picture
from ..arrays.pyramids import finest
from ..arrays.slabs import Report
from ..errors import LowlightError, explained, listed
from . import photo, raw, tiff_reader, tiff_writer, video, zarr_store
from .atomic import Approval, atomic
from .paths import PathLike, user_path

_READERS: dict[str, Callable[[Path], Picture]] = {
    suffix: module.read for module in (photo, tiff_reader, zarr_store, raw, video) for suffix in module.SUFFIXES
}
_WRITERS: dict[str, Callable[[Path, Picture, Report], None]] = {
    **{suffix: module.write for module in (photo, zarr_store, video) for suffix in module.SUFFIXES},
    **dict.fromkeys(tiff_reader.SUFFIXES, tiff_writer.write),
}
READABLE, WRITABLE = frozenset(_READERS), frozenset(_WRITERS)
IMAGE_SUFFIXES = READABLE - set(video.SUFFIXES)


def imread(path: PathLike) -> Picture:
    """Read an image at its full depth, upright, with its axes, pixel size, colour profile and EXIF.

    Zarr, video and TIFF over 256 MiB are read lazily. `numpy.asarray` accepts the result.

    >>> import skimage.data
    >>> picture = imread(Path(skimage.data.__file__).with_name("chelsea.png"))
    >>> picture.shape, picture.axes
    ((300, 451, 3), 'YXS')
    """
    path = user_path(path)
    with explained(f"Cannot read {path}"):
        if not path.exists():
            raise LowlightError(f"{path} does not exist.")
        read = zarr_store.read if path.is_dir() else _READERS.get(path.suffix.lower(), photo.read)
        try:
            return read(path)
        except LowlightError as error:  # a format's own refusals do not name the file
            raise LowlightError(f"Cannot read {path}: {str(error).rstrip('.')}.") from error


def origin_of(path: Path) -> Origin:
    """What `imread` would find, for a file that another reader has opened. No pixels are read."""
    suffix = path.suffix.lower()
    if suffix in tiff_reader.SUFFIXES:
        with suppress(Exception):  # the other reader may know kinds of TIFF that tifffile does not
            return tiff_reader.read_origin(path)
    if suffix in (*zarr_store.SUFFIXES, ".czi", ".nd2", ".lif", ".lsm", ".ims", ".oib", ".oir", ".vsi", ".dv"):
        return "microscope"
    return "camera" if suffix in (".jpg", ".jpeg", ".heic", *raw.SUFFIXES, *video.SUFFIXES) else None


def imwrite(path: PathLike, image: Any, *, axes: str | None = None) -> None:
    """Write an array or a `Picture`, atomically, in the format that the suffix names.

    Lazy arrays are written piece by piece. Only TIFF and zarr keep floats as they are, and a format that cannot hold
    the values is refused. An existing file is replaced, unless it is a store with labels or other arrays.
    """
    write_picture(user_path(path), as_picture(image, axes))


def as_picture(image: Any, axes: str | None = None) -> Picture:
    data, layout = unwrap(finest(image, axes), axes)
    return replace(image, axes=layout.axes) if isinstance(image, Picture) else Picture(data, layout.axes)


def check_format(path: Path) -> None:
    if path.suffix.lower() not in WRITABLE:
        raise LowlightError(f"Cannot write {path.name}: its suffix must be one of {', '.join(_WRITERS)}.")


def check_replaceable(path: Path) -> None:
    """Raise if writing an image to `path` would take something else with it."""
    with explained(f"Cannot write {path}"):
        if path.is_dir() and (others := zarr_store.besides_the_image(path)):
            raise LowlightError(
                f"Cannot write {path}: it is a folder that also holds {listed(others)}; choose another name."
            )


def write_picture(path: Path, picture: Picture, report: Report = lambda _: None, approve: Approval = None) -> None:
    check_format(path)
    check_replaceable(path)
    with atomic(path, approve) as draft:
        _WRITERS[path.suffix.lower()](draft, picture, report)
        check_replaceable(path)  # again, since a long write leaves time to add labels
