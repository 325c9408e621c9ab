"""PNG, JPEG, WebP and BMP."""

import io
import struct
import threading
import zlib
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageCms

from ..arrays.axes import Layout
from ..arrays.picture import Picture, check_decodable, upright
from ..arrays.slabs import Report
from ..errors import LowlightError
from .depth import as_integers

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".bmp")
INCHES = {"inch": 1.0, "cm": 1 / 2.54, "mm": 1 / 25.4, "µm": 1 / 25_400}
_PNG_HEADER_END, _PNG_BIT_DEPTH = 33, 24
_LONGEST_SIDE, _LONGEST_JPEG_SIDE = {".png": 10**6, ".bmp": 10**6, ".webp": 16_383}, 65_500
_pillow_limit = threading.Lock()


def read(path: Path) -> Picture:
    with open_with_pillow(path) as image:
        check_decodable(image.width * image.height)
        if getattr(image, "is_animated", False) and image.format != "MPO":  # phones append a preview to JPEGs
            raise LowlightError("it is an animation; save it as a video or a TIFF stack")
        profile = image.info.get("icc_profile")
        coded = path.read_bytes() if image.format == "PNG" else b""
        if coded and coded[_PNG_BIT_DEPTH] == 16:  # Pillow would cut colour to 8 bits
            pixels = imagecodecs.png_decode(coded)
        else:
            pixels = np.array(_in_plain_mode(image))
        exif = image.getexif()
        orientation = exif.pop(ExifTags.Base.Orientation, 1)
        dpi = image.info.get("dpi", (0, 0))
        scale = dict(zip("YX" if orientation > 4 else "XY", (1 / float(d) for d in dpi if d > 0), strict=False))
        return Picture(
            upright(pixels, orientation),
            "YXS"[: pixels.ndim],
            scale,
            dict.fromkeys(scale, "inch"),
            icc_profile=None if image.mode == "CMYK" else profile,
            exif=exif.tobytes() if len(exif) and image.format != "TIFF" else None,
            origin="camera" if image.format in ("JPEG", "MPO") or _names_a_camera(exif) else None,
        )


def _names_a_camera(exif: Image.Exif) -> bool:
    return ExifTags.Base.Make in exif or ExifTags.Base.Model in exif or tells_of_a_lens(exif)


def tells_of_a_lens(exif: Image.Exif) -> bool:
    tags = exif.get_ifd(ExifTags.IFD.Exif)
    return any(ExifTags.Base[name] in tags for name in ("FNumber", "FocalLength", "ISOSpeedRatings", "LensModel"))


def open_with_pillow(path: Path) -> Image.Image:
    """Pillow's own size limit is below what phones make, so ours takes its place."""
    with _pillow_limit:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(path)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _in_plain_mode(image: Image.Image) -> Image.Image:
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if source.profile.xcolor_space == "CMYK":
            return ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    if image.mode in ("I", "I;16", "F"):
        return image
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
    return image if image.mode == mode else image.convert(mode)


def check(suffix: str, layout: Layout) -> None:
    if layout.count > 1:
        raise LowlightError(f"A {suffix} file holds one plane, not a stack of shape {layout.shape}; use .tif.")
    if max(layout.size) > (longest := _LONGEST_SIDE.get(suffix, _LONGEST_JPEG_SIDE)):
        raise LowlightError(f"A {suffix} file holds at most {longest:,} pixels a side, not {layout.size}; use .tif.")


def write(path: Path, picture: Picture, report: Report) -> None:
    suffix, layout = path.suffix.lower(), Layout.of(picture)
    check(suffix, layout)
    plane = np.asarray(layout.read(picture.data, (0,) * len(layout.stack_shape)))
    pixels = as_integers(picture.at_measured_depth(plane), suffix, bits=16 if suffix == ".png" else 8)
    dpi = dots_per_inch(picture)
    if layout.samples in (2, 4) and suffix not in (".png", ".webp"):
        if pixels[..., -1].min() < 255:
            raise LowlightError(f"A {suffix} file cannot hold transparency; use .png, .webp or .tif.")
        pixels = pixels[..., :-1]
    pixels = pixels[..., 0] if pixels.shape[-1] == 1 else pixels
    if suffix == ".png":
        path.write_bytes(_png(pixels, picture, dpi))
        return
    options: dict[str, Any] = {"icc_profile": picture.icc_profile, "exif": picture.exif, "dpi": dpi}
    options = {name: value for name, value in options.items() if value}
    options |= (
        {"lossless": True, "exact": True, "method": 0} if suffix == ".webp" else {"quality": 95, "subsampling": 0}
    )
    Image.fromarray(pixels).save(path, **options)


def dots_per_inch(picture: Picture) -> tuple[float, float] | None:
    if not all(picture.units.get(axis) in INCHES for axis in "XY"):
        return None
    across, down = (1 / (picture.scale[axis] * INCHES[picture.units[axis]]) for axis in "XY")
    return (across, down) if max(across, down) < 10**8 else None


def _png(pixels: np.ndarray, picture: Picture, dpi: tuple[float, float] | None) -> bytes:
    """Pillow cannot write 16-bit colour and imagecodecs writes no metadata, so the chunks are added here."""
    fast = {"level": 1, "strategy": imagecodecs.PNG.STRATEGY.RLE, "filter": imagecodecs.PNG.FILTER.UP}
    coded = bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels), **fast))
    chunks = []
    if picture.icc_profile:
        chunks.append(b"iCCPprofile\0\0" + zlib.compress(picture.icc_profile))
    if picture.exif:
        chunks.append(b"eXIf" + picture.exif.removeprefix(b"Exif\0\0"))
    if dpi:
        chunks.append(b"pHYs" + struct.pack(">IIB", *(round(dots / 0.0254) for dots in dpi), 1))
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"".join([coded[:_PNG_HEADER_END], *framed, coded[_PNG_HEADER_END:]])
