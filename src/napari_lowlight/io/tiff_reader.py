"""Read TIFF, with the axes and pixel sizes of ImageJ and OME."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from PIL import ExifTags, Image
from tifffile import PHOTOMETRIC, TiffFile

from ..arrays.axes import guess_axes
from ..arrays.picture import Origin, Picture, check_decodable, upright
from ..errors import LowlightError
from . import photo

SUFFIXES = (".tif", ".tiff", ".btf")
LAZY_BYTES = 2**28
OME_SIZES = {"X": "PhysicalSizeX", "Y": "PhysicalSizeY", "Z": "PhysicalSizeZ", "T": "TimeIncrement"}
CAMERA_TAGS = ("Make", "Model", "DateTime", "Artist", "Copyright")
EXPOSURE_TAGS = ("ExposureTime", "FNumber", "FocalLength", "ISOSpeedRatings", "DateTimeOriginal", "LensModel")
_UNKNOWN_AXES = "QI"  # tifffile's other letters are tiles, angles, phases and the like, which are no neighbours
_MICROSCOPY_FORMATS = frozenset(
    "ome imagej micromanager mmstack ndtiff lsm stk metaseries fluoview nih scanimage andor sis svs ndpi qpi scn bif "
    "philips fei sem tvips eer".split()
)
_MICRONS = ("um", "micron", "microns", "\\u00B5m", "μm", "micrometer")


def read(path: Path) -> Picture:
    with _damage_is_an_error(), TiffFile(path) as file:
        series = file.series[0]
        page = series.keyframe
        if page.photometric == PHOTOMETRIC.SEPARATED:
            return photo.read(path)
        # Pages that were saved one at a time come as a series each.
        alike = [n for n, other in enumerate(file.series) if (other.shape, other.dtype) == (series.shape, series.dtype)]
        lazy = series.nbytes * len(alike) > LAZY_BYTES
        if not (lazy and series.dataoffset):
            check_decodable(page.imagelength * page.imagewidth)
        parts = [_lazily(path, file, n) if lazy else file.series[n].asarray() for n in alike]
        stacked = "P" if file.is_ome else "Q"  # OME's images are positions, and other series are unknown
        data, axes = (np.stack(parts), stacked + series.axes) if len(parts) > 1 else (parts[0], series.axes)
        if page.photometric == PHOTOMETRIC.PALETTE and not file.is_imagej:  # ImageJ's palette is only for display
            data, axes = _through_palette(data, page.colormap), axes + "S"
        elif page.photometric == PHOTOMETRIC.MINISWHITE and not file.is_imagej and data.dtype.kind == "u":
            data = 2**page.bitspersample - 1 - data
        if axes in ("YX", "YXS"):
            data = upright(data, page.tags.valueof("Orientation", 1))
        coloured = page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
        has_alpha = page.samplesperpixel == 2 and any(page.extrasamples)
        axes = axes if coloured or has_alpha else axes.replace("S", "Q" if "C" in axes else "C")
        names = [letter if letter in "TZCYXS" else "" if letter in _UNKNOWN_AXES else "P" for letter in axes]
        axes = guess_axes(data.shape, names, rgb=None if "X" not in axes else False)
        scale, units = _pixel_size(file)
        scale = {axis: size for axis, size in scale.items() if axis in axes}
        units = {axis: "µm" if unit in _MICRONS else unit for axis, unit in units.items() if axis in scale}
        exif = _exif(page)
        return Picture(
            data,
            axes,
            scale,
            units,
            page.iccprofile,
            exif.tobytes() if len(exif) else None,
            ome=file.is_ome,
            origin=_origin(file, exif),
        )


def read_origin(path: Path) -> Origin:
    with TiffFile(path) as file:
        return _origin(file, _exif(file.pages.first))


def _origin(file: TiffFile, exif: Image.Exif) -> Origin:
    """Microscopes write Make and Model into a TIFF too, so a camera is known by its lens."""
    if file.flags & _MICROSCOPY_FORMATS:
        return "microscope"
    return "camera" if photo.tells_of_a_lens(exif) else None


@contextmanager
def _damage_is_an_error() -> Iterator[None]:
    """On a truncated stack, tifffile logs a line and returns what is left."""
    problems: list[str] = []
    reader = threading.get_ident()

    def collect(record: logging.LogRecord) -> bool:
        damaged = record.levelno >= logging.ERROR or "is missing" in record.getMessage()
        if damaged and record.thread == reader:
            problems.append(record.getMessage())
        return not damaged

    tifffile.logger().addFilter(collect)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(collect)
    if problems:
        raise LowlightError(f"it is truncated or damaged ({problems[0].rpartition('> ')[2]})")


def _through_palette(indices: Any, colormap: np.ndarray) -> Any:
    palette = (colormap >> 8 if colormap.max() > 255 else colormap).astype(np.uint8).T
    if isinstance(indices, np.ndarray):
        return palette[indices]
    return indices.map_blocks(palette.__getitem__, new_axis=indices.ndim, chunks=(*indices.chunks, 3), dtype=np.uint8)


def _pixel_size(file: TiffFile) -> tuple[dict[str, float], dict[str, str]]:
    if file.is_ome:
        found = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels")
        pixels = {} if found is None else found.attrib
        names = {axis: name for axis, name in OME_SIZES.items() if name in pixels}
        units = {axis: pixels.get(f"{name}Unit", "s" if axis == "T" else "µm") for axis, name in names.items()}
        return {axis: float(pixels[name]) for axis, name in names.items()}, units
    if file.is_shaped and "pixel_size" in (own := file.shaped_metadata[0]):
        return own["pixel_size"], own["pixel_units"]
    page, imagej = file.pages.first, file.imagej_metadata or {}
    unit = imagej.get("unit") or {2: "inch", 3: "cm", 4: "mm", 5: "µm"}.get(page.resolutionunit)
    scale = {axis: 1 / dots for axis, dots in zip("XY", page.resolution, strict=True) if dots and (unit or dots != 1)}
    scale |= {axis: imagej[key] for axis, key in (("Z", "spacing"), ("T", "finterval")) if imagej.get(key)}
    named = {
        "X": unit,
        "Y": imagej.get("yunit", unit),
        "Z": imagej.get("zunit", unit),
        "T": imagej.get("tunit", "s"),
    }
    return scale, {axis: name for axis, name in named.items() if name}


def _exif(page: Any) -> Image.Exif:
    exif = Image.Exif()
    exif.update({ExifTags.Base[name]: page.tags[name].value for name in CAMERA_TAGS if name in page.tags})
    nested = page.tags.valueof("ExifTag", {})
    for name in EXPOSURE_TAGS:
        if value := nested.get(name) or page.tags.valueof(int(ExifTags.Base[name])):
            plain = value[0] / (value[1] or 1) if isinstance(value, tuple) else value
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base[name]] = plain
    return exif


def _lazily(path: Path, file: TiffFile, number: int) -> Any:
    import dask.array as da

    series = file.series[number]
    page = series.keyframe
    if series.dataoffset:
        end = series.dataoffset + series.nbytes
    else:
        last = series.pages[-1]
        end = last.dataoffsets[-1] + last.databytecounts[-1] if last.parent is file else 0
    if end > file.filehandle.size:
        raise LowlightError("it is truncated: its header promises more pixels than it holds")
    stack = series.shape[: len(series.shape) - len(page.shape)]
    if series.dataoffset:  # uncompressed, so any band of rows can be read alone
        sides = tuple(1024 if letter == "Y" else -1 for letter in page.axes)
        dtype = np.dtype(file.byteorder + series.dtype.char)
        load = partial(_read_band, path.resolve(), series.dataoffset, series.shape, dtype)
    else:
        sides, load = page.shape, partial(_read_page, path.resolve(), path.stat().st_mtime_ns, number, stack)
    chunks = da.core.normalize_chunks((1,) * len(stack) + sides, series.shape)
    return da.map_blocks(load, chunks=chunks, dtype=series.dtype, meta=np.empty((0,) * len(chunks), series.dtype))


def _read_band(path: Path, offset: int, shape: Any, dtype: np.dtype, block_id: Any = (), block_info: Any = None) -> Any:
    where = tuple(slice(*span) for span in block_info[None]["array-location"])
    return np.array(np.memmap(path, dtype, "r", offset, shape)[where], dtype.newbyteorder("="))


def _read_page(path: Path, version: int, number: int, stack: tuple[int, ...], block_id: Any = ()) -> np.ndarray:
    index = sum(at * math.prod(stack[axis + 1 :]) for axis, at in enumerate(block_id[: len(stack)]))
    file = _kept_open(path, version)
    with file.filehandle.lock:
        pixels = file.series[number].pages[index].asarray()
    return pixels.reshape((1,) * len(stack) + pixels.shape)


@lru_cache(maxsize=4)
def _kept_open(path: Path, _version: int) -> TiffFile:
    """Finding a page means walking all those before it, which should happen once."""
    file = TiffFile(path)
    file.filehandle.set_lock(True)
    return file
