"""Outputs appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import LowlightError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a hidden path to write a file or folder to, and move it to `path` on success."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=path.parent))
        try:
            draft = scratch / path.name
            yield draft
            if draft.is_file():
                with draft.open("rb+") as written:
                    os.fsync(written.fileno())
            elif path.is_dir():  # a folder cannot be renamed onto another
                path.rename(scratch / f"{path.name}.replaced")
            draft.replace(path)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise LowlightError(f"Cannot write {path}: {error.strerror or error}.") from error


def refuse_overwrite(source: Path, target: Path) -> None:
    """Raise if writing `target` would change `source`, under whatever name."""
    for place in (target, *target.resolve().parents):
        if place.exists() and source.exists() and place.samefile(source):
            raise LowlightError(f"Writing {target} would overwrite the input; choose another output.")


def check_writable(path: Path) -> None:
    """Raise now, not after the work, if `path` cannot be written."""
    if path.is_dir() and path.suffix.lower() != ".zarr":
        raise LowlightError(f"Cannot write {path}: it is a folder.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise LowlightError(f"Cannot write {path}: {error.strerror}.") from error
