"""Which files of a folder are a batch's inputs, and where each result goes."""

import unicodedata
from collections import Counter
from pathlib import Path

from ..errors import LowlightError
from ..io.files import WRITABLE, check_format, output_suffix
from ..io.folders import list_contents
from ..io.paths import identity, real_path
from .journal import read_journal
from .report import BatchReport


def find_inputs(source: Path, output: Path, report: BatchReport) -> dict[Path, list[Path]]:
    """The images in a folder that are not results, each with the other files of its set.

    Everything that is passed over goes into `report`.
    """
    if identity(output) == identity(source):
        raise LowlightError(f"Writing to {output} would overwrite the inputs; choose another folder.")
    contents = list_contents(source)
    report.skipped |= contents.unreachable
    report.skipped |= dict.fromkeys(contents.loops, "it links back to a folder that it lies in")
    report.skipped |= dict.fromkeys(contents.unknown, "its format cannot be read")
    if not (contents.images or report.skipped):
        raise LowlightError(f"There are no images in {source}.")
    folders = {folder for path in contents.images for folder in path.parents if folder.is_relative_to(source)}
    made = {folder / name for folder in folders for name in read_journal(folder)}
    results = [path for path in contents.images if path in made]
    if len(results) == len(contents.images) and not _in_output(results, source, output):
        results, made = [], set()  # a folder of nothing but results was chosen on purpose
    report.ignored = {"earlier results": results, "hidden": contents.hidden, "not images": contents.documents}
    report.ignored["other files of a set"] = [part for parts in contents.parts.values() for part in parts]
    return {path: contents.parts.get(path, []) for path in contents.images if path not in made}


def place_file(source: Path, output: Path, suffix: str | None) -> Path:
    into_folder = output.suffix.lower() not in WRITABLE and (output.is_dir() or not output.suffix)
    target = output / _renamed(source, suffix) if into_folder else output
    check_format(target)
    return target


def place_folder(
    inputs: list[Path], source: Path, output: Path, suffix: str | None, report: BatchReport
) -> dict[Path, Path]:
    """Map each input to an output of its own, even where letter case does not tell files apart."""
    report.skipped |= dict.fromkeys(_in_output(inputs, source, output), "it lies in the output folder")
    wanted = {
        path: path.relative_to(source).with_name(_renamed(path, suffix))
        for path in inputs
        if path not in report.skipped
    }
    demand = Counter(map(_folded, wanted.values()))
    taken, targets = set(), {}
    for path, name in wanted.items():
        if demand[_folded(name)] > 1 and name.name != path.name:
            name = name.with_name(path.name + name.name.removeprefix(path.stem))
        unique, number = name, 1
        while _folded(unique) in taken or (unique != wanted[path] and _folded(unique) in demand):
            number += 1
            unique = name.with_stem(f"{name.stem}-{number}")
        check_format(unique)
        taken.add(_folded(unique))
        targets[path] = output / unique
    return targets


def _in_output(paths: list[Path], source: Path, output: Path) -> list[Path]:
    output = real_path(output)
    if real_path(source).is_relative_to(output):
        return []
    return [path for path in paths if real_path(path.parent).is_relative_to(output)]


def _renamed(source: Path, suffix: str | None) -> str:
    return source.stem + (f".{Path(str(suffix)).name.lstrip('.')}" if suffix else output_suffix(source))


def _folded(name: Path) -> str:
    return unicodedata.normalize("NFC", str(name)).casefold()
