"""Write TIFF: OME if the input was or the name says so, ImageJ where it fits, and plain otherwise."""

import math
import re
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import ExifTags, Image

from ..arrays.axes import Layout
from ..arrays.picture import Picture
from ..arrays.slabs import Report, slabs
from ..errors import LowlightError
from .tiff_reader import CAMERA_TAGS, EXPOSURE_TAGS, OME_SIZES

_OME_TYPES = ("int8", "int16", "int32", "uint8", "uint16", "uint32", "float32", "float64")


def write(path: Path, picture: Picture, report: Report) -> None:
    layout, dtype = Layout.of(picture), picture.dtype.newbyteorder("=")
    axes, scale, units = layout.axes, picture.scale, picture.units
    large = math.prod(layout.shape) * dtype.itemsize > 2**32 - 2**25
    options: dict[str, Any] = {"photometric": "minisblack", "metadata": {"axes": axes}}
    if layout.samples > 1 and axes.endswith(("YXS", "SYX")):
        options["photometric"] = "rgb" if layout.colours == 3 else "minisblack"
        options["planarconfig"] = "contig" if axes[-1] == "S" else "separate"
        options["extrasamples"] = ["unassalpha"] * (layout.samples - layout.colours)
    if "X" in scale and "Y" in scale:
        options["resolution"] = 1 / scale["X"], 1 / scale["Y"]
        options["resolutionunit"] = {"inch": "INCH", "cm": "CENTIMETER"}.get(units.get("X", ""), "NONE")
    if (picture.ome or path.stem.lower().endswith(".ome")) and re.fullmatch("[TZC]*(YXS?|SYX)", axes):
        if dtype.name not in _OME_TYPES:
            raise LowlightError(f"OME-TIFF cannot hold {dtype.name}; convert the values, or use .zarr or a plain .tif.")
        options |= {"ome": True, "bigtiff": large}
        options["metadata"] |= {OME_SIZES[axis]: size for axis, size in scale.items() if axis in OME_SIZES}
        options["metadata"] |= {f"{OME_SIZES[axis]}Unit": unit for axis, unit in units.items() if axis in OME_SIZES}
    elif _fits_imagej(layout, dtype) and not large and (layout.count > 1 or "µm" in units.values()):
        keys = {
            "spacing": scale.get("Z"),
            "finterval": scale.get("T"),
            "unit": units.get("X"),
            "tunit": units.get("T"),
        }
        keys["zunit"] = units.get("Z") if units.get("Z") != units.get("X") else None
        options["imagej"] = True
        options["metadata"] |= {key: "um" if value == "µm" else value for key, value in keys.items() if value}
    else:
        options |= {"ome": False, "bigtiff": large}
        options["metadata"] |= {"pixel_size": scale, "pixel_units": units} if scale else {}
    pieces = (slab.astype(dtype, copy=False).tobytes() for slab in slabs(picture.data, report))
    tags = _exif_tags(picture.exif) if picture.exif else None
    tifffile.imwrite(
        path,
        pieces,
        shape=layout.shape,
        dtype=dtype,
        iccprofile=picture.icc_profile,
        extratags=tags,
        **options,
    )


def _fits_imagej(layout: Layout, dtype: np.dtype) -> bool:
    """ImageJ has one order of axes, forgets those of length 1, and has colour only in 8 bits."""
    kinds = ("B",) if layout.samples == 3 else ("B", "H", "f") if layout.samples == 1 else ()
    return bool(re.fullmatch("T?Z?C?YXS?", layout.axes)) and 1 not in layout.shape and dtype.char in kinds


def _exif_tags(coded: bytes) -> list[tuple[int, str, int, Any, bool]]:
    """Camera and exposure tags in the main directory, as TIFF/EP has them."""
    exif = Image.Exif()
    exif.load(coded)
    values = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    tags: list[tuple[int, str, int, Any, bool]] = []
    for code in (int(ExifTags.Base[name]) for name in CAMERA_TAGS + EXPOSURE_TAGS):
        value = values.get(code)
        if isinstance(value, str):
            tags.append((code, "s", 0, value.encode(), True))
        elif isinstance(value, int):
            tags.append((code, "I", 1, value, True))
        elif value is not None and not isinstance(value, tuple | bytes) and math.isfinite(value):
            tags.append((code, "2I", 1, Fraction(float(value)).limit_denominator(10**6).as_integer_ratio(), True))
    return tags
