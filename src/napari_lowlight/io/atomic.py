"""Outputs appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from ..errors import LowlightError, explained

Approval: TypeAlias = Callable[[Path], object] | None  # shown the finished draft; it may raise to keep the old file


@contextmanager
def atomic(path: Path, approve: Approval = None) -> Iterator[Path]:
    """Give a hidden path to write a file or folder to, and move it to `path` on success."""
    with explained(f"Cannot write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = _new_folder(path.parent, ".partial-")
        try:
            draft = scratch / path.name
            yield draft
            if draft.is_file():
                with draft.open("rb+") as written:
                    os.fsync(written.fileno())
            if approve:
                approve(draft)
            if draft.is_dir() and path.exists():
                _swap(draft, path)
            else:
                draft.replace(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _new_folder(parent: Path, prefix: str) -> Path:
    """With the permissions of any new folder.

    `tempfile` makes folders for their owner alone. On Windows, what is written there keeps that rule when it is moved
    out. There `tempfile` also takes a refusal for a name that is in use, and tries two billion others.
    """
    folder = parent / f"{prefix}{secrets.token_hex(6)}"
    folder.mkdir()
    return folder


def _swap(draft: Path, path: Path) -> None:
    """A folder cannot be renamed onto another. The old one waits in plain sight, in case the process is killed."""
    aside = _new_folder(path.parent, "replaced-")
    old = aside / path.name
    try:
        path.rename(old)
        draft.replace(path)
    finally:
        if not path.exists():
            old.rename(path)  # if even this fails, the old folder stays where it is
        shutil.rmtree(aside, ignore_errors=True)


def check_writable(path: Path) -> None:
    """Raise now, not after the work, if `path` cannot be written."""
    with explained(f"Cannot write {path}"):
        if path.is_dir() and path.suffix.lower() != ".zarr":
            raise LowlightError(f"Cannot write {path}: it is a folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        _new_folder(path.parent, ".partial-").rmdir()
