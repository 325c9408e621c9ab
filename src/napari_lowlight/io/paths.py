"""Paths as users give them, and the rule that no output touches an input."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from ..errors import LowlightError

PathLike: TypeAlias = str | os.PathLike[str]
Identity = tuple[int, int]
LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX")  # what file browsers leave in any folder


def user_path(path: PathLike) -> Path:
    """A path with `~` expanded. Every interface passes its paths through here."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise LowlightError(f"Expected the name of a file or folder, not {path!r:.80}.")
    # Path.expanduser raises for a file that is merely called "~draft.png".
    return Path(os.path.expanduser(path))  # noqa: PTH111


def real_path(path: Path) -> Path:
    """The path without links. Path.resolve raises if they form a loop."""
    return Path(os.path.realpath(path))


def words_of(name: str) -> list[str]:
    words = re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFC", name).casefold())
    return [word.lstrip("0") or "0" for word in words]


def natural_order(path: Path) -> tuple[list[str], Path]:
    """A key that sorts 2 before 10."""
    return [word.zfill(20 * word.isdigit()) for word in words_of(str(path))], path


def identity(path: Path) -> Identity | None:
    """What is the same for every name of a file: links, other letter case, another mount."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino or hash(real_path(path))  # some network drives number no files


class Inputs:
    """The files and stores that a job reads."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._inputs: dict[Identity | None, Path] = {}
        holders: dict[Path, Path] = {}
        for path in paths:
            self._inputs[identity(path)] = path
            holders |= dict.fromkeys(_folders_around(path), path)
        self._holders = {identity(folder): path for folder, path in holders.items()}
        for known in (self._inputs, self._holders):
            known.pop(None, None)

    def protect_from(self, target: Path) -> None:
        """Raise if `target` is an input, holds one or lies inside one."""
        touched = [self._inputs.get(identity(place)) for place in (target, *_folders_around(target))]
        for path in filter(None, (*touched, self._holders.get(identity(target)))):
            raise LowlightError(f"Writing {target} would overwrite the input {path}; choose another output.")


def _folders_around(path: Path) -> set[Path]:
    """Those around the name, and those around what it links to."""
    folder = real_path(path.parent)
    return {folder, *folder.parents, *real_path(path).parents}
