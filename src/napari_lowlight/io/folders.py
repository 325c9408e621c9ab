"""Find the images in a folder, and account for everything else in it."""

from dataclasses import dataclass, field
from pathlib import Path

from ..errors import LowlightError, explained
from . import vendor
from .files import READABLE, VIDEO_SUFFIXES, files_of
from .paths import LITTER, Identity, identity, natural_order, real_path
from .zarr.store import is_store

# What is surely no image. Any other file might be one, in a format of some instrument's own.
_DOCUMENTS = frozenset(
    """.txt .md .rst .log .csv .tsv .json .xml .yaml .yml .toml .ini .cfg .html .htm .pdf .rtf .doc .docx .odt .xls
    .xlsx .ods .ppt .pptx .odp .xmp .aae .pp3 .dop .thm .db .lnk .url .py .pyc .ipynb .ijm .m .r .sh .bat .roi .lut
    .icc .md5 .srt .vtt .mp3 .wav .m4a .flac .safetensors .checkpoint readme license licence notice""".split()
)


@dataclass
class Contents:
    """Everything under a folder. Links are followed."""

    images: list[Path] = field(default_factory=list)  # videos too, in natural order
    unknown: list[Path] = field(default_factory=list)
    unreachable: dict[Path, str] = field(default_factory=dict)  # with the cause
    loops: list[Path] = field(default_factory=list)
    hidden: list[Path] = field(default_factory=list)
    documents: list[Path] = field(default_factory=list)
    parts: dict[Path, list[Path]] = field(default_factory=dict)  # the other files of a set, by the one in `images`


def is_single(source: Path) -> bool:
    """Whether this is one image, as opposed to a folder of them."""
    with explained(f"Cannot read {source}"):
        if not source.exists():
            raise LowlightError(f"{source} does not exist.")
        return not source.is_dir() or is_store(source)


def list_contents(folder: Path) -> Contents:
    contents = Contents()
    _visit(folder, set(), contents)
    contents.images.sort(key=natural_order)
    others: set[Path] = set()
    for path in contents.images:
        if path not in others and (parts := files_of(path)):
            contents.parts[path] = parts
            others.update(parts)
    contents.images, contents.unknown = (
        [p for p in paths if p not in others] for paths in (contents.images, contents.unknown)
    )
    return contents


def find_images(folder: Path) -> list[Path]:
    """The still images under a folder in natural order, without hidden files. A single image gives itself."""
    if is_single(folder):
        return [folder]
    contents = list_contents(folder)
    for path, cause in contents.unreachable.items():
        raise LowlightError(f"Cannot read {path}: {cause}.")
    found = [path for path in contents.images if path.suffix.lower() not in VIDEO_SUFFIXES]
    if not found:
        raise LowlightError(f"There are no images in {folder}.")
    return found


def _visit(folder: Path, above: set[Identity | None], contents: Contents) -> None:
    above = above | {identity(place) for place in (folder, *real_path(folder).parents)}
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        contents.unreachable[folder] = error.strerror or str(error)
        return
    for path in paths:
        try:
            _sort_in(path, above, contents)
        except OSError as error:
            contents.unreachable[path] = error.strerror or str(error)


def _sort_in(path: Path, above: set[Identity | None], contents: Contents) -> None:
    suffix = path.suffix.lower()
    if path.name in LITTER or path.name.startswith("._"):
        return
    if path.name.startswith("."):
        if suffix in READABLE or path.is_dir():
            contents.hidden.append(path)
    elif not path.exists():
        contents.unreachable[path] = "it is a link that leads nowhere"
    elif not path.is_dir():
        if (suffix or path.name.lower()) in _DOCUMENTS:
            contents.documents.append(path)
        else:
            is_image = path.is_file() and (suffix in READABLE or vendor.reads(path))
            (contents.images if is_image else contents.unknown).append(path)
    elif suffix == ".zarr" or is_store(path):
        contents.images.append(path)
    elif identity(path) in above:
        contents.loops.append(path)
    else:
        _visit(path, above, contents)
