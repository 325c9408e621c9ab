"""A hidden file beside each output says what it was made from, so that a later run knows what it may replace."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..errors import LowlightError, explained
from ..io.paths import Inputs, real_path
from ..io.zarr_store import LITTER

JOURNAL = ".napari-lowlight-journal"


class Entry(NamedTuple):
    """One line of a journal."""

    name: str
    origin: str = ""  # the source's path
    recipe: str = ""  # the state of the source, and the settings
    listing: str = ""  # the output's sizes and dates, which are quick to check
    digest: str = ""  # the output's contents, which are checked before it is replaced


class InTheWay(LowlightError):
    """An output that only `overwrite` may replace."""

    def __init__(self, target: Path, reason: str) -> None:
        super().__init__(f"Kept {target}, which {reason}; use overwrite to replace it.")


def read_journal(folder: Path) -> dict[str, list[Entry]]:
    entries = defaultdict(list)
    with suppress(OSError):  # without a journal, nothing counts as ours
        for line in (folder / JOURNAL).read_text("ascii", "replace").splitlines():
            with suppress(ValueError, TypeError):  # a killed run cuts its last line off
                entry = Entry(*json.loads(line))
                entries[entry.name].append(entry)
    return entries


@dataclass(frozen=True)
class Claim:
    """Permission to write `target`, given before its sources are read."""

    target: Path
    sources: Sequence[Path]
    origin: str
    source_state: str
    recipe: str
    expected: str | None  # the state of what may be replaced; None for anything
    done: bool

    def approve(self, draft: Path) -> None:
        """Call this just before the draft takes its place. A run that is killed in between knows both versions."""
        if self.expected is not None and _state([self.target]) != self.expected:
            raise InTheWay(self.target, "was saved during this run")
        entry = Entry(self.target.name, self.origin, self.recipe, _listing(draft), _digest(draft))
        with (self.target.parent / JOURNAL).open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps(entry))

    def source_changed(self) -> bool:
        return _state(self.sources) != self.source_state


class Outputs:
    """The one rule for every command: it replaces only what it made from the same source, and never an input."""

    def __init__(self, inputs: Sequence[Path], settings: str, overwrite: bool) -> None:
        self._inputs, self._settings, self._overwrite = Inputs(inputs), settings, overwrite
        self._journals: dict[Path, dict[str, list[Entry]]] = {}

    def claim(self, target: Path, *sources: Path) -> Claim:
        self._inputs.protect_from(target)
        with explained(f"Cannot write {target}"):
            origin = "|".join(_seen_from(target.parent, source) for source in sources)
            source_state = _state(sources)
            recipe = _hash((source_state, self._settings))
            expected = None if self._overwrite else _state([target])
            done = not self._overwrite and os.path.lexists(target) and self._is_done(target, origin, recipe)
        return Claim(target, sources, origin, source_state, recipe, expected, done)

    def _is_done(self, target: Path, origin: str, recipe: str) -> bool:
        """Whether an existing output is up to date. It raises if the output is not ours to replace."""
        if target.parent not in self._journals:
            self._journals[target.parent] = read_journal(target.parent)
        entries = self._journals[target.parent].get(target.name)
        if not entries:
            raise InTheWay(target, "no earlier run made")
        listing = _listing(target)
        if any((entry.origin, entry.recipe, entry.listing) == (origin, recipe, listing) for entry in entries):
            return True
        digest = _digest(target)
        untouched = [entry for entry in entries if entry.digest == digest]
        if not untouched:
            raise InTheWay(target, "has been changed since it was made")
        if not any(entry.origin == origin for entry in untouched):
            raise InTheWay(target, f"was made from {os.path.normpath(target.parent / untouched[-1].origin)}")
        return any((entry.origin, entry.recipe) == (origin, recipe) for entry in untouched)


def _seen_from(folder: Path, source: Path) -> str:
    """A relative path stays true when a project moves. On Windows there is none between two drives."""
    source, folder = real_path(source), real_path(folder)
    return Path(os.path.relpath(source, folder) if source.drive == folder.drive else source).as_posix()


def _files(path: Path) -> list[tuple[str, Path]]:
    """A file itself, or every file of a store, each with its name inside it."""
    paths = sorted(path.rglob("*")) if path.is_dir() else [path]
    files = (file for file in paths if file.is_file() and file.name not in (*LITTER, JOURNAL))
    return [(file.relative_to(path).as_posix(), file) for file in files]


def _state(paths: Sequence[Path]) -> str:
    """Changes with any write, without reading a byte. Programs can set a file's date back, but not its ctime."""
    statuses = ((name, file.stat()) for path in paths for name, file in _files(path))
    return _hash([(name, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for name, status in statuses])


def _listing(path: Path) -> str:
    """The same without the ctime, which changes when a draft is moved to its place."""
    statuses = ((name, file.stat()) for name, file in _files(path))
    return _hash([(name, status.st_size, status.st_mtime_ns) for name, status in statuses])


def _digest(path: Path) -> str:
    digests = []
    for name, file in _files(path):
        with file.open("rb") as contents:
            digests.append((name, hashlib.file_digest(contents, "sha256").hexdigest()))
    return _hash(digests)


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:20]
