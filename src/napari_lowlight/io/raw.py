"""Camera RAW through rawpy."""

from pathlib import Path

from ..arrays.picture import Picture, check_decodable
from ..errors import import_extra
from .acquisition import Acquisition

SUFFIXES = (".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".pef")


def open_images(path: Path) -> Acquisition:
    return Acquisition([""], lambda _: _develop(path))


def _develop(path: Path) -> Picture:
    """To 16-bit sRGB with the camera's white balance, as dark as it was shot."""
    rawpy = import_extra("rawpy", "raw", "Reading camera RAW")
    with path.open("rb") as file, rawpy.imread(file) as raw:
        check_decodable(raw.sizes.raw_width * raw.sizes.raw_height)
        return Picture(
            raw.postprocess(output_bps=16, no_auto_bright=True, use_camera_wb=True, gamma=(2.4, 12.92)),
            "YXS",
            origin="camera",
        )
