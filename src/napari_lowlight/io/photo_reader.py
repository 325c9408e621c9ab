"""Read PNG, JPEG, WebP, AVIF and BMP."""

import re
import threading
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image

from ..arrays.picture import Picture, check_decodable, upright
from ..errors import LowlightError
from .acquisition import Acquisition
from .colours import HLG, PQ, from_hdr, from_inks, from_unit
from .photo_tags import read_exif, upright_xmp

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".avif", ".bmp")
_PNG_BIT_DEPTH, _PNG_PALETTE = 24, "P"
_pillow_limit = threading.Lock()


def open_images(path: Path) -> Acquisition:
    return Acquisition([""], lambda _: _read(path))


def _read(path: Path) -> Picture:
    with _open_with_pillow(path) as image:
        check_decodable(image.width * image.height)
        if getattr(image, "is_animated", False) and image.format != "MPO":  # phones append a preview to JPEGs
            raise LowlightError("it is an animation; save it as a video or a TIFF stack")
        image.load()  # a PNG's metadata may follow its pixels
        pixels, tags = _pixels(image, path), read_exif(image.info.get("exif"), image.info.get("xmp"))
        dpi, sides = image.info.get("dpi", (0, 0)), "YX" if tags.orientation > 4 else "XY"
        scale = {side: 1 / float(dots) for side, dots in zip(sides, dpi, strict=True) if dots > 0}
        return Picture(
            upright(pixels, tags.orientation),
            "YXS"[: pixels.ndim],
            scale,
            dict.fromkeys(scale, "inch"),
            icc_profile=None if image.mode == "CMYK" else image.info.get("icc_profile"),
            exif=tags.exif,
            xmp=upright_xmp(image.info.get("xmp")),
            history=tags.history,
            origin="camera" if image.format in ("JPEG", "MPO") else tags.origin,
        )


def _open_with_pillow(path: Path) -> Image.Image:
    """Pillow's own size limit is below what phones make, so ours takes its place."""
    with _pillow_limit:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(path)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _pixels(image: Image.Image, path: Path) -> np.ndarray:
    coded = path.read_bytes() if image.format in ("PNG", "AVIF") else b""
    # Pillow cuts colour to 8 bits, and loses the transparency of fewer.
    if image.format == "PNG" and coded[_PNG_BIT_DEPTH] != 8 and image.mode != _PNG_PALETTE:
        return imagecodecs.png_decode(coded)
    if image.format == "AVIF" and (deep := _deep_avif(coded)) is not None:
        return deep
    if image.mode == "CMYK":
        return from_inks(np.asarray(image), image.info.get("icc_profile"))
    if image.mode in ("I", "I;16", "F"):
        return np.array(image)
    mode = ("L" if _is_grey(image) else "RGB") + "A" * image.has_transparency_data
    return np.array(image if image.mode == mode else image.convert(mode))


def _is_grey(image: Image.Image) -> bool:
    if palette := image.getpalette():
        return palette[0::3] == palette[1::3] == palette[2::3]
    return image.mode in ("1", "L", "LA")


def _deep_avif(coded: bytes) -> np.ndarray | None:
    """An AVIF of 10 or 12 bits, in 16. Neither library tells its depth or its transfer, but two boxes do."""
    codec, colour = re.search(rb"av1C\x81.(.)", coded, re.S), re.search(rb"colrnclx...(.)", coded, re.S)
    high_depth, twelve_bits = (bool(codec and codec[1][0] & flag) for flag in (0x40, 0x20))
    if not high_depth:
        return None
    pixels = from_unit(imagecodecs.avif_decode(coded) / np.float32(4095 if twelve_bits else 1023), np.dtype(np.uint16))
    is_colour = pixels.ndim == 3 and pixels.shape[-1] >= 3
    return from_hdr(pixels, colour[1][0]) if is_colour and colour and colour[1][0] in (PQ, HLG) else pixels
