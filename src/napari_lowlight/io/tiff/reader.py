"""Read the images of a TIFF."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from tifffile import TiffFile, TiffPageSeries

from ...arrays.axes import guess_axes
from ...arrays.picture import Channel, Origin, Picture, check_decodable, upright
from ...errors import LowlightError
from .. import acquisition
from ..acquisition import Acquisition
from . import imagej, tags
from .contents import Contents, TiffImage, read_contents
from .lazy import LARGE_PAGE, lazily
from .samples import Meaning, converted, meaning_of, needs_libtiff

SUFFIXES = (".tif", ".tiff", ".btf", ".tf2", ".tf8")
VENDOR_SUFFIXES = (".lsm", ".stk", ".svs", ".ndpi", ".scn", ".qptiff")  # TIFF under other names
_UNKNOWN_AXES = "QI"  # tifffile's other letters are tiles, angles, phases and the like, which are no neighbours


def open_images(path: Path) -> Acquisition:
    contents = read_contents(path)

    def read(number: int) -> Picture:
        contents.file.filehandle.open()
        with closing(contents.file):
            return _read(path, contents, number)

    return Acquisition([image.name for image in contents.images], read, remarks=contents.remarks)


def read_origin(path: Path) -> Origin:
    with TiffFile(path) as file:
        return tags.origin_of(file)


def _read(path: Path, contents: Contents, number: int) -> Picture:
    file, image = contents.file, contents.images[number]
    page = image.parts[0][0].keyframe
    meaning = Meaning([]) if needs_libtiff(page) else meaning_of(page, tags.origin_of(file) == "microscope")
    count = 1 if needs_libtiff(page) else min(map(len, image.parts))
    levels = [_level(path, image, number, level, meaning) for level in range(count)]
    orientation = page.tags.valueof("Orientation", 1) if levels[0][1] in ("YX", "YXS") and not image.ome else 1
    data, *pyramid = (upright(level, orientation) for level, _ in levels)
    channels = () if meaning.lut is None else (Channel.showing(meaning.lut),)
    picture = tags.applied_to(Picture(data, levels[0][1], channels=channels, pyramid=pyramid), page)
    if orientation in (5, 6, 7, 8) and picture.scale.keys() == {"X", "Y"}:
        picture = replace(picture, scale={"X": picture.scale["Y"], "Y": picture.scale["X"]})
    if image.ome:
        return image.ome.applied_to(picture)
    return imagej.applied_to(picture, file.imagej_metadata, page.resolution) if file.is_imagej else picture


def _level(path: Path, image: TiffImage, number: int, level: int, meaning: Meaning) -> tuple[Any, str]:
    """The pixels of one level of a pyramid, and their axes."""
    series = image.parts[0][level]
    page, axes = series.keyframe, series.axes
    is_slide = len(image.parts[0]) > 1 or (page.is_tiled and page.imagelength * page.imagewidth > LARGE_PAGE)
    if needs_libtiff(page):
        parts, axes = [_through_libtiff(part[level]) for part in image.parts], axes.replace("S", "") + "S"
    elif is_slide or series.nbytes * len(image.parts) > acquisition.LAZY_BYTES:
        parts = [lazily(path, (number, at, level), part[level]) for at, part in enumerate(image.parts)]
    else:
        parts = [part[level].asarray() for part in image.parts]
    data, axes = (np.stack(parts), ("P" if image.ome else "Q") + axes) if len(parts) > 1 else (parts[0], axes)
    data, axes = converted(data, axes, meaning.conversions)
    if meaning.are_channels and "S" in page.axes and axes.endswith(page.axes):
        axes = axes.replace("S", "P" if "C" in axes else "C")
    if image.ome and (restored := _as_written(data, axes, image.ome.own)):
        return restored
    names = [letter if letter in "TZCYXS" else "" if letter in _UNKNOWN_AXES else "P" for letter in axes]
    return data, guess_axes(data.shape, names, rgb=None if "X" not in axes else False)


def _through_libtiff(series: TiffPageSeries) -> np.ndarray:
    page = series.keyframe
    check_decodable(series.size // page.samplesperpixel)
    if page.bitspersample != 8 or page.is_subifd:
        raise LowlightError("this kind of YCbCr cannot be read; save it as RGB")
    coded = Path(page.parent.filehandle.path).read_bytes()
    flips = (page.tags.valueof("Orientation", 1) - 1) % 4 + 1  # libtiff makes these, and no turns: undo them
    planes = [upright(imagecodecs.tiff_decode(coded, each.index, asrgb=True), flips)[..., :3] for each in series.pages]
    return np.reshape(planes, (*series.shape[: series.ndim - page.ndim], *planes[0].shape))


def _as_written(data: Any, axes: str, own: dict[str, Any]) -> tuple[Any, str] | None:
    """The order of axes, and those of length 1, of an array that we wrote as OME. None if it has been changed."""
    wanted = own.get("axes", "")
    lengths = dict(zip(axes, data.shape, strict=True))
    if not wanted or not {"Y", "X"} <= lengths.keys() or not lengths.keys() <= {*wanted, "P"}:
        return None
    shape = [lengths[axis] if axis in "YX" else n for axis, n in zip(wanted, own["shape"], strict=True)]
    positions = [at for at, axis in enumerate(wanted) if axis not in "TZCYXS"]
    order = positions + [wanted.index(axis) for axis in axes if axis != "P"]
    if np.prod(shape) != data.size or any(shape[wanted.index(a)] != n for a, n in lengths.items() if a != "P"):
        return None
    order += [at for at in range(len(wanted)) if at not in order]
    return data.reshape([shape[at] for at in order]).transpose(np.argsort(order).tolist()), wanted
