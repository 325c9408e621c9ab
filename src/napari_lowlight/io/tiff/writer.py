"""Write TIFF so that Fiji opens it calibrated: ImageJ's format where it fits, and OME otherwise."""

import math
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tifffile import TiffWriter, tiffcomment

from ...arrays.axes import Layout
from ...arrays.containers import transposed
from ...arrays.picture import Picture
from ...arrays.slabs import slabs
from ...arrays.units import PRINT_UNITS
from ...errors import LowlightError
from ..acquisition import Acquisition, Writing
from ..pyramid import level_shapes, store_pyramid
from . import imagej
from .tags import tags_of

if TYPE_CHECKING:
    from ..ome_writer import OmeDocument

_OME_TYPES = ("int8", "int16", "int32", "uint8", "uint16", "uint32", "float32", "float64")
_CLASSIC_BYTES = 2**32 - 2**28  # past this, with room for tags and for compression that fails, BigTIFF is needed
_SLIDE_PIXELS, _TILE, _TILES_PER_READ = 2**26, 512, 8
# ImageJ and Bio-Formats read deflate, but not every version reads it with a predictor.
_DEFLATE = {"compression": "zlib", "compressionargs": {"level": 1}}
_REDUCED = 1


def write(path: Path, images: Acquisition, writing: Writing) -> None:
    each = writing.each(images)
    picture, part = next(each)
    layout, is_large = Layout.of(picture), math.prod(picture.shape) * picture.dtype.itemsize > _CLASSIC_BYTES
    must_be_ome = len(images) > 1 or picture.ome or path.stem.lower().endswith(".ome")
    if not must_be_ome and _suits_imagej(picture, layout) and not is_large:
        options = _sample_options(layout) | imagej.write_options(picture, writing.remarks)
        with TiffWriter(path, imagej=True) as file:
            _write_pages(file, picture, picture.data, layout, part, options)
    elif must_be_ome or (picture.dtype.name in _OME_TYPES and _needs_ome(picture, layout)):
        with TiffWriter(path, bigtiff=is_large or len(images) > 1 or _is_slide(picture), ome=False) as file:
            from ..ome_writer import OmeDocument  # ome-types takes most of a second to import

            document = OmeDocument()
            _write_ome(file, document, picture, part, path.parent)
            del picture  # only one series is to be in memory
            for picture, part in each:
                _write_ome(file, document, picture, part, path.parent)
                del picture
        tiffcomment(path, document.xml())
    else:
        metadata: dict[str, Any] = {"axes": layout.axes}
        metadata |= {"pixel_size": picture.scale, "pixel_units": picture.units} if picture.scale else {}
        with TiffWriter(path, bigtiff=is_large, ome=False) as file:
            options = _sample_options(layout) | _resolution(picture) | {"metadata": metadata}
            if layout.axes[-3:-1] == "YX" and layout.shape[-1] > 1:  # channels last are the samples of a page
                options |= {"planarconfig": "contig"}
            _write_pages(file, picture, picture.data, layout, part, options)


def _is_described(picture: Picture) -> bool:
    """Whether it has more metadata than the tags of a plain TIFF hold."""
    is_calibrated = any(axis not in "YX" or picture.units.get(axis) not in PRINT_UNITS for axis in picture.scale)
    return bool(is_calibrated or picture.translation or picture.own_channels or "imagej" in picture.native)


def _is_slide(picture: Picture) -> bool:
    is_vast = hasattr(picture.data, "chunks") and math.prod(Layout.of(picture).size) > _SLIDE_PIXELS
    return bool(picture.coarser_shapes) or is_vast


def _suits_imagej(picture: Picture, layout: Layout) -> bool:
    if not imagej.fits(layout, picture.dtype) or any(channel.name for channel in picture.own_channels):
        return False
    return "imagej" in picture.native or (not _is_slide(picture) and (layout.count > 1 or _is_described(picture)))


def _needs_ome(picture: Picture, layout: Layout) -> bool:
    """A bare array is left plain if OME would change the shape that other readers give it."""
    keeps_shape = re.fullmatch("[TZC]+(YXS?|SYX)", layout.axes) and 1 not in layout.shape
    return bool(_is_described(picture) or _is_slide(picture) or keeps_shape)


