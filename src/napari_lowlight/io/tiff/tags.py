"""What the tags of a TIFF page say, and those of the microscopes that tifffile knows."""

import math
import re
from dataclasses import replace
from fractions import Fraction
from typing import Any

from PIL import ExifTags, Image
from tifffile import PHOTOMETRIC, TiffFile, TiffPage

from ...arrays.picture import Channel, Origin, Picture
from ...arrays.units import converted, symbol_of
from ..photo_tags import HISTORY, tells_of_a_lens, upright_xmp

Tag = tuple[int, str, int, Any, bool]  # as tifffile's `extratags` wants it
_XMP = 700
_CONVERTED_TO_SRGB = (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB)  # so their profile no longer applies
_CAMERA_TAGS = ("Make", "Model", "DateTime", "Artist", "Copyright")
_EXPOSURE_TAGS = ("ExposureTime", "FNumber", "FocalLength", "ISOSpeedRatings", "DateTimeOriginal", "LensModel")
_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "µm"}
_MICROSCOPY_FORMATS = frozenset(
    "ome imagej micromanager mmstack ndtiff lsm stk metaseries fluoview nih scanimage andor sis svs ndpi qpi scn bif "
    "philips fei sem tvips eer".split()
)


def applied_to(picture: Picture, page: TiffPage) -> Picture:
    file, exif, unit = page.parent, _exif(page), _RESOLUTION_UNITS.get(page.resolutionunit)
    given = "XResolution" in page.tags
    sizes = zip("XY", page.resolution, strict=True)
    scale = {axis: 1 / dots for axis, dots in sizes if given and dots > 0 and (unit or dots != 1)}
    xmp = page.tags.valueof(_XMP)
    picture = replace(
        picture,
        scale=scale,
        units=dict.fromkeys(scale, unit) if unit else {},
        icc_profile=None if page.photometric in _CONVERTED_TO_SRGB else page.iccprofile,
        exif=exif.tobytes() if len(exif) else None,
        xmp=upright_xmp(xmp) if isinstance(xmp, bytes | str) else None,
        history=str(page.tags.valueof(HISTORY, "")),
        origin=origin_of(file),
    )
    if file.is_shaped and "pixel_size" in (own := file.shaped_metadata[0]):
        return replace(picture, scale=own["pixel_size"], units=own["pixel_units"])
    return _with_instrument(picture, file)


def origin_of(file: TiffFile) -> Origin:
    """Microscopes write Make and Model into a TIFF too, so a camera is known by its lens."""
    if file.flags & _MICROSCOPY_FORMATS:
        return "microscope"
    return "camera" if tells_of_a_lens(_exif(file.pages.first)) else None


def tags_of(picture: Picture) -> list[Tag]:
    """Camera and exposure tags go in the main directory, as TIFF/EP has them."""
    exif = Image.Exif()
    exif.load(picture.exif or b"")
    values = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    tags: list[Tag] = [(_XMP, "B", len(picture.xmp), picture.xmp, True)] if picture.xmp else []
    tags += [(HISTORY, "s", 0, picture.history, True)] if picture.history else []
    for code in (int(ExifTags.Base[name]) for name in _CAMERA_TAGS + _EXPOSURE_TAGS):
        value = values.get(code)
        if isinstance(value, str):
            tags.append((code, "s", 0, value.encode(), True))
        elif isinstance(value, int):
            tags.append((code, "I", 1, value, True))
        elif value is not None and not isinstance(value, tuple | bytes) and 0 <= value < math.inf:
            tags.append((code, "2I", 1, Fraction(float(value)).limit_denominator(10**6).as_integer_ratio(), True))
    return tags


def _with_instrument(picture: Picture, file: TiffFile) -> Picture:
    """Pixel sizes in micrometres, and time steps in seconds."""
    sizes: dict[str, float] = {}
    if file.is_lsm:
        lsm = file.lsm_metadata
        sizes = {axis: lsm[f"VoxelSize{axis}"] * 1e6 for axis in "XYZ"} | {"T": lsm.get("TimeIntervall", 0)}
        known = lsm.get("ChannelColors", {})
        named = zip(known.get("ColorNames", ()), known.get("Colors", ()), strict=False)
        picture = replace(picture, channels=tuple(Channel(name, tuple(colour[:3])) for name, colour in named))
    elif file.is_svs and (found := re.search(r"MPP = ([\d.]+)", file.pages.first.description)):
        sizes = dict.fromkeys("XY", float(found[1]))
    elif file.is_metaseries and (plane := file.metaseries_metadata["PlaneInfo"]).get("spatial-calibration-state"):
        sizes = {axis: plane[f"spatial-calibration-{axis.lower()}"] for axis in "XY"}
        sizes = _in_micrometres(sizes, plane.get("spatial-calibration-units", ""))
    elif file.is_stk and (stk := file.stk_metadata).get("SpatialCalibration"):
        sizes = {axis: stk.get(f"{axis}Calibration", 0) for axis in "XY"} | {"Z": abs(stk.get("ZDistance", [0])[0])}
        sizes = _in_micrometres(sizes, stk.get("CalibrationUnits", ""))
    scale = {axis: float(size) for axis, size in sizes.items() if size > 0 and axis in picture.axes}
    return replace(picture, scale=scale, units={a: "s" if a == "T" else "µm" for a in scale}) if scale else picture


def _in_micrometres(sizes: dict[str, float], unit: str) -> dict[str, float]:
    """MetaMorph lets the user name the unit, which may be pixels."""
    return {axis: converted(size, symbol_of(unit), "µm") or 0 for axis, size in sizes.items()}


def _exif(page: TiffPage) -> Image.Exif:
    exif = Image.Exif()
    texts = {name: page.tags.valueof(name) for name in _CAMERA_TAGS}
    exif.update({ExifTags.Base[name]: text for name, text in texts.items() if isinstance(text, str)})
    nested = page.tags.valueof("ExifTag", {})
    for name in _EXPOSURE_TAGS:
        value = (nested.get(name) if isinstance(nested, dict) else None) or page.tags.valueof(int(ExifTags.Base[name]))
        if isinstance(value, tuple):
            value = value[0] if name == "ISOSpeedRatings" else value[0] / (value[1] or 1)
        if value and isinstance(value, str | int | float):
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base[name]] = value
    return exif
