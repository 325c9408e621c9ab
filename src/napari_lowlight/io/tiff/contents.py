"""Which pages of a TIFF, or of a set of them, make which images."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from tifffile import TiffFile, TiffFileError, TiffPageSeries

from ...errors import LowlightError, listed
from .. import ome_reader
from ..ome_reader import OmeImage
from .damage import check_whole

_NOT_THE_SLIDE = ("Thumbnail", "Label", "Macro", "Overview", "Map")  # as tifffile names them
_FILE_REFERENCE = re.compile(r"<(\w+:)?UUID\b.*?</(\w+:)?UUID>", re.S)
_FEW_PAGES = 1000  # up to here each page is compared with the others, which takes quadratic time


@dataclass
class TiffImage:
    """Each part is a list of pyramid levels. Several parts are stacked."""

    parts: list[list[TiffPageSeries]]
    ome: OmeImage | None = None

    @property
    def name(self) -> str:
        return (self.ome.image.name or "") if self.ome else ""


@dataclass
class Contents:
    """`file` is closed, and can be opened again."""

    file: TiffFile
    images: list[TiffImage] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def read_contents(path: Path) -> Contents:
    try:
        return _read_contents(path)
    except TiffFileError as error:
        raise LowlightError(f"it is truncated or damaged: {error}") from error


def _read_contents(path: Path) -> Contents:
    xml, holder = _ome_xml(path)
    # Micro-Manager's own index merges positions, and its OME-XML does not.
    with TiffFile(path, omexml=xml, **{"is_mmstack": False} if xml else {}) as file:
        if not file.pages:
            raise LowlightError("it is truncated or damaged: it has no pages")
        if len(file.pages) <= _FEW_PAGES and not (file.flags - {"uniform"}):
            file.is_uniform = False  # tifffile would look at four pages only
        contents = Contents(file)
        contents.images = _ome_images(file, holder, xml, contents.remarks) if xml else _plain_images(file)
        check_whole(file, [part[0] for image in contents.images for part in image.parts])
        return contents


def files_of(path: Path) -> list[Path]:
    """The other files of the OME-TIFF set that this one belongs to."""
    xml, holder = _ome_xml(path)
    named = set().union(*_files_by_image(xml, holder), [holder]) if xml else set()
    return sorted(other for other in named if other.exists() and not other.samefile(path))


def _ome_xml(path: Path) -> tuple[str | None, Path]:
    """The document, and the file that holds it."""
    with TiffFile(path) as file:
        xml = file.ome_metadata if file.pages else None
    if not xml:
        return None, path
    if "BinaryOnly" not in xml or (pointer := ElementTree.fromstring(xml).find("{*}BinaryOnly")) is None:
        named = set().union(*_files_by_image(xml, path))
        was_renamed = len(named) == 1 and path not in named  # or copied, and the original is no part of it
        return _FILE_REFERENCE.sub("", xml) if was_renamed else xml, path
    holder = path.parent / pointer.attrib["MetadataFile"]
    if not holder.is_file():
        raise LowlightError(f"it is part of a set whose description, {holder.name}, is missing")
    if holder.suffix.lower() in (".ome", ".xml"):
        return holder.read_text("utf-8"), holder
    with TiffFile(holder) as file:
        return file.ome_metadata, holder


def _files_by_image(xml: str, holder: Path) -> list[set[Path]]:
    """A file that was renamed still knows itself by its UUID."""
    root = ElementTree.fromstring(xml)

    def file_of(planes: ElementTree.Element) -> Path:
        uuid = planes.find("{*}UUID")
        if uuid is None or uuid.text == root.get("UUID") or "FileName" not in uuid.attrib:
            return holder
        return holder.parent / uuid.attrib["FileName"]

    return [set(map(file_of, image.iterfind("{*}Pixels/{*}TiffData"))) for image in root.iterfind("{*}Image")]


def _ome_images(file: TiffFile, holder: Path, xml: str, remarks: list[str]) -> list[TiffImage]:
    described, files = ome_reader.parse(xml, remarks), _files_by_image(xml, holder)
    missing = {other for other in set().union(*files) if not other.exists()}
    present = [(image, own) for image, own in zip(described, files, strict=True) if own - missing]
    if not present:  # the XML does not say where its pixels are
        remarks += ["its OME-XML describes other files, so it is read as a plain TIFF"] if missing else []
        images = _plain_images(file)
        if len(images) == len(described) == 1:
            images[0].ome = described[0]
        return images
    if gaps := sorted(other.name for _, own in present for other in own & missing):
        raise LowlightError(f"it is part of a set of files, of which {listed(gaps)} cannot be found")
    if missing:
        remarks.append(f"it is part of a set, whose images in {listed(sorted(p.name for p in missing))} are missing")
    if [series.kind for series in file.series] != ["ome"] * len(present):
        raise LowlightError("it is truncated or damaged: it does not hold the images that its OME-XML describes")
    images = [TiffImage([list(series.levels)], image) for series, (image, _) in zip(file.series, present, strict=True)]
    return _with_own_positions_joined(images)


def _with_own_positions_joined(images: list[TiffImage]) -> list[TiffImage]:
    """One array that we wrote as an image for each position becomes that array again."""
    joined, at = [], 0
    while at < len(images):
        first = images[at]
        own = first.ome.own if first.ome else {}
        lengths = zip(own.get("axes", ""), own.get("shape", ()), strict=True)
        count = math.prod(length for axis, length in lengths if axis not in "TZCYXS")
        group = images[at : at + count]
        if len(group) < count or len({image.parts[0][0].shape for image in group}) > 1:
            group = [first]
        joined.append(TiffImage([image.parts[0] for image in group], first.ome))
        at += len(group)
    return joined


def _plain_images(file: TiffFile) -> list[TiffImage]:
    found = [levels for series in file.series for levels in _separate(series)]
    images = [levels for levels in found if not _is_accessory(levels[0])] or found
    if not images:
        raise LowlightError("it holds no image")
    kinds = {(levels[0].shape, levels[0].dtype, levels[0].keyframe.resolution) for levels in images}
    if len(kinds) == 1 and images[0][0].shape == images[0][0].keyframe.shape:
        return [TiffImage(images)]  # pages that were saved one at a time
    return [TiffImage([levels]) for levels in images]


def _separate(series: TiffPageSeries) -> list[list[TiffPageSeries]]:
    """Without metadata, tifffile joins all pages of one shape, and takes any of half that size for a level."""
    if series.kind != "generic":
        return [list(series.levels)]
    if len({page.keyframe.resolution for page in series.pages}) > 1:
        images = [[TiffPageSeries([page], parent=series.parent)] for page in series.pages]
    else:
        images = [[series, *(level for level in series.levels[1:] if level.keyframe.is_reduced)]]
        if not series.keyframe.is_tiled and len(images[0]) == 2:
            del images[0][1]  # a thumbnail
    return images + [[level] for level in series.levels[1:] if not level.keyframe.is_reduced]


def _is_accessory(series: TiffPageSeries) -> bool:
    page = series.keyframe
    return page.is_reduced or page.is_mask or (series.kind != "shaped" and series.name in _NOT_THE_SLIDE)