def _write_ome(file: TiffWriter, document: "OmeDocument", picture: Picture, writing: Writing, scratch: Path) -> None:
    """Add one picture: positions first, then T, Z and C in its own order, then the axes of a page."""
    if picture.dtype.name not in _OME_TYPES:
        raise LowlightError(f"OME-TIFF cannot hold {picture.dtype.name}; convert the values, or use .zarr.")
    axes, is_slide = picture.axes, _is_slide(picture)
    plane = "SYX" if axes.endswith("SYX") and not is_slide else "YXS"
    order = sorted(range(len(axes)), key=lambda at: (plane.find(axes[at]), axes[at] in "TZC"))
    data = transposed(picture.data, order)
    layout = Layout("".join(axes[at] for at in order), tuple(data.shape))
    options = _sample_options(layout) | _resolution(picture) | {"metadata": None}
    options |= {} if document.pages else {"description": "OME"}  # until all images are known
    document.add(picture, "".join(axis for axis in layout.axes if axis in "TZC"), in_tiff=True)
    if is_slide:
        shapes = [tuple(shape[at] for at in order) for shape in level_shapes(picture, planes_kept=True)]
        _write_slide(file, picture, data, layout, shapes, writing, options, scratch)
    else:
        _write_pages(file, picture, data, layout, writing, options)


def _write_pages(
    file: TiffWriter, picture: Picture, data: Any, layout: Layout, writing: Writing, options: dict[str, Any]
) -> None:
    dtype = picture.dtype.newbyteorder("=")
    pieces: Iterator[Any] = (np.ascontiguousarray(slab, dtype).reshape(-1) for slab in slabs(data, writing.report))
    shape, has_samples = layout.shape, "planarconfig" in options
    if options["metadata"] is None and not has_samples:
        shape = (layout.count, *layout.size)
    if shape[-1] == 1 and not has_samples:  # tifffile would take it for one sample
        options = options | {"planarconfig": "contig", "extrasamples": ()}
    if writing.compress:
        page_axes = 3 if has_samples else 2
        pieces, options = _regrouped(pieces, shape[-page_axes:]), options | _DEFLATE
    else:
        pieces = (piece.tobytes() for piece in pieces)
    file.write(pieces, shape=shape, dtype=dtype, iccprofile=picture.icc_profile, extratags=tags_of(picture), **options)


def _regrouped(pieces: Iterator[np.ndarray], page: tuple[int, ...]) -> Iterator[np.ndarray]:
    """Whole pages from flat pieces of any length."""
    size, held = math.prod(page), []
    for piece in pieces:
        held.append(piece)
        if sum(map(len, held)) >= size:
            joined = np.concatenate(held) if len(held) > 1 else piece
            whole = len(joined) // size * size
            yield from joined[:whole].reshape(-1, *page)
            held = [joined[whole:]] if whole < len(joined) else []


def _write_slide(
    file: TiffWriter,
    picture: Picture,
    data: Any,
    layout: Layout,
    shapes: list[tuple[int, ...]],
    writing: Writing,
    options: dict[str, Any],
    scratch: Path,
) -> None:
    """Tiles and a pyramid. TIFF wants them row by row, which would take memory, so they wait in a zarr store."""
    import zarr

    options = options | {"tile": (_TILE, _TILE)} | (_DEFLATE if writing.compress else {})
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        group, names = zarr.create_group(folder), map(str, range(len(shapes)))
        levels = store_pyramid(group, dict(zip(names, shapes, strict=True)), data, writing.report, compress=False)
        first = {"subifds": len(levels) - 1, "iccprofile": picture.icc_profile, "extratags": tags_of(picture)}
        reduced = {"subfiletype": _REDUCED, "description": None, "resolution": None, "resolutionunit": None}
        for number, level in enumerate(levels):
            tiles = _tiles(level, Layout(layout.axes, level.shape), writing)
            file.write(tiles, shape=level.shape, dtype=level.dtype, **options | (reduced if number else first))


def _tiles(level: Any, layout: Layout, writing: Writing) -> Iterator[np.ndarray]:
    (height, width), run = layout.size, _TILE * _TILES_PER_READ
    for index in np.ndindex(layout.stack_shape):
        for top in range(0, height, _TILE):
            writing.report(1)  # a chance to cancel
            for left in range(0, width, run):
                band = layout.read(level, index, (slice(top, top + _TILE), slice(left, left + run)))
                yield from (band[:, at : at + _TILE] for at in range(0, band.shape[1], _TILE))


def _sample_options(layout: Layout) -> dict[str, Any]:
    if layout.samples == 1 or not layout.axes.endswith(("YXS", "SYX")):
        return {"photometric": "minisblack"}
    return {
        "photometric": "rgb" if layout.colours == 3 else "minisblack",
        "planarconfig": "contig" if layout.axes[-1] == "S" else "separate",
        "extrasamples": ["unassalpha"] * (layout.samples - layout.colours),
    }


def _resolution(picture: Picture) -> dict[str, Any]:
    """For readers that know only the plain tags."""
    unit, name = ("inch", "INCH") if picture.units.get("X") == "inch" else ("cm", "CENTIMETER")
    return {"resolution": dots, "resolutionunit": name} if (dots := picture.pixels_per(unit)) else {}
