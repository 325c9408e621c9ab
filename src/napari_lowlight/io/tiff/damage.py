"""tifffile returns what is left of a truncated file, so its structure is checked against its size."""

import math
import struct
from operator import add

from tifffile import TiffFile, TiffPageSeries

from ...errors import LowlightError

_DESCRIPTION = 270
_COUNTED = ("ome", "imagej", "stk", "lsm", "ndpi", "scanimage", "ndtiff", "mmstack")  # their metadata counts the planes


def check_whole(file: TiffFile, images: list[TiffPageSeries]) -> None:
    if _lost_its_description(file):
        raise _damage("its description is cut off")
    if images[0].kind not in _COUNTED and not _ends_its_pages(file):
        raise _damage(f"it ends after page {len(file.pages)}")
    if (
        file.is_imagej
        and images[0].kind not in _COUNTED
        and (file.imagej_metadata or {}).get("images", 1) > len(file.pages)
    ):
        raise _damage("it holds fewer planes than its header promises")
    for series in images:
        _check_pixels(series)


def _check_pixels(series: TiffPageSeries) -> None:
    if series.dataoffset:
        ends = [(series.dataoffset + series.nbytes, series.keyframe.parent)]
    else:
        pages = [page for page in series.pages if page is not None]
        planes = math.prod(series.shape) // series.keyframe.size
        if len(pages) < planes and not series.is_truncated:
            raise _damage(f"it holds {len(pages)} of its {planes} planes")
        ends = [(max(map(add, page.dataoffsets, page.databytecounts), default=0), page.parent) for page in pages]
    for end, holder in ends:
        if end > holder.filehandle.size:
            raise _damage(f"the pixels of {holder.filename} go on past its end")


def _ends_its_pages(file: TiffFile) -> bool:
    """Each page points to the next, and the last to 0."""
    position = file.pages.next_page_offset
    if not position:
        return False
    file.filehandle.seek(position)
    return not any(file.filehandle.read(file.tiff.offsetsize))


def _lost_its_description(file: TiffFile) -> bool:
    """OME-XML lies at the end of a file, and tifffile drops a tag whose value it cannot reach."""
    page, layout, handle = file.pages.first, file.tiff, file.filehandle
    if _DESCRIPTION in page.tags:
        return False
    handle.seek(page.offset)
    (count,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    entries = (handle.read(layout.tagsize) for _ in range(count))
    return any(entry[:2] == struct.pack(f"{file.byteorder}H", _DESCRIPTION) for entry in entries)


def _damage(cause: str) -> LowlightError:
    return LowlightError(f"it is truncated or damaged: {cause}")
