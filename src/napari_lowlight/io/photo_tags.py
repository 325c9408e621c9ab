"""EXIF and XMP, which every photo format and TIFF carry in the same form."""

import re
from typing import NamedTuple

from PIL import ExifTags, Image

from ..arrays.picture import Origin

HISTORY = int(ExifTags.Base.ImageHistory)
_XMP_ORIENTATION = re.compile(rb"(tiff:Orientation(?:=[\"']|>))([2-8])")
_LENS_TAGS = ("FNumber", "FocalLength", "ISOSpeedRatings", "LensModel")


class Tags(NamedTuple):
    exif: bytes | None = None  # without the next two
    orientation: int = 1
    history: str = ""
    origin: Origin = None


def read_exif(coded: bytes | None, xmp: bytes | None = None) -> Tags:
    """Broken EXIF counts as none: it says nothing about the pixels."""
    exif, turned = Image.Exif(), _XMP_ORIENTATION.search(xmp or b"")
    try:
        exif.load(coded or b"")
        orientation, history = (
            exif.pop(ExifTags.Base.Orientation, int(turned[2]) if turned else 1),
            exif.pop(HISTORY, ""),
        )
        named = ExifTags.Base.Make in exif or ExifTags.Base.Model in exif or tells_of_a_lens(exif)
    except Exception:
        return Tags()
    tags = Tags(None, orientation if orientation in range(1, 9) else 1, str(history), "camera" if named else None)
    try:
        return tags._replace(exif=exif.tobytes() if len(exif) else None)
    except Exception:  # a value of the wrong type can be read, but not written
        return tags


def with_history(coded: bytes | None, history: str) -> bytes | None:
    if not history:
        return coded
    exif = Image.Exif()
    exif.load(coded or b"")
    exif[HISTORY] = history
    return exif.tobytes()


def tells_of_a_lens(exif: Image.Exif) -> bool:
    tags = exif.get_ifd(ExifTags.IFD.Exif)
    return any(ExifTags.Base[name] in tags for name in _LENS_TAGS)


def upright_xmp(xmp: bytes | str | None) -> bytes | None:
    """The pixels have been turned, so no viewer must turn them again."""
    coded = xmp.encode() if isinstance(xmp, str) else xmp
    return _XMP_ORIENTATION.sub(rb"\g<1>1", coded) if coded else None
