"""HEIC through pi-heif, which turns the pixels upright itself."""

from pathlib import Path

import numpy as np

from ..arrays.picture import Picture, check_decodable
from ..errors import import_extra
from .acquisition import Acquisition
from .colours import HLG, PQ, from_hdr, with_straight_alpha
from .photo_tags import read_exif, upright_xmp

SUFFIXES = (".heic", ".heif", ".hif")


def open_images(path: Path) -> Acquisition:
    file = import_extra("pi_heif", "heic", "Reading HEIC").open_heif(path, convert_hdr_to_8bit=False)
    images = sorted(file, key=lambda image: not image.info["primary"])

    def read(number: int) -> Picture:
        image = images[number]
        check_decodable(image.size[0] * image.size[1])
        pixels = np.array(image)[:, : image.size[0]]  # rows may be padded
        if image.premultiplied_alpha:
            pixels = with_straight_alpha(pixels)
        transfer = image.info.get("nclx_profile", {}).get("transfer_characteristics")
        if transfer in (PQ, HLG) and image.mode.startswith("RGB") and pixels.dtype == np.uint16:
            pixels = from_hdr(pixels, transfer)
        return Picture(
            pixels,
            "YXS"[: pixels.ndim],
            icc_profile=image.info.get("icc_profile"),
            exif=read_exif(image.info.get("exif")).exif,
            xmp=upright_xmp(image.info.get("xmp")),
            origin="camera",
        )

    return Acquisition([""] * len(images), read)
