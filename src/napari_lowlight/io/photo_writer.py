"""Write PNG, JPEG, WebP, AVIF and BMP."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from ..arrays.axes import Layout
from ..arrays.picture import Picture
from ..errors import LowlightError
from .acquisition import Acquisition, Writing
from .depth import as_integers
from .photo_tags import with_history

_PNG_HEADER_END = 33
_LONGEST_SIDE, _LONGEST_JPEG_SIDE = {".png": 10**6, ".bmp": 10**6, ".webp": 16_383, ".avif": 16_384}, 65_500
_JPEG: dict[str, object] = {"quality": 95, "subsampling": 0}
_ENCODING: dict[str, dict[str, object]] = {
    ".webp": {"lossless": True, "exact": True, "method": 0},
    ".avif": {"quality": 90, "subsampling": "4:4:4", "speed": 9},
}
_INCHES_PER_METRE = 1 / 0.0254


def check(suffix: str, layout: Layout) -> None:
    if layout.count > 1:
        raise LowlightError(f"A {suffix} file holds one plane, not a stack of shape {layout.shape}; use .tif.")
    if max(layout.size) > (longest := _LONGEST_SIDE.get(suffix, _LONGEST_JPEG_SIDE)):
        raise LowlightError(f"A {suffix} file holds at most {longest:,} pixels a side, not {layout.size}; use .tif.")


def write(path: Path, images: Acquisition, writing: Writing) -> None:
    picture = images.read(0)
    suffix, layout = path.suffix.lower(), Layout.of(picture)
    check(suffix, layout)
    plane = np.asarray(layout.read(picture.data, (0,) * len(layout.stack_shape)))
    pixels = as_integers(picture.at_measured_depth(plane), suffix, bits=16 if suffix == ".png" else 8)
    if layout.samples in (2, 4) and suffix not in (".png", ".webp", ".avif"):
        if pixels[..., -1].min() < 255:
            raise LowlightError(f"A {suffix} file cannot hold transparency; use .png, .webp or .tif.")
        pixels = pixels[..., :-1]
    pixels = pixels[..., 0] if pixels.shape[-1] == 1 else pixels
    exif, dpi = with_history(picture.exif, picture.history), picture.pixels_per("inch")
    if suffix == ".png":
        path.write_bytes(_png(pixels, picture, exif, dpi))
        return
    tags = {"icc_profile": picture.icc_profile, "exif": exif, "xmp": picture.xmp, "dpi": dpi}
    options: dict[str, object] = {name: value for name, value in tags.items() if value}
    Image.fromarray(pixels).save(path, None, **options, **_ENCODING.get(suffix, _JPEG))


def _png(pixels: np.ndarray, picture: Picture, exif: bytes | None, dpi: tuple[float, float] | None) -> bytes:
    """Pillow cannot write 16-bit colour and imagecodecs writes no metadata, so the chunks are added here."""
    fast = {"level": 1, "strategy": imagecodecs.PNG.STRATEGY.RLE, "filter": imagecodecs.PNG.FILTER.UP}
    coded = bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels), **fast))
    chunks = []
    if picture.icc_profile:
        chunks.append(b"iCCPprofile\0\0" + zlib.compress(picture.icc_profile))
    if exif:
        chunks.append(b"eXIf" + exif.removeprefix(b"Exif\0\0"))
    if picture.xmp:
        chunks.append(b"iTXtXML:com.adobe.xmp\0\0\0\0\0" + picture.xmp)
    if dpi:
        chunks.append(b"pHYs" + struct.pack(">IIB", *(round(dots * _INCHES_PER_METRE) for dots in dpi), 1))
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"".join([coded[:_PNG_HEADER_END], *framed, coded[_PNG_HEADER_END:]])
