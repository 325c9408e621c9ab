"""A hidden file beside each output says what it was made from, so that a later run knows what it may replace."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..errors import LowlightError, explained
from ..io.files import check_replaceable
from ..io.paths import LITTER, Inputs, real_path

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
    expected: str | None  # the state of what may be replaced; None for anything that holds no labels or other arrays
    done: bool

    def approve(self, draft: Path) -> None:
        """Call this just before the draft takes its place. A run that is killed in between knows both versions."""
        if self.expected is None:
            check_replaceable(self.target)
        elif _state([self.target]) != self.expected:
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

    def claim(self, target: Path, source: Path, parts: Sequence[Path] = ()) -> Claim:
        """`parts` are the other files of the source's set."""
        self._inputs.protect_from(target)
        with explained(f"Cannot write {target}"):
            origin, source_state = _seen_from(target.parent, source), _state([source, *parts])
            recipe = _hash((source_state, self._settings))
            expected: str | None = _state([target])
            done = False
            if self._overwrite and not target.is_dir():
                expected = None
            elif os.path.lexists(target):
                try:
                    done = self._is_done(target, origin, recipe) and not self._overwrite
                except InTheWay:
                    if not self._overwrite:
                        raise
                    check_replaceable(target)  # only a store of our own may go with its labels and positions
                    expected = None
        return Claim(target, [source, *parts], origin, source_state, recipe, expected, done)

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


def _files(path: Path) -> list[tuple[str, str]]:
    """A file itself, or every file of a store: its name inside it, and its path."""
    if not path.is_dir():
        return [(".", str(path))] if path.is_file() else []
    return list(_walk(str(path), ""))


def _walk(folder: str, inside: str) -> Iterator[tuple[str, str]]:
    """Without pathlib, which takes seconds for the chunks of a large store."""
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if entry.is_dir(follow_symlinks=False):
                yield from _walk(entry.path, f"{inside}{entry.name}/")
            elif entry.is_file() and entry.name not in (*LITTER, JOURNAL):
                yield inside + entry.name, entry.path


def _statuses(path: Path) -> Iterator[tuple[str, os.stat_result]]:
    return ((name, os.stat(file)) for name, file in _files(path))  # noqa: PTH116


def _state(paths: Sequence[Path]) -> str:
    """Changes with any write, without reading a byte. Programs can set a file's date back, but not its ctime."""
    statuses = (found for path in paths for found in _statuses(path))
    return _hash([(name, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for name, status in statuses])


def _listing(path: Path) -> str:
    """The same without the ctime, which changes when a draft is moved to its place."""
    return _hash([(name, status.st_size, status.st_mtime_ns) for name, status in _statuses(path)])


def _digest(path: Path) -> str:
    digests = []
    for name, file in _files(path):
        with Path(file).open("rb") as contents:
            digests.append((name, hashlib.file_digest(contents, "sha256").hexdigest()))
    return _hash(digests)


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:20]
