"""Where each file of a batch goes, and a journal of what is already there."""

import hashlib
import json
import unicodedata
from collections import Counter
from dataclasses import replace
from pathlib import Path

from ..engine.settings import Settings
from ..errors import LowlightError
from ..io.files import READABLE, WRITABLE, check_format
from ..io.folders import find_images
from ..models.store import load_model

JOURNAL = ".napari-lowlight-journal"


def is_single(source: Path) -> bool:
    return not source.is_dir() or find_images(source, READABLE) == [source]


def place_outputs(source: Path, output: Path, suffix: str | None) -> dict[Path, Path]:
    """Map each input to an output of its own, even where letter case does not tell files apart."""
    inputs = find_images(source, READABLE)
    if inputs == [source]:
        into_folder = output.suffix.lower() not in WRITABLE and (output.is_dir() or not output.suffix)
        target = output / _renamed(Path(source.name), suffix) if into_folder else output
        check_format(target)
        return {source: target}
    if output.resolve() == source.resolve():
        raise LowlightError(f"Writing to {output} would overwrite the inputs; choose another folder.")
    if output.resolve().is_relative_to(source.resolve()):
        inputs = [path for path in inputs if not path.parent.resolve().is_relative_to(output.resolve())]
    wanted = {path: _renamed(path.relative_to(source), suffix) for path in inputs}
    demand = Counter(map(_folded, wanted.values()))
    taken, targets = set(), {}
    for path, name in wanted.items():
        if demand[_folded(name)] > 1 and name.name != path.name:
            name = name.with_name(path.name + name.suffix)
        unique, number = name, 1
        while _folded(unique) in taken or (unique != wanted[path] and _folded(unique) in demand):
            number += 1
            unique = name.with_stem(f"{name.stem}-{number}")
        check_format(unique)
        taken.add(_folded(unique))
        targets[path] = output / unique
    return targets


def _renamed(name: Path, suffix: str | None) -> Path:
    if suffix:
        return name.with_suffix(f".{suffix.lstrip('.')}")
    return name if name.suffix.lower() in WRITABLE else name.with_suffix(".tif")


def _folded(name: Path) -> str:
    return unicodedata.normalize("NFC", str(name)).casefold()


class Journal:
    """Says which outputs are ours, and from what input and settings each was made."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.path, self.folder = folder / JOURNAL, folder
        models = ("photo", "fluorescence") if settings.model == "auto" else (settings.model,)
        digests = [load_model(model).digest for model in models]
        self._settings = repr((replace(settings, model="", tile_size=None, device=""), digests))
        lines = self.path.read_text("ascii", "replace").splitlines() if self.path.exists() else []
        self._stamps = dict(json.loads(line) for line in lines if line.endswith('"]'))  # the last may be cut off

    def stamp(self, source: Path) -> str:
        status = source.stat()
        return hashlib.sha256(repr((self._settings, status.st_size, status.st_mtime_ns)).encode()).hexdigest()[:16]

    def recorded(self, target: Path) -> str | None:
        return self._stamps.get(target.relative_to(self.folder).as_posix())

    def record(self, target: Path, stamp: str) -> None:
        with self.path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps([target.relative_to(self.folder).as_posix(), stamp]))
