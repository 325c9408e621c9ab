"""Find the images in a folder, and account for everything else in it."""

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import LowlightError, explained
from .files import IMAGE_SUFFIXES, READABLE
from .paths import Identity, identity, real_path
from .zarr_store import LITTER, is_store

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


def is_single(source: Path) -> bool:
    """Whether this is one image, as opposed to a folder of them."""
    with explained(f"Cannot read {source}"):
        if not source.exists():
            raise LowlightError(f"{source} does not exist.")
        return not source.is_dir() or is_store(source)


def list_contents(folder: Path) -> Contents:
    contents = Contents()
    _visit(folder, set(), contents)
    contents.images.sort(key=lambda path: ([word.zfill(20 * word.isdigit()) for word in words_of(str(path))], path))
    return contents


def find_images(folder: Path) -> list[Path]:
    """The still images under a folder in natural order, without hidden files. A single image gives itself."""
    if is_single(folder):
        return [folder]
    contents = list_contents(folder)
    for path, cause in contents.unreachable.items():
        raise LowlightError(f"Cannot read {path}: {cause}.")
    found = [path for path in contents.images if path.suffix.lower() in IMAGE_SUFFIXES or path.is_dir()]
    if not found:
        raise LowlightError(f"There are no images in {folder}.")
    return found


def words_of(name: str) -> list[str]:
    words = re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFC", name).casefold())
    return [word.lstrip("0") or "0" for word in words]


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
        if suffix in READABLE and path.is_file():
            contents.images.append(path)
        else:
            is_document = (suffix or path.name.lower()) in _DOCUMENTS
            (contents.documents if is_document else contents.unknown).append(path)
    elif suffix == ".zarr" or is_store(path):
        contents.images.append(path)
    elif identity(path) in above:
        contents.loops.append(path)
    else:
        _visit(path, above, contents)
